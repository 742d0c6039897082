"""All critical cycles at once: the critical graph, its cyclicity and the eigenspace."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Bool, Float, Int

from tropical._algebra.walks import careful_walks, change_of_walks
from tropical._graphs.batches import checked_call, graph_tolerance
from tropical._graphs.classes import number_classes
from tropical._graphs.critical import critical_graph_of_graph
from tropical._graphs.graph import Graph
from tropical._policies.policy import at_fixed_choices, with_derivative_of
from tropical._policies.solver import NO_CHOICE, Solution, solve
from tropical._spectral.bias import Bias, is_blurred, sharpen
from tropical._spectral.cycles import mean_of
from tropical._spectral.eigen import eigenpair_of
from tropical._spectral.slack import critical_arcs_of
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_square,
    as_tolerance,
    batched,
    check_implementation,
    repeat,
    with_tolerance,
)

# With this leeway, an entry counts as blurred if a sum behind it is 16 times as large as the entry and λ together.
_LEEWAY_OF_TOP = 2.0**-12


class CriticalGraph(NamedTuple):
    """The arcs on cycles of the largest mean. `labels` numbers its `count` components, and is −1 at other nodes."""

    mean: Float[Array, "*batch"]
    arcs: Bool[Array, "..."]  # (..., n, n), or (..., arcs) for a graph
    labels: Int[Array, "*batch n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


class Eigenspace(NamedTuple):
    """Every eigenvector of `value` is a max-plus combination of the first `count` rows. The others are −∞."""

    value: Float[Array, "*batch"]
    vectors: Float[Array, "*batch n n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


def _analyse(a: Array, tolerance: Array | None, implementation: str) -> tuple[CriticalGraph, Solution]:
    solution = solve(with_tolerance(a, tolerance), implementation)
    arcs, leader = critical_arcs_of(lax.stop_gradient(a), solution, tolerance, implementation)
    return CriticalGraph(mean_of(a, solution), arcs, *number_classes(leader, arcs.any(1))), solution


@jax.jit(static_argnames="implementation")
@batched(2, 0)
def _critical_graph(a: Array, tolerance: Array | None, *, implementation: str) -> CriticalGraph:
    return _analyse(a, tolerance, implementation)[0]


def _members(labels: Array) -> Array:
    return labels[None, :] == jnp.arange(len(labels), dtype=labels.dtype)[:, None]


def _distances_to_leaders(graph: CriticalGraph, dtype: DTypeLike, implementation: str) -> Array:
    """The fewest critical arcs from each node to the lowest of its component.

    That is minus the bias of a matrix in which each such arc weighs −1, and only the lowest nodes have loops, of 0.
    """
    nodes = jnp.arange(len(graph.labels))
    leads = jnp.argmax(_members(graph.labels), 1)[graph.labels] == nodes
    steps = jnp.where(jnp.diag(leads), 0, jnp.where(graph.arcs, -1, -jnp.inf)).astype(dtype)
    return -solve(steps, implementation).bias.astype(jnp.int32)


def _gcd_of_rows(x: Int[Array, "m n"]) -> Array:
    """Each round at least halves a divisor that does not yet divide its row, which bounds the loop."""

    def refine(_: Array, euclid: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        divisor = jnp.gcd(*euclid)
        remainder = lax.rem(x, jnp.maximum(divisor, 1)[:, None]).max(1)
        return (divisor, remainder), remainder.any()

    largest = x.max(1)
    divisor, _ = repeat(refine, (largest, largest), largest.any())
    return divisor


@jax.jit(static_argnames="implementation")
@batched(2, 0)
def _cyclicity(a: Array, tolerance: Array | None, *, implementation: str) -> Array:
    graph, _ = _analyse(a, tolerance, implementation)
    distance = _distances_to_leaders(graph, a.dtype, implementation)
    # An arc's detour is how many steps it adds to the shortest way to the leader. Around any cycle the detours add up
    # to its length, so their gcd is that of the cycles' lengths.
    detours = jnp.where(graph.arcs, distance[None, :] + 1 - distance[:, None], 0)
    periods = _gcd_of_rows(jnp.where(_members(graph.labels), _gcd_of_rows(detours)[None, :], 0))

    def include(component: Array, multiple: Array) -> Array:
        factor = periods[component] // jnp.gcd(multiple, periods[component])
        return jnp.where(multiple > jnp.iinfo(jnp.int32).max // factor, 0, multiple * factor)

    multiple = lax.fori_loop(jnp.zeros_like(graph.count), graph.count, include, jnp.ones_like(graph.count))
    return jnp.where(jnp.isnan(graph.mean), 0, multiple)


class _Rows(NamedTuple):
    rows: Array
    waiting: Array  # which of them have yet to be sharpened


def _paths_to_leaders(a: Array, graph: CriticalGraph, solution: Solution, implementation: Implementation) -> Array:
    """A row for each component: the heaviest paths under a − λ to its lowest node, less the largest of them."""
    fixed, leader = lax.stop_gradient(a), jnp.argmax(_members(graph.labels), 1).astype(jnp.int32)
    gains = jnp.where(jnp.isfinite(solution.mean), solution.gains(fixed), -jnp.inf)
    walks = careful_walks(gains, implementation)
    change = partial(change_of_walks, implementation)
    paths = at_fixed_choices(change, a - graph.mean, gains, walks).T[leader]
    tops = jnp.take_along_axis(paths, jnp.argmax(paths, 1)[:, None], 1)
    rows, nodes = lax.stop_gradient(paths - tops), jnp.arange(len(a), dtype=jnp.int32)

    # The paths are summed in plain floats. Small entries are lost if the largest entry, or any arc, is huge.
    coarseness = _LEEWAY_OF_TOP * jnp.maximum(lax.stop_gradient(tops)[:, 0], gains.max())
    one_rate = solution._replace(rates=jnp.full_like(solution.rates, solution.mean), residues=0 * solution.residues)

    def as_bias(row: Array) -> Bias:
        leeway = jnp.full_like(rows[0], coarseness[row])
        return Bias(rows[row], jnp.where(nodes == leader[row], NO_CHOICE, leader[row]), leeway)

    def sharpen_one(work: _Rows) -> _Rows:
        row = jnp.argmax(work.waiting)
        entries = sharpen(fixed, one_rate, as_bias(row), implementation, normalise=True).entries
        return _Rows(work.rows.at[row].set(entries), work.waiting.at[row].set(False))

    blurred = jax.vmap(lambda row: is_blurred(as_bias(row), jnp.abs(solution.mean)).any())(nodes)
    rows = lax.while_loop(
        lambda work: work.waiting.any(), sharpen_one, _Rows(rows, blurred & (nodes < graph.count))
    ).rows
    return with_derivative_of(paths - tops, rows)


@jax.jit(static_argnames=("left", "implementation"))
@batched(2, 0)
def _eigenspace(a: Array, tolerance: Array | None, *, left: bool, implementation: Implementation) -> Eigenspace:
    a = a.T if left else a
    graph, solution = _analyse(a, tolerance, implementation)
    rows = jnp.arange(len(a), dtype=jnp.int32)[:, None]
    only = jnp.broadcast_to(eigenpair_of(a, solution, implementation).vector, a.shape)
    several = graph.count > 1
    vectors = lax.cond(
        anywhere(several),
        lambda: jnp.where(several, _paths_to_leaders(a, graph, solution, implementation), only),
        lambda: only,
    )
    # Without a cycle, the eigenvectors are supported by the nodes that nothing leads to.
    sources = number_classes(rows[:, 0], (graph.mean == -jnp.inf) & (a == -jnp.inf).all(0))
    vectors = jnp.where(rows < graph.count, vectors, jnp.where(_members(sources.labels), 0, -jnp.inf))
    return Eigenspace(graph.mean, jnp.where(jnp.isnan(graph.mean), jnp.nan, vectors), graph.count + sources.count)


def critical_graph(
    a: ArrayLike | Graph, *, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> CriticalGraph:
    """Every arc that lies on a cycle of the largest mean λ, in O(n³ log n).

    For an eigenvector v, those are the arcs with `a[i, j] + v[j] = λ + v[i]` that close a cycle of such arcs. A cycle
    may fall short by the rounding of its own weights. For a `Graph`, λ is `cycle_ratio(a)`, `.arcs` has an entry for
    each arc, and the time follows their number.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        tolerance: How far an arc may fall short, beyond rounding. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.critical_graph([[3, 7], [2, 4]]).arcs.tolist()
        [[False, True], [True, False]]

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    if isinstance(a, Graph):
        tolerance = graph_tolerance(tolerance, a)
        return CriticalGraph(*checked_call(critical_graph_of_graph, a, implementation, tolerance=tolerance))
    a = as_square(
        a, allow_empty=False, answer=partial(critical_graph, tolerance=tolerance, implementation=implementation)
    )
    check_implementation(implementation)
    return _critical_graph(a, as_tolerance(tolerance, a), implementation=implementation)


