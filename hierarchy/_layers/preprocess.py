"""Resizing and contrast normalisation, both differentiable."""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import dot
from hierarchy._common.checks import nan_unless
from hierarchy._common.images import as_images, to_unit_range
from hierarchy._common.resampling import resampling
from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal import SHARED, ArrayLike, anywhere, as_count, batched, doublings, in_chunks

_LEVELS = 256
_BROAD_LEVELS, _SMOOTH_LEVELS = 16, 128  # of the surrogate derivative, and of the smooth mode
_CROWDED = 1 / 32  # the share of pixels between two 8-bit levels above which they have to be sorted
_ROUNDING = 4  # pixels within this many eps are ties, as in a flat region that has been resized

_Ranking = Callable[[Array, Array], Array]


@jax.jit(static_argnums=(1, 2, 3))
def resize_pixels(images: Array, size: tuple[int, int], colour: bool, method: str = "linear") -> Array:
    pixels = to_unit_range(images)
    if not colour:
        return resize_pixels(pixels[..., None], size, True, method)[..., 0]
    *batch, height, width, channels = pixels.shape
    # In these layouts XLA transposes the least.
    if height != size[0]:
        down = resampling(height, size[0], method, pixels.dtype).toarray()
        rows = dot(jnp.broadcast_to(down, (*batch, *down.shape)), pixels.reshape(*batch, height, width * channels))
        pixels = rows.reshape(*batch, size[0], width, channels)
    if width != size[1]:
        pixels = dot(pixels.mT, resampling(width, size[1], method, pixels.dtype).toarray().T).mT
    return pixels


@jax.jit(static_argnums=(1, 2))
def _resize(images: Array, size: tuple[int, int], colour: bool) -> Array:
    if images.ndim == 2 + colour:
        return resize_pixels(images, size, colour)
    each = jax.vmap(lambda part: _resize(part, size, colour))
    return in_chunks(each, images, numbers_per_row=math.prod(images.shape[1:]))


def resize(images: ArrayLike, size: tuple[int, int], colour: bool = False) -> Array:
    """Images at another size, as floats in [0, 1], by bilinear interpolation with antialiasing.

    Args:
        images: (..., H, W) or (..., H, W, 3).
        size: The new height and width.
        colour: Whether the last axis holds colours.

    Example:
        >>> hierarchy.resize(np.zeros((5, 112, 92), np.uint8), (64, 64)).shape
        (5, 64, 64)
    """
    height, width = (as_count(side, "size", 1) for side in size)
    return _resize(as_images(images, colour), (height, width), colour)


def gaussian_resampling(size: int, length: int, blur: Array | float) -> Array:
    """(size, length) weights that blur an axis of `length` pixels by that many, and take it to `size`."""
    places = (jnp.arange(size, dtype=jnp.float32) + 0.5) * length / size - 0.5
    return jax.nn.softmax(-0.5 * ((places[:, None] - jnp.arange(length, dtype=jnp.float32)[None]) / blur) ** 2)


def _shares_below(counts: Array) -> Array:
    """For each bin of a histogram, the share of the darker pixels, with its own counting half."""
    return (jnp.cumsum(counts) - counts / 2) / jnp.where(counts.sum() > 0, counts.sum(), 1)


def _histogram(levels: Array, amounts: Array) -> Array:
    """Of integers. A GPU would add floats in no fixed order, and a float32 count stops at 2²⁴."""
    return jnp.zeros(_LEVELS, amounts.dtype).at[levels].add(amounts)


def _midranks_of_levels(levels: Array, weights: Array) -> Array:
    counts = _histogram(levels, weights.astype(jnp.int32))
    return _shares_below(counts.astype(weights.dtype)).at[levels].get(mode="promise_in_bounds")


def _midranks(pixels: Array, weights: Array) -> Array:
    """The same for floats. It interpolates between 8-bit levels, without jumps."""
    position = jnp.clip(pixels, 0, 1) * (_LEVELS - 1)
    below = jnp.clip(position.astype(jnp.int32), 0, _LEVELS - 2)
    upper = position - below.astype(pixels.dtype)
    # A pixel is split between its two levels in whole parts, as many as a count has room for.
    integer = jnp.int64 if pixels.dtype == jnp.float64 else jnp.int32
    parts = 2 ** max(0, jnp.iinfo(integer).bits - 2 - doublings(len(pixels)))
    whole, above = (jnp.round(weights * x * parts).astype(integer) for x in (1, upper))
    shares = _shares_below((_histogram(below, whole - above) + _histogram(below + 1, above)).astype(pixels.dtype))
    return shares[below] * (1 - upper) + shares[below + 1] * upper


def _midranks_by_sorting(pixels: Array, weights: Array) -> Array:
    ordered = jnp.sort(jnp.where(weights > 0, pixels, jnp.inf))
    margin = _ROUNDING * jnp.finfo(pixels.dtype).eps * jnp.abs(pixels)
    darker, no_lighter = jnp.searchsorted(ordered, pixels - margin), jnp.searchsorted(ordered, pixels + margin, "right")
    return (darker + no_lighter).astype(pixels.dtype) / 2 / jnp.maximum((weights > 0).sum(), 1)


