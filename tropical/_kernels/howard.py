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

_SMALL = 24  # nodes
_SWEEPS_PER_SPREAD = 12  # which cost about the same
_round_limit = kernel()(round_limit)


class Work(NamedTuple):
    """Nodes are numbered as in the matrix that is being solved. Their arrays are padded to whole lanes."""

    remainder: Any  # the matrix without the removed nodes
    present: Any  # the original numbers of its nodes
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
    winners: Any

    lanes: int


def plan(a: Any, start: Any, detail: str, may_remove: bool) -> Plan:
    n = a.shape[1]
    lanes = 8 if n <= _SMALL else 16
    node, exact, rough = (Scratch(-(-n // lanes) * lanes, dtype) for dtype in (np.uint32, np.float64, a.dtype))
    work = Work._make([Scratch(n * n * may_remove, a.dtype), *[node] * 5, *[exact] * 5, *[rough] * 4, lanes])
    return Plan(howard, batch_size(a, start), 100 * n + n * n, work)


@kernel()
def howard(first: int, last: int, operands: Any, results: Any, work: Work) -> None:
    for z in range(first, last):
        a, start, count = entry(operands[0], z), entry(operands[1], z), 0
        for i in range(len(a)):
            work.present[count] = i
            count += start[i] != REMOVED
        best, root = -np.inf, 0
        if count < len(a):  # an earlier solution has checked the matrix
            remainder = work.remainder[: count * count].reshape(count, count)
            _copy_present(a, work.present, remainder)
            a = remainder
        elif _is_invalid(a, work.lanes):
            best = np.nan
        if count and best == best:
            best, root = _solve(a, work, results[-1].size == 0)
        _report(results, z, best, root, count, work)


@inlined
def _copy_present(a: Any, present: Any, remainder: Any) -> None:
    for i in range(len(remainder)):
        row, copy = a[present[i]], remainder[i]
        for j in range(len(copy)):
            copy[j] = row[present[j]]


@inlined
def _is_invalid(a: Any, lanes: int) -> bool:
    seen = clear = simd.full(a.dtype.type(0), 1, lanes)
    infinity = simd.full(a.dtype.type(np.inf), 1, lanes)
    for offset in range(0, a.size - lanes, lanes):
        seen = simd.where_greater(infinity, simd.load_row(a, offset, lanes), seen, infinity)
    rest = simd.load(a, max(a.size - lanes, 0), 0, 1, min(a.size, lanes), clear)
    return simd.equal_lanes(simd.where_greater(infinity, rest, seen, infinity), clear) != (1 << lanes) - 1


@inlined
def _solve(a: Any, work: Work, cycle_only: bool) -> tuple[float, int]:
    """The largest cycle mean, or NaN, and the lowest node of such a cycle."""
    for i in range(len(work.walks)):
        work.walks[i], work.rate[i], work.fastest[i] = 0.0, np.nan, -np.inf
    _lengthen(a, work.walks, work.heaviest, work.lanes)
    # On a small matrix, the search for a pair would cost too much beside the solution.
    may_be_symmetric = len(a) > _SMALL or a[0, -1] == a[-1, 0]
    with_loops = cycle_only and may_be_symmetric and loops.has_dominant_pair(a, work.heaviest)

    # Power iteration has no branches, and costs far less than the rounds that it saves.
    before, walks, longer, spare = work.walks, work.heaviest, work.walks, work.other_walks
    for _ in range(0 if with_loops else 8 if len(a) <= _SMALL else 12):
        _lengthen(a, walks, longer, work.lanes)
        before, walks, longer, spare = walks, longer, spare, longer
    _choose_winners(a, before, walks, work)
    return _iterate(a, work, with_loops)


@inlined
def _lengthen(a: Any, walks: Any, longer: Any, lanes: int) -> None:
    for top in range(0, len(a), ROWS):
        best_sums(a, top, walks, longer[top:], lanes)


@inlined
def _choose_winners(a: Any, walks: Any, longer: Any, work: Work) -> None:
    """The first policy: the arcs that won the last `_lengthen`."""
    for top in range(0, len(a), ROWS):
        first_winners(a, top, walks, longer[top:], work.winners[top:], work.lanes)
    for i in range(len(a)):
        found = longer[i] > -np.inf
        j = work.successor[i] = np.uint32(work.winners[i] if found else i)
        work.weight[i] = a[i, j] if found else -np.inf


@inlined
def _iterate(a: Any, work: Work, with_loops: bool) -> tuple[float, int]:
    best, length = -np.inf, 0
    for turn in range(_round_limit(len(a))):
        rate, root = evaluate(work, len(a))
        if rate != rate:
            break
        stopped = False
        if with_loops and rate > -np.inf:
            if rate > best:
                best, length = rate, loops.note_cycle(work, root)
            stopped = loops.take_loops(work, len(a), rate)
        risen, switched = sweep(a, work, rate, turn % 2 == 1, with_loops)
        if not (switched or (stopped and risen)):
            return (best, loops.restore_cycle(a, work, length, best)) if length else (rate, root)
        if turn % _SWEEPS_PER_SPREAD == _SWEEPS_PER_SPREAD - 1:
            spread(a, work, rate, risen)
    return np.nan, 0


@inlined
def _report(results: Any, z: int, best: float, root: int, count: int, work: Work) -> None:
    """Fills in problem z's `Solution`, in the original numbers of the nodes."""
    mean, position, choice, bias, rates, residues = results
    mean[z], failed = best, np.nan if best != best else 0.0
    for i in range(choice.shape[1]):
        position[z, i], choice[z, i], bias[z, i] = -1, REMOVED, failed - np.inf
    for i in range(rates.shape[1]):
        rates[z, i], residues[z, i] = failed - np.inf, failed
    for own in range(count if choice.size else 0):
        i, has_arc = work.present[own], best == best and work.weight[own] > -np.inf
        choice[z, i], bias[z, i] = work.present[work.successor[own]] if has_arc else NO_CHOICE, work.bias[own] + failed
    for own in range(count if rates.size else 0):
        i, rate = work.present[own], work.rate[own] + failed
        rates[z, i] = rate
        residues[z, i] = rate - rates[z, i] if rate > -np.inf else failed
    steps = 0
    while position.size and best > -np.inf and position[z, work.present[root]] < 0:
        position[z, work.present[root]] = steps
        root, steps = work.successor[root], steps + 1
