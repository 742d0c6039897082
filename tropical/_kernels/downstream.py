"""The nodes that a set of nodes reaches in a dense matrix. Each row is read at most once."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel

_LANES = 32


def plan(a: Any, start: Any) -> Plan:
    n = a.shape[1]
    return Plan(downstream, max(len(a), len(start)), 10 * n, [((-(-n // _LANES),), np.int64), ((n,), np.int32)])


@kernel()
def downstream(first: int, last: int, a: Any, start: Any, reached: Any, unseen: Any, queue: Any) -> None:
    n = a.shape[1]
    absent = simd.full(a.dtype.type(-np.inf), 1, _LANES)
    for z in range(first, last):
        head = tail = 0
        for block in range(len(unseen)):
            unseen[block] = 0
        for i in range(n):
            reached[z, i] = start[min(z, len(start) - 1), i]
            if reached[z, i]:
                queue[tail], tail = i, tail + 1
            else:
                unseen[i // _LANES] |= 1 << (i % _LANES)
        while head < tail < n:
            row, head = (min(z, len(a) - 1) * n + queue[head]) * n, head + 1
            for block in range(len(unseen)):
                arcs = simd.load(a, row + block * _LANES, 0, 1, n - block * _LANES, absent)
                new = unseen[block] & ~simd.equal_lanes(arcs, absent)
                unseen[block] ^= new
                while new:
                    j, new = block * _LANES + trailing_zeros(new), new & (new - 1)
                    reached[z, j], queue[tail], tail = True, j, tail + 1
