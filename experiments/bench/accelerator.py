"""Benchmarks for a GPU: the Mosaic kernels beside plain JAX and the chip's limit, and the work that has no kernel."""

import functools
from collections.abc import Iterator

import jax

import hierarchy
import tropical
from experiments.bench.cases import Case, against_plain_jax, uniform
from experiments.bench.pictures import c1_patches, crops
from experiments.papers.protocol import coil_dictionary

_HOPPER_PAIRS_PER_SECOND = 132 * 64 * 1.98e9  # SMs × maxima per clock × clock


def accelerator(shrink: int | None = None) -> Iterator[Case]:
    """Nothing on a CPU, where these sizes take minutes. `shrink` divides them, and runs them anywhere."""
    if shrink is None and jax.default_backend() == "cpu":
        return
    scale = shrink or 1
    product, mean = (functools.partial(f, implementation="mosaic") for f in (tropical.matmul, tropical.cycle_mean))
    for batch, n in [(1, 4096 // scale), (4096 // scale, 128), (3, 1001 // scale)]:
        limit = 1e3 * batch * n**3 / _HOPPER_PAIRS_PER_SECOND
        yield against_plain_jax(
            f"matmul, {batch} of n = {n} (H100 limit {limit:.2f} ms)", product, *uniform(2, batch, n, n)
        )
    for batch, n in [(65_536 // scale, 32), (8192 // scale, 128)]:
        a = jax.device_put(uniform(batch, n, n))
        yield against_plain_jax(f"cycle_mean, {batch} of n = {n}", mean, a)
        for function in (tropical.eig, tropical.spectrum):
            yield Case(f"{function.__name__}, {batch} of n = {n}", function, (a,), {})
    yield Case(f"pca, {1024 // scale} of n = 100", tropical.pca, (uniform(1024 // scale, 100, 100),), {})
    images, key = crops(7200 // scale), jax.random.key(0)
    yield Case(
        f"features, {len(images)} of 64×64", hierarchy.features, (hierarchy.paper_model(coil_dictionary()), images), {}
    )
    patches = c1_patches(10_000 // scale)
    yield Case(f"learn_dictionary, 100 from {len(patches)} patches", hierarchy.learn_dictionary, (key, patches), {})
