"""Drops the arcs between classes. They are on no cycle, but can form long heavy paths."""

import numpy as np

from tropical._graphs.cpu import Search, find_classes
from tropical._graphs.max_ratio.cpu.work import WEIGHT, Work
from tropical.internal.cpu import kernel


@kernel()
def drop_arcs_between_classes(work: Work, n: int) -> None:
    search, weight = Search(work.visit, work.queued, work.order, work.queue, work.cursor), work.costs[:, WEIGHT]
    find_classes(n, work.first_arc, work.source, weight, search)
    for j in range(n):
        for arc in range(work.first_arc[j], work.first_arc[j + 1]):
            if search.low[work.source[arc]] != search.low[j]:
                weight[arc] = -np.inf
