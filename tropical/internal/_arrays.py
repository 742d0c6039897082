"""Small array helpers that several algorithms share."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@jax.custom_batching.custom_vmap
def anywhere(condition: Array) -> Array:
    """Whether it holds for any problem of the batch. `lax.cond` on this skips a branch even under `vmap`."""
    return condition.any()


anywhere.def_vmap(lambda size, batched, condition: (anywhere(condition), False))


def select[Tree](condition: Array, x: Tree, y: Tree) -> Tree:
    """`jnp.where` on every leaf."""
    return jax.tree.map(lambda x, y: jnp.where(condition, x, y), x, y)


def promote(*arrays: Array) -> list[Array]:
    """The arrays in the widest of their float types."""
    dtype = max((x.dtype for x in arrays), key=lambda dtype: dtype.itemsize)
    return [jnp.asarray(x, dtype) for x in arrays]


def first_largest(rows: Array) -> Array:
    """The argmax of each row. Two plain reductions are far faster than XLA's own on a CPU."""
    places = jnp.arange(rows.shape[1], dtype=rows.dtype)[None, :]
    return jnp.where(rows == rows.max(1, keepdims=True), places, rows.shape[1]).min(1).astype(jnp.int32)


def largest_magnitude(x: Array) -> Array:
    """The largest finite |x|, or 0."""
    return jnp.max(jnp.where(jnp.isfinite(x), jnp.abs(x), 0), initial=0)


def smallest_magnitude(x: Array) -> Array:
    """The smallest |x| other than 0, or +∞."""
    return jnp.min(jnp.where(jnp.abs(x) > 0, jnp.abs(x), jnp.inf))


def binary_exponent(x: Array) -> Array:
    """The least k with |x| < 2ᵏ, or 0 unless x is a normal float. In JAX 0.12, `frexp` loses the sharding of this."""
    info = jnp.finfo(x.dtype)
    field = lax.bitcast_convert_type(jnp.abs(x), f"int{info.bits}") >> info.nmant
    return jnp.where((field > 0) & (jnp.abs(x) < jnp.inf), field - info.maxexp + 2, 0).astype(jnp.int32)


def exponent_to_reach(size: Array, bits: Array | int) -> Array:
    """The k for which size × 2ᵏ lies just below 2 ** bits, as far as 2ᵏ and its reciprocal are normal floats."""
    limit = -jnp.finfo(size.dtype).minexp
    return jnp.clip(bits - binary_exponent(size), -limit, limit)


def power_of_two(exponent: Array, like: Array) -> Array:
    """For exponents of normal floats. One more than the largest gives +∞."""
    info = jnp.finfo(like.dtype)
    return lax.bitcast_convert_type((exponent.astype(f"int{info.bits}") + info.maxexp - 1) << info.nmant, like.dtype)


def safe_scale(a: Array, terms: int) -> Array:
    """A power of two to multiply `a` by. It leaves room for sums of that many terms, and all else for low parts."""
    bits = jnp.finfo(a.dtype).maxexp - 6 - doublings(terms)
    return power_of_two(exponent_to_reach(largest_magnitude(a), bits), a)


def nearly_equal(x: Array, y: Array) -> Array:
    """Whether two numbers are equal up to their own rounding."""
    margin = 2 * jnp.finfo(x.dtype).eps * jnp.minimum(jnp.abs(x), jnp.abs(y))
    return (x == y) | ((jnp.abs(x - y) <= margin) & jnp.isfinite(x))


def negated(x: Array) -> Array:
    """−x, but never −0. XLA would simplify 0 − x."""
    return jnp.where(x == 0, lax.stop_gradient(x) - x, -x)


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


def host_generator(key: Array) -> np.random.Generator:
    """NumPy's generator, seeded by a key. Its draws compile nothing."""
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))
