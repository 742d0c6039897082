"""The jobs of `tropical`, whose functions `t` holds."""

import functools
import types
from collections.abc import Callable, Iterator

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
    for name in ("add", "matmul_with_argmax"):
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
        "best_path": lambda a: t.best_path(a, 0, 1),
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

    arcs = max(50, cut(1_000_000))

    def of_graph(name: str, weight: Array, ends: Array) -> object:
        return getattr(t, name)(tropical.Graph(ends[0], ends[1], weight, n_nodes=arcs // 5))

    def random_arcs() -> list[np.ndarray]:
        return [uniform(arcs), np.random.default_rng(0).integers(0, arcs // 5, (2, arcs), np.int32)]

    for name in ("cycle_ratio", "min_cycle_ratio", "critical_arcs"):
        yield Job(f"{name}, {arcs} arcs", functools.partial(of_graph, name), random_arcs)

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


GROUPS = _algebra, _spectra
