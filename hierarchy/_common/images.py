"""Checks and conversions of image arrays."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from hierarchy._common.checks import nan_unless
from tropical.internal import ArrayLike, Numbers

_LUMA = 0.299, 0.587, 0.114
# Luma, red against green, and yellow against blue.
OPPONENTS = np.array([_LUMA, [0.707, -0.707, 0], [0.408, 0.408, -0.816]], np.float32)
LARGEST_SIDE = 96  # that a preset's layers see

_LOWEST_PIXEL, _HIGHEST_PIXEL = -1, 2  # leaves room for gradient steps, but catches levels of 0 to 255
_PIXELS_PER_BAND = 2**20


def as_images(images: ArrayLike, colour: bool | None) -> Numbers:
    """Checks the shape, the dtype and the range of the pixels. A traced image that is out of range becomes NaN.

    This is for what users pass in. Standardising, enlarging and noise may take pixels out of range on the way.
    Where `colour` is None, a last axis of 3 means colour.
    """
    if not isinstance(images, jax.Array | np.ndarray):
        images = _stack(images)
    shape = images.shape
    if colour is None:
        if len(shape) < 2 or shape[-1] == 4 or (len(shape) > 2 and shape[-1] == 1):
            raise ValueError(
                f"Expected grey (..., height, width) or colour (..., height, width, 3), got {shape}. "
                "Drop any transparency, or a channel axis of length 1."
            )
        colour = shape[-1] == 3
    if colour and (len(shape) < 3 or shape[-1] != 3):
        raise ValueError(f"This model takes colour images of shape (..., height, width, 3), got {shape}.")
    if not colour and (len(shape) < 2 or shape[-1] in (3, 4) or (len(shape) > 2 and shape[-1] == 1)):
        raise ValueError(
            f"This model takes grey images of shape (..., height, width), got {shape}. "
            "Convert colour with hierarchy.to_grey, and drop a channel axis of length 1."
        )
    if 0 in shape[len(shape) - 2 - colour :]:
        raise ValueError(f"images must be at least one pixel high and wide, got shape {shape}.")
    return images if check_pixels(images) else _nan_if_out_of_range(images, colour)


def check_pixels(images: Numbers) -> bool:
    """Refuses a wrong dtype or range. False if they are traced floats, whose range is not known."""
    if not (jnp.issubdtype(images.dtype, jnp.floating) or images.dtype in (np.uint8, np.uint16, bool)):
        raise TypeError(f"images must be uint8, uint16, or floats in [0, 1]; got dtype {images.dtype}.")
    if not jnp.issubdtype(images.dtype, jnp.floating) or images.size == 0:
        return True
    if isinstance(images, jax.core.Tracer):
        return False
    on_cpu = isinstance(images, np.ndarray) or (images.is_fully_addressable and jax.default_backend() == "cpu")
    pixels = np.asarray(images) if on_cpu else images
    low, high = pixels.min(), pixels.max()
    if isinstance(low, jax.core.Tracer):
        return False
    if not _LOWEST_PIXEL <= float(low) <= float(high) <= _HIGHEST_PIXEL:
        raise ValueError(
            f"Float pixels must lie in [0, 1], got {float(low):g} to {float(high):g}. Divide 8-bit levels by 255."
        )
    return True


def _stack(images: ArrayLike) -> np.ndarray:
    try:
        stacked = np.asarray(images)
    except ValueError:
        raise ValueError("images must all have one size; resize them first, or pass one at a time.") from None
    # White is 255 in uint8 and 65,535 in uint16, so NumPy's promotion would darken some of the images.
    parts = images if isinstance(images, list | tuple) else []
    if stacked.dtype.kind == "u" and any(np.asarray(x).dtype != stacked.dtype for x in parts):
        raise TypeError("images must all have one dtype. Convert them to floats in [0, 1].")
    return stacked


@jax.jit(static_argnums=1)
def _nan_if_out_of_range(images: Array, colour: bool) -> Array:
    in_range = (images >= _LOWEST_PIXEL) & (images <= _HIGHEST_PIXEL)
    return nan_unless(in_range.all(tuple(range(-2 - colour, 0)), keepdims=True), images)


def to_unit_range(images: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Pixels as floats of at least the precision of `dtype`."""
    if jnp.issubdtype(images.dtype, jnp.unsignedinteger):
        # XLA multiplies by the reciprocal of a constant, which rounds differently from the user's own division.
        return images.astype(dtype) / jax.lax.optimization_barrier(jnp.asarray(jnp.iinfo(images.dtype).max, dtype))
    return images.astype(max(jnp.dtype(dtype), images.dtype, key=lambda kind: kind.itemsize))


def luma[Plane: (Array, np.ndarray)](red: Plane, green: Plane, blue: Plane) -> Plane:
    return _LUMA[0] * red + _LUMA[1] * green + _LUMA[2] * blue


@jax.jit
def grey_pixels(images: Array) -> Array:
    pixels = to_unit_range(images)
    return luma(pixels[..., 0], pixels[..., 1], pixels[..., 2])


def to_grey(images: ArrayLike) -> Array:
    """The luma `0.299 R + 0.587 G + 0.114 B`, as floats in [0, 1].

    Args:
        images: (..., H, W, 3).

    Example:
        >>> round(float(hierarchy.to_grey(np.array([[[255, 0, 0]]], np.uint8))[0, 0]), 3)
        0.299
    """
    return grey_pixels(as_images(images, colour=True))


def as_grey(images: ArrayLike) -> Numbers:
    """`as_images` for grey or colour images, and the luma of the latter."""
    images = as_images(images, None)
    return grey_pixels(images) if images.shape[-1] == 3 else images


def by_bands(convert: Callable[[slice], np.ndarray], height: int, width: int) -> np.ndarray:
    """`convert` of all rows of an image, a few at a time, so that its temporaries stay small."""
    step = max(1, _PIXELS_PER_BAND // width)
    first = convert(slice(0, min(step, height)))
    if step >= height:
        return first
    whole = np.empty((height, *first.shape[1:]), first.dtype)
    for start in range(0, height, step):
        rows = slice(start, min(start + step, height))
        whole[rows] = convert(rows) if start else first
    return whole


def unit_range_on_host(pixels: np.ndarray) -> np.ndarray:
    """`to_unit_range`, as float32. It compiles nothing."""
    floats = pixels.astype(np.float32)
    if pixels.dtype.kind == "u":
        floats /= np.float32(np.iinfo(pixels.dtype).max)
    return floats


def grey_on_host(image: Numbers) -> np.ndarray:
    """One checked image, grey or colour, as grey float32. It compiles nothing."""
    pixels = np.asarray(image)
    if pixels.ndim == 2:
        return pixels if pixels.dtype == np.float32 else unit_range_on_host(pixels)
    return by_bands(lambda rows: luma(*map(unit_range_on_host, np.moveaxis(pixels[rows], -1, 0))), *pixels.shape[:2])
