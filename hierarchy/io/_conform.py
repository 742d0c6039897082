"""Pixels at the size and in the colours that a model takes."""

import numpy as np
from PIL import Image

from hierarchy._common.images import by_bands, grey_on_host, unit_range_on_host


def _resized(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.ndim == 3:
        return np.stack([_resized(plane, height, width) for plane in np.moveaxis(pixels, -1, 0)], -1)
    is_done = pixels.shape == (height, width)
    return pixels if is_done else np.asarray(Image.fromarray(pixels).resize((width, height), Image.Resampling.BILINEAR))


def conform(pixels: np.ndarray, size: tuple[int, int] | None = None, colour: bool = False) -> np.ndarray:
    """float32 in [0, 1], grey or colour, resized to (height, width) as `hierarchy.resize` would.

    Args:
        pixels: From `read_image`.
        size: The new height and width. By default it keeps its own.
        colour: Whether to give (H, W, 3).

    Example:
        >>> hierarchy.io.conform(np.full((9, 9, 3), 255, np.uint8), (1, 2)).tolist()
        [[1.0, 1.0]]
    """
    height, width = size or pixels.shape[:2]
    convert = unit_range_on_host if colour else grey_on_host
    # Across first, band by band, so that a huge image is never held as floats.
    narrow = by_bands(lambda rows: _resized(convert(pixels[rows]), rows.stop - rows.start, width), *pixels.shape[:2])
    whole = _resized(narrow, height, width)
    return np.stack([whole] * 3, -1) if colour and whole.ndim == 2 else np.require(whole, requirements="W")