def _midranks_at_any_contrast(pixels: Array, weights: Array) -> Array:
    """Sorting is slow, so it is for images that 8-bit levels cannot resolve: faint, deep or out of range ones."""
    position, eps = pixels * (_LEVELS - 1), jnp.finfo(pixels.dtype).eps
    level = jnp.clip(position, 0, _LEVELS - 1)
    between = jnp.abs(position - jnp.round(level)) > _ROUNDING * eps * level
    crowds = _histogram(level.astype(jnp.int32), (between & (weights > 0)).astype(jnp.int32))
    overflows_counts = len(pixels) > 1 / eps
    sort = ((crowds.max() > _CROWDED * weights.sum()) | overflows_counts) & ~jnp.isnan(pixels[0])
    ranks = _midranks(pixels, weights)
    return lax.cond(
        anywhere(sort), lambda: jnp.where(sort, _midranks_by_sorting(pixels, weights), ranks), lambda: ranks
    )


def _soft_ranks(levels: int, pixels: Array, weights: Array) -> Array:
    """The same with a few overlapping Gaussian bins."""
    position, centres = pixels * (levels - 1), jnp.arange(levels, dtype=pixels.dtype)
    nearest = lax.stop_gradient(position - jnp.clip(jnp.round(position), 0, levels - 1)) ** 2
    closeness = jnp.exp(nearest[None] - (position[None] - centres[:, None]) ** 2)
    total = dot(jnp.ones_like(centres), closeness)
    return dot(_shares_below(dot(closeness, weights / total)), closeness) / total


# The gradient would otherwise keep every bin of every pixel.
_broad_ranks = jax.checkpoint(functools.partial(_soft_ranks, _BROAD_LEVELS))
_smooth_ranks = jax.checkpoint(functools.partial(_soft_ranks, _SMOOTH_LEVELS))


@functools.partial(jax.custom_jvp, nondiff_argnums=(2,))
def _ranks(pixels: Array, weights: Array, method: _Ranking) -> Array:
    return method(pixels, weights)


@_ranks.defjvp
def _ranks_jvp(method: _Ranking, primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    return _ranks(*primals, method), jax.jvp(_broad_ranks, primals, tangents)[1]


@jax.jit(static_argnums=2)
def _rank_images(images: Array, mask: Array | None, method: _Ranking) -> Array:
    dtype = jax.eval_shape(to_unit_range, images).dtype
    inside = jnp.ones(images.shape[-2:], bool) if mask is None else mask != 0
    weights = inside.astype(dtype).ravel()

    def ranks(pixels: Array) -> Array:
        if method in (_broad_ranks, _smooth_ranks):
            return method(to_unit_range(pixels), weights) * weights
        if pixels.dtype == jnp.uint8:
            return _midranks_of_levels(pixels, weights) * weights
        return _ranks(to_unit_range(pixels), weights, method) * weights

    rows = images.reshape(-1, len(weights))
    return in_chunks(jax.vmap(ranks), rows, numbers_per_row=_BROAD_LEVELS * len(weights)).reshape(images.shape)


def equalise_pixels(pixels: Array, cells: Cells) -> Array:
    """A classifier's equalisation. Model files depend on its 8-bit levels."""
    return _rank_images(pixels, None, _midranks if not cells.smooth else _broad_ranks if cells.broad else _smooth_ranks)


def standardise_pixels(pixels: Array, mean: Array, variance: Array) -> Array:
    """Grey levels around ½ with a deviation of ¼. Images with next to no contrast stay flat."""
    return 0.5 + 0.25 * (pixels - mean) / jnp.sqrt(variance + 1e-4)


@jax.jit
@batched(2, SHARED, vectorise=False)
def _equalise(images: Array, mask: Array | None) -> Array:
    ranks = _rank_images(images, mask, _midranks_at_any_contrast)
    return ranks if mask is None else nan_unless(~jnp.isnan(mask).any(), ranks)


def equalise(images: ArrayLike, mask: ArrayLike | None = None) -> Array:
    """Histogram equalisation: a pixel becomes the share of those that are darker, with ties counting half.

    That holds at any contrast and bit depth. The derivative is that of a smoothed histogram.

    Args:
        images: Grey images, (..., H, W).
        mask: (H, W). Pixels where it is false or 0 do not count, and become 0.

    Example:
        >>> hierarchy.equalise(np.array([[0, 1], [1, 9]], np.uint8)).round(2).tolist()[0][1]
        0.5
    """
    images = as_images(images, colour=False)
    mask = None if mask is None else jnp.asarray(mask)
    if mask is not None and mask.shape != images.shape[-2:]:
        raise ValueError(f"mask must have the images' shape {images.shape[-2:]}, got {mask.shape}.")
    return _equalise(images, mask)
