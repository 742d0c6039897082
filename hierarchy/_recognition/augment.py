"""Random changes of viewpoint and light, which turn a few views into many."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._common.arrays import dot

N_DRAWS = 7


class Jitter(NamedTuple):
    """Standard deviations: of logarithms for the factors, in radians for angles, and in image widths for the shift.

    Attributes:
        stretch: Horizontal only, as when an object turns on a table.
        mirror: The share of mirrored copies.
        noise: The most pixel noise, relative to the image's own deviation.
    """

    scale: float = 0.0
    stretch: float = 0.0
    shear: float = 0.0
    rotation: float = 0.0
    shift: float = 0.0
    brightness: float = 0.0
    mirror: float = 0.0
    noise: float = 0.0

    def add_noise(self, key: Array, image: Array, strength: Array | float = 1.0) -> Array:
        """A copy with random pixel noise."""
        level_key, key = jax.random.split(key)
        level = strength * self.noise * image.std() * jax.random.uniform(level_key, (), image.dtype)
        return image + level * jax.random.normal(key, image.shape, image.dtype)

    def distort(self, key: Array, image: Array, strength: Array | float = 1.0) -> tuple[Array, Array]:
        """A random copy of (H, W) or (H, W, 3), and whether it is mirrored. At strength 0 it is the image itself."""
        normal_key, mirror_key = jax.random.split(key)
        draws = strength * jax.random.normal(normal_key, (N_DRAWS,), image.dtype)
        mirrored = jax.random.uniform(mirror_key) < strength * self.mirror
        return self.warp(image, draws, mirrored), mirrored

    def warp(self, image: Array, draws: Array, mirrored: Array | bool = False) -> Array:
        """The copy that is `draws` deviations away in the first six fields, and then in the shift across."""
        scale, stretch, shear, rotation, down, brightness = draws[:6] * jnp.array(self[:6], image.dtype)
        flip = jnp.where(mirrored, -1, 1)
        rows = [
            [jnp.exp(scale), flip * (rotation + shear), down],
            [-rotation, flip * jnp.exp(scale + stretch), draws[6] * self.shift],
        ]
        return jnp.minimum(resample(image, jnp.array(rows, image.dtype)) * jnp.exp(brightness), 1)


def resample(image: Array, transform: Array) -> Array:
    """Each pixel (y, x), counted from the middle, comes from `transform @ (y, x, 1)`. The offsets are in sides."""
    size = np.array(image.shape[:2])
    centre = ((size - 1) / 2).astype(image.dtype)
    offsets = np.indices(image.shape[:2]).reshape(2, -1) - centre[:, None]
    places = np.r_[offsets, np.ones((1, size.prod()))].astype(image.dtype)
    # As a product, since XLA would otherwise work out the transform again for every pixel.
    source = dot(transform.at[:, 2].set(transform[:, 2] * size.astype(image.dtype) + centre), places)

    def sample(plane: Array) -> Array:
        return jax.scipy.ndimage.map_coordinates(plane, list(source.reshape(2, *size)), order=1, mode="nearest")

    return sample(image) if image.ndim == 2 else jax.vmap(sample, 2, 2)(image)
