"""Samples that Pillow would cut to 8 bits, or misread: deep, signed and float TIFF, and some kinds of PNG."""

from typing import IO, NamedTuple

import imagecodecs
import numpy as np
import tifffile

from hierarchy.io._colour import shown_in_floats

_MOST_BYTES = 1_500_000_000
_LOWEST_FLOAT, _HIGHEST_FLOAT = -1, 2  # as for arrays. Levels of 0 to 255 lie beyond


class Samples(NamedTuple):
    """(H, W, layers) as they are stored: 1 or 3 `colours`, and then alpha if it is still to be applied."""

    values: np.ndarray
    black: float
    white: float
    colours: int
    has_alpha: bool = False

    def shown(self, rows: slice, profile: bytes | None) -> np.ndarray:
        values = self.values[rows].astype(np.float32)
        layers = (values[..., : self.colours] - np.float32(self.black)) / np.float32(self.white - self.black)
        low, high = sorted((self.black, self.white))
        alpha = ((values[..., self.colours] - low) / (high - low)).clip(0, 1) if self.has_alpha else None
        return shown_in_floats(layers.clip(0, 1), alpha, profile)


def as_samples(values: np.ndarray, bits: int, colours: int, has_alpha: bool = False) -> Samples:
    """Integers span their whole range, from the most negative on, and floats 0 to 1."""
    values = values.reshape(*values.shape[:2], -1)
    if values.dtype.kind == "f":
        low, high = values[..., :colours].min(), values[..., :colours].max()
        if not _LOWEST_FLOAT <= low <= high <= _HIGHEST_FLOAT:
            raise ValueError(f"its floats run from {low:g} to {high:g}. Scale them to lie between 0 and 1")
        return Samples(values, 0, 1, colours, has_alpha)
    if values.dtype.kind not in "iu":
        raise ValueError(f"its samples are {values.dtype}")
    if bits == 32 and 0 <= values.min() <= values.max() < 2**16:  # as Pillow saves 16-bit levels
        return Samples(values, 0, 2**16 - 1, colours, has_alpha)
    black = -(2 ** (bits - 1)) if values.dtype.kind == "i" else 0
    return Samples(values, black, black + 2**bits - 1, colours, has_alpha)


def is_deep_png(header: bytes, has_transparency: bool) -> bool:
    """Pillow compares a transparent grey level with the levels after it has scaled them to 8 bits."""
    bits, is_grey = header[24], header[25] == 0
    return (bits == 16 and not is_grey) or (bits != 8 and is_grey and has_transparency)


def read_png(stream: IO[bytes]) -> Samples:
    stream.seek(0)
    values = np.atleast_3d(imagecodecs.png_decode(stream.read()))
    return as_samples(values, 8 * values.itemsize, 1 if values.shape[2] < 3 else 3, values.shape[2] % 2 == 0)


def is_deep_tiff(page: tifffile.TiffPage) -> bool:
    kinds = tifffile.PHOTOMETRIC
    is_plain = page.photometric in (kinds.MINISWHITE, kinds.MINISBLACK, kinds.RGB) and isinstance(
        page.bitspersample, int
    )
    return is_plain and (page.bitspersample > 8 or page.sampleformat != tifffile.SAMPLEFORMAT.UINT)


def read_tiff(page: tifffile.TiffPage) -> Samples:
    if page.nbytes > _MOST_BYTES:
        raise ValueError(f"its samples take more than {_MOST_BYTES:,} bytes. Reduce it first")
    planes = page.asarray(squeeze=False)[:, 0]  # layers that are stored apart, rows, columns, layers that are not
    values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, -1)
    colours = 3 if page.photometric == tifffile.PHOTOMETRIC.RGB else 1
    # Associated alpha has been applied already, which is the same as lying over black.
    has_alpha = page.extrasamples[:1] == (tifffile.EXTRASAMPLE.UNASSALPHA,)
    samples = as_samples(values, page.bitspersample, colours, has_alpha)
    is_negative = page.photometric == tifffile.PHOTOMETRIC.MINISWHITE
    return samples._replace(black=samples.white, white=samples.black) if is_negative else samples
