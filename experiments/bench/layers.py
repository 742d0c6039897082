"""Benchmarks of the max-plus layers."""

import functools
from collections.abc import Callable, Iterator

import jax
import numpy as np
from jax import Array
from scipy import ndimage
from scipy.spatial.distance import cdist

import tropical
from experiments.bench.cases import Case, Peer, against_plain_jax, timed, uniform

_KORNIA_ENGINES = "shift", "unfold"


def _kornia(x: np.ndarray, kernel: np.ndarray, engine: str, backward: bool) -> object:
    import kornia
    import torch

    image, weights = (torch.from_numpy(each).requires_grad_(backward) for each in (x, kernel))
    y = kornia.morphology.dilation(image[:, None], torch.ones(kernel.shape), weights, engine=engine)
    return [each.numpy() for each in torch.autograd.grad(y.sum(), (image, weights))] if backward else y.numpy()


def _same_but_for_ties(ours: list[Array], theirs: list[np.ndarray]) -> bool:
    return all(np.abs(x - y).sum() < 1e-3 * y.sum() for x, y in zip(ours, theirs, strict=True))


def _by_scipy(function: Callable[..., np.ndarray], x: np.ndarray, kernel: np.ndarray, outside: float) -> Peer:
    return timed(function, x, structure=kernel[None], mode="constant", cval=outside)


def convolutions() -> Iterator[Case]:
    gradient = jax.jit(jax.grad(lambda x, kernel: tropical.convolve(x, kernel).sum(), (0, 1)))
    for count, side, k in [(1, 50, 3), (300, 28, 5), (1, 500, 3), (1, 500, 15), (16, 200, 7), (1, 2000, 5)]:
        (x, kernel), size = (uniform(count, side, side), uniform(k, k)), f"{count} of {side}×{side}, {k}×{k}"
        forward, backward = (
            {f"kornia, {engine}": timed(_kornia, x, kernel, engine, both) for engine in _KORNIA_ENGINES}
            for both in (False, True)
        )
        forward["SciPy"] = _by_scipy(ndimage.grey_dilation, x, kernel, -np.inf)
        yield Case(f"convolve, {size}", tropical.convolve, (x, kernel), forward)
        yield Case(f"gradient of convolve, {size}", gradient, (x, kernel), backward, _same_but_for_ties)
    yield Case(
        f"erode, {size}", tropical.erode, (x, kernel), {"SciPy": _by_scipy(ndimage.grey_erosion, x, kernel, np.inf)}
    )
    for count, length, k in [(1, 1_000_000, 9), (100, 3000, 101)]:
        x, kernel = uniform(count, length), uniform(k)
        peers = {"SciPy": _by_scipy(ndimage.grey_dilation, x, kernel, -np.inf)}
        yield Case(f"convolve, {count} of {length}, {k}", tropical.convolve, (x, kernel), peers)
    yield against_plain_jax(
        "dilate, 64 of 30×30, 3×3, 16 to 32 channels", tropical.dilate, uniform(64, 30, 30, 16), uniform(3, 3, 16, 32)
    )


def _viterbi_in_numpy(scores: np.ndarray, transitions: np.ndarray) -> np.ndarray:
    """The best scores alone, without their paths."""
    best = scores[:, 0]
    for later in scores.swapaxes(0, 1)[1:]:
        best = (best[:, :, None] + transitions).max(1) + later
    return best.max(1)


def layers() -> Iterator[Case]:
    for n in (10, 200):
        a, b = uniform(2, 30, n, n)
        yield against_plain_jax(f"einsum, 30 of n = {n}", functools.partial(tropical.einsum, "bij,bkj->bik"), a, b)
    for m, d in [(20, 5), (2000, 64)]:
        x, y = uniform(2, m, d)
        chebyshev = {"SciPy's Chebyshev distance, half of the work": timed(cdist, x, y, "chebyshev")}
        yield Case(
            f"distance, {m} × {m} × {d}",
            tropical.distance,
            (x, y),
            chebyshev,
            lambda ours, theirs: bool((ours <= 2.001 * theirs).all()),
        )
    for count, steps, n in [(1, 10_000, 5), (64, 200, 50)]:
        arguments, size = (uniform(count, steps, n), uniform(n, n)), f"{count} of {steps} steps, {n} states"
        peers = {"NumPy": timed(_viterbi_in_numpy, *arguments)}
        yield Case(
            f"viterbi, {size}",
            tropical.viterbi,
            arguments,
            peers,
            lambda ours, theirs: np.allclose(ours.score, theirs, 1e-4),
        )
        yield Case(f"soft_viterbi, {size}", tropical.soft_viterbi, arguments, {})


def _compile_scan(product: Callable[[Array, Array], Array], steps: int, n: int) -> None:
    jax.clear_caches()
    jax.jit(functools.partial(jax.lax.associative_scan, product)).lower(uniform(steps, n, n)).compile()


def compiling() -> Iterator[Case]:
    """Here the times are those of tracing and compiling."""

    def plain(a: Array, b: Array) -> Array:
        return jax.nn.logsumexp(a[..., None] + b[..., None, :, :], -2)

    for steps, n in [(100, 4), (1000, 8), (300, 16), (100, 30), (100, 64)]:
        ours = functools.partial(_compile_scan, tropical.soft_matmul, steps, n)
        peers = {"plain logsumexp": timed(_compile_scan, plain, steps, n)}
        yield Case(f"compiling associative_scan of soft_matmul, {steps} of n = {n}", ours, (), peers)
