"""The classes of a list of arcs, and from their order the best node within reach, in O(arcs)."""

from typing import NamedTuple

import numpy as np
from jax import Array

from tropical._graphs.cpu import Search, count_arcs, find_classes, is_arc, take_slot
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, inlined, kernel, scratch


class _Work(NamedTuple):
    first_arc: Buffer
    target: Buffer  # of the arcs, sorted by source
    search: Search


def plan(source: Array, target: Array, weight: Array, *value: Array, n_nodes: int) -> Plan:
    m, unsigned = weight.shape[1], scratch(n_nodes + 1, np.uint32)
    work = _Work(unsigned, scratch(m, np.uint32), Search(scratch(n_nodes, np.int32), *[unsigned] * 4))
    return Plan(highest if value else leaders, batch_size(source, target, weight, *value), 30 * (m + n_nodes), work)


@kernel()
def _search(source: Buffer, target: Buffer, weight: Buffer, work: _Work) -> None:
    n = len(work.search.low)
    count_arcs(source, target, weight, work.first_arc)
    for arc in range(len(source)):
        if is_arc(source[arc], target[arc], weight[arc], n):
            work.target[take_slot(work.first_arc, source[arc])] = target[arc]
    find_classes(n, work.first_arc, work.target, weight[:0], work.search)


@kernel()
def leaders(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    low = work.search.low
    for z in range(first, last):
        _search(entry(operands[0], z), entry(operands[1], z), entry(operands[2], z), work)
        for i in range(len(low)):
            results[0][z, i] = low[i] - len(low)


@inlined
def _better(i: int, j: int, high: Buffer, low: Buffer) -> int:
    return j if (high[j], low[j], -j) > (high[i], low[i], -i) else i


@kernel()
def highest(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    n = len(work.search.low)
    for z in range(first, last):
        _search(entry(operands[0], z), entry(operands[1], z), entry(operands[2], z), work)
        high, low, best = entry(operands[3], z), entry(operands[4], z), results[0][z]
        for i in range(n):
            best[i] = i
        # The leaders gather it, and each class comes after those that it leads to.
        for place in range(n - 1, -1, -1):
            i = int(work.search.nodes[place])
            leader = work.search.low[i] - n
            best[leader] = _better(best[leader], i, high, low)
            for arc in range(work.first_arc[i], work.first_arc[i + 1]):
                best[leader] = _better(best[leader], best[work.search.low[work.target[arc]] - n], high, low)
        for i in range(n):
            best[i] = best[work.search.low[i] - n]
