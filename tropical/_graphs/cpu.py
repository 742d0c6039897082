"""What the kernels for lists of arcs share: grouping the arcs by node, and the search for classes."""

from typing import NamedTuple

import numpy as np

from tropical.internal.cpu import Buffer, clear, inlined, kernel


@inlined
def is_arc(source: int, target: int, weight: float, n: int) -> bool:
    """Traced nodes may be out of range."""
    return bool((np.uint32(source) < n) & (np.uint32(target) < n) & (weight > -np.inf))


@kernel()
def count_arcs(end: Buffer, other_end: Buffer, weight: Buffer, first_arc: Buffer) -> None:
    """Makes room for the arcs, grouped by `end`. After a `take_slot` for each, node i's start at `first_arc[i]`."""
    clear(first_arc)
    for arc in range(len(end)):
        if is_arc(end[arc], other_end[arc], weight[arc], len(first_arc) - 1):
            first_arc[np.uint32(end[arc])] += 1
    for i in range(1, len(first_arc)):
        first_arc[i] += first_arc[i - 1]


@inlined
def take_slot(first_arc: Buffer, node: int) -> int:
    first_arc[np.uint32(node)] -= 1
    return first_arc[np.uint32(node)]


class Search(NamedTuple):
    """Each has room for all nodes."""

    low: Buffer  # −1 before a node's visit, then its low link, and at last n plus the lowest node of its class
    entered: Buffer  # the node's place among the open ones
    path: Buffer
    nodes: Buffer  # the open ones from the front. At last all, by class, with each class before those it leads to
    cursor: Buffer


@kernel()
def find_classes(n: int, first_arc: Buffer, far_end: Buffer, weight: Buffer, search: Search) -> None:
    """Tarjan's search, without recursion. `weight` may be empty if no arc is absent."""
    low, entered, path, nodes, cursor = search
    for i in range(n):
        low[i], cursor[i] = -1, first_arc[i]
    n_open, n_left = 0, n
    for start in range(n):
        depth, path[0] = 0 if low[start] < 0 else -1, start
        while depth >= 0:
            j = path[depth]
            if low[j] < 0:
                low[j] = entered[j] = n_open
                nodes[n_open], n_open = j, n_open + 1
            arc, link = cursor[j], low[j]
            while arc < first_arc[j + 1]:
                if weight.size == 0 or weight[arc] > -np.inf:
                    if low[far_end[arc]] < 0:
                        break
                    link = min(link, low[far_end[arc]])
                arc += 1
            cursor[j], low[j] = arc, link
            if arc < first_arc[j + 1]:
                depth += 1
                path[depth] = far_end[arc]
                continue
            depth -= 1
            if low[j] == entered[j]:
                lowest = j
                for place in range(entered[j], n_open):
                    lowest = min(lowest, nodes[place])
                while n_open > entered[j]:
                    n_open, n_left = n_open - 1, n_left - 1
                    nodes[n_left] = nodes[n_open]
                    low[nodes[n_left]] = n + lowest
