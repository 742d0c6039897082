"""Heaviest paths: between pairs of nodes, and from chosen sources to all nodes."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._algebra.closure import star
from tropical._algebra.hops import next_hops
from tropical._graphs.batches import checked_call, each_graph, graph_tolerance
from tropical._graphs.graph import Graph, batch_shape
from tropical._graphs.paths import paths_to
from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import with_derivative_of
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_nodes,
    as_square,
    as_tolerance,
    batched,
    by_matrix,
    check_batches,
    check_implementation,
    repeat,
    wide,
)


class Path(NamedTuple):
    """A path of `length` nodes, padded with −1. Where `weight` is not finite there is no best path, and length is 0."""

    weight: Float[Array, "*batch"]
    nodes: Int[Array, "*batch n"]
    length: Int[Array, "*batch"]


class Paths(NamedTuple):
    """For each node, the weight of its best path, and the node before it there: −1 at the source, or without one."""

    weights: Float[Array, "*batch n"]
    predecessors: Int[Array, "*batch n"]


class _Walk(NamedTuple):
    nodes: Array
    ahead: Array  # the next node, or −1
    weight: wide.Wide
    length: Array


def _walk(best: Array, first: Array, n: int, hop: Callable[[Array], tuple[Array, Array]]) -> Path:
    """The path from `first`, if its `best` weight is finite. `hop` gives a node's successor and that arc's weight."""

    def advance(step: Array, walk: _Walk) -> tuple[_Walk, Array]:
        following, weight = lax.stop_gradient(hop(walk.ahead))
        following = jnp.where(walk.ahead < 0, -1, following)
        nodes = lax.dynamic_update_index_in_dim(walk.nodes, walk.ahead, step, 0)
        total = wide.plus(walk.weight, jnp.where(following < 0, 0, weight))
        length = walk.length + (walk.ahead >= 0).astype(jnp.int32)
        return _Walk(nodes, following, total, length), anywhere(following >= 0)

    best = lax.stop_gradient(best)
    first = jnp.where(jnp.isfinite(best), first, -1)
    start = _Walk(jnp.full_like(first, -1, shape=n), first, wide.widen(jnp.zeros_like(best)), jnp.zeros_like(first))
    nodes, _, (total, _), length = repeat(advance, start, anywhere(first >= 0), n)
    summed = jnp.where(jnp.arange(n, dtype=jnp.int32) + 1 < length, hop(nodes)[1], 0).sum()
    return Path(with_derivative_of(summed, jnp.where(jnp.isfinite(best), total, best)), nodes, length)


def _is_node(node: Array, n: int) -> Array:
    return (node >= 0) & (node < n)


@batched(2, 2, 1, 1, copy=False)
def _paths_of_matrix(
    a: Array, closure: Array, sources: Array, targets: Array, *, implementation: Implementation
) -> Path:
    n = len(a)
    nodes = jnp.arange(min(n, len(targets)), dtype=jnp.int32)
    ends, rows = (targets, nodes) if len(targets) < n else (nodes, targets)
    hops = next_hops(lax.stop_gradient(a), closure.T[ends], ends, implementation)

    def one_path(source: Array, target: Array, row: Array) -> Path:
        best = jnp.where(_is_node(source, n) & _is_node(target, n), closure[source, target], jnp.nan)
        return _walk(best, source, n, lambda node: (hops[row, node], a[node, hops[row, node]]))

    return jax.vmap(one_path)(*jnp.broadcast_arrays(sources, targets, rows))


@jax.jit(static_argnames="implementation")
def _best_in_matrix(
    a: Array, source: Array, target: Array, tolerance: Array | None, implementation: Implementation
) -> Path:
    closure = star(lax.stop_gradient(a), tolerance=tolerance, implementation=implementation)
    paths = functools.partial(_paths_of_matrix, implementation=implementation)
    return by_matrix(paths, (a, closure), source, target)


@each_graph(0, 0, 0)
def _path_of_graph(
    arcs: ListedArcs, source: Array, target: Array, tolerance: Array | None, *, backwards: bool, implementation: str
) -> Path:
    n = arcs.n_nodes
    arcs, first, end = (arcs.reversed(), target, source) if backwards else (arcs, source, target)
    to_end, choice = paths_to(arcs.without_gradient(), end, tolerance, implementation)
    best, hop = jnp.where(_is_node(first, n), to_end[first], jnp.nan), jnp.where(choice < 0, -1, arcs.target[choice])
    path = _walk(best, first, n, lambda node: (hop[node], arcs.weight[choice[node]]))
    return path._replace(nodes=path.nodes[path.length - 1 - jnp.arange(n, dtype=jnp.int32)]) if backwards else path


@jax.jit(static_argnames="implementation")
def _best_in_graph(graph: Graph, source: Array, target: Array, tolerance: Array | None, implementation: str) -> Path:
    """It grows a tree for each source or for each target, whichever are fewer."""
    backwards = source.size < target.size
    return _path_of_graph(graph, source, target, tolerance, backwards=backwards, implementation=implementation)


@batched(2, 2, 1, copy=False)
def _trees_of_matrix(a: Array, closure: Array, sources: Array, *, implementation: Implementation) -> Paths:
    weights = jnp.where(_is_node(sources, len(a))[:, None], closure[sources], jnp.nan)
    return Paths(weights, next_hops(*lax.stop_gradient((a.T, weights)), sources, implementation))


@jax.jit(static_argnames="implementation")
def _from_in_matrix(a: Array, source: Array | None, tolerance: Array | None, implementation: Implementation) -> Paths:
    closure = star(a, tolerance=tolerance, implementation=implementation)
    trees = functools.partial(_trees_of_matrix, implementation=implementation)
    if source is None:
        return trees(a, closure, jnp.arange(a.shape[-1], dtype=jnp.int32))
    return by_matrix(trees, (a, closure), source)


@each_graph(0, 0)
def _tree_of_graph(arcs: ListedArcs, source: Array, tolerance: Array | None, *, implementation: str) -> Paths:
    weights, choice = paths_to(arcs.reversed(), source, tolerance, implementation)
    return Paths(weights, jnp.where(choice < 0, -1, arcs.source[choice]))


@jax.jit(static_argnames="implementation")
def _from_in_graph(graph: Graph, source: Array, tolerance: Array | None, implementation: str) -> Paths:
    return _tree_of_graph(graph, source, tolerance, implementation=implementation)


def _checked[Result: (Path, Paths)](
    of_matrix: Callable[..., Result],
    of_graph: Callable[..., Result],
    a: ArrayLike | Graph,
    tolerance: ArrayLike | None,
    implementation: Implementation,
    **given: ArrayLike | None,
) -> Result:
    """`given` are arguments that hold nodes."""
    check_implementation(implementation)
    if isinstance(a, Graph):
        n, batch, tolerance = a.n_nodes, batch_shape(a), graph_tolerance(tolerance, a)
    else:
        again: Callable[..., Result] = functools.partial(_checked, of_matrix, of_graph)
        answer = functools.partial(again, tolerance=tolerance, implementation=implementation, **given)
        a = as_square(a, allow_empty=False, answer=answer)
        n, batch, tolerance = a.shape[-1], a.shape[:-2], as_tolerance(tolerance, a)
    nodes = {name: None if x is None else as_nodes(x, name, n) for name, x in given.items()}
    check_batches(a=batch, **{name: x.shape for name, x in nodes.items() if x is not None})
    if isinstance(a, Graph):
        return checked_call(of_graph, a, implementation, tolerance=tolerance, **nodes)
    return of_matrix(a, tolerance=tolerance, implementation=implementation, **nodes)


def best_path(
    a: ArrayLike | Graph,
    source: ArrayLike,
    target: ArrayLike,
    *,
    tolerance: ArrayLike | None = None,
    implementation: Implementation = "auto",
) -> Path:
    """A path without repeated nodes that attains `star(a)[source, target]`.

    All pairs of one matrix share one `star` and one product. On a `Graph`, transit times play no part.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        source: The first node. It broadcasts against the batch axes of `a`.
        target: The last node, likewise.
        tolerance: As for `star`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> path = tropical.best_path([[-inf, 2, 1], [-inf, -inf, 3], [-inf, -inf, -inf]], 0, 2)
        >>> float(path.weight), path.nodes.tolist()
        (5.0, [0, 1, 2])
    """
    if source is None or target is None:
        raise TypeError("best_path needs a source and a target. For all nodes, use heaviest_paths.")
    return _checked(_best_in_matrix, _best_in_graph, a, tolerance, implementation, source=source, target=target)


def heaviest_paths(
    a: ArrayLike | Graph,
    source: ArrayLike | None = None,
    *,
    tolerance: ArrayLike | None = None,
    implementation: Implementation = "auto",
) -> Paths:
    """The row `star(a)[source]`, and a tree of paths that attain it. On a `Graph`, transit times play no part.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        source: The first node. It broadcasts against the batch axes of `a`. For a matrix the default is all nodes,
            which gives (..., n, n) with a row for each.
        tolerance: As for `star`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.heaviest_paths(tropical.Graph([0, 0, 1], [1, 2, 2], weight=[2, 1, 3]), 0)
        >>> found.weights.tolist(), found.predecessors.tolist()
        ([0.0, 2.0, 5.0], [-1, 0, 1])

    References:
        R. Bellman, "On a routing problem" (1958).
    """
    if source is None and isinstance(a, Graph):
        raise TypeError("All pairs of a Graph would fill a matrix. Pass the sources, such as np.arange(a.n_nodes).")
    return _checked(_from_in_matrix, _from_in_graph, a, tolerance, implementation, source=source)
