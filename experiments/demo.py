"""Both papers' methods on the small data sets that ship with scikit-learn and scikit-image."""

import pathlib

import jax
import numpy as np
import skimage.data
from sklearn.datasets import load_digits

import hierarchy
import tropical
from experiments.demo_faces import find_and_hide
from experiments.metrics import detection
from experiments.progress import step
from experiments.reports import plots
from experiments.reports.pages import Block, Heading, Plot, Table, write_page
from experiments.studies import complex_cells
from tropical.internal import check_writable

_TEMPLATES_PER_DIGIT = 20
_PHOTOGRAPHS = "astronaut", "camera", "chelsea", "coffee", "grass", "gravel", "rocket"


def _features(key: jax.Array, images: jax.Array) -> tuple[hierarchy.Model, list[Block]]:
    c1 = hierarchy.features(hierarchy.paper_model(), images)
    dictionary, history, rounds, _ = jax.device_get(hierarchy.learn_features(key, c1, n_features=56))
    model = hierarchy.paper_model(dictionary)
    return model, [
        Heading("Learning combination features"),
        f"Nonnegative sparse coding of 10,000 patches of C1 lowers Eq. 5 "
        f"from {history[0]:,.0f} to {history[-1]:,.0f} in {rounds} rounds.",
        Plot(
            plots.combination_features(dictionary),
            "The learned features. Strokes show their weights on the four orientations.",
        ),
        Plot(plots.layers(images[3], hierarchy.activations(model, images[3])), "A digit through the layers."),
    ]


def _recognition(
    model: hierarchy.Model, images: jax.Array, labels: np.ndarray, train: np.ndarray
) -> tuple[str, list[Block]]:
    accuracy = {}
    for name, planes in {
        "Pixels": images,
        "C1": hierarchy.features(hierarchy.paper_model(), images),
        "C2": hierarchy.features(model, images),
    }.items():
        x = np.asarray(planes).reshape(len(planes), -1)
        accuracy[name] = 100 * np.mean(labels[train][hierarchy.nearest_template(x[train], x[~train])] == labels[~train])
    table = Table(["Layer", "Recognised"], [[name, f"{value:.1f}%"] for name, value in accuracy.items()])
    text = f"The nearest of {_TEMPLATES_PER_DIGIT} templates per digit, on {(~train).sum()} other images."
    return f"Digits recognised from C2: {accuracy['C2']:.1f}%", [Heading("Recognising digits"), text, table]


def _faces(key: jax.Array, model: hierarchy.Model) -> tuple[str, list[Block]]:
    images = skimage.data.lfw_subset()
    is_face = np.arange(len(images)) < len(images) // 2
    train = np.asarray(jax.random.permutation(key, len(images))) % 4 == 0
    pixels = hierarchy.equalise(hierarchy.resize(images, (64, 64)))
    c2 = np.asarray(hierarchy.features(model, pixels)).reshape(len(images), -1)
    unit = hierarchy.fit_tanh_unit(c2[train], is_face[train])
    found = detection(is_face[~train], hierarchy.tanh_unit(unit, c2[~train]))
    return f"Face unit: AUC {found['auc']:.3f}", [
        Heading("A face unit"),
        f"One tanh unit on the digits' features, trained on {train.sum()} images "
        f"and tested on {(~train).sum()}: AUC {found['auc']:.3f}.",
        Plot(plots.picture_rows({"Faces": images[:10], "Others": images[-10:]}), "Examples."),
        Plot(plots.roc_curves({"One tanh unit on C2": found["roc"]}), "The ROC curve, and on a logarithmic axis."),
    ]


def _complex_cells(key: jax.Array) -> tuple[str, list[Block]]:
    photographs = [getattr(skimage.data, name)() for name in _PHOTOGRAPHS]
    results = complex_cells.measure(key, photographs, complex_cells.Config())
    return complex_cells.summary(results), [Heading("What should a pooling cell pool?"), *complex_cells.report(results)]


def _spectra(key: jax.Array) -> tuple[str, list[Block]]:
    weight_key, arc_key = jax.random.split(key)
    shape = 5000, 16, 16
    a = np.where(jax.random.bernoulli(arc_key, 0.12, shape), jax.random.uniform(weight_key, shape), -np.inf)
    found = jax.device_get(tropical.spectrum(a))
    text = f"Spectra of {shape[0]:,} sparse 16×16 matrices: {found.count.mean():.1f} eigenvalues on average"
    largest, others = (x[np.isfinite(x)] for x in np.split(found.values, [1], 1))
    groups = {"The largest": largest, "The others": others}
    return text, [
        Heading("A batch of spectra"),
        f"{text}.",
        Plot(plots.histogram(groups, "Eigenvalue", "Count"), "The finite eigenvalues."),
    ]


def run_demo(out: pathlib.Path, seed: int) -> None:
    check_writable(out)
    feature_key, face_key, spectrum_key, patch_key = jax.random.split(jax.random.key(seed), 4)
    digits, sections = load_digits(), []
    train = (np.eye(10)[digits.target].cumsum(0)[np.arange(len(digits.target)), digits.target]) <= _TEMPLATES_PER_DIGIT
    with step("Finding a face, and hiding it"):
        found, opening = find_and_hide()
    with step("Learning combination features"):
        images = hierarchy.resize(digits.images / 16, (64, 64))
        model, blocks = _features(feature_key, images[train])
    with step("Recognising digits"):
        sections.append(_recognition(model, images, digits.target, train))
    with step("Training a face unit"):
        sections.append(_faces(face_key, model))
    with step("Learning complex cells"):
        sections.append(_complex_cells(patch_key))
    with step("Computing spectra"):
        sections.append(_spectra(spectrum_key))
    with step("Drawing the page"):
        credit = (
            "Data: the UCI optical digits, through scikit-learn; a photograph from NASA, six others that "
            "are free to use, and Labeled Faces in the "
            "Wild, through scikit-image. The face detector learned from Caltech Web Faces, and from scenes of Wu et "
            "al. and the SUN database."
        )
        write_page(
            out,
            "tropicortex: a short tour",
            [*opening, *blocks, *(block for _, part in sections for block in part), credit],
        )
    print(found, *(line for line, _ in sections), out, sep="\n")
