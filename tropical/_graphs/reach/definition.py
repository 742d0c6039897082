"""Classes and the best node within reach, for one list of arcs, in plain JAX."""

import jax
import jax.numpy as jnp
from jax import Array

from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import fold_ahead
from tropical.internal import repeat

_SCRAMBLE = 0x61C88647  # odd, so that multiplying by it shuffles the integers


def _listed(source: Array, target: Array, weight: Array, n_nodes: int) -> ListedArcs:
    return ListedArcs(source, target, weight, jnp.zeros_like(weight), n_nodes)


def _highest_rank_ahead(arcs: ListedArcs, rank: Array) -> Array:
    """In a round each node picks its highest successor, and learns of all the nodes along those picks."""
    is_step = (arcs.weight > -jnp.inf) & (arcs.source != arcs.target)

    def look_further(_: Array, rank: Array) -> tuple[Array, Array]:
        successor = arcs.follow(arcs.choose(jnp.where(is_step, arcs.at_target(rank), -1), above=-1))[0]
        _, higher = fold_ahead(successor, rank, jnp.maximum)
        return higher, (higher > rank).any()

    return repeat(look_further, rank + jnp.zeros_like(is_step[0], rank.dtype), is_step.any())


def lowest_of_classes(source: Array, target: Array, weight: Array, n_nodes: int) -> tuple[Array]:
    """The nodes of a class agree on the highest rank ahead of them, and on that behind. So we drop the arcs whose
    ends differ there, until none does. With shuffled ranks, that takes about log n rounds."""
    arcs, nodes = _listed(source, target, weight, n_nodes), jnp.arange(n_nodes, dtype=jnp.int32)
    order = jnp.argsort(nodes * jnp.int32(_SCRAMBLE)).astype(jnp.int32)
    both_ways = jnp.stack([source, target]), jnp.stack([target, source])

    def split(_: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        kept, _ = state
        weight = arcs.only(kept).weight
        ranks = jax.vmap(lambda tail, head: _highest_rank_ahead(_listed(tail, head, weight, n_nodes), order))(
            *both_ways
        )
        agree = (ranks[:, source] == ranks[:, target]).all(0)
        return (kept & agree, ranks[0]), (kept & ~agree).any()

    present = (weight > -jnp.inf) & (source != target)
    _, rank = repeat(split, (present, order + jnp.zeros_like(present[0], order.dtype)), present.any())
    return (jax.ops.segment_min(nodes, rank, n_nodes)[rank],)


def highest_in_reach(
    source: Array, target: Array, weight: Array, high: Array, low: Array, n_nodes: int
) -> tuple[Array]:
    nodes = jnp.arange(n_nodes, dtype=jnp.int32)
    order = jnp.lexsort((-nodes, low, high)).astype(jnp.int32)
    rank = jnp.zeros_like(order).at[order].set(nodes)
    return (order[_highest_rank_ahead(_listed(source, target, weight, n_nodes), rank)],)
