"""Which nodes reach which: the structure of a graph, whatever its weights."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Bool, Int

from tropical._graphs.batches import each_graph
from tropical._graphs.graph import Graph, check_graph
from tropical._graphs.leaders import leaders
from tropical._graphs.reach import class_leaders
from tropical._policies.arcs import ListedArcs
from tropical.internal import ArrayLike, Implementation, as_square, batched, check_implementation


class Classes(NamedTuple):
    """`labels` runs from 0 to `count` − 1, in the order of each class's lowest node."""

    labels: Int[Array, "*batch n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


def number_classes(leader: Int[Array, " n"], counts: Bool[Array, " n"]) -> Classes:
    """Numbers the classes whose nodes `counts`. Other nodes get −1."""
    leads = counts & (leader == jnp.arange(len(leader), dtype=jnp.int32))
    labels = jnp.cumsum(leads, dtype=jnp.int32)[leader] - 1
    return Classes(jnp.where(counts, labels, -1), leads.sum(dtype=jnp.int32))


@jax.jit(static_argnames="implementation")
@batched(2)
def _classes(a: Array, *, implementation: str) -> Classes:
    return number_classes(leaders(a, implementation), jnp.ones(len(a), bool))


@jax.jit(static_argnames="implementation")
@each_graph()
def _classes_of_graph(arcs: ListedArcs, *, implementation: str) -> Classes:
    found = number_classes(class_leaders(arcs, implementation), jnp.ones(arcs.n_nodes, bool))
    return Classes(*(jnp.where(arcs.are_in_range(), x, -1) for x in found))


def classes(a: ArrayLike | Graph, *, implementation: Implementation = "auto") -> Classes:
    """The strongly connected classes: two nodes share one if each reaches the other.

    A matrix with one class is irreducible. It takes O(n²) on a CPU, and O(n³ log n) in a few large steps elsewhere.
    A `Graph` takes O(arcs) on a CPU.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.classes([[-inf, 1, 1], [-inf, 1, -inf], [1, -inf, -inf]]).labels.tolist()
        [0, 1, 0]

    References:
        R. E. Tarjan, "Depth-first search and linear graph algorithms" (1972).
    """
    check_implementation(implementation)
    if isinstance(a, Graph):
        check_graph(a)
        return _classes_of_graph(a, implementation=implementation)
    return _classes(as_square(a, allow_empty=False), implementation=implementation)
