"""The jobs of `tropical`, whose functions `t` holds."""

import functools
import types
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax import Array

import tropical
from experiments.bench.cases import uniform
from experiments.gpu.jobs.job import Cut, Job, on_cpu


def _matrices(count: int, n: int, copies: int = 1) -> Callable[[], list[np.ndarray]]:
    """Negative weights with all their digits, and a third of the arcs absent."""

    def draw(seed: int) -> np.ndarray:
        chance = np.random.default_rng([seed, count, n]).random((count, n, n), np.float32)
        return np.where(chance < 1 / 3, -np.inf, np.log(np.maximum(chance, 1e-9)) - 0.01).astype(np.float32)

    return lambda: [draw(seed) for seed in range(copies)]


def _algebra(t: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    for count, n in [(1, max(8, cut(4096))), (cut(4096), 128)]:
        yield Job(f"matmul, {count} of n = {n}", t.matmul, _matrices(count, n, 2), (0, 1), 0.0)
    count, n = cut(256), 128
    pairs, single, size = _matrices(count, n, 2), _matrices(count, n), f"{count} of n = {n}"
    for name in ("add", "matmul_with_argmax", "left_divide", "right_divide"):
        yield Job(f"{name}, {size}", getattr(t, name), pairs, (0, 1), 0.0)
    yield Job(f"minplus_matmul, {size}", lambda a, b: t.minplus_matmul(-a, -b), pairs, (0, 1), 0.0)
    yield Job(f"soft_matmul, {size}", t.soft_matmul, pairs, (0, 1))
    yield Job(f"identity, n = {n}", lambda: t.identity(n), list, (), 0.0)
    calls: dict[str, Callable[..., object]] = {
        "matvec": lambda a: t.matvec(a, a.max(1)),
        "residuate": lambda a: t.residuate(a, a.max(1)),
        "power": lambda a: t.power(a, 9),
        "orbit": lambda a: t.orbit(a, a.max(1), 100),
        "star": t.star,
        "plus": t.plus,
        "minplus_star": lambda a: t.minplus_star(-a),
        "best_path": lambda a: t.best_path(a, 0, 1),
        "heaviest_paths": lambda a: t.heaviest_paths(a, 0),
    }
    yield from (Job(f"{name}, {size}", call, single) for name, call in calls.items())


def _spectra(t: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    for count, n in [(cut(65_536), 32), (cut(8192), 128)]:
        dense = functools.partial(lambda *shape: [uniform(*shape)], count, n, n)
        yield Job(f"cycle_mean, {count} of n = {n}", t.cycle_mean, dense, (0,) if n == 32 else (), 0.0)
    count, n = cut(1024), 64
    names = "min_cycle_mean", "critical_cycle", "eig", "spectrum", "cycle_time", "critical_graph", "eigenspace"
    calls = {name: getattr(t, name) for name in (*names, "cyclicity", "classes")}
    calls["estimate_cycle_mean"] = lambda a: t.estimate_cycle_mean(a, 100)
    for name, call in calls.items():
        moving = () if name in ("cyclicity", "classes") else (0,)
        yield Job(f"{name}, {count} of n = {n}", call, _matrices(count, n), moving, strays=1e-3)

    samples, batch = max(50, cut(10_000)), cut(256)
    yield Job(
        f"uncertainty_coefficients, {samples} × 256",
        t.uncertainty_coefficients,
        lambda: [uniform(samples, 256)],
        (),
        1e-3,
    )
    yield Job(f"pca, {batch} of n = 100", t.pca, lambda: [uniform(batch, 100, 100)], strays=1e-2)
    yield Job(
        f"project, {samples} × 100",
        lambda x, components: t.project(components, x),
        lambda: [uniform(samples, 100), on_cpu(tropical.pca, uniform(100, 100))],
    )


def _graphs(t: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    arcs = max(50, cut(1_000_000))
    n = arcs // 5

    def random_arcs() -> list[np.ndarray]:
        return [uniform(arcs) - 1, np.random.default_rng(0).integers(0, n, (2, arcs), np.int32)]

    def of_graph(name: str, call: Callable[..., object]) -> Job:
        def function(weight: Array, ends: Array) -> object:
            return call(tropical.Graph(ends[0], ends[1], weight, n_nodes=n))

        return Job(f"{name}, {arcs} arcs", function, random_arcs, strays=1e-4)

    names = "cycle_ratio", "min_cycle_ratio", "critical_arcs", "schedule", "eig", "cycle_time"
    yield from (of_graph(name, getattr(t, name)) for name in names)
    yield of_graph("orbit", lambda graph: t.orbit(graph, np.zeros(n, np.float32), 10))
    yield of_graph("heaviest_paths", lambda graph: t.heaviest_paths(graph, 0))
    yield of_graph("recovery_times", lambda graph: t.recovery_times(graph, 0))
    yield of_graph("propagate_delay", lambda graph: t.propagate_delay(graph, np.arange(n) % 2, 10))
    yield of_graph("critical_graph", t.critical_graph)._replace(moving=())  # its gradient is that of cycle_ratio
    circuits = of_graph("critical_circuits", lambda graph: [x.slack for x in t.critical_circuits(graph, 10)])
    yield circuits._replace(moving=(), on_host=True)


def _layers(t: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    count = cut(256)
    pairs, size = _matrices(count, 128, 2), f"{count} of n = 128"
    yield Job(f"einsum, {size}", functools.partial(t.einsum, "bij,bkj->bik"), pairs, (), 0.0)  # as matmul's gradient
    yield Job(f"distance, {size}", t.distance, lambda: list(uniform(2, count, 128, 128)), (), 0.0)
    yield Job(f"viterbi, {size}", lambda a, b: t.viterbi(a, b[0]), pairs, (0, 1), strays=1e-3)
    yield Job(f"soft_viterbi, {size}", lambda a, b: t.soft_viterbi(a, b[0]), pairs, (), 1e-4)
    yield Job(f"convolve, {count} of 128×128", t.convolve, lambda: [uniform(count, 128, 128), uniform(3, 3)], (), 0.0)
    yield Job(
        f"dilate, {count} of 32×32×8; erode",
        lambda x, kernel: t.erode(t.dilate(x, kernel), kernel),
        lambda: [uniform(count, 32, 32, 8), uniform(3, 3, 8, 8)],
        (0, 1),
        0.0,
    )


def _learners(t: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    m = max(60, cut(10_000))
    labels, size = np.arange(m) % 3, f"{m} × 40"

    def clumps() -> list[np.ndarray]:
        return [uniform(m, 40) + 5 * uniform(3, 40)[labels]]

    def cost(x: Array, centres: Array) -> Array:
        """A centre is one of many, and rounding may choose another."""
        return t.distance(x, centres).min(1).sum()

    def error(x: Array, y: Array) -> Array:
        return ((x - y) ** 2).mean()

    calls: dict[str, Callable[..., object]] = {
        f"fermat_weber, {size}": lambda x: cost(x, t.fermat_weber(x)[None]),
        f"class_centres, {size}": lambda x: cost(x, t.class_centres(x, labels, 3)),
        f"kmeans, {size}": lambda x: t.kmeans(jax.random.key(0), x, 3).cost,
        f"density_bandwidth, {size}; log_density": lambda x: t.log_density(x, None, t.density_bandwidth(x)),
        f"regress, {size}": lambda x: error(t.matvec(x[:, 1:], t.regress(x[:, 1:], x[:, 0])), x[:, 0]),
        f"factorise, {size}": lambda x: error(t.matmul(*t.factorise(jax.random.key(0), x, 3)), x),
    }
    yield from (Job(name, call, clumps, (), 0.02) for name, call in calls.items())
    yield Job(
        f"learn_pooling, {size}; merge_levels",
        lambda x: t.project(t.merge_levels(t.learn_pooling(x, 1, x)), x).sort(1),
        lambda: [uniform(m, 20).repeat(2, 1)],
        (),
    )


GROUPS = _algebra, _spectra, _graphs, _layers, _learners
