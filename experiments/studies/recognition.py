"""The recognizer on photographs, from a few images: its accuracy, its probabilities, and what its settings do."""

import dataclasses
import functools
import time

import jax
import numpy as np
from jax import Array
from scipy.special import softmax
from sklearn.metrics import roc_auc_score

import hierarchy
from experiments import datasets, recognition_peers
from experiments.experiment import Input, Results
from experiments.metrics import calibration_error
from experiments.progress import step, track
from experiments.reports.pages import Block, Heading, Table
from experiments.studies.few_images import NAMES, PARTS, Task, make_task

TITLE = "Recognition from a few images"
DATA = (
    Input("coil100", functools.partial(datasets.coil100, colour=True)),
    Input("eth80", datasets.eth80),
    Input("caltech101", datasets.caltech101),
    Input("orl", datasets.orl),
)
_KNOWN_OBJECTS, _IMAGES_FOR_PEERS = 20, 800
_VARIANTS: dict[str, dict] = {
    "One size": {"sides": (96,)},
    "256 features": {"n_features": 256},
    "The paper's layers": {"layers": "paper", "n_features": 100},
    "No whitening of C2": {"whitening": 0.0},
    "No focus": {"focus": None},
    "No level cells": {"level_share": 0.0},
    "A fixed level share of 1": {"level_share": 1.0},
    "No mirrored copies": {"jitter": hierarchy.Jitter(stretch=0.25)},
    "No stretched copies": {"jitter": hierarchy.Jitter(mirror=0.5)},
}
_MEASURES = {
    "accuracy": "Accuracy (%)",
    "estimate": "What fit estimates (%)",
    "calibration": "Calibration error (%)",
    "fit": "CPU seconds to fit",
    "predict": "CPU ms for each image",
}
_STRANGERS = {
    "auc": "AUC",
    "confident": "Unknown views above 0.9 (%)",
    "calibration": "Calibration error (%)",
    "blank": "Highest score of a blank or noisy image",
}


@dataclasses.dataclass(frozen=True)
class Config:
    """Settings are chosen with part=validation and variants=true. The peers are Kymatio and DINOv2."""

    part: str = "all"
    tasks: tuple[str, ...] = NAMES
    splits: int = 3
    variants: bool = False
    peers: tuple[str, ...] = ("none",)


def _probabilities(classifier: hierarchy.Classifier, images: list[np.ndarray]) -> np.ndarray:
    return softmax(np.asarray(hierarchy.score(classifier, images), float), 1)


def _mean(trials: list[Results]) -> Results:
    return {name: np.mean([trial[name] for trial in trials]) for name in trials[0]}


def _trial(key: Array, task: Task, is_training: np.ndarray, preset: hierarchy.Preset) -> Results:
    (images, truth), started = task.take(~is_training), time.process_time()
    classifier, estimate = jax.block_until_ready(hierarchy.fit_and_estimate(key, *task.take(is_training), preset))
    fitted = time.process_time()
    probabilities = _probabilities(classifier, images)
    is_right = probabilities.argmax(1) == truth
    return {
        "accuracy": 100 * is_right.mean(),
        "estimate": 100 * estimate,
        "calibration": 100 * calibration_error(probabilities.max(1), is_right),
        "fit": fitted - started,
        "predict": 1000 * (time.process_time() - fitted) / len(images),
    }


def _with_strangers(key: Array, task: Task, is_training: np.ndarray, rng: np.random.Generator) -> Results:
    is_known = np.isin(task.classes, rng.permutation(task.classes.max() + 1)[:_KNOWN_OBJECTS])
    classifier, shape = hierarchy.fit(key, *task.take(is_training & is_known)), task.images[0].shape
    probabilities, is_known = _probabilities(classifier, task.take(~is_training)[0]), is_known[~is_training]
    is_right = np.array(classifier.classes)[probabilities.argmax(1)] == task.classes[~is_training]
    noise = [
        rng.normal(mean, deviation, shape).clip(0, 1) for mean in (0, 0.25, 0.5, 1) for deviation in (0, 0.03, 0.2)
    ]
    scores = probabilities.max(1)
    return {
        "auc": roc_auc_score(is_known, scores),
        "confident": 100 * (scores[~is_known] > 0.9).mean(),
        "calibration": 100 * calibration_error(scores[is_known], is_right[is_known]),
        "blank": _probabilities(classifier, [*noise, rng.random(shape)]).max(),
    }


