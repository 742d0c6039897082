"""The max-plus product of two matrices, in plain JAX."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

_THIN = 4  # rows or columns, up to which all the sums may be held at once


def times(x: Array, y: Array) -> Array:
    """x ⊗ y elementwise: a sum in which −∞ absorbs +∞."""
    return jnp.where(jnp.minimum(x, y) == -jnp.inf, -jnp.inf, x + y)


def _all_sums(a: Array, b: Array) -> Array:
    sums = a[:, :, None] + b[None, :, :]
    return jnp.where(jnp.isnan(sums), -jnp.inf, sums)


def _largest_sums(a: Array, b: Array) -> Array:
    (m, k), n = a.shape, b.shape[1]
    if min(m, n) <= _THIN or k == 0:
        return _all_sums(a, b).max(1, initial=-jnp.inf)

    # XLA would hold all m × k × n sums of a single reduction in memory.
    def raise_by_step(best: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        column, row = step
        sums = column[:, None] + row[None, :]
        return jnp.where(sums > best, sums, best), None

    return lax.scan(raise_by_step, jnp.full_like(a[:, :1] + b[:1], -jnp.inf), (a.T, b), unroll=16)[0]


def product(a: Float[Array, "m k"], b: Float[Array, "k n"], with_argmax: bool) -> tuple[Array, Array]:
    """`max_k a[i, k] + b[k, j]`, and the first winning k or else an empty array."""
    # Sums that are NaN are dropped, so that −∞ absorbs +∞. The operands' own NaNs are put back here.
    invalid = jnp.isnan(a).any(1)[:, None] | jnp.isnan(b).any(0)[None, :]
    if not with_argmax:
        return jnp.where(invalid, jnp.nan, _largest_sums(a, b)), jnp.zeros((0, 0), jnp.int32)
    if len(b) == 0:
        return jnp.full(invalid.shape, -jnp.inf, a.dtype), jnp.full(invalid.shape, -1, jnp.int32)
    indices = lax.argmax(_all_sums(a, b), 1, jnp.int32)
    values = times(jnp.take_along_axis(a, indices, 1), jnp.take_along_axis(b, indices, 0))
    return jnp.where(invalid, jnp.nan, values), jnp.where(invalid | (values == -jnp.inf), -1, indices)
