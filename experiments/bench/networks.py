"""Benchmarks of schedules, paths and delays on large sparse graphs."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
import scipy.sparse
from scipy.sparse import csgraph

import tropical
from experiments.bench import cycle_peers
from experiments.bench.cases import Case, close, timed


def random_network(n: int, m: int) -> tropical.Graph:
    rng, ring = np.random.default_rng(n), np.arange(n)
    source, target = rng.integers(0, n, (2, m - n))
    amounts = rng.integers(1, 10_000, m), rng.integers(1, 30, m)
    return tropical.Graph(np.r_[ring, source], np.r_[np.roll(ring, 1), target], *amounts)


def circuit(n: int, m: int) -> tropical.Graph:
    """Like logic: most arcs lead a little way on, in no time, and the others lead back through a register."""
    rng = np.random.default_rng(n)
    source, order = np.r_[np.arange(n), rng.integers(0, n, m - n)], rng.permutation(n)
    step = rng.geometric(0.02, m) * np.where(rng.random(m) < 0.9, 1, -4)
    target = (source + step) % n
    return tropical.Graph(order[source], order[target], rng.integers(1, 3000, m), (target <= source).astype(int))


def _torus(side: int) -> tropical.Graph:
    rng, grid = np.random.default_rng(side), np.arange(side**2).reshape(side, side)
    ends = np.tile(grid.ravel(), 2), np.r_[np.roll(grid, 1, 0).ravel(), np.roll(grid, 1, 1).ravel()]
    return tropical.Graph(*ends, rng.integers(1, 10_000, 2 * side**2), rng.integers(1, 30, 2 * side**2))


def _has_ratio(found: tuple[jax.Array, ...], ratio: jax.Array) -> bool:
    return close(found[0].max(), ratio)


def schedules() -> Iterator[Case]:
    """Each beside `cycle_ratio`, the least that it could cost."""
    for shape, graph in {
        "random": random_network(250_000, 1_000_000),
        "torus": _torus(707),
        "circuit": circuit(400_000, 1_000_000),
        "small circuit": circuit(400, 1000),
    }.items():
        size, peers = f"{len(graph.weight)} arcs, {shape}", {"our cycle_ratio": timed(tropical.cycle_ratio, graph)}
        for function in (tropical.schedule, tropical.eig, tropical.cycle_time, tropical.critical_graph):
            yield Case(f"{function.__name__}, {size}", function, (graph,), peers, _has_ratio)
        yield Case(f"recovery_times, {size}", tropical.recovery_times, (graph, 0), {})
        delay = np.float32(10_000) * (np.arange(graph.n_nodes) == 0)
        yield Case(
            f"propagate_delay, 10 periods, {size}",
            functools.partial(tropical.propagate_delay, periods=10),
            (graph, delay),
            {},
        )
        yield Case(f"critical_circuits, 10, {size}", functools.partial(tropical.critical_circuits, graph, 10), (), {})


def _one_by_one(
    solve: Callable[[tropical.Graph], tuple[object, float]], graphs: list[tropical.Graph]
) -> tuple[np.ndarray, float]:
    ratios, seconds = zip(*map(solve, graphs), strict=True)
    return np.array(ratios), sum(seconds)


def weightings() -> Iterator[Case]:
    """200 rows of weights, each within a share of the graph's own."""
    solvers: dict[str, Callable[[tropical.Graph], tuple[object, float]]] = {
        "ours, one by one": lambda row: timed(tropical.cycle_ratio, row)(),
        "Boost": functools.partial(cycle_peers.cycle_ratio, algorithm="Boost"),
    }
    for shape, graph in {"circuit": circuit(20_000, 30_000), "random": random_network(10_000, 30_000)}.items():
        for share in (0.05, 0.5):
            factors = np.random.default_rng(0).uniform(1 - share, 1 + share, (200, len(graph.weight)))
            batch = tropical.Graph(
                graph.source, graph.target, graph.weight[None] * factors.astype(np.float32), graph.transit
            )
            rows = [tropical.Graph(graph.source, graph.target, row, graph.transit) for row in batch.weight]
            for peer, solve in solvers.items():
                name = f"cycle_ratio, 200 weightings ± {share:.0%} of 30000 arcs, {shape}"
                yield Case(name, tropical.cycle_ratio, (batch,), {peer: functools.partial(_one_by_one, solve, rows)})


def _paths_by_scipy(lengths: scipy.sparse.csr_array, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """By its best method for the graph. Walking back along the predecessors is not counted."""
    ends, rows = np.unique(sources, return_inverse=True)
    if lengths.nnz > lengths.shape[0] ** 2 / 4 and len(ends) > lengths.shape[0] / 4:
        return -csgraph.floyd_warshall(lengths, return_predecessors=True)[0][sources, targets]
    return -csgraph.dijkstra(lengths, indices=ends, return_predecessors=True)[0][rows, targets]


def _has_weights(found: tuple[jax.Array, ...], weights: np.ndarray) -> bool:
    return close(found[0], weights)


def paths() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for n, density, pairs in [
        (100, 1, 1000),
        (300, 0.02, 1000),
        (1000, 1, 1000),
        (1000, 0.004, 1000),
        (1000, 0.004, 20_000),
    ]:
        a = np.where(rng.random((n, n)) < density, -0.01 - rng.random((n, n)), -np.inf).astype(np.float32)
        lengths, size = -tropical.Graph.from_dense(a).to_scipy().astype(float), f"n = {n}, {density:.1%} of the arcs"
        ends = rng.integers(0, n, (2, pairs))
        peers = {"SciPy": timed(_paths_by_scipy, lengths, *ends)}
        yield Case(f"best_path, {pairs} pairs, {size}", tropical.best_path, (a, *ends), peers, _has_weights)
        if pairs == 1000:
            peers = {
                "SciPy": timed(lambda lengths: -csgraph.shortest_path(lengths, return_predecessors=True)[0], lengths)
            }
            yield Case(f"heaviest_paths, all pairs, {size}", tropical.heaviest_paths, (a,), peers, _has_weights)
    for shape, graph in {"random": random_network(250_000, 1_000_000), "torus": _torus(707)}.items():
        graph, size = tropical.Graph(graph.source, graph.target, -graph.weight), f"{len(graph.weight)} arcs, {shape}"
        lengths, x = -graph.to_scipy().astype(float), np.zeros(graph.n_nodes, np.float32)
        for sources in (np.arange(1), np.arange(16)):
            peers = {
                "SciPy": timed(
                    lambda *given: -csgraph.dijkstra(given[0], indices=given[1], return_predecessors=True)[0],
                    lengths,
                    sources,
                )
            }
            yield Case(
                f"heaviest_paths from {len(sources)}, {size}",
                tropical.heaviest_paths,
                (graph, sources),
                peers,
                _has_weights,
            )
        peers = {"SciPy": timed(lambda lengths: csgraph.connected_components(lengths, connection="strong")[0], lengths)}
        yield Case(f"classes, {size}", tropical.classes, (graph,), peers, lambda ours, theirs: ours.count == theirs)
        yield Case(f"matvec, {size}", tropical.matvec, (graph, x), {})
        yield Case(f"orbit of 20, {size}", functools.partial(tropical.orbit, steps=20), (graph, x), {})
