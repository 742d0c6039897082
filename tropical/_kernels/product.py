"""The max-plus product: a tile of the result stays in registers while a packed panel of b streams past.

Tracking the argmax at every step would halve the speed. So the tile only notes the run of steps in which each entry
last rose, and afterwards one comparison per entry finds the step.
"""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel

_BLOCK_ROWS = 504  # rows of a that share one packing of a panel
_PANEL_DEPTH = 1024
_RUN = 16


def plan(a: Any, b: Any, with_argmax: bool) -> Plan:
    (_, m, k), n = a.shape, b.shape[2]
    per_register, accumulators = simd.REGISTER_BYTES // a.dtype.itemsize, simd.REGISTERS * 3 // 4
    widths = [width for width in (4, 2, 1) if 8 * width <= simd.REGISTERS]
    # The widest tile, unless a narrower one wastes clearly fewer lanes on the last panel.
    width = min(widths, key=lambda width: -(-n // (width * per_register)) * (width + 0.1))
    rows, lanes, depth = 1 if m == 1 else min(8, accumulators // width), width * per_register, min(k, _PANEL_DEPTH)
    items = max(len(a), len(b)) * -(-m // _BLOCK_ROWS) * -(-n // lanes)
    scratch = [
        ((depth, lanes), a.dtype),
        ((-(-depth // _RUN) * with_argmax, lanes, _RUN), a.dtype),
        ((rows, lanes), a.dtype),
        ((rows, lanes), np.int32),
    ]
    steps = 100 + (min(m, _BLOCK_ROWS) + 8) * (k + 100 * with_argmax) * width // 2
    return Plan(product, items, steps, scratch, (rows, lanes, int(with_argmax)))


@kernel()
def product(
    first: int,
    last: int,
    a: Any,
    b: Any,
    c: Any,
    winner: Any,
    panel: Any,
    runs: Any,
    before: Any,
    rose_in: Any,
    rows: int,
    lanes: int,
    with_argmax: int,
) -> None:
    (_, m, k), n = a.shape, b.shape[2]
    blocks, panels = -(-m // _BLOCK_ROWS), -(-n // lanes)
    absent = simd.full(a.dtype.type(-np.inf), rows, lanes)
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
            for step in range(depth if with_argmax else 0):
                for j in range(width):
                    runs[step // _RUN, j, step % _RUN] = panel[step, j]
            for i in range(top, bottom, rows):
                corner, row, height = (z * m + i) * n + left, (za * m + i) * k + start, min(rows, bottom - i)
                best = simd.load(c, corner, n, height, width, absent) if start else absent
                if with_argmax:
                    simd.store(before, 0, lanes, rows, lanes, best)
                    simd.store(rose_in, 0, lanes, rows, lanes, simd.full(np.int32(-1), rows, lanes))
                for run in range(0, depth, _RUN if with_argmax else depth):
                    for step in range(run, min(depth, run + _RUN) if with_argmax else depth):
                        # −∞ + ∞ is NaN here and is dropped, which is how −∞ absorbs.
                        column = simd.spread_column(a, row + step, k, height, best)
                        best = simd.raise_to(best, simd.add(column, simd.load_row(panel, step * lanes, lanes)))
                    if with_argmax:
                        simd.record_rises(before, rose_in, best, np.int32(run))
                simd.store(c, corner, n, height, width, best)
                for r in range(height if with_argmax else 0):
                    _find_steps(
                        a, row + r * k, start, depth, runs, before[r], rose_in[r], winner[z, i + r, left:], width
                    )
        if a_has_nan or b_has_nan:
            _propagate_nan(a[za], b[zb], c[z], winner[z], top, bottom, left, left + width)


@kernel(forceinline=True)
def _find_steps(
    a: Any, row: int, start: int, depth: int, runs: Any, best: Any, rose_in: Any, winner: Any, width: int
) -> None:
    absent = simd.full(a.dtype.type(-np.inf), 1, _RUN)
    for j in range(width):
        run = max(rose_in[j], 0)
        sums = simd.add(
            simd.load(a, row + run, 0, 1, depth - run, absent),
            simd.load_row(runs, run * runs.shape[1] + j * _RUN, _RUN),
        )
        step = start + run + trailing_zeros(simd.equal_lanes(sums, simd.full(best[j], 1, _RUN)))
        winner[j] = step if rose_in[j] >= 0 else winner[j] if start else -1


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
