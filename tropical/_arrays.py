"""Small array helpers that several algorithms share."""

import jax
import jax.numpy as jnp
from jax import Array


@jax.custom_batching.custom_vmap
def anywhere(condition: Array) -> Array:
    """Whether it holds for any problem of the batch. `lax.cond` on this skips a branch even under `vmap`."""
    return condition.any()


anywhere.def_vmap(lambda size, batched, condition: (anywhere(condition), False))


def promote(*arrays: Array) -> list[Array]:
    """The arrays in the widest of their float types."""
    dtype = max((x.dtype for x in arrays), key=lambda dtype: dtype.itemsize)
    return [jnp.asarray(x, dtype) for x in arrays]


def largest_magnitude(x: Array) -> Array:
    """The largest finite |x|, or 0."""
    return jnp.max(jnp.where(jnp.isfinite(x), jnp.abs(x), 0), initial=0)


def safe_scale(x: Array) -> Array:
    """A power of two to multiply `x` by, so that long sums do not overflow, nor their rounding errors underflow."""
    exponent, limit = jnp.frexp(largest_magnitude(x))[1], jnp.finfo(x.dtype).maxexp
    return jnp.ldexp(jnp.ones((), x.dtype), jnp.clip(exponent, -32, limit - 32) - exponent)


def nearly_equal(x: Array, y: Array) -> Array:
    """Whether two numbers are equal up to their own rounding."""
    margin = 2 * jnp.finfo(x.dtype).eps * jnp.minimum(jnp.abs(x), jnp.abs(y))
    return (x == y) | ((jnp.abs(x - y) <= margin) & jnp.isfinite(x))


def negate_arcs(weights: Array) -> Array:
    """Turns a problem of the minimum into one of the maximum. Both infinities are no arc."""
    return jnp.where(jnp.isinf(weights), -jnp.inf, -weights)


def doublings(n: int) -> int:
    """How often a length of 1 has to double to reach n."""
    return max(n - 1, 0).bit_length()


def list_by_position(items: Array, position: Array) -> Array:
    """The items whose position is not −1, in that order, padded with −1."""
    slots = jnp.where(position < 0, len(position), position)
    return jnp.full_like(position, -1).at[slots].set(items, mode="drop")
