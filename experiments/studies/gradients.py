"""Whether the classifiers' gradients can be trusted: in training, in the smooth mode and in saliency."""

import dataclasses
import functools

import jax
import numpy as np
import optax
import skimage.data
from jax import Array
from scipy.ndimage import gaussian_filter

import hierarchy
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.papers.protocol import split_views
from experiments.progress import track
from experiments.reports.pages import Block, Table

TITLE = "The classifiers' gradients"
DATA = (Input("coil100", datasets.coil100), Input("cbcl", datasets.cbcl))

Examples = tuple[np.ndarray, np.ndarray]


@dataclasses.dataclass(frozen=True)
class Config:
    """`held_out` images are drawn for accuracies, and `probed` of one class for finite differences and deletion."""

    steps: int = 100
    cbcl_images: int = 1000
    held_out: int = 900
    probed: int = 16


def _accuracy(classifier: hierarchy.Classifier, images: np.ndarray, labels: np.ndarray) -> float:
    return 100 * float(np.mean(np.array(classifier.classes)[hierarchy.predict(classifier, images)] == labels))


def _probe(classifier: hierarchy.Classifier, images: np.ndarray, label: str | int) -> Results:
    odds, side = functools.partial(hierarchy.log_odds, label=label), images.shape[-1]
    slope = jax.jit(jax.grad(lambda x, model: odds(model, x).sum()))
    surrogate, smooth = (np.asarray(slope(images, model)) for model in (classifier, hierarchy.smooth(classifier)))
    directions = gaussian_filter(np.random.default_rng(0).normal(size=(20, *images.shape)), (0, 0, 1, 1))
    directions = (directions / directions.std() / 255).astype(np.float32)
    differences = np.ravel(odds(classifier, images + directions) - odds(classifier, images - directions))
    blurred = gaussian_filter(images, (0, side / 12, side / 12))

    def correlation(gradient: np.ndarray) -> float:
        return np.corrcoef(differences, (directions * gradient).sum((2, 3)).ravel())[0, 1]

    def fall(maps: np.ndarray) -> float:
        spoiled = np.where(maps > np.quantile(maps, 0.8, (1, 2), keepdims=True), blurred, images)
        return float(np.mean(odds(classifier, images) - odds(classifier, spoiled)))

    return {
        "Correlation, surrogate": correlation(surrogate),
        "Correlation, smooth": correlation(smooth),
        "Fall, gradient × detail": fall(surrogate * (images - blurred)),
        "Fall, saliency": fall(np.asarray(hierarchy.saliency(classifier, images, label))),
    }


def _measure(key: Array, classifier: hierarchy.Classifier, train: Examples, test: Examples, config: Config) -> Results:
    row = {"Accuracy": _accuracy(classifier, *test)}
    for name, optimizer in {"Adam 1e-4": optax.adam(1e-4), "Adam 1e-3": optax.adam(1e-3), "Default": None}.items():
        row[name] = _accuracy(hierarchy.train(key, classifier, *train, optimizer, config.steps).classifier, *test)
    exact, soft = (hierarchy.predict(model, test[0]) for model in (classifier, hierarchy.smooth(classifier)))
    row["Kept by smooth"] = 100 * float(np.mean(exact == soft))
    labels, counts = np.unique(test[1], return_counts=True)
    label = "face" if "face" in classifier.classes else int(labels[counts.argmax()])
    return row | _probe(classifier, test[0][test[1] == label][: config.probed], label)


def run(key: Array, data: tuple[np.ndarray, dict], config: Config) -> Results:
    (coil, cbcl), rng = data, np.random.default_rng(0)

    def draw(images: np.ndarray, labels: np.ndarray, count: int) -> Examples:
        chosen = rng.permutation(len(images))[:count]
        return images[chosen].astype(np.float32), labels[chosen]

    seen, unseen = ((coil[:, v].reshape(-1, 64, 64), np.repeat(np.arange(100), len(v))) for v in split_views(4))
    (train, is_face), (test, truth) = cbcl["train"], cbcl["test"]
    balanced = np.r_[np.flatnonzero(truth), rng.choice(np.flatnonzero(~truth), truth.sum(), replace=False)]
    objects = seen, draw(*unseen, config.held_out)
    faces = (
        draw(train, np.where(is_face, "face", "other"), config.cbcl_images),
        draw(test[balanced], np.where(truth[balanced], "face", "other"), config.held_out),
    )
    lfw, names = skimage.data.lfw_subset().astype(np.float32), np.repeat(["face", "other"], 100)
    rows = {}
    for name, preset, (learn, check) in track(
        [
            ("recognizer, COIL-100", "recognizer", objects),
            ("paper, COIL-100", "paper", objects),
            ("detector, CBCL", "detector", faces),
            ("paper, CBCL", "paper", faces),
            ("The face detector, LFW", None, ((lfw[::2], names[::2]), (lfw[1::2], names[1::2]))),
        ],
        "Training and probing each classifier",
    ):
        classifier = hierarchy.fit(key, *learn, preset) if preset else hierarchy.face_detector()
        rows[name] = _measure(key, classifier, learn, check, config)
    return {"classifiers": rows}


def summary(results: Results) -> str:
    rows = results["classifiers"].items()
    return "; ".join(f"{name}: {row['Accuracy']:.1f}% to {row['Default']:.1f}%" for name, row in rows)


def report(results: Results) -> list[Block]:
    rows = results["classifiers"]
    return [
        "Held-out accuracy in percent, before and after training on the same images, and the share of predictions that "
        "the smooth mode keeps. Correlations are with finite differences of the exact model, of one grey level. "
        "Falls are of the log odds, when the fifth of the pixels that a map ranks first is blurred.",
        Table(
            ["", *next(iter(rows.values()))],
            [[name, *(f"{x:.3g}" for x in row.values())] for name, row in rows.items()],
        ),
    ]
