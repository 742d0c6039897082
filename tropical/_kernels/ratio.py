"""The largest cycle ratio of a list of arcs.

This is policy iteration in which a path may also stop. With λ the best ratio so far, a node's label is the heaviest
known path from it under weight − λ transit, or 0. Labels that settle prove that no cycle beats λ; otherwise the
policy closes a better one. Most arcs are negative near the optimum, so paths stay short and rounds stay few.
"""

from typing import Any

import numpy as np

from tropical._howard import round_limit
from tropical._kernels.launch import Plan, kernel

# Labels are rounded down by this much, so that a cycle which only ties with λ can never raise them.
_ROUNDING = 2.0**-50
_ROUNDS_BEFORE_SPLIT = 16
_round_limit = kernel()(round_limit)

_SOURCE, _INDEX = range(2)  # the columns of `ends`, whose rows are the arcs sorted by target
_WEIGHT, _TRANSIT = range(2)  # the columns of `costs`
_FIRST_ARC, _CHOICE, _NEXT, _VISIT, _ORDER, _QUEUE, _QUEUED, _CURSOR, _NODE_ROWS = range(9)


def plan(source: Any, target: Any, weight: Any, transit: Any, n_nodes: int, ratio_only: bool) -> Plan:
    m = weight.shape[1]
    scratch = [((m, 2), np.int32), ((m, 2), weight.dtype), ((_NODE_ROWS, n_nodes + 1), np.int32), ((n_nodes,), float)]
    return Plan(max_ratio, max(map(len, (source, target, weight, transit))), 100 * (m + n_nodes), scratch)


@kernel()
def max_ratio(
    first: int,
    last: int,
    source: Any,
    target: Any,
    weight: Any,
    transit: Any,
    ratio: Any,
    cycle: Any,
    ends: Any,
    costs: Any,
    node: Any,
    label: Any,
) -> None:
    for z in range(first, last):
        for i in range(cycle.shape[1]):
            cycle[z, i] = -1
        nodes = source[min(z, len(source) - 1)], target[min(z, len(target) - 1)]
        numbers = weight[min(z, len(weight) - 1)], transit[min(z, len(transit) - 1)]
        valid = _sort_by_target(nodes[0], nodes[1], numbers[0], numbers[1], ends, costs, node, label)
        ratio[z] = _solve(ends, costs, node, label, cycle[z]) if valid else np.nan
        for i in range(cycle.shape[1] if ratio[z] != ratio[z] else 0):
            cycle[z, i] = -1


@kernel()
def _sort_by_target(
    source: Any, target: Any, weight: Any, transit: Any, ends: Any, costs: Any, node: Any, label: Any
) -> bool:
    """Also gives each node the arc of the best ratio as its first choice. Returns whether the graph is valid."""
    n = len(label)
    for i in range(n):
        node[_FIRST_ARC, i], node[_CHOICE, i], label[i] = 0, -1, -np.inf
    for arc in range(len(source)):
        in_range = min(source[arc], target[arc]) >= 0 and max(source[arc], target[arc]) < n
        if not (in_range and weight[arc] < np.inf and 0 <= transit[arc] < np.inf):
            return False
        node[_FIRST_ARC, target[arc]] += 1
    for i in range(1, n):
        node[_FIRST_ARC, i] += node[_FIRST_ARC, i - 1]
    node[_FIRST_ARC, n] = len(source)
    for arc in range(len(source)):
        i, j = source[arc], target[arc]
        slot = node[_FIRST_ARC, j] = node[_FIRST_ARC, j] - 1
        ends[slot, _SOURCE], ends[slot, _INDEX] = i, arc
        costs[slot, _WEIGHT], costs[slot, _TRANSIT] = weight[arc], transit[arc]
        merit = weight[arc] / transit[arc]
        if merit > label[i]:
            label[i], node[_CHOICE, i], node[_NEXT, i] = merit, slot, j
    return True