def cyclicity(
    a: ArrayLike, *, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> Int[Array, "*batch"]:
    """The lcm, over the components of the critical graph, of the gcd of their cycles' lengths.

    The powers of an irreducible matrix settle into this period. It is 1 without a cycle, and 0 if `a` is invalid
    or the answer exceeds 2³¹ − 1.

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        tolerance: How far an arc may fall short, beyond rounding. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> int(tropical.cyclicity([[3, 7], [2, 4]]))
        2

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    a = as_square(a, allow_empty=False, answer=partial(cyclicity, tolerance=tolerance, implementation=implementation))
    check_implementation(implementation)
    return _cyclicity(a, as_tolerance(tolerance, a), implementation=implementation)


def eigenspace(
    a: ArrayLike, *, left: bool = False, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> Eigenspace:
    """A basis of the largest eigenvalue's eigenvectors: a column of (a − λ)* for each component of the critical graph.

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        left: Whether to give left eigenvectors, which are rows of (a − λ)*.
        tolerance: How far an arc may fall short, beyond rounding. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> basis = tropical.eigenspace([[0, -1], [-2, 0]])
        >>> basis.vectors.tolist(), int(basis.count)
        ([[0.0, -2.0], [-1.0, 0.0]], 2)

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    a = as_square(
        a, allow_empty=False, answer=partial(eigenspace, left=left, tolerance=tolerance, implementation=implementation)
    )
    check_implementation(implementation)
    return _eigenspace(a, as_tolerance(tolerance, a), left=bool(left), implementation=implementation)
