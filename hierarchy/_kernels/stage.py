"""Filter, compete, threshold and pool, with one image in cache. Lanes run over positions."""

from typing import Any

import numpy as np

from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel

_NEGLIGIBLE_WEIGHT = 2.0**-10  # times eps


def plan(x: Any, filters: Any, gamma: Any, theta: Any, down: Any, across: Any, cells: Any) -> Plan:
    (_, height, width, channels), (_, k, tall, wide, _) = x.shape, filters.shape
    narrow = simd.REGISTER_BYTES // x.dtype.itemsize
    lanes = narrow * simd.REGISTERS // 8
    scratch = [
        ((wide * channels, (height + tall - 1) * width + lanes), x.dtype),
        ((k, lanes), x.dtype),
        ((k, height * width + lanes + narrow), x.dtype),
        ((k, width + narrow), x.dtype),
        ((k, narrow), x.dtype),
        ((tall * wide * channels,), np.int64),
        ((down.shape[1] + across.shape[2], 2), np.int64),
    ]
    items = max(map(len, (x, filters, gamma, theta, down, across)))
    constants = 4 if k <= 4 else 5, lanes, narrow, int(cells.rectify), int(cells.border == "edge")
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
    cells: Any,
    taps: Any,
    bands: Any,
    rows: int,
    lanes: int,
    narrow: int,
    rectify: int,
    replicate: int,
) -> None:
    (_, height, width, channels), (_, _, tall, wide, _) = x.shape, filters.shape
    for tap in range(len(taps)):
        taps[tap] = tap % (wide * channels) * shifted.shape[1] + tap // (wide * channels) * width
    for z in range(first, last):
        own_down, own_across = down[min(z, len(down) - 1)], across[min(z, len(across) - 1)]
        if z == first or len(down) > 1 or len(across) > 1:
            _find_bands(own_down, own_across, bands)
        image = x[min(z, len(x) - 1)]
        _shift(image, tall, wide, shifted, narrow, replicate)
        share, level = gamma[min(z, len(gamma) - 1)], theta[min(z, len(theta) - 1)]
        for start in range(0, height * width, lanes):
            _filter(shifted, start, filters[min(z, len(filters) - 1)], taps, responses, rows, lanes, rectify)
            _compete_and_threshold(responses, share, level, active, start, lanes)
        _pool(active, own_down, own_across, bands, columns, cells, pooled[z], _poison(image, narrow), narrow)


@kernel(forceinline=True)
def _shift(image: Any, tall: int, wide: int, shifted: Any, narrow: int, replicate: int) -> None:
    """A padded plane for each channel and horizontal tap, so that every tap reads consecutive positions."""
    height, width, channels = image.shape
    blank = simd.full(image.dtype.type(0), 1, narrow)
    top, left, size = tall // 2, wide // 2, shifted.shape[1]
    for c in range(channels):
        centre = left * channels + c
        for y in range(height):
            for i in range(width):
                shifted[centre, (top + y) * width + i] = image[y, i, c]
        for y in range(2 * top):
            row, nearest = (y, 0) if y < top else (height + y, height - 1)
            for i in range(width):
                shifted[centre, row * width + i] = image[nearest, i, c] if replicate else 0
        for dx in range(-left, left + 1):
            plane, count = centre + dx * channels, (height + 2 * top) * width - abs(dx)
            for i in range(0, count if dx else 0, narrow):
                values = simd.load(shifted, centre * size + max(dx, 0) + i, 0, 1, min(narrow, count - i), blank)
                simd.store(shifted, plane * size + max(-dx, 0) + i, 0, 1, min(narrow, count - i), values)
            for row in range(0, (height + 2 * top) * width, width):
                edge = shifted[centre, row + (width - 1 if dx > 0 else 0)] if replicate else 0
                for i in range(min(abs(dx), width)):
                    shifted[plane, row + (width - 1 - i if dx > 0 else i)] = edge


@kernel(forceinline=True)
def _filter(
    shifted: Any, start: int, filters: Any, taps: Any, responses: Any, rows: int, lanes: int, rectify: int
) -> None:
    for k in range(0, len(filters), rows):
        total, count = simd.full(filters.dtype.type(0), rows, lanes), len(filters) - k
        for tap in range(len(taps)):
            weights = simd.spread_column(filters, k * len(taps) + tap, len(taps), count, total)
            total = simd.add_product(total, weights, simd.load_row(shifted, taps[tap] + start, lanes))
        simd.store(responses, k * lanes, lanes, count, lanes, simd.magnitude(total) if rectify else total)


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
    active: Any, down: Any, across: Any, bands: Any, columns: Any, cells: Any, pooled: Any, poison: float, narrow: int
) -> None:
    (n_rows, n_columns, n_features), width = pooled.shape, len(across)
    zeros, blank = simd.full(down.dtype.type(0), 8, narrow), simd.full(down.dtype.type(0), 1, narrow)
    for row in range(n_rows):
        for k in range(0, n_features, 8):
            for i in range(0, width, narrow):
                total = zeros
                for y in range(bands[row, 0], bands[row, 1]):
                    fired = simd.load(
                        active, k * active.shape[1] + y * width + i, active.shape[1], n_features - k, narrow, zeros
                    )
                    total = simd.add_product(total, fired, simd.full(down[row, y], 1, narrow))
                simd.store(columns, k * columns.shape[1] + i, columns.shape[1], n_features - k, narrow, total)
        for j in range(0, n_columns, narrow):
            count = min(narrow, n_columns - j)
            for k in range(0, n_features, 8):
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


@kernel(forceinline=True)
def _poison(image: Any, narrow: int) -> float:
    """0, or NaN if a pixel is not finite."""
    seen = zeros = simd.full(image.dtype.type(0), 1, narrow)
    for i in range(0, image.size, narrow):
        seen = simd.add_product(seen, simd.load(image, i, 0, 1, min(narrow, image.size - i), zeros), zeros)
    return image.dtype.type(0 if simd.equal_lanes(seen, zeros) == (1 << narrow) - 1 else np.nan)