def _beside_peers(key: Array, task: Task, peers: dict[str, recognition_peers.Describe], seed: int) -> Results:
    """On the first split, and on a sample of its test images, since DINOv2 is slow."""
    is_training = task.splits[0]
    tested = np.random.default_rng(seed).permutation(np.flatnonzero(~is_training))[:_IMAGES_FOR_PEERS]
    is_used = is_training | np.isin(np.arange(len(is_training)), tested)
    sample, is_training = Task(*task.take(is_used), []), is_training[is_used]
    _trial(key, sample, is_training, hierarchy.PRESETS["recognizer"])  # which compiles
    rows = {"The recognizer": _trial(key, sample, is_training, hierarchy.PRESETS["recognizer"])}
    for name, describe in peers.items():
        started = time.process_time()
        features = describe(sample.images)
        milliseconds = 1000 * (time.process_time() - started) / len(features)
        rows[name] = {
            "accuracy": recognition_peers.accuracy(features, sample.classes, is_training),
            "predict": milliseconds,
        }
    return rows


def _check(config: Config) -> None:
    choices = {"part": PARTS, "tasks": NAMES, "peers": ("none", *recognition_peers.PEERS)}
    for name, allowed in choices.items():
        if not set(np.ravel(getattr(config, name))) <= set(allowed):
            raise ValueError(f"{name} takes {', '.join(allowed)}; got {getattr(config, name)!r}.")


def run(key: Array, data: tuple[np.ndarray, dict, dict, np.ndarray], config: Config) -> Results:
    _check(config)
    try:
        peers = {name: make() for name, make in recognition_peers.PEERS.items() if name in config.peers}
    except ImportError as error:
        raise ValueError(f"The peers need {error.name}. Install the extra `recognition-peers`.") from None
    seed = int(jax.random.randint(key, (), 0, 2**30))
    variants: dict[str, dict] = {"The recognizer": {}, **(_VARIANTS if config.variants else {})}
    results: Results = {"tasks": {}, "strangers": {}, "peers": {}}
    for name in config.tasks:
        task, rows = make_task(name, data, config.part, config.splits, seed), {}
        for variant in track(list(variants), name):
            preset = dataclasses.replace(hierarchy.PRESETS["recognizer"], **variants[variant])
            rows[variant] = _mean([_trial(key, task, split, preset) for split in task.splits])
        with step(f"{name}: peers and unknown objects"):
            results["tasks"][name] = rows
            if peers:
                results["peers"][name] = _beside_peers(key, task, peers, seed)
            if name.startswith("COIL"):
                rng = np.random.default_rng(seed)
                results["strangers"][name] = _mean([_with_strangers(key, task, x, rng) for x in 2 * task.splits])
        jax.clear_caches()
    return results


def summary(results: Results) -> str:
    return ", ".join(f"{name} {rows['The recognizer']['accuracy']:.1f}%" for name, rows in results["tasks"].items())


def report(results: Results) -> list[Block]:
    tasks = results["tasks"]
    blocks: list[Block] = ["Means over splits. COIL-100 and ETH-80 have 4 training views, ORL 5, and Caltech-101 15."]
    for measure, title in _MEASURES.items():
        methods = list(next(iter(tasks.values())))
        rows = [[method, *(f"{task[method][measure]:.1f}" for task in tasks.values())] for method in methods]
        blocks += [Heading(title), Table(["", *tasks], rows)]
    if peers := results["peers"]:
        cell = "{accuracy:.1f}% at {predict:.1f} ms".format
        rows = [[method, *(cell(**task[method]) for task in peers.values())] for method in next(iter(peers.values()))]
        blocks += [Heading(f"Beside the peers, on up to {_IMAGES_FOR_PEERS} images"), Table(["", *peers], rows)]
    if strangers := results["strangers"]:
        rows = [
            [title, *(f"{task[measure]:.3g}" for task in strangers.values())] for measure, title in _STRANGERS.items()
        ]
        blocks += [
            Heading(f"With {_KNOWN_OBJECTS} objects learned, and the others unknown"),
            Table(["", *strangers], rows),
        ]
    return blocks
