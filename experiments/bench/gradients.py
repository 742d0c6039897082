"""Benchmarks of every gradient. Beside "the value alone", the ratio is the value's share of the gradient's time."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import hierarchy
import tropical
from experiments.bench import pytorch
from experiments.bench.cases import Case, timed, uniform
from experiments.bench.pictures import crops, small_classifier
from experiments.papers.protocol import coil_dictionary

_OF_A_MATRIX: dict[str, Callable[..., object]] = {
    "add": lambda a: tropical.add(a, a.swapaxes(1, 2)),
    "matvec": lambda a: tropical.matvec(a, a[:, 0]),
    "minplus_matmul": lambda a: tropical.minplus_matmul(a, a),
    "soft_matmul": lambda a: tropical.soft_matmul(a, a),
    "power": lambda a: tropical.power(a, 9),
    "residuate": lambda a: tropical.residuate(a, a[:, 0]),
    "left_divide": lambda a: tropical.left_divide(a, a),
    "right_divide": lambda a: tropical.right_divide(a, a),
    "minplus_star": lambda a: tropical.minplus_star(-a),
    "orbit": lambda a: tropical.orbit(a, a[:, 0], 20),
    "best_path": lambda a: tropical.best_path(a, 0, 1),
    "estimate_cycle_mean": lambda a: tropical.estimate_cycle_mean(a, 20),
    "einsum": lambda a: tropical.einsum("bij,bkj->bik", a, a),
    "viterbi": lambda a: tropical.viterbi(a, a[0]),
    "soft_viterbi": lambda a: tropical.soft_viterbi(a, a[0]),
    "regress": lambda a: tropical.regress(a, a[:, 0]),
    "project": lambda a: tropical.project(tropical.pca(a), a),
} | {
    function.__name__: function
    for function in (
        *(tropical.star, tropical.plus, tropical.cycle_mean, tropical.min_cycle_mean, tropical.critical_cycle),
        *(tropical.eig, tropical.spectrum, tropical.cycle_time, tropical.critical_graph, tropical.eigenspace),
        *(tropical.heaviest_paths, tropical.pca, tropical.distance, tropical.fermat_weber, tropical.log_density),
    )
}


def gradient_of(function: Callable[..., object], places: tuple[int, ...] = (0,)) -> Callable[..., object]:
    """Of the sum of the squares of its finite results."""

    def total(*arguments: object, **options: object) -> jax.Array:
        floats = [x for x in jax.tree.leaves(function(*arguments, **options)) if jnp.issubdtype(x.dtype, jnp.floating)]
        return jnp.stack([(jnp.where(jnp.isfinite(x), x, 0) ** 2).sum() for x in floats]).sum()

    return jax.jit(jax.grad(total, places), static_argnames="implementation")


def _beside_value(name: str, function: Callable[..., object], *arguments: object) -> Case:
    def is_finite(ours: object, _: object) -> bool:
        return all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(ours))

    peers = {"the value alone": timed(jax.jit(function), *jax.device_put(arguments))}
    return Case(f"gradient of {name}", gradient_of(function, tuple(range(len(arguments)))), arguments, peers, is_finite)


def _of_graph(function: Callable[..., object], source: np.ndarray, target: np.ndarray, weight: jax.Array) -> object:
    return function(tropical.Graph(source, target, weight))


def _of_tropical() -> Iterator[Case]:
    for batch, n in [(200, 17), (1, 301)]:
        for name, function in _OF_A_MATRIX.items():
            yield _beside_value(f"{name}, {batch} of n = {n}", function, -uniform(batch, n, n))
    for arcs in (50, 50_000):
        ends = np.random.default_rng(0).integers(0, arcs // 5, (2, arcs))
        for function in (
            tropical.cycle_ratio,
            tropical.min_cycle_ratio,
            tropical.critical_arcs,
            tropical.schedule,
            tropical.eig,
        ):
            of_weights = functools.partial(_of_graph, function, *ends)
            yield _beside_value(f"{function.__name__}, {arcs} arcs", of_weights, uniform(arcs))


def _nearly_parallel(ours: Any, theirs: Any) -> bool:
    """Where two filters tie within rounding, the gradient may take either."""
    x, y = np.ravel(ours[0]), np.ravel(theirs)
    return np.linalg.norm(x - y) < 0.01 * np.linalg.norm(y)


def _of_hierarchy() -> Iterator[Case]:
    dictionary, classifier = coil_dictionary(), small_classifier()
    model = hierarchy.paper_model(dictionary)
    function: Callable[..., object]
    for count in (1, 64):
        images, size = (crops(count) + uniform(count, 64, 64)) / np.float32(256), f"{count} of 64×64"
        in_pixels = gradient_of(functools.partial(hierarchy.features, model))
        peers = {"PyTorch": timed(pytorch.gradient, model, images)}
        yield Case(f"gradient of features in the pixels, {size}", in_pixels, (images,), peers, _nearly_parallel)
        for function in (hierarchy.features, hierarchy.activations):
            yield _beside_value(f"{function.__name__}, {size}", function, model, images)
        yield _beside_value(f"smooth features, {size}", hierarchy.features, hierarchy.smooth(model), images)
        for function in (hierarchy.describe, hierarchy.score):
            yield _beside_value(f"{function.__name__}, {size}", function, classifier, images)
    yield _beside_value(f"equalise, {size}", hierarchy.equalise, images)
    yield _beside_value(f"resize, {size}", lambda x: hierarchy.resize(x, (45, 37)), images)
    yield _beside_value(f"to_grey, {size}", hierarchy.to_grey, uniform(count, 64, 64, 3))
    x, rows = uniform(1000, 100), dictionary.reshape(100, -1)
    yield _beside_value("encode, 1000 patches", hierarchy.encode, rows, x)
    windows = uniform(50, 7, 7, 4)
    yield _beside_value("encode_convolutional, 50 windows", hierarchy.encode_convolutional, dictionary[:16], windows)
    for function in (hierarchy.squared_distances, hierarchy.rbf_units):
        yield _beside_value(f"{function.__name__}, 1000 × 100", function, rows, x)
    yield _beside_value("tanh_unit, 1000 × 100", hierarchy.tanh_unit, hierarchy.TanhUnit(rows[0], rows[0, 0]), x)


def gradients() -> Iterator[Case]:
    yield from _of_tropical()
    yield from _of_hierarchy()
