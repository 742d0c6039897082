"""The largest cycle ratio of a list of arcs.

This is policy iteration in which a path may also stop. With λ the best ratio so far, a node's label is the heaviest
known path from it under weight − λ transit, or 0. Labels that settle prove that no cycle beats λ; otherwise the
policy closes a better one. Most arcs are negative near the optimum, so paths stay short and rounds stay few.
"""

from typing import Any, NamedTuple

import numpy as np

from tropical._howard import round_limit
from tropical._kernels.launch import Plan, Scratch, batch_size, entry, inlined, kernel
from tropical._kernels.ratio_classes import drop_arcs_between_classes
from tropical._kernels.sums import add_exactly

# Labels are rounded down by this much, so that a cycle which only ties with λ can never raise them.
_ROUNDING = 2.0**-50
_ROUNDS_BEFORE_SPLIT = 16
_WEIGHT, _TRANSIT = range(2)
_round_limit = kernel()(round_limit)


class Work(NamedTuple):
    """Arcs are sorted by target. Unsigned indices spare Numba's test for negative ones."""

    source: Any
    original: Any  # the arc's index in the user's list
    costs: Any  # weight and transit, side by side
    label: Any  # this and the rest are by node
    choice: Any
    visit: Any
    first_arc: Any
    successor: Any
    order: Any
    queue: Any
    queued: Any
    cursor: Any


def plan(source: Any, target: Any, weight: Any, transit: Any, n_nodes: int, ratio_only: bool) -> Plan:
    m = weight.shape[1]
    by_arc = Scratch(m, np.uint32), Scratch(0 if ratio_only else m, np.int32), Scratch((m, 2), weight.dtype)
    signed, unsigned = (Scratch(n_nodes + 1, dtype) for dtype in (np.int32, np.uint32))
    work = Work(*by_arc, Scratch(n_nodes, float), signed, signed, *[unsigned] * 6)
    return Plan(max_ratio, batch_size(source, target, weight, transit), 100 * (m + n_nodes), work)


@kernel()
def max_ratio(first: int, last: int, operands: Any, results: Any, work: Work) -> None:
    (source, target, weight, transit), (ratio, cycle) = operands, results
    for z in range(first, last):
        for i in range(cycle.shape[1]):
            cycle[z, i] = -1
        valid = _sort_by_target(entry(source, z), entry(target, z), entry(weight, z), entry(transit, z), work)
        ratio[z] = _solve(work, cycle[z]) if valid else np.nan
        for i in range(cycle.shape[1] if ratio[z] != ratio[z] else 0):
            cycle[z, i] = -1


@kernel()
def _sort_by_target(source: Any, target: Any, weight: Any, transit: Any, work: Work) -> bool:
    """Also gives each node the arc of the best ratio as its first choice. Returns whether the graph is valid."""
    n = len(work.label)
    for i in range(n):
        work.first_arc[i], work.choice[i], work.label[i] = 0, -1, -np.inf
    for arc in range(len(source)):
        in_range = min(source[arc], target[arc]) >= 0 and max(source[arc], target[arc]) < n
        if not (in_range and weight[arc] < np.inf and 0 <= transit[arc] < np.inf):
            return False
        work.first_arc[target[arc]] += 1
    for i in range(1, n):
        work.first_arc[i] += work.first_arc[i - 1]
    work.first_arc[n] = len(source)
    for arc in range(len(source)):
        i, j = source[arc], target[arc]
        slot = work.first_arc[j] = work.first_arc[j] - 1
        work.source[slot], work.costs[slot, _WEIGHT], work.costs[slot, _TRANSIT] = i, weight[arc], transit[arc]
        if work.original.size:
            work.original[slot] = arc
        merit = weight[arc] / transit[arc]
        if merit > work.label[i]:
            work.label[i], work.choice[i], work.successor[i] = merit, slot, j
    return True


@kernel()
def _solve(work: Work, cycle: Any) -> float:
    n, best, queued, split_turn = len(work.label), -np.inf, 0, _ROUNDS_BEFORE_SPLIT
    # Until a cycle is known only transit counts, as it would for λ → −∞.
    prices, restart = (0.0, -1.0), True
    for turn in range(_round_limit(n)):
        if turn == split_turn:
            drop_arcs_between_classes(work, n)
            restart = True
        ratio, root = _best_cycle(work, n)
        if ratio > best:
            # Labels stay valid as λ grows, but after a large step they are too high to be of use.
            best, prices, restart = ratio, (1.0, ratio), restart or ratio - best > abs(ratio) / 16
            _record(work, root, cycle)
            if best == np.inf:
                return best
        elif turn == 0:
            split_turn = 1  # probably acyclic
            continue
        queued = _follow_policy(work, prices, 0 if restart else queued, restart)
        queued, restart = _relax(work, prices, queued), False
        if queued == 0:
            if prices[0] == 1:
                return best
            prices, restart = (1.0, 0.0), True  # no cycle has any transit, but one may be positive
    return np.nan


