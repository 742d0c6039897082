"""Every CPU kernel beside its plain definition: on tiny input, at a usual size, at ten times that, and in float64."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.typing import DTypeLike

import hierarchy
import tropical
from experiments.bench.cases import Case, against_plain_jax, close, uniform
from experiments.bench.gradients import gradient_of
from experiments.bench.pictures import c1_patches, crops
from experiments.papers.protocol import coil_dictionary


def _roughly_equal(ours: object, theirs: object) -> bool:
    """Rounding may move a threshold, a winner or the last step of an iteration."""
    pairs = zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True)
    return all(np.linalg.norm(np.ravel(x - y)) <= 0.01 * np.linalg.norm(np.ravel(y)) for x, y in pairs)


def _objective(*arguments: Any, **options: Any) -> jax.Array:
    return hierarchy.encode(*arguments, **options).objective


def _cases(n: int, dtype: DTypeLike) -> Iterator[Case]:
    """Matrices of n × n, and graphs, images and patches in proportion to n."""
    (a, b), rng = uniform(2, n, n, dtype=dtype), np.random.default_rng(n)
    sparse = np.where(b < 2 / n, a, -np.inf)
    source, target = rng.integers(0, 10 * n, (2, 40 * n))
    graph = tropical.Graph(source, target, uniform(40 * n, dtype=dtype))
    dictionary, count = coil_dictionary().astype(dtype), -(-n // 10)
    model, images = hierarchy.paper_model(dictionary), (crops(count) + uniform(count, 64, 64, dtype=dtype)) / 256
    graded = jax.tree.map(lambda x: x.astype(dtype), hierarchy.face_detector().model)
    calls = {
        "matmul": (tropical.matmul, a, b),
        "matmul_with_argmax": (tropical.matmul_with_argmax, a, b),
        "gradient of matmul": (gradient_of(tropical.matmul, (0, 1)), a, b),
        "matvec": (tropical.matvec, a, b[0]),
        "convolve": (tropical.convolve, a, b[:5, :5]),
        "star": (tropical.star, -a),
        "cycle_mean": (tropical.cycle_mean, a),
        "spectrum, sparse": (tropical.spectrum, sparse),
        "classes, sparse": (tropical.classes, sparse),
        "pca": (functools.partial(tropical.pca, n_components=10), a),
        "cycle_ratio": (tropical.cycle_ratio, graph),
        "schedule": (tropical.schedule, graph),
        "cycle_time of a graph": (tropical.cycle_time, graph),
    }
    inexact = {
        "features": (hierarchy.features, model, images),
        "gradient of features": (gradient_of(hierarchy.features, (1,)), model, images),
        "graded features": (hierarchy.features, graded, images),
        "gradient of graded features": (gradient_of(hierarchy.features, (1,)), graded, images),
        "encode": (_objective, dictionary.reshape(100, -1), c1_patches(n).astype(dtype)),
    }
    for name, call in (calls | inexact).items():
        case = against_plain_jax(f"{name}, {np.dtype(dtype)}, size {n}", *call)
        yield case._replace(agree=_roughly_equal if name in inexact else close)


def kernels() -> Iterator[Case]:
    for n in (3, 101, 1010):
        yield from _cases(n, np.float32)


def float64() -> Iterator[Case]:
    with jax.enable_x64(True):
        for n in (17, 301):
            yield from _cases(n, np.float64)
