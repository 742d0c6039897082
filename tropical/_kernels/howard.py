"""Howard's policy iteration on one dense matrix at a time, in float64 whatever the matrix holds."""

from typing import Any, NamedTuple

import numpy as np

from tropical._howard import round_limit
from tropical._kernels import howard_loops as loops
from tropical._kernels import simd
from tropical._kernels.howard_moves import spread, sweep
from tropical._kernels.howard_value import evaluate
from tropical._kernels.launch import Plan, Scratch, batch_size, entry, inlined, kernel
from tropical._kernels.matvec import ROWS, best_sums, first_winners
from tropical._solver import NO_CHOICE, REMOVED

_FEWEST_NODES_TO_SEARCH = 16  # for a dominant pair, which costs too much beside the solution of a small matrix
_SWEEPS_PER_SPREAD = 12  # which cost about the same
_round_limit = kernel()(round_limit)


class Work(NamedTuple):
    """Each array has an entry for each node, or for each slot of `present`."""

    present: Any  # the nodes that are not removed
    successor: Any
    visit: Any
    path: Any
    cycle: Any  # the best so far
    # In float64:
    weight: Any  # of the arc to the successor; −∞ without one
    rate: Any
    bias: Any
    magnitude: Any  # of the terms behind the bias, which sets the size of its rounding error
    fastest: Any  # the bias of the nodes with the best rate, and −∞ elsewhere
    # In the matrix's type, for the power iteration:
    heaviest: Any  # of the node's arcs
    walks: Any
    other_walks: Any
    offers: Any
    winners: Any

    lanes: int
    warm_up_steps: int


def plan(a: Any, start: Any, detail: str) -> Plan:
    n = a.shape[1]
    lanes, steps = (8, 8) if n <= 24 else (16, 12)
    node, exact, rough = (Scratch(-(-n // lanes) * lanes, dtype) for dtype in (np.uint32, np.float64, a.dtype))
    work = Work._make([*[node] * 5, *[exact] * 5, *[rough] * 5, lanes, steps])
    return Plan(howard, batch_size(a, start), 100 * n + n * n, work)


@kernel()
def howard(first: int, last: int, operands: Any, results: Any, work: Work) -> None:
    mean, position, choice, bias, rates, residues = results
    for z in range(first, last):
        a, start = entry(operands[0], z), entry(operands[1], z)
        best, root = _solve(a, start, work, residues.size == 0)
        mean[z] = best
        failed = np.nan if best != best else 0.0
        for i in range(choice.shape[1]):
            removed = start[i] == REMOVED
            position[z, i] = -1
            choice[z, i] = REMOVED if removed else NO_CHOICE if work.weight[i] == -np.inf else work.successor[i]
            bias[z, i] = (-np.inf if removed else work.bias[i]) + failed
        for i in range(rates.shape[1]):
            rate = -np.inf if start[i] == REMOVED else work.rate[i]
            rates[z, i] = rate + failed
            residues[z, i] = (rate - rates[z, i] if rate > -np.inf else 0.0) + failed
        steps = 0
        while position.size and best > -np.inf and position[z, root] < 0:
            position[z, root] = steps
            root, steps = work.successor[root], steps + 1


@inlined
def _solve(a: Any, start: Any, work: Work, cycle_only: bool) -> tuple[float, int]:
    """The largest cycle mean, or NaN, and the lowest node of such a cycle."""
    count = _list_present(start, work)
    if count == len(a) and _is_invalid(a, work.lanes):  # with nodes removed, an earlier solution has checked it
        return np.nan, 0
    _lengthen(a, work, count, work.walks, work.heaviest)
    may_be_symmetric = len(a) > _FEWEST_NODES_TO_SEARCH or a[0, -1] == a[-1, 0]
    with_loops = cycle_only and may_be_symmetric and loops.has_dominant_pair(a, work, count)
    if with_loops:
        _choose_winners(a, work, count, work.walks, work.heaviest)
    else:
        _warm_up(a, work, count)
    return _iterate(a, work, count, with_loops)


@inlined
def _iterate(a: Any, work: Work, count: int, with_loops: bool) -> tuple[float, int]:
    best, length = -np.inf, 0
    for turn in range(_round_limit(len(a))):
        rate, root = evaluate(work, count)
        if rate != rate:
            break
        stopped = False
        if with_loops and rate > -np.inf:
            if rate > best:
                best, length = rate, loops.note_cycle(work, root)
            stopped = loops.take_loops(work, count, rate)
        risen, switched = sweep(a, work, count, rate, turn % 2 == 1, with_loops)
        if not (switched or (stopped and risen)):
            return (best, loops.restore_cycle(a, work, length, best)) if length else (rate, root)
        if turn % _SWEEPS_PER_SPREAD == _SWEEPS_PER_SPREAD - 1:
            spread(a, work, count, rate, risen)
    return np.nan, 0


@inlined
def _list_present(start: Any, work: Work) -> int:
    count = 0
    for i in range(len(work.weight)):
        work.weight[i], work.rate[i], work.fastest[i], work.present[i] = -np.inf, np.nan, -np.inf, 0
    for i in range(len(start)):
        present = start[i] != REMOVED
        work.walks[i] = work.other_walks[i] = work.heaviest[i] = 0.0 if present else -np.inf
        work.present[count] = i
        count += present
    return count


@inlined
def _is_invalid(a: Any, lanes: int) -> bool:
    seen = clear = simd.full(a.dtype.type(0), 1, lanes)
    infinity = simd.full(a.dtype.type(np.inf), 1, lanes)
    for offset in range(0, a.size - lanes, lanes):
        seen = simd.where_greater(infinity, simd.load_row(a, offset, lanes), seen, infinity)
    rest = simd.load(a, max(a.size - lanes, 0), 0, 1, min(a.size, lanes), clear)
    return simd.equal_lanes(simd.where_greater(infinity, rest, seen, infinity), clear) != (1 << lanes) - 1


@inlined
def _lengthen(a: Any, work: Work, count: int, walks: Any, longer: Any) -> None:
    """`longer = a ⊗ walks`, at the nodes that are present."""
    by_slot = longer if count == len(a) else work.offers
    for slot in range(0, count, ROWS):
        best_sums(a, work.present[slot:], walks, by_slot[slot:], work.lanes)
    for slot in range(0 if count == len(a) else count):
        longer[work.present[slot]] = by_slot[slot]


@inlined
def _warm_up(a: Any, work: Work, count: int) -> None:
    """Power iteration has no branches, and costs far less than the rounds that it saves."""
    walks, longer, spare = work.heaviest, work.walks, work.other_walks
    for _ in range(work.warm_up_steps):
        _lengthen(a, work, count, walks, longer)
        before, walks, longer, spare = walks, longer, spare, longer
    _choose_winners(a, work, count, before, walks)


@inlined
def _choose_winners(a: Any, work: Work, count: int, walks: Any, longer: Any) -> None:
    """The first policy: the arcs that won the last `_lengthen`."""
    by_slot = longer if count == len(a) else work.offers
    for slot in range(0, count, ROWS):
        first_winners(a, work.present[slot:], walks, by_slot[slot:], work.winners[slot:], work.lanes)
    for slot in range(count):
        i, found = work.present[slot], by_slot[slot] > -np.inf
        j = work.successor[i] = np.uint32(work.winners[slot]) if found else i
        work.weight[i] = a[i, j] if found else -np.inf
