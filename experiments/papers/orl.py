"""Wersing and Körner, section 3: recognising 40 faces with the features and settings from COIL."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import hierarchy
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import mean_interval, nearest_view_accuracy, show_interval
from experiments.papers.protocol import METHODS, TransferSettings
from experiments.progress import step
from experiments.reports import plots
from experiments.reports.pages import Block, Plot, Table

TITLE = "ORL: face recognition with the features from COIL"
DATA = Input("orl", datasets.orl)
PAPER = {"c2": 96}


@dataclasses.dataclass(frozen=True)
class Config(TransferSettings):
    training_views: int = 5
    splits: int = 20


def random_split(key: Array, people: int, images: int, training_views: int) -> list[Array]:
    """For each person, the indices of the training images and of the test images."""
    if not 0 < training_views < images:
        raise ValueError(f"training_views must lie between 1 and {images - 1}, got {training_views}.")
    order = jax.random.permutation(key, jnp.tile(jnp.arange(images), (people, 1)), axis=1, independent=True)
    return jnp.split(order, [training_views], axis=1)


def _layers(images: Array, dictionary: Array, config: Config) -> dict[str, Array]:
    pixels = hierarchy.resize(images, datasets.SIZE)
    c1, c2 = (hierarchy.features(model, pixels) for model in (config.model(), config.model(dictionary)))
    return {"c2": c2, "c1": c1, "pixels": pixels}


@jax.jit(static_argnums=3)
def core(key: Array, images: Array, dictionary: Array, config: Config) -> dict[str, Array]:
    """The accuracy of each method on each random split of (people, images, height, width)."""
    layers, people = _layers(images, dictionary, config), jnp.arange(len(images))[:, None]

    def score(key: Array) -> dict[str, Array]:
        train, test = random_split(key, len(images), images.shape[1], config.training_views)
        return {name: nearest_view_accuracy(x[people, train], x[people, test]) for name, x in layers.items()}

    return jax.lax.map(score, jax.random.split(key, config.splits))


@jax.jit(static_argnums=2)
def from_first_images(images: Array, dictionary: Array, config: Config) -> dict[str, Array]:
    """The same on the customary split."""
    layers, count = _layers(images, dictionary, config), config.training_views
    return {name: nearest_view_accuracy(x[:, :count], x[:, count:]) for name, x in layers.items()}


def run(key: Array, images: np.ndarray, config: Config) -> Results:
    dictionary = config.read_dictionary()
    with step("Classifying every split"):
        splits = jax.device_get(core(key, images, dictionary, config))
        first = jax.device_get(from_first_images(images, dictionary, config))
    example = hierarchy.resize(images[0, 0], datasets.SIZE)
    return {
        "accuracy": {name: mean_interval(splits[name]) for name in METHODS},
        "spread": {name: {"deviation": x.std(), "lowest": x.min(), "highest": x.max()} for name, x in splits.items()},
        "splits_at_paper": int((splits["c2"] >= PAPER["c2"] - 1e-3).sum()),
        "first_images": first,
        "paper": PAPER,
        "splits": splits,
        "artefacts": {"example": (example, hierarchy.activations(config.model(dictionary), example))},
    }


def summary(results: Results) -> str:
    return f"C2 {results['accuracy']['c2'][0]:.1f}% (the paper: 96%), pixels {results['accuracy']['pixels'][0]:.1f}%"


def report(results: Results) -> list[Block]:
    rows = [
        [
            label,
            PAPER.get(name, "–"),
            show_interval(results["accuracy"][name], ""),
            "{lowest:.1f} to {highest:.1f}".format(**results["spread"][name]),
            f"{results['spread'][name]['deviation']:.1f}",
            f"{results['first_images'][name]:.1f}",
        ]
        for name, label in METHODS.items()
    ]
    splits = {label: results["splits"][name] for name, label in METHODS.items()}
    return [
        "The percentage recognised: the mean over random splits of these images, with its 95% interval. "
        "No default setting was chosen on ORL.",
        Table(["Method", "The paper", "Here", "Single splits", "Their deviation", "From the first images"], rows),
        f"The paper gives no number of splits. Here {results['splits_at_paper']} of them reach "
        "its 96% with C2. The last column is the customary split, which trains on each person's first images.",
        Plot(plots.histogram(splits, "Recognised (%)", "Splits", 12), "The spread over splits."),
        Plot(plots.layers(*results["artefacts"]["example"]), "One face through the hierarchy."),
    ]
