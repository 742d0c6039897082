"""Karp's theorem: the largest cycle mean from the heaviest walks of 0 to n steps, in O(n³)."""

import jax.numpy as jnp
from jax import Array, lax

from tropical import _wide as wide
from tropical._arrays import safe_scale


def _lengthen(a: Array, walks: wide.Wide) -> wide.Wide:
    """a ⊗ walks, with an error of the size of one weight's rounding, however heavy the walks have become."""
    rough = (a + walks.high[None, :]).max(1)
    exists = rough > -jnp.inf
    rough = jnp.where(exists, rough, 0)
    rest = ((a + (walks.high[None, :] - rough[:, None])) + walks.low[None, :]).max(1)
    return wide.where(exists, wide.exact_sum(rough, rest), wide.widen(jnp.full_like(rough, -jnp.inf)))


def karp(a: Array) -> Array:
    """`max_i min_k (D[n, i] − D[k, i]) / (n − k)`, where D[k, i] is the heaviest walk of k steps from i."""
    n, scale = len(a), safe_scale(a)
    scaled = a * scale
    last, earlier = lax.scan(lambda d, _: (_lengthen(scaled, d), d), wide.widen(jnp.zeros_like(a[0])), length=n)
    gains = (last.high[None] - earlier.high) + (last.low[None] - earlier.low)
    means = (gains / jnp.arange(n, 0, -1, dtype=a.dtype)[:, None]).min(0)
    mean = jnp.where(last.high > -jnp.inf, means, -jnp.inf).max()
    return jnp.where((a < jnp.inf).all(), mean / scale, jnp.nan)
