"""Nonnegative coordinate descent on one patch at a time, always on the coordinate that gains most."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from hierarchy._encode import KERNEL_LANES as _LANES
from hierarchy._encode import OVERSHOOT
from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel


def plan(gram: Any, drive: Any, start: Any, least_move: Any, max_steps: int) -> Plan:
    k = gram.shape[1]
    scratch = [((3, k), gram.dtype)]
    return Plan(descend, max(map(len, (gram, drive, start, least_move))), 100 * k, scratch, (max_steps,))


@kernel()
def descend(
    first: int,
    last: int,
    gram: Any,
    drive: Any,
    start: Any,
    least_move: Any,
    codes: Any,
    steps: Any,
    state: Any,
    limit: int,
) -> None:
    """The rows of `state` are the residual drive, the negated codes and the size of each possible move."""
    k, real = gram.shape[1], gram.dtype.type
    for z in range(first, last):
        corner = min(z, len(gram) - 1) * k * k
        for i in range(k):
            state[0, i], state[1, i] = drive[min(z, len(drive) - 1), i], -start[min(z, len(start) - 1), i]
        for i in range(k):
            if state[1, i] != 0:
                _move(gram, corner + i * k, -state[1, i], state)
        count, largest = 0, _move(gram, corner, real(0), state)
        while largest > least_move[min(z, len(least_move) - 1)] and count < limit:
            i = _find(state, largest)
            change = max(state[0, i] * real(OVERSHOOT if state[1, i] else 1), state[1, i])
            state[1, i] -= change
            count, largest = count + 1, _move(gram, corner + i * k, change, state)
        steps[z] = count
        for i in range(k):
            codes[z, i] = abs(state[1, i])


@kernel(forceinline=True)
def _move(gram: Any, row: int, change: float, state: Any) -> float:
    """Takes a code's change out of the residual drive. Returns the size of the largest next move."""
    k = state.shape[1]
    largest, factor = simd.full(gram.dtype.type(0), 1, _LANES), simd.full(-change, 1, _LANES)
    for j in range(0, k, _LANES):
        residual = simd.add_product(simd.load_row(state, j, _LANES), factor, simd.load_row(gram, row + j, _LANES))
        size = simd.magnitude(simd.raise_to(simd.load_row(state, k + j, _LANES), residual))
        simd.store(state, j, 0, 1, _LANES, residual)
        simd.store(state, 2 * k + j, 0, 1, _LANES, size)
        largest = simd.raise_to(largest, size)
    return simd.largest(largest)


@kernel(forceinline=True)
def _find(state: Any, size: float) -> Any:
    k, found = state.shape[1], 0
    for j in range(k - _LANES, -1, -_LANES):
        hits = simd.equal_lanes(simd.load_row(state, 2 * k + j, _LANES), simd.full(size, 1, _LANES))
        found = j + trailing_zeros(hits) if hits else found
    return np.uint64(found)
