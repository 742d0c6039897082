"""Small graphs of every kind in one batch, and what listing their cycles tells of them."""

import functools
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from tests.tropical import oracles
from tests.tropical.oracles import NO
from tropical import Graph

NODES, ARCS = 7, 13


class Small(NamedTuple):
    source: np.ndarray
    target: np.ndarray
    weight: np.ndarray
    transit: np.ndarray
    cycles: list  # the arcs of each, its weight and its transit

    def ratios(self):
        """Of the cycles that count."""
        return [(arcs, Fraction(w, t) if t else np.inf) for arcs, w, t in self.cycles if t or w > 0]

    def ratio(self):
        return max((ratio for _, ratio in self.ratios()), default=NO)

    def matrix(self, amounts):
        a = np.full((NODES, NODES), NO)
        np.maximum.at(a, (self.source, self.target), np.where(self.weight > NO, amounts, NO))
        return a


@functools.cache
def small_graphs(timed=True, count=300):
    """Whole weights, so that ties are exact. Many are reducible, and some have no cycle or deadlock."""
    rng, found = np.random.default_rng(int(timed)), []
    for _ in range(count):
        source, target = rng.integers(0, NODES, (2, ARCS))
        weight = np.where(rng.random(ARCS) < rng.choice([0, 0.2, 0.5]), NO, rng.integers(-4, rng.integers(1, 5), ARCS))
        transit = (
            rng.integers(1, 4, ARCS) * (rng.random(ARCS) < rng.choice([0, 0.5, 0.8, 0.8, 1]))
            if timed
            else np.ones(ARCS, int)
        )
        routes = [list(arcs) for arcs in oracles.simple_cycles(NODES, list(zip(source, target, strict=True)))]
        cycles = [
            (arcs, int(weight[arcs].sum()), int(transit[arcs].sum())) for arcs in routes if weight[arcs].min() > NO
        ]
        found.append(Small(source, target, weight, transit, cycles))
    return found


def as_batch(graphs, dtype="float32", scale=1.0, no_arc=NO):
    source, target, weight, transit = (np.array(arrays) for arrays in list(zip(*graphs, strict=True))[:4])
    return Graph(
        source, target, np.where(weight > NO, weight * scale, no_arc).astype(dtype), transit.astype(dtype), NODES
    )


def closure(a):
    """a* of float64 weights whose cycles are at most 0, but for rounding."""
    a = np.maximum(a, np.where(np.eye(len(a)), 0, NO))
    for k in range(len(a)):
        a = np.maximum(a, a[:, k, None] + a[None, k])
    return a
