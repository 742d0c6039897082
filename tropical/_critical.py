"""All critical cycles at once: the critical graph, its cyclicity and the eigenspace."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from tropical._arrays import nearly_equal, over_batch
from tropical._classes import accessibility, label_classes
from tropical._closure import heaviest_walks
from tropical._cycle_time import cycle_time_of_matrix
from tropical._inputs import ArrayLike, as_square, check_implementation, check_tolerance
from tropical._operation import Implementation


class CriticalGraph(NamedTuple):
    """The arcs on cycles of the largest mean. `labels` numbers its `count` components, and is −1 at other nodes."""

    mean: Float[Array, "*batch"]
    arcs: Bool[Array, "*batch n n"]
    labels: Int[Array, "*batch n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


class Eigenspace(NamedTuple):
    """Every eigenvector of `value` is a max-plus combination of the first `count` rows. The others are −∞."""

    value: Float[Array, "*batch"]
    vectors: Float[Array, "*batch n n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


def _analyse(a: Array, tolerance: Array | None, implementation: str) -> tuple[CriticalGraph, Array, Array]:
    """The critical graph, an eigenvector v, and the slack a[i, j] − λ + v[j] − v[i], which is 0 on critical arcs."""
    rates, bias = cycle_time_of_matrix(a, implementation)
    mean = rates[jnp.argmax(rates)]
    support = nearly_equal(rates, mean) & jnp.isfinite(rates)
    inside = support[:, None] & support[None, :] & (a > -jnp.inf)
    v, weight = jnp.where(support, bias, 0), jnp.where(inside, a, 0)
    slack = (weight - jnp.where(inside, mean, 0)) + (v[None, :] - v[:, None])
    if tolerance is None:
        size = jnp.abs(weight) + jnp.abs(mean) + jnp.abs(v)[:, None] + jnp.abs(v)[None, :]
        tolerance = 2 * jnp.finfo(a.dtype).eps * size
    tight = inside & (slack >= -tolerance)
    reach = accessibility(tight)
    arcs = tight & reach.T
    graph = CriticalGraph(mean, arcs, *label_classes(reach & reach.T & arcs.any(1)[:, None]))
    # Rounding must not leave a positive cycle, but the derivative is that of the unrounded slack.
    slack -= lax.stop_gradient(jnp.where(arcs, slack, jnp.maximum(slack, 0)))
    return graph, v, jnp.where(inside, slack, -jnp.inf)


def _critical_graph(a: Array, tolerance: Array | None, implementation: str) -> CriticalGraph:
    return _analyse(a, tolerance, implementation)[0]


def _members(labels: Array) -> Array:
    return labels[None, :] == jnp.arange(len(labels), dtype=labels.dtype)[:, None]


def _cyclicity(a: Array, tolerance: Array | None, implementation: str) -> Array:
    graph = _critical_graph(a, tolerance, implementation)
    members = _members(graph.labels)
    distances = -heaviest_walks(jnp.where(graph.arcs, -1, -jnp.inf).astype(a.dtype), implementation)
    leader = jnp.argmax(members, 1)[graph.labels]
    depth = jnp.where(graph.labels < 0, 0, distances[leader, jnp.arange(len(a))]).astype(jnp.int32)
    # Around any cycle these differences add up to its length, and their gcd is that of the lengths.
    differences = jnp.where(graph.arcs, depth[:, None] + 1 - depth[None, :], 0)

    def gcd_of_rows(x: Array) -> Array:
        return lax.scan(lambda gcd, column: (jnp.gcd(gcd, column), None), jnp.zeros_like(x[:, 0]), x.T)[0]

    def include(multiple: Array, period: Array) -> tuple[Array, None]:
        factor = period // jnp.gcd(multiple, period)
        return jnp.where(multiple > jnp.iinfo(jnp.int32).max // factor, 0, multiple * factor), None

    periods = gcd_of_rows(jnp.where(members, gcd_of_rows(differences)[None, :], 0))
    multiple = lax.scan(include, jnp.ones_like(periods[0]), jnp.maximum(periods, 1))[0]
    return jnp.where(jnp.isnan(graph.mean), 0, multiple)


def _eigenspace(a: Array, tolerance: Array | None, implementation: str) -> Eigenspace:
    graph, v, slack = _analyse(a, tolerance, implementation)
    # Without a cycle, the eigenvectors are supported by the nodes that nothing leads to.
    sources = (graph.mean == -jnp.inf) & (a == -jnp.inf).all(0)
    source_labels, n_sources = label_classes(jnp.diag(sources))
    members = _members(jnp.maximum(graph.labels, source_labels))
    vectors = v[None, :] + heaviest_walks(slack, implementation).T[jnp.argmax(members, 1)]
    vectors -= jnp.take_along_axis(vectors, jnp.argmax(vectors, 1)[:, None], 1)
    vectors = jnp.where(members.any(1)[:, None] & (vectors > -jnp.inf), vectors, -jnp.inf)
    return Eigenspace(graph.mean, jnp.where(jnp.isnan(graph.mean), jnp.nan, vectors), graph.count + n_sources)


@jax.jit(static_argnums=(0, 3))
def _on_matrices(function: Any, a: Array, tolerance: Array | None, implementation: str) -> Any:
    tolerance = None if tolerance is None else jnp.broadcast_to(tolerance, a.shape[:-2]).astype(a.dtype)
    return over_batch(lambda a, tolerance: function(a, tolerance, implementation), a.ndim - 2)(a, tolerance)


def _checked(function: Any, a: ArrayLike, tolerance: ArrayLike, implementation: str) -> Any:
    check_implementation(implementation)
    check_tolerance(tolerance)
    return _on_matrices(function, as_square(a, allow_empty=False), tolerance, implementation)


def critical_graph(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> CriticalGraph:
    """Every arc of (..., n, n) that lies on a cycle of the largest mean, in O(n³ log n).

    An arc may fall short of critical by `tolerance`. The default covers rounding.

    >>> tropical.critical_graph([[3, 7], [2, 4]]).arcs.tolist()
    [[False, True], [True, False]]
    """
    return _checked(_critical_graph, a, tolerance, implementation)


def cyclicity(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> Int[Array, "*batch"]:
    """The lcm, over the components of the critical graph, of the gcd of their cycles' lengths.

    The powers of an irreducible matrix settle into this period. It is 1 without a cycle, and 0 if `a` is invalid
    or the answer exceeds 2³¹ − 1.

    >>> int(tropical.cyclicity([[3, 7], [2, 4]]))
    2
    """
    return _checked(_cyclicity, a, tolerance, implementation)


def eigenspace(a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto") -> Eigenspace:
    """A basis of the largest eigenvalue's eigenvectors: one for each component of the critical graph.

    >>> basis = tropical.eigenspace([[0, -1], [-2, 0]])
    >>> basis.vectors.tolist(), int(basis.count)
    ([[0.0, -2.0], [-1.0, 0.0]], 2)
    """
    return _checked(_eigenspace, a, tolerance, implementation)
