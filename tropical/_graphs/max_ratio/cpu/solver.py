"""The largest cycle ratio of a list of arcs.

This is policy iteration in which a path may also stop. With λ the best ratio so far, a node's label is the heaviest
known path from it under weight − λ transit, or 0. Labels that settle prove that no cycle beats λ; otherwise the
policy closes a better one. Most arcs are negative near the optimum, so paths stay short and rounds stay few.

Where cycles improve only a little at a time, λ runs ahead of them, as in `_policies/best_cycle.py`.

Labels behind a huge gain are too coarse to judge ordinary arcs. We then drop the arcs of huge gain, whose own cycles
have been judged, and settle the labels again.
"""

import numpy as np

from tropical._graphs.max_ratio.cpu.classes import drop_arcs_between_classes
from tropical._graphs.max_ratio.cpu.cycles import best_cycle, record
from tropical._graphs.max_ratio.cpu.labels import Prices, drop_gains_above, follow_policy, relax, too_coarse
from tropical._graphs.max_ratio.cpu.work import TRANSIT, WEIGHT, Work
from tropical._policies.best_cycle import CYCLES_BEFORE_BISECTION, STRIDE_GROWTH
from tropical._policies.howard import SCALE_STEP, round_limit
from tropical.internal.cpu import Buffer, inlined, kernel, wide

_ROUNDS_BEFORE_SPLIT = 16
_NEAR_OVERFLOW, _SCALE_NEAR_OVERFLOW = 2.0**700, 2.0**-200
_round_limit = kernel()(round_limit)


@kernel()
def solve_sorted(work: Work, least_transit: float, cycle: Buffer, passes: float) -> wide.Wide:
    """Returns the two parts of the ratio, and writes its cycle. It looks for cycles after that many passes of work."""
    _forget(cycle)
    if not least_transit >= 0:
        return np.nan, 0.0
    scale = _avoid_overflow(work) if work.in_pairs else 1.0
    exact = _solve(work, least_transit, cycle, passes)
    if np.isnan(exact[0]):
        _forget(cycle)
    ratio = wide.round_up(exact, work.costs)
    low = wide.subtract(wide.coarsen(exact, work.costs), (ratio, 0.0))[0] if abs(ratio) < np.inf else 0.0
    return ratio / scale, low / scale


@inlined
def _forget(cycle: Buffer) -> None:
    for i in range(len(cycle)):
        cycle[i] = -1


@kernel()
def sort_by_target(source: Buffer, target: Buffer, weight: Buffer, transit: Buffer, work: Work) -> float:
    """Also gives each node its arc of the best ratio as a first choice. Returns the least transit; NaN if invalid."""
    n, least_transit = len(work.label), np.inf
    for i in range(n):
        work.first_arc[i], work.choice[i], work.label[i] = 0, -1, -np.inf
    for arc in range(len(source)):
        in_range = min(source[arc], target[arc]) >= 0 and max(source[arc], target[arc]) < n
        if not (in_range and weight[arc] < np.inf and 0 <= transit[arc] < np.inf):
            return np.nan
        least_transit = transit[arc] if transit[arc] < least_transit else least_transit
        work.first_arc[target[arc]] += 1
    for i in range(1, n):
        work.first_arc[i] += work.first_arc[i - 1]
    work.first_arc[n] = len(source)
    for arc in range(len(source)):
        i, j = source[arc], target[arc]
        slot = work.first_arc[j] = work.first_arc[j] - 1
        work.source[slot], work.costs[slot, WEIGHT], work.costs[slot, TRANSIT] = i, weight[arc], transit[arc]
        if work.original.size:
            work.original[slot] = arc
        merit = weight[arc] / transit[arc]
        if merit > work.label[i]:
            work.label[i], work.choice[i], work.successor[i] = merit, slot, j
    return least_transit


@kernel()
def _avoid_overflow(work: Work) -> float:
    """Scales the weights down if their sums might overflow. Returns the factor."""
    weight, is_near = work.costs[:, WEIGHT], False
    for arc in range(len(weight)):
        is_near |= (abs(weight[arc]) > _NEAR_OVERFLOW) & (weight[arc] > -np.inf)
    if not is_near:
        return 1.0
    for arc in range(len(weight)):
        weight[arc] *= _SCALE_NEAR_OVERFLOW
    return _SCALE_NEAR_OVERFLOW


@kernel()
def _solve(work: Work, least_transit: float, cycle: Buffer, passes: float) -> wide.Wide:
    n, best, queued, split_turn = len(work.label), (-np.inf, 0.0), 0, _ROUNDS_BEFORE_SPLIT
    cycles, stride, ceiling, limit = 0, 0.0, np.inf, np.inf
    # Until a cycle is known only transit counts, as it would for λ → −∞.
    prices, restart = Prices(0.0, (-1.0, 0.0)), True
    for turn in range(_round_limit(n)):
        if turn == split_turn:
            drop_arcs_between_classes(work, n)
            restart = True
        ratio, root = best_cycle(work, n)
        if ratio > best:
            record(work, root, cycle)
            if ratio[0] == np.inf:
                return ratio
            step, cycles = ratio[0] - best[0], cycles + 1
            stride = STRIDE_GROWTH * max(stride, step) if cycles > CYCLES_BEFORE_BISECTION else 0.0
            ahead = min(ratio[0] + stride, ratio[0] / 2 + ceiling / 2)
            best, prices = ratio, Prices(1.0, (ahead, 0.0) if ratio[0] < ahead < ceiling else ratio)
            # Labels stay valid as λ grows, but after a large step they are too high to be of use.
            restart = restart or step > abs(ratio[0]) / 16
        elif turn == 0:
            split_turn = 1  # the first policy has no cycle, so the graph may have none
            continue
        queued = follow_policy(work, prices, 0 if restart else queued, restart)
        queued = relax(work, prices, queued, passes)
        restart = queued == 0
        if queued:
            continue
        if best[0] > -np.inf and prices.of_transit > best:
            ceiling, prices = prices.of_transit[0], Prices(1.0, best)
            continue
        coarseness = too_coarse(work, prices, least_transit)
        if coarseness > 0:
            limit, ceiling = min(coarseness, limit / SCALE_STEP), np.inf
            drop_gains_above(work, prices, limit)
        elif prices.of_weight == 0 and least_transit == 0:
            prices, limit = Prices(1.0, (0.0, 0.0)), np.inf  # no cycle has any transit, but one may be positive
        else:
            return best
    return np.nan, 0.0
