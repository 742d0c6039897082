"""Filter, compete, threshold and pool, with one image in cache. Lanes run over positions."""

from typing import Any

import numpy as np

from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel

_NEGLIGIBLE_WEIGHT = 2.0**-4  # times eps
_PAIR = 2  # filters that share their loads. More would leave too few taps at 0 in all of them.


def plan(x: Any, filters: Any, gamma: Any, theta: Any, down: Any, across: Any, cells: Any) -> Plan:
    (_, height, width, channels), (_, k, tall, wide, _) = x.shape, filters.shape
    narrow = simd.REGISTER_BYTES // filters.dtype.itemsize
    lanes = simd.REGISTERS // 4 * narrow
    pitch = -(-width // narrow) * narrow  # rows start on whole vectors, which load twice as fast
    scratch = [
        ((wide * channels, (height + tall - 1) * pitch + lanes), filters.dtype),
        ((k, lanes), filters.dtype),
        ((k, height * pitch + lanes + narrow), filters.dtype),
        ((k, pitch), filters.dtype),
        ((pitch + wide,), filters.dtype),
        ((k, narrow), filters.dtype),
        ((-(-k // _PAIR), tall * wide * channels + 1), np.uint32),
        ((-(-k // _PAIR), tall * wide * channels, _PAIR), filters.dtype),
        ((down.shape[1] + across.shape[2], 2), np.int64),
    ]
    items = max(map(len, (x, filters, gamma, theta, down, across)))
    constants = lanes, 4 if k <= 4 else 8, narrow, int(cells.rectify), int(cells.border == "edge")
    return Plan(stage, items, height * width * (k * tall * wide * channels + 20 * k) // 16, scratch, constants)


@kernel()
def stage(
    first: int,
    last: int,
    x: Any,
    filters: Any,
    gamma: Any,
    theta: Any,
    down: Any,
    across: Any,
    pooled: Any,
    shifted: Any,
    responses: Any,
    active: Any,
    columns: Any,
    line: Any,
    cells: Any,
    taps: Any,
    weights: Any,
    bands: Any,
    lanes: int,
    rows: int,
    narrow: int,
    rectify: int,
    replicate: int,
) -> None:
    height, pitch, (_, _, tall, wide, _) = x.shape[1], columns.shape[1], filters.shape
    for z in range(first, last):
        if z == first or len(filters) > 1:
            _list_taps(filters[min(z, len(filters) - 1)], shifted.shape[1], pitch, taps, weights)
        own_down, own_across = down[min(z, len(down) - 1)], across[min(z, len(across) - 1)]
        if z == first or len(down) > 1 or len(across) > 1:
            _find_bands(own_down, own_across, bands)
        image = x[min(z, len(x) - 1)]
        poison = _shift(image, tall, wide, line, shifted, narrow, replicate)
        share, level = gamma[min(z, len(gamma) - 1)], theta[min(z, len(theta) - 1)]
        for start in range(0, height * pitch, lanes):
            _filter(shifted, start, taps, weights, responses, lanes, rectify)
            _compete_and_threshold(responses, share, level, active, start, lanes)
        _pool(active, own_down, own_across, bands, columns, cells, pooled[z], poison, rows, narrow)


@kernel(forceinline=True)
def _shift(image: Any, tall: int, wide: int, line: Any, shifted: Any, narrow: int, replicate: int) -> float:
    """A padded plane for each channel and horizontal tap, so that every tap reads consecutive positions.

    Returns 0, or NaN if a pixel is not finite.
    """
    (height, width, channels), left, pitch, real = image.shape, wide // 2, len(line) - wide, line.dtype.type
    seen = blank = simd.full(real(0), 1, narrow)
    white = real(255 if image.itemsize == 1 else 1)
    for row in range(height + tall - 1):
        y = min(max(row - tall // 2, 0), height - 1)
        shown = replicate or y == row - tall // 2
        for c in range(channels):
            for i in range(width if channels == 1 else 0):  # apart, so that it is vectorised
                line[np.uint64(left + i)] = real(image.flat[np.uint64(y * width + i)]) / white
            for i in range(0 if channels == 1 else width):
                line[np.uint64(left + i)] = real(image[y, i, c]) / white
            for i in range(0, width, narrow):
                seen = simd.add_product(seen, simd.load(line, left + i, 0, 1, min(narrow, width - i), blank), blank)
            for i in range(left):
                line[i], line[left + width + i] = line[left] * replicate, line[left + width - 1] * replicate
            for dx in range(wide):
                for i in range(0, pitch, narrow):
                    offset = (dx * channels + c) * shifted.shape[1] + row * pitch + i
                    simd.store(shifted, offset, 0, 1, narrow, simd.load_row(line, dx + i, narrow) if shown else blank)
    return real(0 if simd.equal_lanes(seen, blank) == (1 << narrow) - 1 else np.nan)


@kernel()
def _list_taps(filters: Any, plane: int, pitch: int, taps: Any, weights: Any) -> None:
    """Where each pair's nonzero weights read, and last their number. Sparse coding leaves most weights at 0."""
    n_features, tall, wide, channels = filters.shape
    for pair in range(len(taps)):
        count = 0
        for tap in range(tall * wide * channels):
            y, i, c, used = tap // (wide * channels), tap // channels % wide, tap % channels, False
            for member in range(_PAIR):
                weights[pair, count, member] = filters[min(pair * _PAIR + member, n_features - 1), y, i, c]
                used |= weights[pair, count, member] != 0
            taps[pair, count], count = (i * channels + c) * plane + y * pitch, count + used
        taps[pair, -1] = count


@kernel(forceinline=True)
def _filter(shifted: Any, start: int, taps: Any, weights: Any, responses: Any, lanes: int, rectify: int) -> None:
    for pair in range(len(taps)):
        total, k = simd.full(weights.dtype.type(0), _PAIR, lanes), pair * _PAIR
        for tap in range(taps[pair, -1]):
            factors = simd.spread_column(weights, (pair * weights.shape[1] + tap) * _PAIR, 1, _PAIR, total)
            total = simd.add_product(total, factors, simd.load_row(shifted, start + taps[pair, tap], lanes))
        simd.store(
            responses,
            k * lanes,
            lanes,
            min(_PAIR, len(responses) - k),
            lanes,
            simd.magnitude(total) if rectify else total,
        )


@kernel(forceinline=True)
def _compete_and_threshold(responses: Any, gamma: float, theta: float, active: Any, start: int, lanes: int) -> None:
    """relu(q − γM) / (1 − γ) ≥ θ, solved for q. Every cell passes a threshold of 0 or less."""
    real = responses.dtype.type
    largest = simd.load_row(responses, 0, lanes)
    for k in range(1, len(responses)):
        largest = simd.raise_to(largest, simd.load_row(responses, k * lanes, lanes))
    floor = simd.full(real(theta * (1 - gamma) if theta > 0 else -np.inf), 1, lanes)
    floor = simd.add_product(floor, largest, simd.full(gamma, 1, lanes))
    off, on = simd.full(real(0), 1, lanes), simd.full(real(1), 1, lanes)
    for k in range(len(responses)):
        fired = simd.where_greater(floor, simd.load_row(responses, k * lanes, lanes), off, on)
        simd.store(active, k * active.shape[1] + start, 0, 1, lanes, fired)


@kernel()
def _find_bands(down: Any, across: Any, bands: Any) -> None:
    """For each output row and column, the inputs whose weights can show in the result."""
    for cell in range(len(bands)):
        is_row, first, last = cell < len(down), 0, 0
        for i in range(down.shape[1] if is_row else len(across)):
            weight = down[cell, i] if is_row else across[i, cell - len(down)]
            if weight > _NEGLIGIBLE_WEIGHT * np.finfo(down.dtype).eps:
                first, last = first if last else i, i + 1
        bands[cell, 0], bands[cell, 1] = first, last


@kernel(forceinline=True)
def _pool(
    active: Any,
    down: Any,
    across: Any,
    bands: Any,
    columns: Any,
    cells: Any,
    pooled: Any,
    poison: float,
    rows: int,
    narrow: int,
) -> None:
    (n_rows, n_columns, n_features), width = pooled.shape, len(across)
    zeros, blank = simd.full(down.dtype.type(0), rows, narrow), simd.full(down.dtype.type(0), 1, narrow)
    for row in range(n_rows):
        for k in range(0, n_features, rows):
            for i in range(0, width, narrow):
                total = zeros
                for y in range(bands[row, 0], bands[row, 1]):
                    fired = simd.load(
                        active,
                        k * active.shape[1] + y * columns.shape[1] + i,
                        active.shape[1],
                        n_features - k,
                        narrow,
                        zeros,
                    )
                    total = simd.add_product(total, fired, simd.full(down[row, y], 1, narrow))
                simd.store(columns, k * columns.shape[1] + i, columns.shape[1], n_features - k, narrow, total)
        for j in range(0, n_columns, narrow):
            count = min(narrow, n_columns - j)
            for k in range(0, n_features, rows):
                total = zeros
                for i in range(bands[n_rows + j, 0], bands[n_rows + j + count - 1, 1]):
                    sums = simd.spread_column(
                        columns, k * columns.shape[1] + i, columns.shape[1], n_features - k, zeros
                    )
                    total = simd.add_product(total, sums, simd.load(across, i * n_columns + j, 0, 1, count, blank))
                simd.store(cells, k * narrow, narrow, n_features - k, narrow, total)
            for lane in range(count):
                for k in range(n_features):
                    pooled[row, np.uint64(j + lane), k] = cells[k, lane] + poison
