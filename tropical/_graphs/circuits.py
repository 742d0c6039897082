"""The circuits with the least total slack, listed on the host.

Only arcs with little slack can be on them, so the search widens a bound until enough circuits lie within it. Node by
node, it lists those through the node, as Yen's method lists shortest paths, and then removes the node.
"""

import bisect
import heapq
import itertools
import math
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from tropical._graphs.graph import Graph, batch_shape, check_graph
from tropical._graphs.schedule import schedule
from tropical.internal import ArrayLike, Implementation, as_count, is_traced

_WIDENING = 2


class Circuit(NamedTuple):
    """Its total slack, its weight over its transit, and its arcs and their sources in order, from its lowest node."""

    slack: float
    ratio: float
    arcs: list[int]
    nodes: list[int]


class _Arc(NamedTuple):
    number: int
    source: int
    target: int
    slack: float
    is_timed: bool


_Ways = dict[int, tuple[float, _Arc | None]]  # for each node, the least slack on to the root, and its first arc


class _Network:
    """The arcs that are left. One that can no longer be on a circuit is removed."""

    def __init__(self, arcs: Collection[_Arc]) -> None:
        self.out: dict[int, dict[int, _Arc]] = {arc.source: {} for arc in arcs}
        self.into: dict[int, dict[int, _Arc]] = {arc.target: {} for arc in arcs}
        for arc in arcs:
            self.out[arc.source][arc.number] = self.into[arc.target][arc.number] = arc

    def remove(self, arcs: list[_Arc]) -> None:
        while arcs:
            arc = arcs.pop()
            if self.out[arc.source].pop(arc.number, None):
                del self.into[arc.target][arc.number]
                arcs += () if self.out[arc.source] else self.into[arc.source].values()
                arcs += () if self.into[arc.target] else self.out[arc.target].values()

    def ways_to(self, root: int, bound: float, avoided: Collection[int] = ()) -> _Ways:
        """Dijkstra's search, backwards, for the paths of less slack than `bound`."""
        ways: _Ways = {root: (0.0, None)}
        queue = [(0.0, root)]
        while queue:
            slack, node = heapq.heappop(queue)
            for arc in self.into[node].values() if slack == ways[node][0] else ():
                offer = slack + arc.slack
                if offer < ways.get(arc.source, (bound,))[0] and arc.source not in avoided:
                    ways[arc.source] = offer, arc
                    heapq.heappush(queue, (offer, arc.source))
        return ways

    def circuits_from(self, root: int, bound: float) -> Iterator[tuple[float, list[_Arc]]]:
        """Those below `bound` that leave `root` by an arc with transit, by their slack."""
        free, order = self.ways_to(root, bound), itertools.count()
        # An entry stands for the circuits that follow the first `shared` arcs of `route`, and then turn into `turn`.
        queue: list[tuple[float, int, list[_Arc], int, _Arc | None]] = []

        def offer_turns(route: list[_Arc], shared: int, node: int, spent: float) -> None:
            for turn in self.out[node].values():
                least = spent + turn.slack + free.get(turn.target, (math.inf,))[0]
                if least < bound and (turn is not route[shared] if route else turn.is_timed):
                    heapq.heappush(queue, (least, -next(order), route, shared, turn))

        offer_turns([], 0, root, 0.0)
        while queue:
            slack, _, route, shared, turn = heapq.heappop(queue)
            if turn is None:
                yield slack, route
                for place, spent in enumerate(itertools.accumulate(arc.slack for arc in route[:-1]), 1):
                    if place > shared:
                        offer_turns(route, place, route[place].source, spent)
                continue
            route = [*route[:shared], turn]
            spent = sum(arc.slack for arc in route)
            ways = self.ways_to(root, bound - spent, {arc.source for arc in route}) if shared else free
            if turn.target in ways:
                while following := ways[route[-1].target][1]:
                    route.append(following)
                heapq.heappush(queue, (spent + ways[turn.target][0], -next(order), route, shared, None))


def _least_below(arcs: list[_Arc], bound: float, count: int) -> list[tuple[float, list[_Arc]]]:
    network, best = _Network(arcs), list[tuple[float, list[_Arc]]]()
    for root, leaving in network.out.items():
        if timed := [arc for arc in leaving.values() if arc.is_timed]:
            for slack, route in network.circuits_from(root, bound):
                if slack >= bound:
                    break
                bisect.insort(best, (slack, route), key=lambda found: found[0])
                del best[count:]
                bound = best[-1][0] if len(best) == count else bound
            network.remove(timed)
    return best


def _arcs_on_cycles(graph: Graph, slack: np.ndarray, bound: float) -> list[_Arc]:
    """Those that close a cycle of arcs whose slack is each below `bound`."""
    import scipy.sparse.csgraph

    kept = np.flatnonzero(slack < bound)
    source, target, transit = (np.asarray(x)[kept] for x in (graph.source, graph.target, graph.transit))
    matrix = scipy.sparse.coo_array((np.ones(len(kept)), (source, target)), shape=(graph.n_nodes,) * 2)
    _, labels = scipy.sparse.csgraph.connected_components(matrix, connection="strong")
    fields = (x[labels[source] == labels[target]].tolist() for x in (kept, source, target, slack[kept], transit > 0))
    return list(map(_Arc, *fields))


def _as_circuit(graph: Graph, slack: float, route: list[_Arc]) -> Circuit:
    first = min(range(len(route)), key=lambda place: route[place].source)
    route = route[first:] + route[:first]
    arcs = [arc.number for arc in route]
    weight, transit = (math.fsum(np.asarray(x)[arcs].tolist()) for x in (graph.weight, graph.transit))
    return Circuit(slack, weight / transit, arcs, [arc.source for arc in route])


def critical_circuits(
    graph: Graph, count: int, period: ArrayLike | None = None, *, implementation: Implementation = "auto"
) -> list[Circuit]:
    """The `count` circuits that have the least time to spare under `schedule(graph, period)`, tightest first.

    A circuit's slack is `period × Σ transit − Σ weight`: the delay that it absorbs in a lap. At the shortest period
    those of slack 0 attain the cycle ratio. Circuits repeat no node, have some transit, and may share arcs. The list is
    shorter if the graph has fewer. This runs on the host; for a gradient, sum a schedule's `slack` over `.arcs`.

    Args:
        graph: One graph.
        count: How many to list.
        period: As for `schedule`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> graph = tropical.Graph([0, 1, 1], [1, 0, 1], weight=[3, 5, 1])
        >>> [(circuit.nodes, circuit.slack) for circuit in tropical.critical_circuits(graph, 5)]
        [([0, 1], 0.0), ([1], 3.0)]

    References:
        J. Y. Yen, "Finding the k shortest loopless paths in a network" (1971).
    """
    check_graph(graph)
    count = as_count(count, "count", 1)
    if is_traced(graph, period) or batch_shape(graph) or np.asarray(period).ndim:
        raise ValueError(
            "critical_circuits runs on the host, and takes one graph and one period: no batch, jit or grad."
        )
    slack = np.asarray(schedule(graph, period, implementation=implementation).slack, float)
    sizes = np.sort(slack[(slack > 0) & (slack < np.inf)])
    bound, total = sizes[0] if len(sizes) else math.inf, sizes.sum()
    while len(best := _least_below(_arcs_on_cycles(graph, slack, bound), bound, count)) < count and bound < math.inf:
        bound = math.inf if bound > total else _WIDENING * bound
    return [_as_circuit(graph, *found) for found in best]
