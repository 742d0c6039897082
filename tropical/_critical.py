"""All critical cycles at once: the critical graph, its cyclicity and the eigenspace."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from tropical._arrays import nearly_equal
from tropical._batches import for_each_matrix
from tropical._classes import leaders, number_classes
from tropical._cycle_time import cycle_time_of_matrix
from tropical._inputs import ArrayLike, as_square
from tropical._operation import Implementation
from tropical._solver import solve
from tropical._walks import heaviest_walks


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
    leader = leaders(jnp.where(tight, 0, -jnp.inf).astype(jnp.float32), implementation)
    arcs = tight & (leader[:, None] == leader[None, :])
    graph = CriticalGraph(mean, arcs, *number_classes(leader, arcs.any(1)))
    # Rounding must not leave a positive cycle, but the derivative is that of the unrounded slack.
    slack -= lax.stop_gradient(jnp.where(arcs, slack, jnp.maximum(slack, 0)))
    return graph, v, jnp.where(inside, slack, -jnp.inf)


def _critical_graph(a: Array, tolerance: Array | None, implementation: str) -> CriticalGraph:
    return _analyse(a, tolerance, implementation)[0]


def _members(labels: Array) -> Array:
    return labels[None, :] == jnp.arange(len(labels), dtype=labels.dtype)[:, None]


def _distances_to_leaders(graph: CriticalGraph, dtype: Any, implementation: str) -> Array:
    """The fewest critical arcs from each node to the lowest of its component: the bias, if only those have loops."""
    nodes = jnp.arange(len(graph.labels))
    leads = jnp.argmax(_members(graph.labels), 1)[graph.labels] == nodes
    steps = jnp.where(jnp.diag(leads), 0, jnp.where(graph.arcs, -1, -jnp.inf)).astype(dtype)
    return -solve(steps, implementation).bias.astype(jnp.int32)


def _gcd_of_rows(x: Int[Array, "m n"]) -> Array:
    """Each round at least halves a divisor that does not yet divide its row, which bounds the loop."""

    def refine(state: tuple[Array, Array]) -> tuple[Array, Array]:
        divisor = jnp.gcd(*state)
        return divisor, lax.rem(x, jnp.maximum(divisor, 1)[:, None]).max(1)

    largest = x.max(1)
    return lax.while_loop(lambda state: state[1].any(), refine, (largest, largest))[0]


def _cyclicity(a: Array, tolerance: Array | None, implementation: str) -> Array:
    graph = _critical_graph(a, tolerance, implementation)
    distance = _distances_to_leaders(graph, a.dtype, implementation)
    # Around any cycle these detours add up to its length, and their gcd is that of the lengths.
    detours = jnp.where(graph.arcs, distance[None, :] + 1 - distance[:, None], 0)
    periods = _gcd_of_rows(jnp.where(_members(graph.labels), _gcd_of_rows(detours)[None, :], 0))

    def include(state: tuple[Array, Array]) -> tuple[Array, Array]:
        component, multiple = state
        factor = periods[component] // jnp.gcd(multiple, periods[component])
        return component + 1, jnp.where(multiple > jnp.iinfo(jnp.int32).max // factor, 0, multiple * factor)

    start = jnp.zeros_like(graph.count), jnp.ones_like(graph.count)
    multiple = lax.while_loop(lambda state: state[0] < graph.count, include, start)[1]
    return jnp.where(jnp.isnan(graph.mean), 0, multiple)


def _eigenspace(a: Array, tolerance: Array | None, implementation: str) -> Eigenspace:
    graph, v, slack = _analyse(a, tolerance, implementation)
    # Without a cycle, the eigenvectors are supported by the nodes that nothing leads to.
    sources = (graph.mean == -jnp.inf) & (a == -jnp.inf).all(0)
    source_labels, n_sources = number_classes(jnp.arange(len(a), dtype=jnp.int32), sources)
    members = _members(jnp.maximum(graph.labels, source_labels))
    vectors = v[None, :] + heaviest_walks(slack, implementation).T[jnp.argmax(members, 1)]
    vectors -= jnp.take_along_axis(vectors, jnp.argmax(vectors, 1)[:, None], 1)
    vectors = jnp.where(members.any(1)[:, None] & (vectors > -jnp.inf), vectors, -jnp.inf)
    return Eigenspace(graph.mean, jnp.where(jnp.isnan(graph.mean), jnp.nan, vectors), graph.count + n_sources)


def critical_graph(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> CriticalGraph:
    """Every arc of (..., n, n) that lies on a cycle of the largest mean, in O(n³ log n).

    An arc may fall short of critical by `tolerance`. The default covers rounding.

    >>> tropical.critical_graph([[3, 7], [2, 4]]).arcs.tolist()
    [[False, True], [True, False]]
    """
    return for_each_matrix(_critical_graph, as_square(a, allow_empty=False), tolerance, implementation=implementation)


def cyclicity(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> Int[Array, "*batch"]:
    """The lcm, over the components of the critical graph, of the gcd of their cycles' lengths.

    The powers of an irreducible matrix settle into this period. It is 1 without a cycle, and 0 if `a` is invalid
    or the answer exceeds 2³¹ − 1.

    >>> int(tropical.cyclicity([[3, 7], [2, 4]]))
    2
    """
    return for_each_matrix(_cyclicity, as_square(a, allow_empty=False), tolerance, implementation=implementation)


def eigenspace(a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto") -> Eigenspace:
    """A basis of the largest eigenvalue's eigenvectors: one for each component of the critical graph.

    >>> basis = tropical.eigenspace([[0, -1], [-2, 0]])
    >>> basis.vectors.tolist(), int(basis.count)
    ([[0.0, -2.0], [-1.0, 0.0]], 2)
    """
    return for_each_matrix(_eigenspace, as_square(a, allow_empty=False), tolerance, implementation=implementation)
