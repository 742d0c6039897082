"""From the weights of the heaviest paths to their arcs, for many ends at the cost of one product.

Taking any best arc at each node could circle a cycle of weight zero for ever. The nodes that would do so choose again,
among the nodes that do not.
"""

import jax.numpy as jnp
from jax import Array

from tropical._algebra.products import matmul_with_argmax
from tropical._algebra.walks import SAFE_DISCOUNT, discounted
from tropical.internal import Implementation, anywhere, doublings, repeat


def _arrives(hop: Array, is_end: Array) -> Array:
    """Which nodes the hops lead to their row's end."""

    def double(_: Array, ahead: Array) -> tuple[Array, Array]:
        further = jnp.take_along_axis(ahead, ahead, 1, mode="promise_in_bounds")
        return further, anywhere(further != ahead)

    ahead = jnp.where(hop < 0, jnp.arange(hop.shape[1], dtype=jnp.int32)[None, :], hop)
    return jnp.take_along_axis(is_end, repeat(double, ahead, anywhere(hop >= 0), doublings(hop.shape[1])), 1)


def next_hops(a: Array, to_ends: Array, ends: Array, implementation: Implementation) -> Array:
    """For each of `ends`, a tree of best paths to it: each node's successor, or −1. `to_ends` has their weights."""
    n, eps = len(a), float(jnp.finfo(a.dtype).eps)
    is_end, usable = ends[:, None] == jnp.arange(n, dtype=jnp.int32)[None, :], jnp.isfinite(to_ends)
    # Without the discount, a detour over huge weights that cancel would look as good as any path.
    ahead, arcs_in = (discounted(x, SAFE_DISCOUNT) for x in (to_ends, jnp.where(jnp.eye(n, dtype=bool), -jnp.inf, a.T)))

    def best_among(nodes: Array) -> tuple[Array, Array]:
        return matmul_with_argmax(jnp.where(nodes, ahead, -jnp.inf), arcs_in, implementation=implementation)

    def choose_again(_: Array, state: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        hop, arrives = state
        offer, via = best_among(arrives)
        loss = jnp.where(usable & ~arrives & (via >= 0), best - offer, jnp.inf)
        # The least loss in a row is that of a best path, whatever its rounding.
        is_best = (loss < jnp.inf) & ((loss <= eps * jnp.abs(best)) | (loss == loss.min(1, keepdims=True)))
        hop = jnp.where(is_best, via, hop)
        arrives = _arrives(hop, is_end)
        return (hop, arrives), anywhere((usable & ~arrives).any(1) & is_best.any(1))

    best, hop = best_among(usable)
    hop = jnp.where(usable & ~is_end, hop, -1)
    arrives = _arrives(hop, is_end)
    hop, arrives = repeat(choose_again, (hop, arrives), anywhere(usable & ~arrives))
    return jnp.where(arrives, hop, -1)
