"""The filters' responses, for the stage and for its gradient. Lanes run over positions, row after padded row."""

from typing import Any

import numpy as np

from tropical._kernels import simd
from tropical._kernels.launch import Scratch, inlined, kernel

_GROUP = 2  # filters that share their loads. More would leave too few taps at 0 in all of them.


def pitch_of(width: int, dtype: Any) -> int:
    """Rows start on whole vectors, which load twice as fast."""
    narrow = simd.REGISTER_BYTES // dtype.itemsize
    return -(-width // narrow) * narrow


def work_fields(x: Any, filters: Any, cells: Any) -> dict[str, Any]:
    """What this module needs in a kernel's `work`."""
    (_, height, width, channels), (_, k, tall, wide, _), real = x.shape, filters.shape, filters.dtype
    narrow, groups, taps = simd.REGISTER_BYTES // real.itemsize, -(-k // _GROUP), tall * wide * channels
    lanes, pitch = simd.REGISTERS // 2 // _GROUP * narrow, pitch_of(width, real)
    return {
        "line": Scratch(pitch + wide, real),  # one padded row of the image
        # A padded plane for each horizontal tap and channel, so that every tap reads consecutive positions.
        "shifted": Scratch((wide * channels, (height + tall - 1) * pitch + lanes), real),
        "taps": Scratch((groups, taps + 1), np.uint32),  # where a group's nonzero weights read, and last their number
        "weights": Scratch((groups, taps, _GROUP), real),
        "responses": Scratch((k, lanes), real),
        "lanes": lanes,  # positions that are filtered at once
        "narrow": narrow,  # positions in one register
        "rectify": float(cells.rectify),
        "replicate": float(cells.border == "edge"),
    }


FIELDS = ["line", "shifted", "taps", "weights", "responses", "lanes", "narrow", "rectify", "replicate"]


@inlined
def shift(image: Any, tall: int, wide: int, work: Any) -> float:
    """Fills `shifted`. Returns 0, or NaN if a pixel is not finite."""
    (height, width, channels), line, narrow, real = image.shape, work.line, work.narrow, work.line.dtype.type
    left, pitch = wide // 2, len(line) - wide
    seen = blank = simd.full(real(0), 1, narrow)
    white = real(255 if image.itemsize == 1 else 1)
    for i in range(len(line)):
        line[i] = 0
    for row in range(height + tall - 1):
        y = min(max(row - tall // 2, 0), height - 1)
        shown = work.replicate > 0 or y == row - tall // 2
        for c in range(channels):
            for i in range(width if channels == 1 else 0):  # apart, so that it is vectorised
                line[np.uint64(left + i)] = real(image.flat[np.uint64(y * width + i)]) / white
            for i in range(0 if channels == 1 else width):
                line[np.uint64(left + i)] = real(image[y, i, c]) / white
            for i in range(0, width, narrow):
                seen = simd.add_product(seen, simd.load(line, left + i, 0, 1, min(narrow, width - i), blank), blank)
            for i in range(left):
                line[i], line[left + width + i] = line[left] * work.replicate, line[left + width - 1] * work.replicate
            for dx in range(wide):
                for i in range(0, pitch, narrow):
                    offset = (dx * channels + c) * work.shifted.shape[1] + row * pitch + i
                    pixels = simd.load_row(line, dx + i, narrow) if shown else blank
                    simd.store(work.shifted, offset, 0, 1, narrow, pixels)
    return real(0 if simd.equal_lanes(seen, blank) == (1 << narrow) - 1 else np.nan)


@kernel()
def list_taps(filters: Any, work: Any) -> None:
    """Sparse coding leaves most weights at 0."""
    (n_features, tall, wide, channels), plane, pitch = (
        filters.shape,
        work.shifted.shape[1],
        len(work.line) - filters.shape[2],
    )
    for group in range(len(work.taps)):
        count = 0
        for tap in range(tall * wide * channels):
            y, i, c, used = tap // (wide * channels), tap // channels % wide, tap % channels, False
            for member in range(_GROUP):
                work.weights[group, count, member] = filters[min(group * _GROUP + member, n_features - 1), y, i, c]
                used |= work.weights[group, count, member] != 0
            work.taps[group, count], count = (i * channels + c) * plane + y * pitch, count + used
        work.taps[group, -1] = count


@inlined
def respond(start: int, work: Any) -> None:
    """Fills `responses` with Eq. 1 at the positions from `start` on."""
    taps, weights, lanes = work.taps, work.weights, work.lanes
    for group in range(len(taps)):
        total, k = simd.full(weights.dtype.type(0), _GROUP, lanes), group * _GROUP
        for tap in range(taps[group, -1]):
            factors = simd.spread_column(weights, (group * weights.shape[1] + tap) * _GROUP, 1, _GROUP, total)
            total = simd.add_product(total, factors, simd.load_row(work.shifted, start + taps[group, tap], lanes))
        simd.store(work.responses, k * lanes, lanes, min(_GROUP, len(work.responses) - k), lanes, total)