@inlined
def _gain(work: Work, arc: int, prices: tuple[float, float]) -> float:
    """weight − λ transit, rounded down. It is −∞ or NaN for an absent arc."""
    weight, cost = prices[0] * work.costs[arc, _WEIGHT], prices[1] * work.costs[arc, _TRANSIT]
    doubt = _ROUNDING + (np.finfo(work.costs.dtype).eps if work.costs[arc, _TRANSIT] == 0 else 0.0)
    return (weight - cost) - doubt * (abs(weight) + abs(cost))


@kernel()
def _best_cycle(work: Work, n: int) -> tuple[float, int]:
    """The best cycle of the policy. Also lists the nodes in `order`, each after its successor where it can."""
    best, best_root, listed = -np.inf, 0, 0
    for i in range(n):
        work.visit[i] = -1
    for start in range(n):
        i, begin = start, listed
        while work.visit[i] < 0:
            work.visit[i], work.order[listed], listed = start, i, listed + 1
            if work.choice[i] >= 0:
                i = work.successor[i]
        if work.visit[i] == start and work.choice[i] >= 0:
            ratio = _ratio_around(work, i)
            if ratio > best:
                best, best_root = ratio, i
        for step in range((listed - begin) // 2):
            low, high = begin + step, listed - 1 - step
            work.order[low], work.order[high] = work.order[high], work.order[low]
    return best, best_root


@inlined
def _ratio_around(work: Work, root: int) -> float:
    weight = transit = (0.0, 0.0)
    margin, i = 0.0, root
    while True:
        arc, i = work.choice[i], work.successor[i]
        weight, transit = add_exactly(weight, work.costs[arc, _WEIGHT]), add_exactly(transit, work.costs[arc, _TRANSIT])
        margin += np.finfo(work.costs.dtype).eps * abs(work.costs[arc, _WEIGHT])
        if i == root:
            break
    if transit[0] == 0:
        return np.inf if weight[0] + weight[1] > margin else -np.inf
    return (weight[0] + weight[1]) / (transit[0] + transit[1])


@kernel()
def _record(work: Work, root: int, cycle: Any) -> None:
    """Writes the cycle's arcs over the previous ones, from its lowest node."""
    length, lowest, i = 1, root, work.successor[root]
    while i != root:
        length, lowest, i = length + 1, min(lowest, i), work.successor[i]
    for step in range(len(cycle)):
        if step >= length and cycle[step] < 0:
            break
        cycle[step] = work.original[work.choice[lowest]] if step < length else -1
        lowest = work.successor[lowest]


@kernel()
def _follow_policy(work: Work, prices: tuple[float, float], queued: int, restart: bool) -> int:
    """Raises the labels along the policy's paths, however long. Returns the length of the queue."""
    for i in range(len(work.label) if restart else 0):
        work.label[i], work.queued[i] = 0.0, 0
    for step in range(len(work.label)):
        i = work.order[step]
        offer = 0.0
        if work.choice[i] >= 0:
            offer = _gain(work, work.choice[i], prices) + work.label[work.successor[i]] * (1 - _ROUNDING)
        raised = offer > work.label[i]
        work.label[i] = offer if raised else work.label[i]
        if (raised or restart) and not work.queued[i]:
            work.queue[queued], work.queued[i], queued = i, 1, queued + 1
    return queued


@kernel()
def _relax(work: Work, prices: tuple[float, float], queued: int) -> int:
    """Offers each queued node's label to its predecessors, for about one pass's work. Returns the queue's length."""
    size, head, tail, spent = len(work.queue), 0, queued, 0
    while head != tail and spent < len(work.source) + size:
        j, head = work.queue[head], head + 1 if head + 1 < size else 0
        work.queued[j], ahead = 0, work.label[j] * (1 - _ROUNDING)
        spent += 1 + work.first_arc[j + 1] - work.first_arc[j]
        for arc in range(work.first_arc[j], work.first_arc[j + 1]):
            i, offer = work.source[arc], _gain(work, arc, prices) + ahead
            if offer > work.label[i]:
                work.label[i], work.choice[i], work.successor[i] = offer, arc, j
                if not work.queued[i]:
                    work.queue[tail], work.queued[i], tail = i, 1, tail + 1 if tail + 1 < size else 0
    queued = (tail - head) % size
    for step in range(queued):
        work.order[step] = work.queue[(head + step) % size]
    for step in range(queued):
        work.queue[step] = work.order[step]
    return queued
