"""Image files, as they are displayed."""

import contextlib
import functools
import os
import struct
import threading
from typing import IO

import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from hierarchy._common.images import by_bands
from hierarchy.io import _deep
from hierarchy.io._colour import profile_of, shown_in_8_bits

Location = str | os.PathLike[str]

MAX_PIXELS = 120_000_000
SUFFIXES = {
    *(".apng", ".avif", ".bmp", ".dib", ".gif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg", ".pbm", ".pgm", ".png"),
    *(".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
    *(".heic", ".heif"),  # Pillow cannot read these, and an error is better than skipping a user's photographs
}
_FORMATS = ["AVIF", "BMP", "DIB", "GIF", "JPEG", "JPEG2000", "PNG", "PPM", "TIFF", "WEBP", "TGA"]
_TIFF_MAGIC = b"II*\0", b"MM\0*", b"II+\0", b"MM\0+"
# What a damaged file makes the decoders raise.
_DAMAGE = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    RuntimeError,
    LookupError,
    TypeError,
    ArithmeticError,
    struct.error,
)
_LARGE_PIXELS, _ONE_LARGE_IMAGE = 2**24, threading.Lock()  # so that many threads take no more memory than one


class _TooLargeError(Exception):
    pass


def _room_for(height: int, width: int) -> contextlib.AbstractContextManager[object]:
    if height * width > MAX_PIXELS:
        raise _TooLargeError
    return _ONE_LARGE_IMAGE if height * width > _LARGE_PIXELS else contextlib.nullcontext()


def _upright(pixels: np.ndarray, orientation: object) -> np.ndarray:
    """By the eight codes of EXIF and TIFF."""
    pixels = pixels.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else pixels
    return pixels[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ExifTags.Base.Orientation)
    except _DAMAGE:  # a viewer shows such an image as it is stored
        return None


def _from_samples(samples: _deep.Samples, profile: bytes | None) -> np.ndarray:
    return by_bands(functools.partial(samples.shown, profile=profile), *samples.values.shape[:2])


def displayed(image: Image.Image) -> np.ndarray:
    """What `read_image` gives, for an image that Pillow has opened or made."""
    image.load()
    profile, (width, height) = profile_of(image), image.size

    def band(rows: slice) -> np.ndarray:
        is_whole = rows.stop - rows.start == height
        return shown_in_8_bits(image if is_whole else image.crop((0, rows.start, width, rows.stop)), profile)

    if image.mode == "F" or image.mode.startswith("I"):
        pixels = _from_samples(_deep.as_samples(np.asarray(image), 32 if image.mode == "I" else 16, 1), profile)
    else:
        pixels = by_bands(band, height, width)
    return _upright(pixels, _orientation(image))


def _by_pillow(stream: IO[bytes], header: bytes) -> np.ndarray:
    with Image.open(stream, formats=_FORMATS) as image, _room_for(image.height, image.width):
        image.load()  # which turns a TIFF upright, and drops its code
        if image.format == "PNG" and _deep.is_deep_png(header, image.has_transparency_data):
            return _upright(_from_samples(_deep.read_png(stream), profile_of(image)), _orientation(image))
        return displayed(image)


def _decode(stream: IO[bytes]) -> np.ndarray:
    header = stream.read(26)
    stream.seek(0)
    if header.startswith(_TIFF_MAGIC):
        with tifffile.TiffFile(stream) as file:
            if _deep.is_deep_tiff(page := file.pages.first):
                with _room_for(page.imagelength, page.imagewidth):
                    pixels = _from_samples(_deep.read_tiff(page), page.iccprofile)
                return _upright(pixels, page.tags.valueof("Orientation"))
    return _by_pillow(stream, header)


def read_image(file: Location | IO[bytes], name: str | None = None) -> np.ndarray:
    """An image as it is displayed, (H, W) or (H, W, 3): uint8, or float32 in [0, 1] if it has more than 8 bits.

    Args:
        file: A path, or an open binary file.
        name: What to call it in an error. By default, the path.

    Example:
        >>> Image.new("RGB", (4, 3), "red").save("red.png")
        >>> hierarchy.io.read_image("red.png").shape
        (3, 4, 3)
    """
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles it if it is also rotated.
        stream = open(file, "rb") if isinstance(file, str | os.PathLike) else file  # noqa: SIM115
        with stream:
            return _decode(stream)
    except (Image.DecompressionBombError, _TooLargeError):
        raise ValueError(f"{name or file} has more than {MAX_PIXELS:,} pixels. Reduce it first.") from None
    except UnidentifiedImageError:
        raise ValueError(f"{name or file} is not an image that can be read. Save it as PNG or JPEG.") from None
    except _DAMAGE as error:
        raise ValueError(f"{name or file} cannot be read: {error}") from None
