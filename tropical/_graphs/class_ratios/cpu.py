"""Makes each class a graph of its own, and hands that to the kernel of the largest cycle ratio."""

from typing import NamedTuple

import numpy as np
from jax import Array

from tropical._graphs.cpu import is_arc, take_slot
from tropical._graphs.max_ratio.cpu.solver import solve_sorted, sort_by_target
from tropical._graphs.max_ratio.cpu.work import Work, working_memory
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, clear, entry, inlined, kernel, scratch


class _Classes(NamedTuple):
    size: Buffer  # by leader
    first_arc: Buffer
    number: Buffer  # each node's, within its class
    cycle: Buffer
    source: Buffer  # this and the rest are the arcs within classes, sorted by leader, between those numbers
    target: Buffer
    weight: Buffer
    transit: Buffer
    original: Buffer


def plan(source: Array, target: Array, weight: Array, transit: Array, leader: Array) -> Plan:
    m, n = weight.shape[1], leader.shape[1]
    node, index, amount = scratch(n + 1, np.int32), scratch(m, np.int32), scratch(m, weight.dtype)
    classes = _Classes(node, node, node, node, index, index, amount, amount, index)
    work = classes, working_memory(n, m, weight.dtype, with_original=True)
    return Plan(class_ratios, batch_size(source, target, weight, transit, leader), 100 * (m + n), work)


@kernel()
def _split(source: Buffer, target: Buffer, weight: Buffer, transit: Buffer, leader: Buffer, classes: _Classes) -> None:
    n, first_arc = len(leader), classes.first_arc
    clear(classes.size)
    clear(first_arc)
    for i in range(n):
        classes.number[i] = classes.size[leader[i]]
        classes.size[leader[i]] += 1
    for arc in range(len(source)):
        if _is_inside(source[arc], target[arc], weight[arc], leader):
            first_arc[leader[source[arc]]] += 1
    for i in range(n):
        first_arc[i + 1] += first_arc[i]
    for arc in range(len(source) - 1, -1, -1):
        if _is_inside(source[arc], target[arc], weight[arc], leader):
            slot = take_slot(first_arc, leader[source[arc]])
            classes.source[slot], classes.target[slot] = classes.number[source[arc]], classes.number[target[arc]]
            classes.weight[slot], classes.transit[slot], classes.original[slot] = weight[arc], transit[arc], arc


@inlined
def _is_inside(source: int, target: int, weight: float, leader: Buffer) -> bool:
    return is_arc(source, target, weight, len(leader)) and leader[source] == leader[target]


@kernel()
def class_ratios(first: int, last: int, operands: Buffers, results: Buffers, memory: tuple[_Classes, Work]) -> None:
    classes, whole = memory
    for z in range(first, last):
        source, leader = entry(operands[0], z), entry(operands[4], z)
        ratio, low, choice = results[0][z], results[1][z], results[2][z]
        _split(source, entry(operands[1], z), entry(operands[2], z), entry(operands[3], z), leader, classes)
        for i in range(len(leader)):
            ratio[i], low[i], choice[i] = -np.inf, 0, -1
        for i in range(len(leader)):
            arcs, n = slice(classes.first_arc[i], classes.first_arc[i + 1]), classes.size[i]
            m = arcs.stop - arcs.start
            if m == 0:
                ratio[i], low[i] = ratio[leader[i]], low[leader[i]]
                continue
            # The solver takes its sizes from the arrays that are cut here.
            work = Work(
                whole.source[:m],
                whole.original,
                whole.costs[:m],
                whole.label[:n],
                whole.label_low[:n],
                whole.choice,
                whole.visit,
                whole.first_arc,
                whole.successor,
                whole.order,
                whole.queue[: n + 1],
                whole.queued,
                whole.cursor,
                whole.in_pairs,
            )
            ends, cycle = (classes.source[arcs], classes.target[arcs]), classes.cycle[:n]
            least_transit = sort_by_target(*ends, classes.weight[arcs], classes.transit[arcs], work)
            ratio[i], low[i] = solve_sorted(work, least_transit, cycle, 1.0)
            for arc in cycle:
                if arc >= 0:
                    choice[source[classes.original[arcs.start + arc]]] = classes.original[arcs.start + arc]
