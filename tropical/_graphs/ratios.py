"""Cycle ratios of sparse graphs: total weight over total transit time."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float, Int

from tropical._graphs.graph import Graph, batch_shape, check_graph, check_rounded_weights
from tropical._graphs.max_ratio import max_ratio
from tropical.internal import Implementation, as_nodes, check_implementation, negate_arcs, promote


class CriticalArcs(NamedTuple):
    """The indices of the arcs of a best cycle, in order, padded with −1 to the number of nodes."""

    ratio: Float[Array, "*batch"]
    arcs: Int[Array, "*batch n"]
    length: Int[Array, "*batch"]


@jax.jit(static_argnums=(1, 2, 3))
def _critical_arcs(graph: Graph, minimum: bool, ratio_only: bool, implementation: str) -> CriticalArcs:
    weight, transit = promote(graph.weight, graph.transit)
    if minimum:
        weight = negate_arcs(weight)
    if weight.shape[-1] == 0 or graph.n_nodes == 0:
        batch = batch_shape(graph)
        # Without nodes, any arc is out of range.
        ratio = jnp.full(batch, jnp.nan if weight.shape[-1] else -jnp.inf, weight.dtype)
        arcs = jnp.full((*batch, graph.n_nodes), -1, jnp.int32)
    else:
        ends = as_nodes(graph.source, "source", graph.n_nodes), as_nodes(graph.target, "target", graph.n_nodes)
        ratio, _, arcs = max_ratio(*ends, weight, transit, graph.n_nodes, ratio_only, implementation)
    return CriticalArcs(-ratio if minimum else ratio, arcs, (arcs >= 0).sum(-1, dtype=jnp.int32))


def _checked(graph: Graph, minimum: bool, ratio_only: bool, implementation: str) -> CriticalArcs:
    check_implementation(implementation)
    check_graph(graph, allow_empty=True)
    answer = functools.partial(_critical_arcs, minimum=minimum, ratio_only=ratio_only, implementation=implementation)
    check_rounded_weights(graph, jnp.inf if minimum else -jnp.inf, answer)
    return answer(graph)


def cycle_ratio(graph: Graph, *, implementation: Implementation = "auto") -> Float[Array, "*batch"]:
    """The largest of Σ weight / Σ transit over the cycles of a `Graph`, in O(arcs) memory and O(arcs) time a round.

    It is −∞ without a cycle, and +∞ if a cycle of zero transit has positive weight. Other cycles of zero transit
    do not count. NaN or +∞ in a weight or a transit time gives NaN.

    Args:
        graph: One graph, or a batch.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> float(tropical.cycle_ratio(tropical.Graph([0, 1], [1, 0], weight=[3, 5], transit=[1, 3])))
        2.0

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
        E. L. Lawler, "Combinatorial Optimization: Networks and Matroids" (1976), for the bisection on slow graphs.
    """
    return _checked(graph, False, True, implementation).ratio


def min_cycle_ratio(graph: Graph, *, implementation: Implementation = "auto") -> Float[Array, "*batch"]:
    """The smallest of Σ weight / Σ transit over the cycles, or +∞ without one.

    Args:
        graph: One graph, or a batch. Weights of −∞ and +∞ both stand for no arc.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> float(tropical.min_cycle_ratio(tropical.Graph([0, 0], [0, 0], weight=[3, 5])))
        3.0

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
    """
    return _checked(graph, True, True, implementation).ratio


def critical_arcs(graph: Graph, *, minimum: bool = False, implementation: Implementation = "auto") -> CriticalArcs:
    """The arcs of a cycle that attains `cycle_ratio(graph)`.

    Args:
        graph: One graph, or a batch.
        minimum: Whether to attain `min_cycle_ratio(graph)` instead.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.critical_arcs(tropical.Graph([0, 1, 1], [1, 0, 0], weight=[3, 5, 6])).arcs.tolist()
        [0, 2]

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
    """
    return _checked(graph, bool(minimum), False, implementation)
