"""The max-plus product: a tile of the result stays in registers while a packed panel of b streams past."""

from typing import Any

import numpy as np

from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel

_BLOCK_ROWS = 384  # rows of a that share one packing of a panel
_PANEL_DEPTH = 512


def plan(a: Any, b: Any, with_argmax: bool) -> Plan:
    (_, m, k), n = a.shape, b.shape[2]
    per_register = simd.REGISTER_BYTES // a.dtype.itemsize
    accumulators = simd.REGISTERS * 3 // (8 if with_argmax else 4)
    widths = [width for width in (4, 2, 1) if 3 * width <= accumulators and 8 * width <= simd.REGISTERS]
    # The widest tile, unless a narrower one wastes clearly fewer lanes on the last panel.
    width = min(widths, key=lambda width: -(-n // (width * per_register)) * (width + 0.1))
    rows, lanes = 1 if m == 1 else min(8, accumulators // width), width * per_register
    items = max(len(a), len(b)) * -(-m // _BLOCK_ROWS) * -(-n // lanes)
    scratch = [((min(k, _PANEL_DEPTH), lanes), a.dtype)]
    steps = 100 + (min(m, _BLOCK_ROWS) + 8) * k * width // 2
    return Plan(product, items, steps, scratch, (rows, lanes, int(with_argmax)))


@kernel()
def product(
    first: int, last: int, a: Any, b: Any, c: Any, winner: Any, panel: Any, rows: int, lanes: int, with_argmax: int
) -> None:
    (_, m, k), n = a.shape, b.shape[2]
    blocks, panels = -(-m // _BLOCK_ROWS), -(-n // lanes)
    absent = simd.full(a.dtype.type(-np.inf), rows, lanes)
    nobody = simd.full(np.int32(-1), rows, lanes)
    a_has_nan = False
    for item in range(first, last):
        z, top, left = item // (blocks * panels), item // panels % blocks * _BLOCK_ROWS, item % panels * lanes
        za, zb = min(z, len(a) - 1), min(z, len(b) - 1)
        bottom, width = min(m, top + _BLOCK_ROWS), min(lanes, n - left)
        if left == 0 or item == first:
            a_has_nan = _has_nan(a, (za * m + top) * k, (bottom - top) * k, lanes)
        b_has_nan = False
        for start in range(0, k, len(panel)):
            depth = min(len(panel), k - start)
            _pack(b, (zb * k + start) * n + left, depth, width, panel, lanes)
            b_has_nan |= _has_nan(panel, 0, depth * lanes, lanes)
            for i in range(top, bottom, rows):
                corner, height = (z * m + i) * n + left, min(rows, bottom - i)
                best = simd.load(c, corner, n, height, width, absent) if start else absent
                index = simd.load(winner, corner, n, height, width, nobody) if start and with_argmax else nobody
                for step in range(depth):
                    column = simd.spread_column(a, (za * m + i) * k + start + step, k, height, best)
                    # −∞ + ∞ is NaN here and is dropped, which is how −∞ absorbs.
                    sums = simd.add(column, simd.load_row(panel, step * lanes, lanes))
                    if with_argmax:
                        index = simd.where_greater(sums, best, simd.full(np.int32(start + step), 1, lanes), index)
                    best = simd.raise_to(best, sums)
                simd.store(c, corner, n, height, width, best)
                if with_argmax:
                    simd.store(winner, corner, n, height, width, index)
        if a_has_nan or b_has_nan:
            _propagate_nan(a[za], b[zb], c[z], winner[z], top, bottom, left, left + width)


@kernel(forceinline=True)
def _pack(b: Any, offset: int, depth: int, width: int, panel: Any, lanes: int) -> None:
    blank = simd.full(b.dtype.type(0), 1, lanes)
    for step in range(depth):
        simd.store(panel, step * lanes, 0, 1, lanes, simd.load(b, offset + step * b.shape[2], 0, 1, width, blank))


@kernel(forceinline=True)
def _has_nan(array: Any, offset: int, count: int, lanes: int) -> bool:
    seen = blank = simd.full(array.dtype.type(0), 1, lanes)
    for start in range(0, count, lanes):
        values = simd.load(array, offset + start, 0, 1, min(lanes, count - start), blank)
        seen = simd.where_equal(values, values, seen, values)
    return simd.equal_lanes(seen, blank) != simd.equal_lanes(blank, blank)


@kernel()
def _propagate_nan(a: Any, b: Any, c: Any, winner: Any, top: int, bottom: int, left: int, right: int) -> None:
    for i in range(top, bottom):
        for step in range(len(b)):
            if a[i, step] != a[i, step]:
                _void(c, winner, i, i + 1, left, right)
                break
    for j in range(left, right):
        for step in range(len(b)):
            if b[step, j] != b[step, j]:
                _void(c, winner, top, bottom, j, j + 1)
                break


@kernel()
def _void(c: Any, winner: Any, top: int, bottom: int, left: int, right: int) -> None:
    for i in range(top, bottom):
        for j in range(left, right):
            c[i, j] = np.nan
            if winner.size:
                winner[i, j] = -1
