"""Benchmarks of products and of what is built on them."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from scipy.sparse.csgraph import connected_components, floyd_warshall
from scipy.special import logsumexp

import tropical
from experiments.bench.cases import Case, Peer, against_plain_jax, close, timed, uniform


def _gemm(name: str, *arguments: np.ndarray, keep: int = 1) -> Peer:
    def run() -> tuple[Any, float]:
        import tropical_gemm

        answer, seconds = timed(getattr(tropical_gemm, name), *arguments)()
        return answer[:keep] if isinstance(answer, tuple) else answer, seconds

    return run


def _gemm_peers(a: np.ndarray, b: np.ndarray, with_argmax: bool) -> dict[str, Peer]:
    keep = 1 + with_argmax
    peers = {"tropical-gemm, batched": _gemm("maxplus_matmul_batched_with_argmax", a, b, keep=keep)}
    if len(a) == 1:
        peers["tropical-gemm, argmax"] = _gemm("maxplus_matmul_with_argmax", a[0], b[0], keep=keep)
    if len(a) == 1 and not with_argmax:
        peers["tropical-gemm"] = _gemm("maxplus_matmul_2d", a[0], b[0])
    return peers


def _gemm_gradient(a: np.ndarray, b: np.ndarray) -> list[list[np.ndarray]]:
    import tropical_gemm

    if len(a) == 1:
        found = tropical_gemm.maxplus_matmul_with_argmax(a[0], b[0])
    else:
        found = tropical_gemm.maxplus_matmul_batched_with_argmax(a, b)
    values, winners = (np.reshape(x, a.shape) for x in found)
    pulls = list(zip(np.ones_like(values), winners, strict=True))
    backwards = tropical_gemm.backward_a, tropical_gemm.backward_b
    return [[backward(*pull, a.shape[-1]) for pull in pulls] for backward in backwards]


def product() -> Iterator[Case]:
    for batch, n in [(1, 16), (1, 256), (1, 1000), (1, 2047), (20_000, 8), (5000, 13), (2000, 32), (100, 128)]:
        a, b = uniform(2, batch, n, n)
        yield Case(f"matmul, {batch} of n = {n}", tropical.matmul, (a, b), _gemm_peers(a, b, False))
    gradient = jax.jit(jax.grad(lambda a, b: tropical.matmul(a, b).sum(), (0, 1)))
    for batch, n in [(1, 100), (1, 256), (1, 1000), (200, 64)]:
        (a, b), size = uniform(2, batch, n, n), f"{batch} of n = {n}"
        yield Case(f"matmul_with_argmax, {size}", tropical.matmul_with_argmax, (a, b), _gemm_peers(a, b, True))
        peers = {"tropical-gemm": timed(_gemm_gradient, a, b)}
        yield Case(
            f"gradient of matmul, {size}", gradient, (a, b), peers, lambda x, y: close(x, list(map(np.array, y)))
        )


def _scipy_closure(a: np.ndarray, strict: bool) -> np.ndarray:
    closure = -floyd_warshall(-a)
    if strict:
        np.fill_diagonal(closure, (a + closure.T).max(1))
    return closure


def closure() -> Iterator[Case]:
    for n, density in [(30, 1.0), (1000, 1.0), (1000, 0.004)]:
        weights, chances = uniform(2, n, n)
        a = np.where(chances < density, -0.01 - weights, np.float32(-np.inf))
        size = f"n = {n}, {'dense' if density == 1 else 'sparse'}"
        for function in (tropical.star, tropical.plus):
            yield Case(
                f"{function.__name__}, {size}",
                function,
                (a,),
                {"SciPy": timed(_scipy_closure, a, function is tropical.plus)},
            )
        yield Case(f"minplus_star, {size}", tropical.minplus_star, (-a,), {"SciPy": timed(floyd_warshall, -a)})
        count = timed(lambda a: connected_components(a > -np.inf, connection="strong")[0], a)
        yield Case(
            f"classes, {size}", tropical.classes, (a,), {"SciPy": count}, lambda ours, theirs: ours.count == theirs
        )
        yield against_plain_jax(f"best_path, {size}", functools.partial(tropical.best_path, source=0, target=1), a)


def algebra() -> Iterator[Case]:
    for n in (16, 600):
        a, b = uniform(2, n, n)
        yield Case(f"identity, n = {n}", functools.partial(tropical.identity, n), (), {})
        yield Case(f"add, n = {n}", tropical.add, (a, b), {"NumPy": timed(np.maximum, a, b)})
        yield against_plain_jax(f"matvec, n = {n}", tropical.matvec, a, b[0])
        yield against_plain_jax(f"minplus_matmul, n = {n}", tropical.minplus_matmul, a, b)
        yield against_plain_jax(f"power 100, n = {n}", functools.partial(tropical.power, k=100), a)
        yield against_plain_jax(f"residuate, n = {n}", tropical.residuate, a, b[0])
        yield against_plain_jax(f"left_divide, n = {n}", tropical.left_divide, a, b)
        yield against_plain_jax(f"right_divide, n = {n}", tropical.right_divide, b, a)
        yield against_plain_jax(f"orbit of 100, n = {n}", functools.partial(tropical.orbit, steps=100), a, b[0])
        for temperature in (1.0, 0.001):
            by_rows = timed(
                lambda a, b, t: np.array([t * logsumexp((row[:, None] + b) / t, 0) for row in a]), a, b, temperature
            )
            yield Case(
                f"soft_matmul at {temperature:g}, n = {n}",
                tropical.soft_matmul,
                (a, b, temperature),
                {"SciPy": by_rows},
            )
