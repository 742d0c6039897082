"""Benchmarks of learned pooling and of the other learners."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import scipy.optimize
import scipy.sparse

import tropical
from experiments.bench.cases import Case, timed, uniform


def least_summed_distance(x: np.ndarray) -> float:
    """The Fermat–Weber optimum, as a linear program in the centre and in each point's extreme differences from it."""
    m, d = x.shape
    own, centre = (
        scipy.sparse.kron(scipy.sparse.eye_array(m), np.ones((d, 1))),
        scipy.sparse.kron(np.ones((m, 1)), scipy.sparse.eye_array(d)),
    )
    limits = scipy.sparse.block_array([[-centre, -own, None], [centre, None, own]])
    costs = np.r_[np.zeros(d), np.ones(m), -np.ones(m)]
    return scipy.optimize.linprog(costs, limits, np.r_[-x.ravel(), x.ravel()], bounds=(None, None)).fun


def _is_nearly_optimal(x: np.ndarray, centre: jax.Array, least: float) -> bool:
    return np.ptp(x - np.asarray(centre, float), axis=1).sum() <= 1.001 * least


def _planted_views(samples: int, n: int) -> list[np.ndarray]:
    causes = uniform(samples, -(-n // 10))[:, np.arange(n) // 10]
    return [causes + np.random.default_rng(view).random((samples, n), np.float32) / 2 for view in range(2)]


def pooling() -> Iterator[Case]:
    for samples, n in [(300, 40), (4000, 1024), (4000, 4096)]:
        x, following = _planted_views(samples, n)
        for views, second in {"one view": None, "two views": following}.items():
            learn = functools.partial(tropical.learn_pooling, x, 4, second)
            yield Case(f"learn_pooling, {samples} × {n}, {views}", learn, (), {})


def learners() -> Iterator[Case]:
    key = jax.random.key(0)
    for m, d in [(1000, 3), (1000, 45)]:
        x = uniform(m, d)
        peers, agree = {"HiGHS": timed(least_summed_distance, x)}, functools.partial(_is_nearly_optimal, x)
        yield Case(f"fermat_weber, {m} × {d}", tropical.fermat_weber, (x,), peers, agree)
    for m, d in [(50, 5), (5000, 45)]:
        x, size = uniform(m, d), f"{m} × {d}"
        yield Case(
            f"class_centres of 5, {size}",
            functools.partial(tropical.class_centres, n_classes=5),
            (x, np.arange(m) % 5),
            {},
        )
        yield Case(f"kmeans of 5, {size}", functools.partial(tropical.kmeans, key, n_clusters=5), (x,), {})
        yield Case(f"density_bandwidth, {size}", tropical.density_bandwidth, (x,), {})
        yield Case(f"log_density, {size}", tropical.log_density, (x,), {})
        yield Case(f"regress, {size}", tropical.regress, (x, uniform(m)), {})
    for m, n, rank in [(50, 541, 3), (500, 500, 10)]:
        yield Case(
            f"factorise, {m} × {n}, rank {rank}",
            functools.partial(tropical.factorise, key, rank=rank),
            (uniform(m, n),),
            {},
        )
    stack = [tropical.pca(uniform(n, n)) for n in (200, 100)]
    yield Case("merge_levels, 200 to 50", tropical.merge_levels, (stack,), {})
