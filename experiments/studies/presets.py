"""How well the presets do, and what each part of `detector` adds."""

import dataclasses
import functools
from collections.abc import Iterator

import jax
import numpy as np
from jax import Array
from skimage.feature import hog
from sklearn.model_selection import GridSearchCV
from sklearn.svm import LinearSVC

import hierarchy
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import detection
from experiments.papers.orl import random_split
from experiments.papers.protocol import split_views
from experiments.progress import step, track
from experiments.reports.pages import Block, Table
from hierarchy.io import conform
from tropical.internal import ArrayLike

TITLE = "The presets, and what the detector's parts add"
DATA = (
    Input("coil100", functools.partial(datasets.coil100, colour=True)),
    Input("orl", datasets.orl),
    Input("caltech", datasets.caltech),
    Input("cbcl", datasets.cbcl),
)
_TARGETS = {
    "COIL grey": "91",
    "COIL colour": "98",
    "ORL": "98",
    "Photographs": "above HOG",
    "CBCL AUC": "97.5",
    "CBCL at 1%": "80",
}

Split = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Config:
    orl_splits: int = 20
    photo_splits: int = 3
    ablations: bool = True


def _variants_of_detector() -> dict[str, hierarchy.Preset]:
    preset = hierarchy.PRESETS["detector"]
    change = functools.partial(dataclasses.replace, preset)
    return {
        "Without any jitter": change(jitter=hierarchy.Jitter()),
        "Without level cells": change(level_share=0.0),
        "With the paper's unit, and no jitter": change(units="tanh"),
    }


def _split(images: np.ndarray, train: ArrayLike, test: ArrayLike) -> Split:
    owners = np.arange(len(images))[:, None]
    parts = [images[owners, np.asarray(chosen)] for chosen in (train, test)]
    (a, b), (c, d) = ((x.reshape(-1, *x.shape[2:]), np.repeat(owners, x.shape[1])) for x in parts)
    return a, b, c, d


def _random_splits(key: Array, images: np.ndarray, training_views: int, count: int) -> Iterator[Split]:
    for split_key in jax.random.split(key, count):
        yield _split(images, *random_split(split_key, len(images), images.shape[1], training_views))


def _accuracy(
    key: Array,
    preset: hierarchy.Preset | str,
    train: np.ndarray,
    labels: np.ndarray,
    test: np.ndarray,
    truth: np.ndarray,
) -> float:
    return 100 * np.mean(np.asarray(hierarchy.predict(hierarchy.fit(key, train, labels, preset), test)) == truth)


def _hog_accuracy(train: np.ndarray, labels: np.ndarray, test: np.ndarray, truth: np.ndarray) -> float:
    train, test = (np.array([hog(image, cells_per_block=(2, 2)) for image in x]) for x in (train, test))
    return 100 * GridSearchCV(LinearSVC(), {"C": [0.01, 0.1, 1, 10]}, cv=3).fit(train, labels).score(test, truth)


def run(key: Array, data: tuple[np.ndarray, np.ndarray, dict, dict], config: Config) -> Results:
    coil, orl, caltech, cbcl = data
    # Settings were chosen on the photographs with even numbers.
    count = min(map(len, caltech.values())) // 2
    photos = np.array(
        [[conform(image, datasets.SIZE) for image in images[1::2][:count]] for images in caltech.values()]
    )
    tasks = {
        "COIL grey": lambda: [_split(np.asarray(hierarchy.to_grey(coil)), *split_views(4))],
        "COIL colour": lambda: [_split(coil, *split_views(4))],
        "ORL": lambda: _random_splits(key, orl, 5, config.orl_splits),
        "Photographs": lambda: _random_splits(key, photos, 15, config.photo_splits),
    }
    (train, is_face), (test, truth) = cbcl["train"], cbcl["test"]

    def on_objects(preset: str) -> Results:
        return {task: np.mean([_accuracy(key, preset, *x) for x in splits()]) for task, splits in tasks.items()}

    def on_faces(preset: hierarchy.Preset | str) -> Results:
        found = detection(truth, hierarchy.log_odds(hierarchy.fit(key, train, is_face, preset), test, True))
        return {"CBCL AUC": 100 * found["auc"], "CBCL at 1%": found["found"]["1%"]}

    with step("Fitting the presets to every task"):
        scores = {"The preset": on_objects("recognizer") | on_faces("detector")}
    if config.ablations:
        variants = _variants_of_detector()
        scores |= {name: on_faces(variants[name]) for name in track(list(variants), "Fitting the detector's variants")}
        with step("Fitting the paper preset"):
            scores["The paper preset"] = on_objects("paper") | on_faces("paper")
    scores["A linear SVM on HOG"] = {
        "Photographs": np.mean([_hog_accuracy(*split) for split in tasks["Photographs"]()])
    }
    return {"percent": scores}


def summary(results: Results) -> str:
    return ", ".join(f"{task} {value:.1f}%" for task, value in results["percent"]["The preset"].items())


def report(results: Results) -> list[Block]:
    rows = [
        [name, *(f"{row[task]:.1f}" if task in row else "" for task in _TARGETS)]
        for name, row in results["percent"].items()
    ]
    return [
        "In percent. COIL-100 has 4 training views, ORL 5, and the six Caltech sets 15 photographs each. CBCL uses the "
        "detector preset, and its last column is the share of faces found at 1% false alarms.",
        Table(["", *_TARGETS], [["Target", *_TARGETS.values()], *rows]),
    ]
