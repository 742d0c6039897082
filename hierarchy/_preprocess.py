"""Resizing and contrast normalisation, both differentiable."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hierarchy._images import as_images, to_unit_range
from tropical._inputs import ArrayLike, as_count

_LEVELS = 256
_SMOOTH_LEVELS = 16


@jax.jit(static_argnums=(1, 2, 3))
def resize_pixels(images: Array, size: tuple[int, int], colour: bool, method: str = "linear") -> Array:
    pixels = to_unit_range(images)
    batch = pixels.shape[: pixels.ndim - 2 - colour]
    return jax.image.resize(pixels, (*batch, *size, *[3] * colour), method, precision="highest")


def resize(images: ArrayLike, size: tuple[int, int], colour: bool = False) -> Array:
    """Images at (height, width), as floats in [0, 1], by bilinear interpolation with antialiasing.

    >>> hierarchy.resize(np.zeros((5, 112, 92), np.uint8), (64, 64)).shape
    (5, 64, 64)
    """
    height, width = (as_count(side, "size", 1) for side in size)
    return resize_pixels(as_images(images, colour), (height, width), colour)


def _midranks(pixels: Array, weights: Array) -> Array:
    """Each pixel's share of darker ones, ties counting half. It interpolates between 8-bit levels, without jumps."""
    position = jnp.clip(pixels, 0, 1) * (_LEVELS - 1)
    below = jnp.clip(position.astype(jnp.int32), 0, _LEVELS - 2)
    upper = position - below.astype(pixels.dtype)
    counts = jnp.zeros(_LEVELS, pixels.dtype).at[below].add(weights * (1 - upper)).at[below + 1].add(weights * upper)
    shares = (jnp.cumsum(counts) - counts / 2) / counts.sum()
    return shares[below] * (1 - upper) + shares[below + 1] * upper


def _smooth_ranks(pixels: Array, weights: Array) -> Array:
    """The same with a few overlapping Gaussian bins."""
    centres = jnp.arange(_SMOOTH_LEVELS, dtype=pixels.dtype)
    membership = jax.nn.softmax(-((pixels[:, None] * (_SMOOTH_LEVELS - 1) - centres[None]) ** 2))
    counts = (membership * weights[:, None]).sum(0)
    return (membership * ((jnp.cumsum(counts) - counts / 2) / counts.sum())[None]).sum(1)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _ranks(pixels: Array, weights: Array, smooth: bool) -> Array:
    return (_smooth_ranks if smooth else _midranks)(pixels, weights)


@_ranks.defjvp
def _ranks_jvp(smooth: bool, primals: Any, tangents: Any) -> Any:
    return _ranks(*primals, smooth), jax.jvp(_smooth_ranks, primals, tangents)[1]


@jax.jit(static_argnums=2)
def equalise_pixels(images: Array, mask: Array | None, smooth: bool) -> Array:
    pixels = to_unit_range(images)
    weights = jnp.ones(pixels.shape[-2:], pixels.dtype) if mask is None else mask.astype(pixels.dtype)
    rows = pixels.reshape(-1, weights.size)
    return jax.vmap(lambda row: _ranks(row, weights.ravel(), smooth) * weights.ravel())(rows).reshape(pixels.shape)


def standardise_pixels(pixels: Array, mean: Array, variance: Array) -> Array:
    """Grey levels around ½ with a deviation of ¼. Images with next to no contrast stay flat."""
    return 0.5 + 0.25 * (pixels - mean) / jnp.sqrt(variance + 1e-4)


def equalise(images: ArrayLike, mask: ArrayLike = None) -> Array:
    """Histogram equalisation of grey images (..., height, width), with the derivative of a smoothed histogram.

    Pixels outside a boolean (height, width) `mask` do not count, and become 0.

    >>> hierarchy.equalise(np.array([[0, 1], [1, 9]], np.uint8)).round(2).tolist()[0][1]
    0.5
    """
    images = as_images(images, colour=False)
    if mask is not None and jnp.shape(mask) != images.shape[-2:]:
        raise ValueError(f"mask must have the images' shape {images.shape[-2:]}, got {jnp.shape(mask)}.")
    return equalise_pixels(images, mask, False)
