"""Max-plus PCA of many variables, a block at a time. A solve of them all for each component would take O(n³)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tropical._learning.pca import pca
from tropical.internal import Implementation, first_largest, repeat

BLOCK = 512


class Cycles(NamedTuple):
    """For each variable, the lowest member of its cycle and that cycle's mean: itself and −∞ if it has none."""

    leader: Array
    value: Array


def _solve(w: Array, variables: Array, implementation: Implementation) -> Cycles:
    found = pca(w, max(1, len(w) // 2), implementation=implementation)
    members = found.vectors > -jnp.inf
    leaders = jnp.where(members, variables[None, :], variables.max()).min(1, keepdims=True)
    leader = jnp.minimum(jnp.where(members, leaders, variables.max()).min(0), variables)
    return Cycles(leader, jnp.where(members, found.values[:, None], -jnp.inf).max(0))


def take_cycles(w: Array, implementation: Implementation) -> Cycles:
    """As `pca` takes them, except that beyond `BLOCK` variables a cycle of three or more must lie within one block.

    Each arc of `w` must have one back, and the diagonal must be −∞.
    """
    index = jnp.arange(len(w), dtype=jnp.int32)
    if len(w) <= BLOCK:
        return _solve(w, index, implementation)
    pairs = w / 2 + w.T / 2

    def take_block(_: Array, found: Cycles) -> tuple[Cycles, Array]:
        free = found.value == -jnp.inf
        best = jnp.where(free, jnp.where(free[None, :], pairs, -jnp.inf).max(1), -jnp.inf)
        first = lax.top_k(best, BLOCK // 2)[1]
        partners = first_largest(jnp.where(free[None, :], pairs[first], -jnp.inf))
        block = lax.top_k(best.at[first].set(jnp.inf).at[partners].set(jnp.inf), BLOCK)[1]
        own = jnp.where(free[block][:, None] & free[block][None, :], w[block][:, block], -jnp.inf)
        leader, value = _solve(own, block, implementation)
        # The cycles stand until one has a member that would sooner pair with a variable outside the block.
        outside = jnp.where(free.at[block].set(False)[None, :], pairs[block], -jnp.inf).max(1)
        doubtful = jnp.where(outside > value, value, -jnp.inf).max()
        stands = (value > doubtful) | ((value == value.max()) & (value > -jnp.inf))
        taken = jnp.where(stands, block, len(w))
        found = Cycles(found.leader.at[taken].set(leader, mode="drop"), found.value.at[taken].set(value, mode="drop"))
        return found, stands.any()

    none = Cycles(jnp.zeros_like(w[0], jnp.int32) + index, jnp.full_like(w[0], -jnp.inf))
    return repeat(take_block, none, (pairs > -jnp.inf).any())
