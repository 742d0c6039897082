"""The heaviest walks between all pairs of nodes, by squaring and by elimination."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._arrays import doublings
from tropical._product import matmul

_BLOCK = 192


def _with_empty_paths(walks: Array) -> Array:
    return jnp.where(jnp.eye(len(walks), dtype=bool), 0, walks)


def _square(walks: Array, implementation: Any) -> Array:
    longer = matmul(walks, walks, implementation=implementation)
    return _with_empty_paths(jnp.where(longer > walks, longer, walks))


def _eliminate_blocks(a: Array, implementation: Any) -> Array:
    """Floyd-Warshall, a block of nodes at a time, in O(n³). A positive cycle shows on the diagonal."""
    n = len(a)
    blocks = -(-n // _BLOCK)
    size = -(-n // blocks)

    def eliminate(block: Array, walks: Array) -> Array:
        # The last block may overlap the one before, which does no harm.
        rows, columns = (lax.dynamic_slice_in_dim(walks, block * size, size, axis) for axis in (0, 1))
        corner = lax.dynamic_slice_in_dim(rows, block * size, size, 1)
        inside = _repeated_squares(_with_empty_paths(corner), True, implementation)
        through = matmul(matmul(columns, inside, implementation=implementation), rows, implementation=implementation)
        return jnp.where(through > walks, through, walks)

    return lax.fori_loop(0, blocks, eliminate, _with_empty_paths(a))


def _repeated_squares(walks: Array, needed: Any, implementation: str) -> Array:
    eps = jnp.finfo(walks.dtype).eps

    def square(state: Any) -> Any:
        rounds, walks, _ = state
        longer = _square(walks, implementation)
        return rounds + 1, longer, (longer > walks * (1 + eps * jnp.sign(walks))).any()

    start = 0, walks, jnp.ones_like(walks[0, 0], bool) & needed
    return lax.while_loop(lambda state: state[2] & (state[0] < doublings(len(walks) - 1)), square, start)[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def heaviest_walks(a: Array, implementation: str) -> Array:
    """a* where no positive cycle is on the way, and some finite weight where one is."""
    if len(a) <= _BLOCK:
        return _repeated_squares(_with_empty_paths(a), True, implementation)
    # Elimination goes around a positive cycle exponentially often, even one that only rounding made. Squaring does not.
    eliminated = _eliminate_blocks(a, implementation)
    spoiled = (jnp.diagonal(eliminated) > 0).any()
    return _repeated_squares(jnp.where(spoiled, _with_empty_paths(a), eliminated), spoiled, implementation)


@heaviest_walks.defjvp
def _heaviest_walks_jvp(implementation: str, primals: Any, tangents: Any) -> Any:
    def all_rounds(a: Array) -> Array:
        return lax.fori_loop(0, doublings(len(a) - 1), lambda _, x: _square(x, implementation), _with_empty_paths(a))

    return jax.jvp(all_rounds, primals, tangents)
