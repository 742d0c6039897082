"""Runs the solver over a batch.

Where only the weights differ, the arcs are sorted once. Each solve then starts from the last one's policy, and from
the best of the cycles that have won so far. That one mostly wins again, which one pass over the arcs proves.
"""

from typing import NamedTuple

import numpy as np
from jax import Array

from tropical._graphs.max_ratio.cpu.solver import solve_sorted, sort_by_target
from tropical._graphs.max_ratio.cpu.work import WEIGHT, Work, working_memory
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, kernel, scratch

_PASSES_AFTER_GOOD_START = 1.25  # so that the labels can settle before the solver looks for cycles again
_SAME_RATIO = 2.0**-22


class _Memory(NamedTuple):
    work: Work
    cycle: Buffer  # if the caller wants none
    winners: Buffer  # the arcs of one cycle after another, each followed by −1


def plan(source: Array, target: Array, weight: Array, transit: Array, n_nodes: int, ratio_only: bool) -> Plan:
    count, m = batch_size(source, target, weight, transit), weight.shape[1]
    reuses = count > 1 == batch_size(source, target, transit)
    work = working_memory(n_nodes, m, weight.dtype, with_original=reuses or not ratio_only)
    memory = _Memory(work, scratch(n_nodes * reuses, np.int32), scratch((n_nodes + 1) * reuses, np.int32))
    plan = Plan(max_ratio, count, 100 * (m + n_nodes), memory)
    return plan._replace(tasks_per_thread=2) if reuses else plan


@kernel()
def max_ratio(first: int, last: int, operands: Buffers, results: Buffers, memory: _Memory) -> None:
    (source, target, weight, transit), (ratio, low, cycles), (work, own_cycle, winners) = operands, results, memory
    least_transit, used = np.nan, 0
    for z in range(first, last):
        cycle, recalled, passes = cycles[z] if cycles.size else own_cycle, -np.inf, 1.0
        if winners.size and least_transit >= 0 and _reweigh(weight[z], work):
            recalled, passes = _recall(winners[:used], target[0], weight[z], transit[0], work), _PASSES_AFTER_GOOD_START
        else:
            least_transit = sort_by_target(
                entry(source, z), entry(target, z), entry(weight, z), entry(transit, z), work
            )
        ratio[z], low[z] = solve_sorted(work, least_transit, cycle, passes)
        if ratio[z] - _SAME_RATIO * abs(ratio[z]) > recalled:
            used = _remember(cycle, winners, used)


@kernel()
def _reweigh(weight: Buffer, work: Work) -> bool:
    """Gives the sorted arcs new weights. Returns whether those are valid."""
    valid = True
    for slot in range(len(weight)):
        new = work.costs[slot, WEIGHT] = weight[np.uint32(work.original[slot])]
        valid &= new < np.inf
    return valid


@kernel()
def _remember(cycle: Buffer, winners: Buffer, used: int) -> int:
    """Adds the cycle if there is room. Returns how much is then in use."""
    for step in range(len(winners) - used):
        winners[used + step] = cycle[step] if step < len(cycle) else -1
        if winners[used + step] < 0:
            return used + step + 1
    return used


@kernel()
def _recall(winners: Buffer, target: Buffer, weight: Buffer, transit: Buffer, work: Work) -> float:
    """Puts the best of them into the policy, and returns its ratio."""
    best, place, start, total, time = -np.inf, 0, 0, 0.0, 0.0
    for step, arc in enumerate(winners):
        if arc >= 0:
            total, time = total + weight[arc], time + transit[arc]
            continue
        if total / time > best:
            best, place = total / time, start
        start, total, time = step + 1, 0.0, 0.0
    while best > -np.inf and winners[place] >= 0:
        arc, place = winners[place], place + 1
        slot = work.first_arc[target[arc]]
        while work.original[slot] != arc:
            slot += 1
        work.choice[work.source[slot]], work.successor[work.source[slot]] = slot, target[arc]
    return best
