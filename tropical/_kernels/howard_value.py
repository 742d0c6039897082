"""What a policy is worth: the rates and biases in the `Work` of `howard.py`."""

from typing import Any

import numpy as np

from tropical._kernels.launch import inlined
from tropical._kernels.sums import add_exactly


@inlined
def evaluate(work: Any, n: int) -> tuple[float, int]:
    """Fills in rates and biases. Returns the best rate, or NaN after an overflow, and the root of its cycle."""
    best, best_root, total = -np.inf, 0, 0.0
    for i in range(n):
        work.visit[i] = n
    for start in range(n):
        i, depth = start, 0
        while work.visit[i] == n:
            work.visit[i], work.path[depth] = start, i
            i, depth = work.successor[i], depth + 1
        if work.visit[i] == start:
            # The walk closed a new cycle. On the path, its nodes are listed anew, from the one after the root.
            while work.path[depth - 1] != i:
                depth -= 1
            root, depth = _evaluate_cycle(work, i), depth - 1
            total += work.magnitude[root]
            if work.rate[root] > best:
                best, best_root = work.rate[root], root
            i = work.successor[root]
            while i != root:
                work.path[depth] = i
                i, depth = work.successor[i], depth + 1
        for step in range(depth - 1, -1, -1):
            inherit(work, work.path[step])
            total += work.magnitude[work.path[step]]
    for i in range(n):
        work.fastest[i] = work.bias[i] if work.rate[i] == best else -np.inf
    return best if total < np.inf else np.nan, best_root


@inlined
def _evaluate_cycle(work: Any, member: int) -> int:
    """Sets the rate and the bias of the cycle's lowest node, and returns that node."""
    root, total, magnitude, length, i = member, (0.0, 0.0), 0.0, 0, member
    while length == 0 or i != member:
        root, length, i = min(root, i), length + 1, work.successor[i]
    i = root
    for _ in range(length):
        total, magnitude, i = add_exactly(total, work.weight[i]), magnitude + abs(work.weight[i]), work.successor[i]
    sink = work.weight[root] == -np.inf
    work.rate[root] = -np.inf if sink else (total[0] + total[1]) / length
    work.bias[root], work.magnitude[root] = 0.0, 0.0 if sink else magnitude
    return root


@inlined
def inherit(work: Any, i: int) -> None:
    """Gives node i the value that it has by way of its successor."""
    j, weight = work.successor[i], work.weight[i]
    rate = work.rate[j]
    step, size = (weight - rate, abs(weight) + abs(rate)) if rate > -np.inf else (1.0, 0.0)
    work.rate[i], work.bias[i], work.magnitude[i] = rate, work.bias[j] + step, work.magnitude[j] + size
