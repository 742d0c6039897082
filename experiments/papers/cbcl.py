"""Wersing and Körner, Fig. 2c: one tanh unit as a face detector, against a polynomial SVM."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.metrics import roc_auc_score
from sklearn.svm import SVC

import hierarchy
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import detection
from experiments.papers.protocol import TransferSettings
from experiments.progress import step, track
from experiments.reports import plots
from experiments.reports.pages import Block, Plot, Table

TITLE = "CBCL: face detection with one unit"
DATA = Input("cbcl", datasets.cbcl)
_METHODS = {
    "unit": "One tanh unit on C2",
    "jittered_unit": "The same, with jittered training copies",
    "svm": "Polynomial SVM on pixels",
}
_VALIDATION_SHARE = 0.25


@dataclasses.dataclass(frozen=True)
class Config(TransferSettings):
    contrast: float = 2.0  # lower than elsewhere, since equalising has already raised it
    jittered_copies: int = 2
    decays: tuple[float, ...] = (0.001, 0.01, 0.1, 1.0)
    degrees: tuple[int, ...] = (2, 3)
    costs: tuple[float, ...] = (0.1, 1.0, 10.0)


def is_validation(is_face: np.ndarray) -> np.ndarray:
    """The last quarter of each class. Neighbouring files are near copies, so a random split would flatter."""
    return np.any([own & (own.cumsum() > (1 - _VALIDATION_SHARE) * own.sum()) for own in (is_face, ~is_face)], 0)


@jax.jit(static_argnums=(3, 4))
def core(
    key: Array, images: Array, dictionary: Array, labels: tuple[bool, ...], config: Config
) -> tuple[dict[str, hierarchy.Classifier], Array]:
    """The two detectors, and their weight decay, which is chosen on the validation images."""
    is_face, held = np.array(labels), is_validation(np.array(labels))
    front_end = hierarchy.FrontEnd(config.model(dictionary), None, (images.shape[1], images.shape[2]), "equalise")
    x = hierarchy.describe(front_end, images).reshape(len(images), -1)

    def validation_error(decay: Array) -> Array:
        unit = hierarchy.fit_tanh_unit(x[~held], is_face[~held], decay)
        return ((hierarchy.tanh_unit(unit, x[held]) - np.where(is_face[held], 0.9, -0.9)) ** 2).mean()

    decays = jnp.array(config.decays)
    decay = decays[jax.lax.map(validation_error, decays).argmin()]

    def jittered(pair: tuple[Array, Array]) -> Array:
        key, image = pair
        copy, _ = hierarchy.PRESETS["detector"].jitter.distort(
            key, hierarchy.resize(image, datasets.SIZE), jnp.ones(())
        )
        return hierarchy.describe(dataclasses.replace(front_end, size=datasets.SIZE), copy).ravel()

    originals = jnp.tile(images, (config.jittered_copies, 1, 1))
    more = jax.lax.map(jittered, (jax.random.split(key, len(originals)), originals), batch_size=256)

    def detector(x: Array) -> hierarchy.Classifier:
        # The unit's positive side is the second class.
        unit = hierarchy.fit_tanh_unit(x, np.resize(~is_face, len(x)), decay)
        return hierarchy.Classifier.from_parts(front_end, unit, ("face", "non-face"))

    return {"unit": detector(x), "jittered_unit": detector(jnp.concatenate([x, more]))}, decay


def polynomial_svm(train: np.ndarray, is_face: np.ndarray, test: np.ndarray, config: Config) -> tuple[np.ndarray, dict]:
    """Its scores for the test images, and the degree and cost that validation chose."""
    train, test = (np.asarray(hierarchy.equalise(x)).reshape(len(x), -1) - 0.5 for x in (train, test))
    held, scale = is_validation(is_face), 1 / (train**2).sum(1).mean()

    def scores(known: np.ndarray, labels: np.ndarray, unknown: np.ndarray, degree: int, cost: float) -> np.ndarray:
        svm = SVC(C=cost, kernel="precomputed").fit((scale * known @ known.T + 1) ** degree, labels)
        return (scale * unknown @ known[svm.support_].T + 1) ** degree @ svm.dual_coef_[0] + svm.intercept_

    grid = list(itertools.product(config.degrees, config.costs))
    aucs = [
        roc_auc_score(is_face[held], scores(train[~held], is_face[~held], train[held], *x))
        for x in track(grid, "Tuning the SVM")
    ]
    degree, cost = grid[np.argmax(aucs)]
    return scores(train, is_face, test, degree, cost), {"degree": degree, "cost": cost}


def run(key: Array, data: dict[str, tuple[np.ndarray, np.ndarray]], config: Config) -> Results:
    (train, is_face), (test, truth) = data["train"], data["test"]
    dictionary = config.read_dictionary()
    with step("Training and testing the unit"):
        detectors, decay = core(key, train, dictionary, tuple(is_face.tolist()), config)
        scores = {name: np.asarray(hierarchy.log_odds(detector, test, "face")) for name, detector in detectors.items()}
    scores["svm"], chosen = polynomial_svm(train, is_face, test, config)
    order = np.argsort(scores["unit"])
    hardest = {"Missed": test[order[truth[order]][:12]], "Alarms": test[order[~truth[order]][::-1][:12]]}
    return {
        "detection": {name: detection(truth, scores[name]) for name in _METHODS},
        "chosen_on_validation": {"decay": decay} | chosen,
        "artefacts": {"detector": detectors["jittered_unit"], "hardest": hardest},
    }


def summary(results: Results) -> str:
    figures = [f"{found['auc']:.3f} ({found['found']['1%']:.0f}%)" for found in results["detection"].values()]
    return "AUC (found at 1% false alarms): the unit {}, with jittered copies {}, the SVM {}".format(*figures)


def report(results: Results) -> list[Block]:
    scores = {_METHODS[name]: found for name, found in results["detection"].items()}
    rates = [f"Found at {rate} false alarms" for rate in results["detection"]["unit"]["found"]]
    rows = [
        [name, f"{found['auc']:.3f}", *(f"{x:.1f}%" for x in found["found"].values())] for name, found in scores.items()
    ]
    chosen = ", ".join(f"{name} {float(value):g}" for name, value in results["chosen_on_validation"].items())
    return [
        "The paper finds the unit competitive with a polynomial SVM; the values of its Fig. 2c are not available. "
        f"Chosen on a quarter of the training images: {chosen}. The paper has no jittered copies, which "
        "are shifted, scaled, turned and mirrored at random. That unit is saved as detector.safetensors.",
        Table(["Method", "AUC", *rates], rows),
        Plot(
            plots.roc_curves({name: found["roc"] for name, found in scores.items()}),
            "Fig. 2c, and on a logarithmic axis.",
        ),
        Plot(
            plots.picture_rows(results["artefacts"]["hardest"]),
            "The unit's worst mistakes: faces missed, and false alarms.",
        ),
    ]
