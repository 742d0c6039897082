"""Howard's policy iteration on one dense matrix at a time, in float64 whatever the matrix holds."""

from typing import Any

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from tropical._howard import round_limit
from tropical._kernels import simd
from tropical._kernels.launch import Plan, kernel
from tropical._solver import NO_CHOICE, REMOVED

_LANES = 16
_WARM_UP_STEPS = 6
_NOISE = 2.0**-47
_round_limit = kernel()(round_limit)

# The rows of the two scratch arrays. FASTEST is the bias of the nodes with the best rate, and −∞ elsewhere.
_WEIGHT, _RATE, _BIAS, _FASTEST, _MAGNITUDE, _REAL_ROWS = range(6)
_NEXT, _VISIT, _PATH, _PRESENT, _INDEX_ROWS = range(5)


def plan(a: Any, start: Any, mean_only: bool) -> Plan:
    n = a.shape[1]
    scratch = [((_REAL_ROWS, -(-n // _LANES) * _LANES), np.float64), ((_INDEX_ROWS, n), np.uint32)]
    return Plan(howard, max(len(a), len(start)), 100 * n + n * n, scratch)


@kernel()
def howard(
    first: int,
    last: int,
    a: Any,
    start: Any,
    mean: Any,
    position: Any,
    choice: Any,
    rates: Any,
    residues: Any,
    bias: Any,
    real: Any,
    index: Any,
) -> None:
    n = a.shape[1]
    for z in range(first, last):
        matrix, status = a[min(z, len(a) - 1)], start[min(z, len(start) - 1)]
        count = _first_policy(matrix, status, real, index)
        best, root = np.nan, 0
        for turn in range(_round_limit(n) if count >= 0 else 0):
            rate, root = _evaluate(real, index, count)
            if rate != rate or not _improve(matrix, real, index, count, rate, turn % 2 == 1):
                best = rate
                break
        mean[z] = best
        if position.size == 0:
            continue
        for i in range(n):
            removed, failed = status[i] == REMOVED, np.nan if best != best else 0.0
            rate = -np.inf if removed else real[_RATE, i]
            position[z, i] = -1
            choice[z, i] = REMOVED if removed else NO_CHOICE if real[_WEIGHT, i] == -np.inf else index[_NEXT, i]
            rates[z, i] = rate + failed
            residues[z, i] = (rate - rates[z, i] if rate > -np.inf else 0.0) + failed
            bias[z, i] = (-np.inf if removed else real[_BIAS, i]) + failed
        steps = 0
        while best > -np.inf and position[z, root] < 0:
            position[z, root] = steps
            root, steps = index[_NEXT, root], steps + 1


@kernel(forceinline=True)
def _first_policy(a: Any, start: Any, real: Any, index: Any) -> int:
    """Returns the number of nodes present, or −1 for NaN or +∞.

    Steps of power iteration have no branches. They cost far less than the rounds that they save, and give a better
    start than an earlier solution's choices do.
    """
    n, count = len(a), 0
    for i in range(real.shape[1]):
        present = i < n and start[i] != REMOVED
        real[_WEIGHT, i], real[_RATE, i], real[_FASTEST, i] = -np.inf, np.nan, 0.0 if present else -np.inf
        if present:
            index[_PRESENT, count], count = i, count + 1
    if count == n and _is_invalid(a):  # with nodes removed, an earlier solution has checked the matrix
        return -1
    for _ in range(_WARM_UP_STEPS):
        for slot in range(count):
            real[_BIAS, slot] = _best_offer(a, index[_PRESENT, slot], real)
        for slot in range(count):
            real[_FASTEST, index[_PRESENT, slot]] = real[_BIAS, slot]
    for slot in range(count):
        i = index[_NEXT, index[_PRESENT, slot]] = index[_PRESENT, slot]
        offer = _best_offer(a, i, real)
        if offer > -np.inf:
            j = index[_NEXT, i] = _find_offer(a, i, real, offer)
            real[_WEIGHT, i] = a[i, j]
    return count


@kernel(forceinline=True)
def _evaluate(real: Any, index: Any, count: int) -> tuple[float, int]:
    """Fills in rates and biases. Returns the best rate, or NaN after an overflow, and the root of its cycle."""
    best, best_root, total = -np.inf, 0, 0.0
    for slot in range(count):
        index[_VISIT, index[_PRESENT, slot]] = count
    for slot in range(count):
        i, depth = index[_PRESENT, slot], 0
        while index[_VISIT, i] == count:
            index[_VISIT, i], index[_PATH, depth] = slot, i
            i, depth = index[_NEXT, i], depth + 1
        if index[_VISIT, i] == slot:
            # The walk closed a new cycle. On the path, its nodes are listed anew, from the one after the root.
            while index[_PATH, depth - 1] != i:
                depth -= 1
            root, depth = _evaluate_cycle(real, index, i), depth - 1
            total += real[_MAGNITUDE, root]
            if real[_RATE, root] > best:
                best, best_root = real[_RATE, root], root
            i = index[_NEXT, root]
            while i != root:
                index[_PATH, depth] = i
                i, depth = index[_NEXT, i], depth + 1
        for step in range(depth - 1, -1, -1):
            i = index[_PATH, step]
            _inherit(real, i, index[_NEXT, i], real[_WEIGHT, i])
            total += real[_MAGNITUDE, i]
    for slot in range(count):
        i = index[_PRESENT, slot]
        real[_FASTEST, i] = real[_BIAS, i] if real[_RATE, i] == best else -np.inf
    return best if total < np.inf else np.nan, best_root


@kernel(forceinline=True)
def _evaluate_cycle(real: Any, index: Any, entry: int) -> int:
    """Sets the rate and the bias of the cycle's lowest node, and returns that node."""
    root, total, lost, magnitude, length, i = entry, 0.0, 0.0, 0.0, 0, entry
    while length == 0 or i != entry:
        root, length, i = min(root, i), length + 1, index[_NEXT, i]
    i = root
    for _ in range(length):
        weight, before = real[_WEIGHT, i], total
        total += weight
        lost += (before - (total - (total - before))) + (weight - (total - before))
        magnitude, i = magnitude + abs(weight), index[_NEXT, i]
    sink = real[_WEIGHT, root] == -np.inf
    real[_RATE, root] = -np.inf if sink else (total + lost) / length
    real[_BIAS, root], real[_MAGNITUDE, root] = 0.0, 0.0 if sink else magnitude
    return root


@kernel(forceinline=True)
def _inherit(real: Any, i: int, j: int, weight: float) -> None:
    """Gives node i the value that it has by way of node j."""
    rate = real[_RATE, j]
    step, size = (weight - rate, abs(weight) + abs(rate)) if rate > -np.inf else (1.0, 0.0)
    real[_RATE, i], real[_BIAS, i], real[_MAGNITUDE, i] = rate, real[_BIAS, j] + step, real[_MAGNITUDE, j] + size


@kernel(forceinline=True)
def _improve(a: Any, real: Any, index: Any, count: int, best_rate: float, backwards: bool) -> bool:
    """One sweep. A node's new value counts at once, and alternate directions carry it along chains either way."""
    changed = False
    for slot in range(count):
        i = index[_PRESENT, count - 1 - slot if backwards else slot]
        offer = _best_offer(a, i, real) if best_rate > -np.inf else -np.inf
        if offer == -np.inf:
            rate, j = _best_arc_of_slower_node(a, i, real)
            if j < 0:
                continue
        elif offer > real[_FASTEST, i] + best_rate + _NOISE * real[_MAGNITUDE, i] / 2:
            rate, j = best_rate, _find_offer(a, i, real, offer)
        else:
            continue
        gain = (a[i, j] - rate if rate > -np.inf else 1.0) + real[_BIAS, j] - real[_BIAS, i]
        if rate > real[_RATE, i] or gain > _NOISE * (real[_MAGNITUDE, i] + real[_MAGNITUDE, j]):
            changed |= index[_NEXT, i] != j or real[_WEIGHT, i] == -np.inf
            index[_NEXT, i], real[_WEIGHT, i] = j, a[i, j]
            _inherit(real, i, j, real[_WEIGHT, i])
            real[_FASTEST, i] = real[_BIAS, i] if rate == best_rate else -np.inf
    return changed


@kernel(forceinline=True)
def _arcs(a: Any, i: int, j: int) -> Any:
    absent = simd.full(a.dtype.type(-np.inf), 1, _LANES)
    return simd.widen(simd.load(a, i * len(a) + j, 0, 1, len(a) - j, absent))


@kernel(forceinline=True)
def _values(real: Any, row: int, j: int) -> Any:
    return simd.load_row(real, row * real.shape[1] + j, _LANES)


@kernel(forceinline=True)
def _is_invalid(a: Any) -> bool:
    seen = clear = simd.full(a.dtype.type(0), 1, _LANES)
    infinity = simd.full(a.dtype.type(np.inf), 1, _LANES)
    for offset in range(0, a.size - _LANES, _LANES):
        seen = simd.where_greater(infinity, simd.load_row(a, offset, _LANES), seen, infinity)
    rest = simd.load(a, max(a.size - _LANES, 0), 0, 1, min(a.size, _LANES), clear)
    return simd.equal_lanes(simd.where_greater(infinity, rest, seen, infinity), clear) != (1 << _LANES) - 1


@kernel(forceinline=True)
def _offers(a: Any, i: int, j: int, real: Any) -> Any:
    return simd.add(simd.widen(simd.load_row(a, i * len(a) + j, _LANES)), _values(real, _FASTEST, j))


@kernel(forceinline=True)
def _last_offers(a: Any, i: int, real: Any) -> Any:
    """The end of a row. It overlaps the lanes before it, so only a short row needs a mask."""
    j = max(len(a) - _LANES, 0)
    return simd.add(_arcs(a, i, j), _values(real, _FASTEST, j))


@kernel(forceinline=True)
def _best_offer(a: Any, i: int, real: Any) -> float:
    """The largest a[i, j] + real[_FASTEST, j]. Most rows do not improve, and so never need its j."""
    best = _last_offers(a, i, real)
    for j in range(0, len(a) - _LANES, _LANES):
        best = simd.raise_to(best, _offers(a, i, j, real))
    return simd.largest(best)


@kernel(forceinline=True)
def _find_offer(a: Any, i: int, real: Any, offer: float) -> int:
    wanted = simd.full(offer, 1, _LANES)
    start, hits = max(len(a) - _LANES, 0), simd.equal_lanes(_last_offers(a, i, real), wanted)
    for j in range(0, len(a) - _LANES, _LANES):  # no early exit, which the processor could not predict
        here = simd.equal_lanes(_offers(a, i, j, real), wanted)
        start, hits = max(j * (here != 0), start * (here == 0)), here | hits * (here == 0)
    return min(start + trailing_zeros(hits), len(a) - 1)  # after an overflow, nothing may match


@kernel()
def _best_arc_of_slower_node(a: Any, i: int, real: Any) -> tuple[float, int]:
    """For a node with no arc to the fastest: the best rate that it can reach, and the best arc to that rate."""
    rates = best = absent = simd.full(-np.inf, 1, _LANES)
    for j in range(0, len(a), _LANES):
        rates = simd.raise_to(rates, simd.where_greater(_arcs(a, i, j), absent, _values(real, _RATE, j), absent))
    rate = simd.largest(rates)
    wanted, column = simd.full(rate, 1, _LANES), simd.full(0.0, 1, _LANES)
    for j in range(0, len(a), _LANES):
        arcs, bias = _arcs(a, i, j), _values(real, _BIAS, j)
        offers = simd.add(arcs, bias) if rate > -np.inf else simd.where_greater(arcs, absent, bias, absent)
        offers = simd.where_equal(_values(real, _RATE, j), wanted, offers, absent)
        column = simd.where_greater(offers, best, simd.full(float(j), 1, _LANES), column)
        best = simd.raise_to(best, offers)
    offer = simd.full(simd.largest(best), 1, _LANES)
    if simd.equal_lanes(offer, absent):
        return rate, -1
    block = simd.full(simd.largest(simd.where_equal(best, offer, column, absent)), 1, _LANES)
    lane = trailing_zeros(simd.equal_lanes(best, offer) & simd.equal_lanes(column, block))
    return rate, int(simd.largest(block)) + lane
