"""Images and a classifier to time things on."""

import functools

import jax
import numpy as np
import skimage.data

import hierarchy


def crops(count: int, height: int = 64, width: int = 64) -> np.ndarray:
    """Pieces of scikit-image's photographs, as uint8."""
    rng, photos = np.random.default_rng(0), [skimage.data.camera(), skimage.data.astronaut()[..., 1]]
    corners = rng.integers(0, [512 - height + 1, 512 - width + 1], (count, 2))
    return np.array([photos[i % 2][y : y + height, x : x + width] for i, (y, x) in enumerate(corners)])


def c1_patches(count: int) -> np.ndarray:
    c1 = hierarchy.features(hierarchy.paper_model(), crops(max(1, count // 10)))
    return np.asarray(hierarchy.sample_patches(jax.random.key(0), c1, count))


@functools.cache
def small_classifier() -> hierarchy.Classifier:
    return hierarchy.fit(jax.random.key(0), crops(100), np.arange(100) % 4)
