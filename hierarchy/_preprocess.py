"""Resizing and contrast normalisation, both differentiable."""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._arrays import dot, map_in_cache
from hierarchy._images import as_images, to_unit_range
from tropical._inputs import ArrayLike, as_count
from tropical._sharding import on_batch

_LEVELS = 256
_SMOOTH_LEVELS = 16


@jax.jit(static_argnums=(1, 2, 3))
def resize_pixels(images: Array, size: tuple[int, int], colour: bool, method: str = "linear") -> Array:
    pixels = to_unit_range(images)
    batch = pixels.shape[: pixels.ndim - 2 - colour]
    return jax.image.resize(pixels, (*batch, *size, *[3] * colour), method, precision="highest")


@jax.jit(static_argnums=(1, 2))
def _resize(images: Array, size: tuple[int, int], colour: bool) -> Array:
    if images.ndim == 2 + colour:
        return resize_pixels(images, size, colour)
    return map_in_cache(lambda part: _resize(part, size, colour), images, math.prod(images.shape[1:]))


def resize(images: ArrayLike, size: tuple[int, int], colour: bool = False) -> Array:
    """Images at (height, width), as floats in [0, 1], by bilinear interpolation with antialiasing.

    >>> hierarchy.resize(np.zeros((5, 112, 92), np.uint8), (64, 64)).shape
    (5, 64, 64)
    """
    height, width = (as_count(side, "size", 1) for side in size)
    return _resize(as_images(images, colour), (height, width), colour)


def _shares_below(counts: Array) -> Array:
    """For each bin of a histogram, the share of the darker pixels, with its own counting half."""
    return (jnp.cumsum(counts) - counts / 2) / counts.sum()


def _midranks_of_levels(levels: Array, weights: Array) -> Array:
    counts = jnp.zeros(_LEVELS, weights.dtype).at[levels].add(weights, mode="promise_in_bounds")
    return _shares_below(counts).at[levels].get(mode="promise_in_bounds")


def _midranks(pixels: Array, weights: Array) -> Array:
    """The same for floats. It interpolates between 8-bit levels, without jumps."""
    position = jnp.clip(pixels, 0, 1) * (_LEVELS - 1)
    below = jnp.clip(position.astype(jnp.int32), 0, _LEVELS - 2)
    upper = position - below.astype(pixels.dtype)
    counts = jnp.zeros(_LEVELS, pixels.dtype).at[below].add(weights * (1 - upper)).at[below + 1].add(weights * upper)
    shares = _shares_below(counts)
    return shares[below] * (1 - upper) + shares[below + 1] * upper


@jax.checkpoint  # the gradient would otherwise keep every bin of every pixel
def _smooth_ranks(pixels: Array, weights: Array) -> Array:
    """The same with a few overlapping Gaussian bins."""
    position, centres = pixels * (_SMOOTH_LEVELS - 1), jnp.arange(_SMOOTH_LEVELS, dtype=pixels.dtype)
    nearest = lax.stop_gradient(position - jnp.clip(jnp.round(position), 0, _SMOOTH_LEVELS - 1)) ** 2
    closeness = jnp.exp(nearest[None] - (position[None] - centres[:, None]) ** 2)
    total = dot(jnp.ones_like(centres), closeness)
    return dot(_shares_below(dot(closeness, weights / total)), closeness) / total


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _ranks(pixels: Array, weights: Array, smooth: bool) -> Array:
    return (_smooth_ranks if smooth else _midranks)(pixels, weights)


@_ranks.defjvp
def _ranks_jvp(smooth: bool, primals: Any, tangents: Any) -> Any:
    return _ranks(*primals, smooth), jax.jvp(_smooth_ranks, primals, tangents)[1]


@jax.jit(static_argnums=2)
def equalise_pixels(images: Array, mask: Array | None, smooth: bool) -> Array:
    dtype = jax.eval_shape(to_unit_range, images).dtype
    weights = (jnp.ones(images.shape[-2:], dtype) if mask is None else mask.astype(dtype)).ravel()

    def ranks(pixels: Array) -> Array:
        if pixels.dtype == jnp.uint8 and not smooth:
            return _midranks_of_levels(pixels, weights) * weights
        return _ranks(to_unit_range(pixels), weights, smooth) * weights

    rows = images.reshape(-1, len(weights))
    return map_in_cache(ranks, rows, _SMOOTH_LEVELS * len(weights)).reshape(images.shape)


def standardise_pixels(pixels: Array, mean: Array, variance: Array) -> Array:
    """Grey levels around ½ with a deviation of ¼. Images with next to no contrast stay flat."""
    return 0.5 + 0.25 * (pixels - mean) / jnp.sqrt(variance + 1e-4)


@jax.jit
def _equalise(images: Array, mask: Array | None) -> Array:
    return on_batch(lambda mask, images: equalise_pixels(images, mask, False), images.ndim - 2, shared=1)(mask, images)


def equalise(images: ArrayLike, mask: ArrayLike = None) -> Array:
    """Histogram equalisation of grey images (..., height, width), with the derivative of a smoothed histogram.

    Pixels outside a boolean (height, width) `mask` do not count, and become 0.

    >>> hierarchy.equalise(np.array([[0, 1], [1, 9]], np.uint8)).round(2).tolist()[0][1]
    0.5
    """
    images = as_images(images, colour=False)
    if mask is not None and jnp.shape(mask) != images.shape[-2:]:
        raise ValueError(f"mask must have the images' shape {images.shape[-2:]}, got {jnp.shape(mask)}.")
    return _equalise(images, mask)
