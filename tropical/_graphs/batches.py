"""From a function of one list of arcs to one of a `Graph`, with its batch axes and its checks."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from tropical._graphs.graph import Graph, batch_shape, check_graph, check_rounded_weights
from tropical._policies.arcs import ListedArcs
from tropical.internal import ArrayLike, Numbers, as_nodes, as_tolerance, batched, check_implementation, promote

_ABSENT_ARC = 0, 0, -jnp.inf, 1


def each_graph[Result](*ranks: int) -> Callable[[Callable[..., Result]], Callable[..., Result]]:
    """`batched`, for a function of `ListedArcs` and further arguments of those ranks. A shared array stays one.

    A graph without arcs gets an absent one, so cut a result by arc to the graph's own length.
    """

    def decorate(function: Callable[..., Result]) -> Callable[..., Result]:
        @functools.wraps(function)
        def run(graph: Graph, *args: Array | None, **options: object) -> Result:
            n = graph.n_nodes
            arrays = [as_nodes(graph.source, "source", n), as_nodes(graph.target, "target", n)]
            arrays += promote(graph.weight, graph.transit)
            if graph.weight.shape[-1] == 0:
                arrays = [jnp.full((*x.shape[:-1], 1), y, x.dtype) for x, y in zip(arrays, _ABSENT_ARC, strict=True)]

            def of_one(source: Array, target: Array, weight: Array, transit: Array, *args: Array | None) -> Result:
                return function(ListedArcs(source, target, weight, transit, n), *args, **options)

            return batched(1, 1, 1, 1, *ranks, copy=False)(of_one)(*arrays, *args)

        return run

    return decorate


def checked_call[Result](
    function: Callable[..., Result], graph: Graph, implementation: str, **options: object
) -> Result:
    """`function(graph, ...)`, unless rounding the graph's weights to float32 has destroyed its answer."""
    check_implementation(implementation)
    check_graph(graph)
    answer = functools.partial(function, implementation=implementation, **options)
    check_rounded_weights(graph, -jnp.inf, answer)
    return answer(graph)


def graph_tolerance(tolerance: ArrayLike | None, graph: Graph) -> Numbers | None:
    dtype = jnp.promote_types(graph.weight.dtype, graph.transit.dtype)
    return as_tolerance(tolerance, jax.ShapeDtypeStruct((*batch_shape(graph), 0, 0), dtype))