@kernel()
def _solve(ends: Any, costs: Any, node: Any, label: Any, cycle: Any) -> float:
    n, best, queued, split_turn = len(label), -np.inf, 0, _ROUNDS_BEFORE_SPLIT
    # Until a cycle is known only transit counts, as it would for λ → −∞.
    prices, restart = (0.0, -1.0), True
    for turn in range(_round_limit(n)):
        if turn == split_turn:
            _drop_arcs_between_classes(ends, costs, node, n)
            restart = True
        ratio, root = _best_cycle(costs, node, n)
        if ratio > best:
            # Labels stay valid as λ grows, but after a large step they are too high to be of use.
            best, prices, restart = ratio, (1.0, ratio), restart or ratio - best > abs(ratio) / 16
            _record(ends, node, root, cycle)
            if best == np.inf:
                return best
        elif turn == 0:
            split_turn = 1  # probably acyclic
            continue
        queued = _follow_policy(costs, node, label, prices, 0 if restart else queued, restart)
        queued, restart = _relax(ends, costs, node, label, prices, queued), False
        if queued == 0:
            if prices[0] == 1:
                return best
            prices, restart = (1.0, 0.0), True  # no cycle has any transit, but one may be positive
    return np.nan


@kernel(forceinline=True)
def _gain(costs: Any, arc: int, prices: tuple[float, float]) -> float:
    """weight − λ transit, rounded down. It is −∞ or NaN for an absent arc."""
    weight, cost = prices[0] * costs[arc, _WEIGHT], prices[1] * costs[arc, _TRANSIT]
    doubt = _ROUNDING + (np.finfo(costs.dtype).eps if costs[arc, _TRANSIT] == 0 else 0.0)
    return (weight - cost) - doubt * (abs(weight) + abs(cost))


