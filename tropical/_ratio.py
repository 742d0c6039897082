"""Cycle ratios of sparse graphs: total weight over total transit time."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tropical import _howard as howard
from tropical import _policy as policy
from tropical._arrays import list_by_position, negate_arcs, promote, safe_scale
from tropical._graph import Graph
from tropical._inputs import check_implementation
from tropical._operation import Implementation, Operation


class CriticalArcs(NamedTuple):
    """The indices of the arcs of a best cycle, in order, padded with −1 to the number of nodes."""

    ratio: Float[Array, "*batch"]
    arcs: Int[Array, "*batch n"]
    length: Int[Array, "*batch"]


def _max_ratio(
    source: Array, target: Array, weight: Array, transit: Array, n_nodes: int, ratio_only: bool
) -> tuple[Array, Array]:
    valid = ((weight < jnp.inf) & (transit >= 0) & (transit < jnp.inf)).all()
    valid &= ((jnp.minimum(source, target) >= 0) & (jnp.maximum(source, target) < n_nodes)).all()
    weight_scale, transit_scale = safe_scale(weight), safe_scale(transit)
    weight, transit = jnp.where(valid, weight * weight_scale, -jnp.inf), transit * transit_scale

    def best_cycle(weight: Array, transit: Array) -> tuple[Array, ...]:
        arcs = howard.ListedArcs(source, target, weight, transit, n_nodes)
        choice, value, converged = howard.iterate(arcs, arcs.choose(weight))
        return choice, jnp.argmax(howard.fastest(value.rate)), value.rate.high.max(), converged

    # A cycle without transit counts as positive only beyond the rounding of its weights.
    instant = transit == 0
    lowered = jnp.where(instant, weight - jnp.finfo(weight.dtype).eps * jnp.abs(weight), weight)
    # The second problem finds such a cycle also where it is the only kind within reach.
    weights = jnp.stack([lowered, jnp.where(instant, lowered, -jnp.inf)])
    choices, nodes, ratios, converged = jax.vmap(best_cycle)(weights, jnp.stack([transit, jnp.ones_like(transit)]))
    unbounded = ratios[1] > 0
    choice, node = (jnp.where(unbounded, x[1], x[0]) for x in (choices, nodes))

    chosen = howard.ListedArcs(source, target, weight, transit, n_nodes).follow(choice)
    ratio = policy.evaluate(*chosen).rate.high[node] * transit_scale / weight_scale
    ratio = jnp.where(unbounded, jnp.inf, jnp.where(jnp.isfinite(ratios[0]), ratio, ratios[0]))
    ratio = jnp.where(valid & converged.all(), ratio, jnp.nan)
    position = jnp.where(ratio > -jnp.inf, policy.cycle_positions(chosen[0], node), -1)
    return ratio, list_by_position(choice, position)[: 0 if ratio_only else None]


def _results(source: Any, target: Any, weight: Any, transit: Any, n_nodes: int, ratio_only: bool) -> list[Any]:
    return [jax.ShapeDtypeStruct((), weight.dtype), jax.ShapeDtypeStruct((0 if ratio_only else n_nodes,), jnp.int32)]


_MAX_RATIO = Operation(_max_ratio, (1, 1, 1, 1), "tropical._kernels.ratio", results=_results)


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5, 6))
def _solve(
    source: Array, target: Array, weight: Array, transit: Array, n_nodes: int, ratio_only: bool, implementation: str
) -> tuple[Array, ...]:
    operands = source, target, weight, transit
    return tuple(_MAX_RATIO(*operands, n_nodes=n_nodes, ratio_only=ratio_only, implementation=implementation))


@_solve.defjvp
def _solve_jvp(n_nodes: int, ratio_only: bool, implementation: str, primals: Any, tangents: Any) -> Any:
    ratio, arcs = _solve(*primals, n_nodes, False, implementation)
    finite = jnp.isfinite(ratio)

    def around_cycle(x: Array) -> Array:
        x = x.reshape((1,) * (arcs.ndim - x.ndim) + x.shape)
        return jnp.where((arcs >= 0) & finite[..., None], jnp.take_along_axis(x, jnp.maximum(arcs, 0), -1), 0).sum(-1)

    change = around_cycle(tangents[2]) - jnp.where(finite, ratio, 0) * around_cycle(tangents[3])
    change /= jnp.where(finite, around_cycle(primals[3]), 1)
    arcs = arcs[..., :0] if ratio_only else arcs
    return (ratio, arcs), (change, jax.custom_derivatives.zero_from_primal(arcs))


@jax.jit(static_argnums=(1, 2, 3))
def _critical_arcs(graph: Graph, minimum: bool, ratio_only: bool, implementation: str) -> CriticalArcs:
    weight, transit = promote(graph.weight, graph.transit)
    if minimum:
        weight = negate_arcs(weight)
    if weight.shape[-1] == 0 or graph.n_nodes == 0:
        batch = jnp.broadcast_shapes(*(x.shape[:-1] for x in jax.tree.leaves(graph)))
        ratio, arcs = jnp.full(batch, -jnp.inf, weight.dtype), jnp.full((*batch, graph.n_nodes), -1, jnp.int32)
    else:
        ends = (lax.convert_element_type(x, jnp.int32) for x in (graph.source, graph.target))
        ratio, arcs = _solve(*ends, weight, transit, graph.n_nodes, ratio_only, implementation)
    return CriticalArcs(-ratio if minimum else ratio, arcs, (arcs >= 0).sum(-1, dtype=jnp.int32))


def _checked(graph: Any, minimum: bool, ratio_only: bool, implementation: str) -> CriticalArcs:
    check_implementation(implementation)
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a Graph, got {type(graph).__name__}. See Graph.from_dense and Graph.from_scipy.")
    return _critical_arcs(graph, minimum, ratio_only, implementation)


def cycle_ratio(graph: Any, *, implementation: Implementation = "auto") -> Float[Array, "*batch"]:
    """The largest weight / transit of a cycle of a `Graph`, in O(arcs) memory and O(arcs) time a round.

    It is −∞ without a cycle, and +∞ if a cycle of zero transit has positive weight. Other cycles of zero transit
    do not count. NaN or +∞ in a weight or a transit time gives NaN.

    >>> float(tropical.cycle_ratio(tropical.Graph([0, 1], [1, 0], weight=[3, 5], transit=[1, 3])))
    2.0
    """
    return _checked(graph, False, True, implementation).ratio


def min_cycle_ratio(graph: Any, *, implementation: Implementation = "auto") -> Float[Array, "*batch"]:
    """The smallest weight / transit of a cycle, or +∞ without one. Weights of −∞ and +∞ both stand for no arc.

    >>> float(tropical.min_cycle_ratio(tropical.Graph([0, 0], [0, 0], weight=[3, 5])))
    3.0
    """
    return _checked(graph, True, True, implementation).ratio


def critical_arcs(graph: Any, *, minimum: bool = False, implementation: Implementation = "auto") -> CriticalArcs:
    """A cycle that attains `cycle_ratio(graph)` or, with `minimum=True`, `min_cycle_ratio(graph)`.

    >>> tropical.critical_arcs(tropical.Graph([0, 1, 1], [1, 0, 0], weight=[3, 5, 6])).arcs.tolist()
    [0, 2]
    """
    return _checked(graph, bool(minimum), False, implementation)
