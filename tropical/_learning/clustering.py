"""k-means in the tropical metric, with Fermat–Weber points for centres."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._algebra.metric import distance
from tropical._learning.centres import approach_centres, centred, centres_of_classes, sum_by_class
from tropical.internal import (
    SHARED,
    ArrayLike,
    Implementation,
    as_count,
    as_samples,
    batched,
    check_implementation,
    first_largest,
    keeping_differences,
    repeat,
)

_ROUGH_TEMPERATURES = np.geomspace(0.1, 0.02, 6)
_ROUGH_ROUNDS, _MOST_ROUNDS = 12, 30
_LEAST_GAIN = 1e-4


class Clusters(NamedTuple):
    """Each point's label is that of its nearest centre, and `cost` is the sum of those distances."""

    centres: Float[Array, "*batch k d"]
    labels: Int[Array, "*batch m"]
    cost: Float[Array, "*batch"]


def _assign(x: Array, centres: Array, implementation: Implementation) -> Clusters:
    distances = distance(x, centres, implementation=implementation)
    labels = jnp.minimum(first_largest(-distances), len(centres) - 1)
    return Clusters(centres, labels, jnp.take_along_axis(distances, labels[:, None], 1).sum())


def _seeds(key: Array, x: Array, k: int, implementation: Implementation) -> Array:
    """Greedy k-means++: of a few points that are drawn by their distance from the seeds so far, the best joins them."""

    def add_seed(nearest: Array, key: Array) -> tuple[Array, Array]:
        drawn = x[jax.random.choice(key, len(x), (2 + k.bit_length(),), p=nearest / nearest.max())]
        options = jnp.minimum(nearest[:, None], distance(x, drawn, implementation=implementation))
        best = options.sum(0).argmin()
        return options[:, best], drawn[best]

    return lax.scan(add_seed, jnp.full_like(x[:, 0], jnp.finfo(x.dtype).max), jax.random.split(key, k))[1]


def _rough_clusters(key: Array, x: Array, k: int, implementation: Implementation) -> Clusters:
    def improve(_: Array, found: Clusters) -> Clusters:
        sums = sum_by_class(jnp.ptp(x - found.centres[found.labels], 1), found.labels, k)
        units = sums / jnp.maximum(sum_by_class(jnp.ones_like(x[:, 0]), found.labels, k), 1)
        return _assign(x, approach_centres(x, found.labels, found.centres, units, _ROUGH_TEMPERATURES), implementation)

    return lax.fori_loop(0, _ROUGH_ROUNDS, improve, _assign(x, _seeds(key, x, k, implementation), implementation))


def _lloyd_step(x: Array, found: Clusters, implementation: Implementation) -> Clusters:
    is_empty = jnp.zeros(len(found.centres), jnp.int32).at[found.labels].add(1) == 0
    centres = centres_of_classes(x, found.labels, len(found.centres))
    return _assign(x, jnp.where(is_empty[:, None], found.centres, centres), implementation)


@jax.jit(static_argnames=("k", "restarts", "implementation"))
@batched(SHARED, 2)
def _kmeans(key: Array, x: Array, *, k: int, restarts: int, implementation: Implementation) -> Clusters:
    fixed = centred(lax.stop_gradient(x))
    tries = lax.map(lambda key: _rough_clusters(key, fixed, k, implementation), jax.random.split(key, restarts))

    def settle(_: Array, found: Clusters) -> tuple[Clusters, Array]:
        better = _lloyd_step(fixed, found, implementation)
        return better, (better.labels != found.labels).any() & (better.cost < found.cost * (1 - _LEAST_GAIN))

    best = jax.tree.map(lambda each: each[tries.cost.argmin()], tries)
    found = _lloyd_step(x, repeat(settle, best, best.cost > 0, _MOST_ROUNDS), implementation)
    valid = jnp.isfinite(fixed).all()
    return Clusters(
        jnp.where(valid, found.centres, jnp.nan),
        jnp.where(valid, found.labels, -1),
        jnp.where(valid, found.cost, jnp.nan),
    )


def kmeans(
    key: Array, x: ArrayLike, n_clusters: int, *, restarts: int = 8, implementation: Implementation = "auto"
) -> Clusters:
    """Clusters of a low summed `distance` to their `fermat_weber` points, by Lloyd's method.

    Each restart takes a few rough rounds from its own seeds, and the best is then finished. The gradient holds the
    labels fixed.

    Args:
        key: For the seeds.
        x: Finite points (..., m, d).
        n_clusters: At most m. It is static.
        restarts: It is static too.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> labels = tropical.kmeans(jax.random.key(0), [[0, 1], [50, 52], [0, 8], [50, 59]], 2).labels
        >>> (labels == labels[0]).tolist()
        [True, True, False, False]
    """
    check_implementation(implementation)
    points, k = as_samples(x, "x", "m, d"), as_count(n_clusters, "n_clusters", 1)
    if k > points.weights.shape[-2]:
        raise ValueError(f"{k} clusters need as many points, but x has {points.weights.shape[-2]}.")
    restarts = as_count(restarts, "restarts", 1)
    return keeping_differences(lambda x: _kmeans(key, x, k=k, restarts=restarts, implementation=implementation), points)
