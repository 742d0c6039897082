"""The labels: the heaviest known path from each node, or 0.

They are float64 for float32 weights, and pairs of float64 for float64 weights. Each step rounds them down, so that a
cycle which only ties with the price can never raise them.
"""

from typing import NamedTuple

import numpy as np

from tropical._graphs.max_ratio.cpu.work import TRANSIT, WEIGHT, Work
from tropical._policies.howard import NEGLIGIBLE
from tropical.internal.cpu import inlined, kernel, wide

_ROUNDING = 2.0**-50  # a bound on the relative error of one step in float64


class Prices(NamedTuple):
    """An arc gains `of_weight` × weight − `of_transit` × transit."""

    of_weight: float
    of_transit: wide.Wide


@inlined
def _terms(work: Work, arc: int, prices: Prices) -> tuple[float, float]:
    """The first is −∞ or NaN for an absent arc."""
    return prices.of_weight * work.costs[arc, WEIGHT], prices.of_transit[0] * work.costs[arc, TRANSIT]


@inlined
def _label(work: Work, i: int) -> wide.Wide:
    return work.label[i], work.label_low[i] if work.in_pairs else 0.0


@inlined
def _raise_label(work: Work, i: int, arc: int, prices: Prices, ahead: wide.Wide) -> bool:
    """Offers node i the path that starts with `arc` and goes on with the label `ahead`. Returns whether it rose."""
    weight, cost = _terms(work, arc, prices)
    size = abs(weight) + abs(cost) + ahead[0]
    # A cycle without transit counts as positive only beyond the rounding of its weights.
    forgiven = np.finfo(work.costs.dtype).eps * abs(weight) if work.costs[arc, TRANSIT] == 0 else 0.0
    rough = (weight - cost) + ahead[0]
    if not work.in_pairs:
        offer = rough - (_ROUNDING * size + forgiven), 0.0
    elif rough + _ROUNDING * size > work.label[i]:
        gain = wide.subtract((weight, -forgiven), wide.times(prices.of_transit, work.costs[arc, TRANSIT]))
        offer = wide.add(gain, (ahead[0], ahead[1] - (wide.WIDE_NOISE * size + wide.UNDERFLOW)))
    else:
        return False
    if not (offer > _label(work, i) if work.in_pairs else offer[0] > work.label[i]):
        return False
    work.label[i] = offer[0]
    if work.in_pairs:
        work.label_low[i] = offer[1]
    return True


@kernel()
def follow_policy(work: Work, prices: Prices, queued: int, restart: bool) -> int:
    """Raises the labels along the policy's paths, however long. Returns the length of the queue."""
    if restart:
        for i in range(len(work.label)):
            work.label[i], work.queued[i] = 0.0, 0
        for i in range(len(work.label_low)):
            work.label_low[i] = 0.0
    for step in range(len(work.label)):
        i = work.order[step]
        raised = work.choice[i] >= 0 and _raise_label(work, i, work.choice[i], prices, _label(work, work.successor[i]))
        if (raised or restart) and not work.queued[i]:
            work.queue[queued], work.queued[i], queued = i, 1, queued + 1
    return queued


@kernel()
def relax(work: Work, prices: Prices, queued: int, passes: float) -> int:
    """Offers each queued node's label to its predecessors, for so many passes' work. Returns the queue's length."""
    size, head, tail, spent = len(work.queue), 0, queued, 0
    budget = int(passes * (len(work.source) + size))
    while head != tail and spent < budget:
        j, head = work.queue[head], head + 1 if head + 1 < size else 0
        work.queued[j], ahead = 0, _label(work, j)
        spent += 1 + work.first_arc[j + 1] - work.first_arc[j]
        for arc in range(work.first_arc[j], work.first_arc[j + 1]):
            i = work.source[arc]
            if _raise_label(work, i, arc, prices, ahead):
                work.choice[i], work.successor[i] = arc, j
                if not work.queued[i]:
                    work.queue[tail], work.queued[i], tail = i, 1, tail + 1 if tail + 1 < size else 0
    queued = (tail - head) % size
    for step in range(queued):
        work.order[step] = work.queue[(head + step) % size]
    for step in range(queued):
        work.queue[step] = work.order[step]
    return queued


@kernel()
def too_coarse(work: Work, prices: Prices, least_transit: float) -> float:
    """0 if the labels are fine enough for every arc that leads to them. Otherwise the size above which they are."""
    blur = (wide.WIDE_NOISE if work.in_pairs else _ROUNDING) / (NEGLIGIBLE * np.finfo(work.costs.dtype).eps)
    finest, coarsest = abs(prices.of_transit[0]) * least_transit, 0.0
    for j in range(len(work.label)):
        if blur * work.label[j] > finest:
            for arc in range(work.first_arc[j], work.first_arc[j + 1]):
                weight, cost = _terms(work, arc, prices)
                if 0 < abs(weight) + abs(cost) < blur * work.label[j]:
                    coarsest = max(coarsest, blur * work.label[j])
    return coarsest


@kernel()
def drop_gains_above(work: Work, prices: Prices, limit: float) -> None:
    for arc in range(len(work.source)):
        # In pairs, since a huge weight and its cost may differ by less than their last place.
        cost = wide.times(prices.of_transit, work.costs[arc, TRANSIT])
        if wide.subtract((prices.of_weight * work.costs[arc, WEIGHT], 0.0), cost)[0] > limit:
            work.costs[arc, WEIGHT] = -np.inf
