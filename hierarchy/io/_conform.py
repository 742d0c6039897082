"""Pixels at the size and in the colours that a model takes."""

from collections.abc import Iterable

import numpy as np
from PIL import Image

from hierarchy._common.images import LARGEST_SIDE, by_bands, check_pixels, grey_on_host, unit_range_on_host
from hierarchy._common.resampling import resampling
from hierarchy.io._images import displayed

Picture = np.ndarray | Image.Image


def _as_pixels(image: Picture) -> np.ndarray:
    """Checked, and (H, W) or (H, W, 3). What is transparent lies over black, as in a file."""
    pixels = displayed(image) if isinstance(image, Image.Image) else np.asarray(image)
    if pixels.size == 0 or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[-1] <= 4)):
        raise ValueError(f"Expected an image (height, width) or (height, width, 1 to 4), got shape {pixels.shape}.")
    check_pixels(pixels)
    if pixels.ndim == 3 and pixels.shape[-1] in (2, 4):
        pixels = unit_range_on_host(pixels[..., :-1]) * unit_range_on_host(pixels[..., -1:])
    return pixels[..., 0] if pixels.shape[2:] == (1,) else pixels


def _resized_and_turned(pixels: np.ndarray, height: int) -> np.ndarray:
    """From (H, ...) to (..., height)."""
    if len(pixels) != height:
        weights = resampling(len(pixels), height, "linear", pixels.dtype)
        pixels = (weights @ pixels.reshape(len(pixels), -1)).reshape(height, *pixels.shape[1:])
    return np.moveaxis(pixels, 0, -1)


def conform(image: Picture, size: tuple[int, int] | None = None, colour: bool = False) -> np.ndarray:
    """float32 in [0, 1], grey or colour, resized to (height, width) as `hierarchy.resize` would.

    Args:
        image: A Pillow image of any mode, or an array such as `read_image` gives, which may have an alpha channel.
        size: The new height and width. By default it keeps its own.
        colour: Whether to give (H, W, 3).

    Example:
        >>> hierarchy.io.conform(np.full((9, 9, 3), 255, np.uint8), (1, 2)).tolist()
        [[1.0, 1.0]]
    """
    pixels = _as_pixels(image)
    height, width = size or pixels.shape[:2]
    convert = unit_range_on_host if colour else grey_on_host
    if (height, width) == pixels.shape[:2]:
        whole = by_bands(lambda rows: convert(pixels[rows]), height, width)
    else:  # in bands of columns, so that a huge image is never held as floats
        low = by_bands(lambda band: _resized_and_turned(convert(pixels[:, band]), height), *pixels.shape[1::-1])
        whole = _resized_and_turned(low, width)
        whole = np.stack(list(whole), -1) if whole.ndim == 3 else whole
    return np.stack([whole] * 3, -1) if colour and whole.ndim == 2 else np.require(whole, requirements=["C", "W"])


def reduced(image: Picture, side: int) -> np.ndarray:
    pixels = _as_pixels(image)
    return conform(pixels, (side, side), pixels.ndim == 3) if min(pixels.shape[:2]) > side else pixels


def stack_images(images: Iterable[Picture], colour: bool | None = None, side: int = LARGEST_SIDE) -> np.ndarray:
    """Images of any sizes and modes as one float32 array, as high and as wide as the largest but at most `side`.

    Args:
        images: Each as for `conform`.
        colour: Whether to keep colours. By default they are kept if any image has them.
        side: The default suits every preset.

    Example:
        >>> hierarchy.io.stack_images([np.eye(20), Image.new("RGBA", (300, 50), "red")]).shape
        (2, 50, 96, 3)
    """
    parts = [reduced(image, side) for image in images]
    height, width = (min(side, max(part.shape[axis] for part in parts)) for axis in (0, 1))
    if colour is None:
        colour = any(x.ndim == 3 and (x[..., 1:] != x[..., :1]).any() for x in parts)
    pixels = np.empty((len(parts), height, width, 3) if colour else (len(parts), height, width), np.float32)
    for index in reversed(range(len(parts))):  # each is dropped once it is copied
        pixels[index] = conform(parts.pop(), (height, width), colour)
    return pixels
