"""The circuits with the least total slack, listed on the host.

Only arcs with little slack can be on them, so the search widens a bound until enough circuits lie within it. Node by
node, it lists those that leave the node by an arc with transit, as Yen's method lists shortest paths, and then removes
those arcs.
"""

import bisect
import heapq
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple, cast

import jax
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


_Route = list[int]  # of arcs
_Ways = dict[int, tuple[float, int]]  # for each node, the least slack on to the root, and over how many arcs
_NO_WAY = math.inf, 0


class _Branch(NamedTuple):
    """The circuits that follow the first `shared` arcs of `route`, whose slack is `spent`, and then take `turn`."""

    route: _Route
    places: dict[int, int]  # of the nodes on the route
    shared: int
    spent: float
    turn: int


class _Side:
    """The arcs at each node, by one of their ends. A memoryview reads single numbers far faster than NumPy."""

    def __init__(self, end: np.ndarray, arcs: np.ndarray, n_nodes: int) -> None:
        counts = np.bincount(end[arcs], minlength=n_nodes)
        self.node_of, self.left = end.data, counts.data
        self._first, self._arcs = np.r_[0, counts.cumsum()].data, arcs[np.argsort(end[arcs], kind="stable")].data

    def at(self, node: int) -> memoryview:
        return self._arcs[self._first[node] : self._first[node + 1]]


class _Network:
    """The arcs that close a cycle of arcs whose slack is each below a bound. A removed arc has infinite slack."""

    def __init__(self, graph: Graph, slack: np.ndarray, bound: float) -> None:
        import scipy.sparse.csgraph

        source, target, arcs = graph.source, graph.target, np.flatnonzero(slack < bound)
        matrix = scipy.sparse.coo_array((np.ones(len(arcs)), (source[arcs], target[arcs])), (graph.n_nodes,) * 2)
        _, labels = scipy.sparse.csgraph.connected_components(matrix, connection="strong")
        arcs = arcs[labels[source[arcs]] == labels[target[arcs]]]
        self.out, self.into = (_Side(np.asarray(end), arcs, graph.n_nodes) for end in (source, target))
        self.source, self.target, self.slack = self.out.node_of, self.into.node_of, cast(list[float], slack.copy().data)
        self.is_timed = (np.asarray(graph.transit) > 0).data
        # Taken in their order, the nodes of a long chain would each search all the rest of it.
        self.roots = np.random.default_rng(0).permutation(np.unique(source[arcs])).data

    def remove(self, arcs: list[int]) -> None:
        """Also those that are then on no circuit, since they lead to a dead end or come from one."""
        while arcs:
            arc = arcs.pop()
            if self.slack[arc] < math.inf:
                self.slack[arc] = math.inf
                for side, other in ((self.out, self.into), (self.into, self.out)):
                    side.left[side.node_of[arc]] -= 1
                    arcs += () if side.left[side.node_of[arc]] else other.at(side.node_of[arc])

    def ways_to(self, root: int, bound: float) -> _Ways:
        """Dijkstra's search, backwards, for the paths of less slack than `bound`."""
        ways, queue, sources, slacks = {root: (0.0, 0)}, [(0.0, 0, root)], self.source, self.slack
        while queue:
            slack, steps, node = heapq.heappop(queue)
            for arc in self.into.at(node) if (slack, steps) == ways[node] else ():
                offer, source = slack + slacks[arc], sources[arc]
                if offer < bound and (source not in ways or offer < ways[source][0]):
                    ways[source] = offer, steps + 1
                    heapq.heappush(queue, (offer, steps + 1, source))
        return ways

    def complete(self, branch: _Branch, root: int, ways: _Ways, bound: float) -> tuple[float, _Route] | None:
        """The best circuit of the branch, if it is below `bound`, by the A* search."""
        entered_by = dict[int, int]()
        queue = [(0.0, 0, branch.spent + self.slack[branch.turn], branch.turn)]
        while queue:
            *_, spent, last = heapq.heappop(queue)
            node = self.target[last]
            if node == root:
                rest = [last]
                while rest[-1] != branch.turn:
                    rest.append(entered_by[self.source[rest[-1]]])
                return spent, [*branch.route[: branch.shared], *reversed(rest)]
            if node not in entered_by and branch.places.get(node, math.inf) > branch.shared:
                entered_by[node] = last
                for arc in self.out.at(node):
                    left, steps = ways.get(self.target[arc], _NO_WAY)
                    if (least := spent + self.slack[arc] + left) < bound:
                        heapq.heappush(queue, (least, steps, spent + self.slack[arc], arc))
        return None

    def circuits_from(self, root: int, first_arcs: list[int], bound: float) -> Iterator[tuple[float, _Route]]:
        """Those below `bound` that start with one of those arcs, by their slack."""
        ways, order = self.ways_to(root, bound), itertools.count()
        # A branch waits with a lower bound on its slack, and then again with its best circuit. The newest goes first.
        queue: list[tuple[float, int, _Branch, _Route | None]] = []

        def offer(branch: _Branch) -> None:
            least = branch.spent + self.slack[branch.turn] + ways.get(self.target[branch.turn], _NO_WAY)[0]
            if least < bound:
                heapq.heappush(queue, (least, -next(order), branch, None))

        for arc in first_arcs:
            offer(_Branch([], {}, 0, 0.0, arc))
        while queue:
            slack, _, branch, route = heapq.heappop(queue)
            if route is None:
                if found := self.complete(branch, root, ways, bound):
                    heapq.heappush(queue, (found[0], -next(order), branch, found[1]))
                continue
            yield slack, route
            places = {self.source[arc]: place for place, arc in enumerate(route)}
            for place, spent in enumerate(itertools.accumulate(self.slack[arc] for arc in route[:-1]), 1):
                for turn in self.out.at(self.source[route[place]]) if place > branch.shared else ():
                    if turn != route[place]:
                        offer(_Branch(route, places, place, spent, turn))


def _least_below(graph: Graph, slack: np.ndarray, bound: float, count: int) -> list[tuple[float, _Route]]:
    network, best = _Network(graph, slack, bound), list[tuple[float, _Route]]()
    for root in network.roots:
        if bound == 0:
            break
        if timed := [arc for arc in network.out.at(root) if network.is_timed[arc] and network.slack[arc] < math.inf]:
            for found in network.circuits_from(root, timed, bound):
                if found[0] >= bound:
                    break
                bisect.insort(best, found)
                del best[count:]
                bound = best[-1][0] if len(best) == count else bound
            network.remove(timed)
    return best


def _as_circuit(graph: Graph, slack: float, arcs: _Route) -> Circuit:
    arcs = np.roll(arcs, -graph.source[np.array(arcs)].argmin()).tolist()
    weight, transit = (math.fsum(np.asarray(x)[arcs].tolist()) for x in (graph.weight, graph.transit))
    return Circuit(slack, weight / transit, arcs, np.asarray(graph.source)[arcs].tolist())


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
    graph, sizes = jax.device_get(graph), slack[(slack > 0) & (slack < np.inf)]
    bound, total = float(sizes.min(initial=math.inf)), sizes.sum()
    while len(best := _least_below(graph, slack, bound, count)) < count and bound < math.inf:
        bound = math.inf if bound > total else _WIDENING * bound
    return [_as_circuit(graph, *found) for found in best]