@kernel()
def _best_cycle(costs: Any, node: Any, n: int) -> tuple[float, int]:
    """The best cycle of the policy. Also lists the nodes in _ORDER, each after its successor where it can."""
    best, best_root, listed = -np.inf, 0, 0
    for i in range(n):
        node[_VISIT, i] = -1
    for start in range(n):
        i, begin = start, listed
        while node[_VISIT, i] < 0:
            node[_VISIT, i], node[_ORDER, listed], listed = start, i, listed + 1
            if node[_CHOICE, i] >= 0:
                i = node[_NEXT, i]
        if node[_VISIT, i] == start and node[_CHOICE, i] >= 0:
            ratio = _ratio_around(costs, node, i)
            if ratio > best:
                best, best_root = ratio, i
        for step in range((listed - begin) // 2):
            low, high = begin + step, listed - 1 - step
            node[_ORDER, low], node[_ORDER, high] = node[_ORDER, high], node[_ORDER, low]
    return best, best_root


@kernel(forceinline=True)
def _ratio_around(costs: Any, node: Any, root: int) -> float:
    weight = transit = (0.0, 0.0)
    margin, i = 0.0, root
    while True:
        arc, i = node[_CHOICE, i], node[_NEXT, i]
        weight, transit = _add_exactly(weight, costs[arc, _WEIGHT]), _add_exactly(transit, costs[arc, _TRANSIT])
        margin += np.finfo(costs.dtype).eps * abs(costs[arc, _WEIGHT])
        if i == root:
            break
    if transit[0] == 0:
        return np.inf if weight[0] + weight[1] > margin else -np.inf
    return (weight[0] + weight[1]) / (transit[0] + transit[1])


@kernel(forceinline=True)
def _add_exactly(total: tuple[float, float], term: float) -> tuple[float, float]:
    high = total[0] + term
    part = high - total[0]
    return high, total[1] + ((total[0] - (high - part)) + (term - part))


@kernel()
def _record(ends: Any, node: Any, root: int, cycle: Any) -> None:
    """Writes the cycle's arcs over the previous ones, from its lowest node."""
    length, lowest, i = 1, root, node[_NEXT, root]
    while i != root:
        length, lowest, i = length + 1, min(lowest, i), node[_NEXT, i]
    for step in range(len(cycle)):
        if step >= length and cycle[step] < 0:
            break
        cycle[step] = ends[node[_CHOICE, lowest], _INDEX] if step < length else -1
        lowest = node[_NEXT, lowest]


@kernel()
def _follow_policy(costs: Any, node: Any, label: Any, prices: tuple[float, float], queued: int, restart: bool) -> int:
    """Raises the labels along the policy's paths, however long. Returns the length of the queue."""
    for i in range(len(label) if restart else 0):
        label[i], node[_QUEUED, i] = 0.0, 0
    for step in range(len(label)):
        i = node[_ORDER, step]
        offer = 0.0
        if node[_CHOICE, i] >= 0:
            offer = _gain(costs, node[_CHOICE, i], prices) + label[node[_NEXT, i]] * (1 - _ROUNDING)
        raised = offer > label[i]
        label[i] = offer if raised else label[i]
        if (raised or restart) and not node[_QUEUED, i]:
            node[_QUEUE, queued], node[_QUEUED, i], queued = i, 1, queued + 1
    return queued


@kernel()
def _relax(ends: Any, costs: Any, node: Any, label: Any, prices: tuple[float, float], queued: int) -> int:
    """Offers each queued node's label to its predecessors, for about one pass's work. Returns the queue's length."""
    size, head, tail, work = node.shape[1], 0, queued, 0
    while head != tail and work < len(ends) + size:
        j, head = node[_QUEUE, head], head + 1 if head + 1 < size else 0
        node[_QUEUED, j], ahead = 0, label[j] * (1 - _ROUNDING)
        work += 1 + node[_FIRST_ARC, j + 1] - node[_FIRST_ARC, j]
        for arc in range(node[_FIRST_ARC, j], node[_FIRST_ARC, j + 1]):
            i, offer = ends[arc, _SOURCE], _gain(costs, arc, prices) + ahead
            if offer > label[i]:
                label[i], node[_CHOICE, i], node[_NEXT, i] = offer, arc, j
                if not node[_QUEUED, i]:
                    node[_QUEUE, tail], node[_QUEUED, i], tail = i, 1, tail + 1 if tail + 1 < size else 0
    queued = (tail - head) % size
    for step in range(queued):
        node[_ORDER, step] = node[_QUEUE, (head + step) % size]
    for step in range(queued):
        node[_QUEUE, step] = node[_ORDER, step]
    return queued


@kernel()
def _drop_arcs_between_classes(ends: Any, costs: Any, node: Any, n: int) -> None:
    """Such arcs are on no cycle, but can form long heavy paths. This is Tarjan's search, without recursion."""
    low, path, open_nodes = node[_VISIT], node[_ORDER], node[_QUEUE]
    entered = node[_QUEUED]
    for i in range(n):
        low[i], node[_CURSOR, i] = -1, node[_FIRST_ARC, i]
    n_open = 0
    for start in range(n):
        depth, path[0] = 0 if low[start] < 0 else -1, start
        while depth >= 0:
            j = path[depth]
            if low[j] < 0:
                low[j] = entered[j] = n_open
                open_nodes[n_open], n_open = j, n_open + 1
            arc = node[_CURSOR, j]
            if arc == node[_FIRST_ARC, j + 1]:
                depth -= 1
                while low[j] == entered[j] and n_open > entered[j]:
                    n_open -= 1
                    low[open_nodes[n_open]] = n  # closed
                continue
            i = ends[arc, _SOURCE]
            if low[i] < 0 and costs[arc, _WEIGHT] > -np.inf:
                depth += 1
                path[depth] = i
                continue
            if low[i] == n:
                costs[arc, _WEIGHT] = -np.inf
            elif costs[arc, _WEIGHT] > -np.inf:
                low[j] = min(low[j], low[i])
            node[_CURSOR, j] += 1
