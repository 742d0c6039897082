"""What the experiments on the hierarchy share: its settings, its dictionary, and the choice of training views."""

import dataclasses
import importlib.resources
from typing import Any

import jax
import numpy as np
from jax import Array

import hierarchy

VIEWS_PER_TURN = 72
PAPER_VIEWS = (0, 16, 32, 48)  # 0°, 80°, 160° and 240°
METHODS = {"c2": "C2, nearest template", "c1": "C1, nearest template", "pixels": "Pixels, nearest neighbour"}


@dataclasses.dataclass(frozen=True)
class ModelSettings:
    """The arguments of `hierarchy.paper_model`."""

    gabor_size: int = 3
    contrast: float = 3.0
    gamma1: float = 0.9
    theta1: float = 0.1
    sigma1: float = 1.5
    gamma2: float = 0.0
    theta2: float = 1.7
    sigma2: float = 1.0

    def model(self, dictionary: Any = None, **changes: Any) -> hierarchy.Model:
        settings = {field.name: getattr(self, field.name) for field in dataclasses.fields(ModelSettings)}
        return hierarchy.paper_model(dictionary, **(settings | changes))


@dataclasses.dataclass(frozen=True)
class LearningSettings(ModelSettings):
    n_features: int = 100
    n_patches: int = 10_000
    sparsity: float = 0.1

    def learn(self, key: Array, images: Any) -> Any:
        patch_key, key = jax.random.split(key)
        patches = hierarchy.sample_patches(patch_key, hierarchy.features(self.model(), images), self.n_patches)
        return hierarchy.learn_dictionary(key, patches, self.n_features, self.sparsity)


def coil_dictionary() -> np.ndarray:
    """The (100, 5, 5, 4) features from the four training views of COIL-100.

    It is the `dictionary.npy` of `tropicortex reproduce coil100 --seed 0`.
    """
    with (importlib.resources.files("experiments.papers") / "coil_dictionary.npy").open("rb") as file:
        return np.load(file)


def split_views(count: int) -> tuple[np.ndarray, np.ndarray]:
    """The training and the test views of a turn: the paper's four, or else evenly spaced from 0°."""
    if not 0 < count < VIEWS_PER_TURN:
        raise ValueError(f"views must lie between 1 and {VIEWS_PER_TURN - 1}, got {count}.")
    train = np.array(PAPER_VIEWS) if count == len(PAPER_VIEWS) else np.arange(count) * VIEWS_PER_TURN // count
    return train, np.setdiff1d(np.arange(VIEWS_PER_TURN), train)
