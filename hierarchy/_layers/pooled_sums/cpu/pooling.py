"""Gaussian pooling of the active cells: downwards, and then across."""

from typing import NamedTuple

import numpy as np

from hierarchy._layers.pooled_sums.cpu.filters import Filtering
from tropical.internal.cpu import Buffer, inlined, kernel, simd

_PLANES = 4  # planes that are pooled at once
_NEGLIGIBLE_WEIGHT = 2.0**-4  # a pooling weight below this many eps is skipped


class Work(NamedTuple):
    filtering: Filtering
    active: Buffer
    bands: Buffer  # for each output row and column, the inputs whose weights can show in it
    columns: Buffer  # one row of the planes, pooled downwards
    cells: Buffer
    narrow: int


@kernel()
def find_bands(weights: Buffer, bands: Buffer) -> None:
    """For each row of the weights, the first column that is not negligible, and the one after the last."""
    for cell in range(len(weights)):
        first, last = 0, 0
        for i in range(weights.shape[1]):
            if weights[cell, i] > _NEGLIGIBLE_WEIGHT * np.finfo(weights.dtype).eps:
                first, last = first if last else i, i + 1
        bands[cell, 0], bands[cell, 1] = first, last


@inlined
def pool(down: Buffer, across: Buffer, pooled: Buffer, poison: float, work: Work) -> None:
    for row in range(len(pooled)):
        _pool_down(down, row, work)
        for left in range(0, pooled.shape[1], work.narrow):
            count = min(work.narrow, pooled.shape[1] - left)
            _pool_across(across, left, count, work.bands[len(pooled) :], work)
            for lane in range(count):
                for k in range(pooled.shape[2]):
                    pooled[row, np.uint64(left + lane), k] = work.cells[k, lane] + poison


@inlined
def _pool_down(down: Buffer, row: int, work: Work) -> None:
    (n_features, pitch), plane, narrow = work.columns.shape, work.active.shape[1], work.narrow
    zeros = simd.full(down.dtype.type(0), _PLANES, narrow)
    for k in range(0, n_features, _PLANES):
        for i in range(0, pitch, narrow):
            total = zeros
            for y in range(work.bands[row, 0], work.bands[row, 1]):
                fired = simd.load(work.active, k * plane + y * pitch + i, plane, n_features - k, narrow, zeros)
                total = simd.add_product(total, fired, simd.full(down[row, y], 1, narrow))
            simd.store(work.columns, k * pitch + i, pitch, n_features - k, narrow, total)


@inlined
def _pool_across(across: Buffer, left: int, count: int, bands: Buffer, work: Work) -> None:
    (n_features, pitch), narrow = work.columns.shape, work.narrow
    zeros, blank = simd.full(across.dtype.type(0), _PLANES, narrow), simd.full(across.dtype.type(0), 1, narrow)
    for k in range(0, n_features, _PLANES):
        total = zeros
        for i in range(bands[left, 0], bands[left + count - 1, 1]):
            sums = simd.spread_column(work.columns, k * pitch + i, pitch, n_features - k, zeros)
            total = simd.add_product(total, sums, simd.load(across, i * across.shape[1] + left, 0, 1, count, blank))
        simd.store(work.cells, k * narrow, narrow, n_features - k, narrow, total)
