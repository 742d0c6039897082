"""Standardised variables, on the host. In a maximum across variables, the one with the largest values would win."""

from typing import NamedTuple

import numpy as np

_NUMBERS_AT_ONCE = 2**22


class Scaling(NamedTuple):
    """A variable's standard score is `(x − origin − mean) / deviation`.

    `origin` is one of its values, in its own type. Taking that off first keeps the digits of timestamps.
    """

    origin: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray

    def apply(self, x: np.ndarray) -> np.ndarray:
        """Of (..., n), in float64."""
        return (_half_offsets(x, self.origin) - self.mean / 2) / (self.deviation / 2)


def _half_offsets(x: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """(x − origin) / 2, which cannot overflow."""
    if x.dtype.kind not in "iu" or x.dtype != origin.dtype:
        return x.astype(float) / 2 - origin.astype(float) / 2
    gaps = np.maximum(x, origin).astype(np.uint64) - np.minimum(x, origin).astype(np.uint64)
    return np.where(x < origin, -0.5, 0.5) * gaps


def standard_scaling(x: np.ndarray) -> Scaling:
    """For a mean of 0 and a deviation of 1 in each column of finite (samples, n). A constant one gives 0."""
    origin, step = x[0].copy(), max(1, _NUMBERS_AT_ONCE // max(1, x.shape[1]))
    parts = [x[start : start + step] for start in range(0, len(x), step)]
    # In units of the largest offset, no square overflows or vanishes.
    unit = np.abs(_half_offsets(np.stack([x.min(0), x.max(0)]), origin)).max(0)
    unit[unit == 0] = 1
    mean = sum((_half_offsets(part, origin) / unit).sum(0) for part in parts) / len(x)
    spread = np.sqrt(sum(((_half_offsets(part, origin) / unit - mean) ** 2).sum(0) for part in parts) / len(x))
    return Scaling(origin, 2 * mean * unit, np.where(spread > 0, 2 * spread * unit, 1))
