"""Karp's theorem: the largest cycle mean from the heaviest walks of 0 to n steps, in O(n³)."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import Array, lax

from tropical import _wide as wide
from tropical._arrays import safe_scale
from tropical._operation import Operation

MOST_NODES_ON_CHIP = 128


def lengthen(a: Array, walks: wide.Wide, spread: Callable[[Array, int], Array]) -> wide.Wide:
    """a ⊗ walks, with an error of the size of one weight's rounding, however heavy the walks have become.

    `spread(x, axis)` lays a vector along that axis of a matrix.
    """
    ahead = spread(walks.high, 1)
    rough = (a + ahead).max(1)
    exists = rough > -jnp.inf
    base = jnp.where(exists, rough, jnp.zeros_like(rough))
    rest = ((a + (ahead - spread(base, 0))) + spread(walks.low, 1)).max(1)
    return wide.where(exists, wide.exact_sum(base, rest), wide.widen(rough))


def _karp(a: Array) -> tuple[Array]:
    """`max_i min_k (D[n, i] − D[k, i]) / (n − k)`, where D[k, i] is the heaviest walk of k steps from i."""
    n, scale = len(a), safe_scale(a)
    scaled = a * scale

    def step(walks: wide.Wide, _: None) -> tuple[wide.Wide, wide.Wide]:
        return lengthen(scaled, walks, lambda x, axis: jnp.expand_dims(x, 1 - axis)), walks

    last, earlier = lax.scan(step, wide.widen(jnp.zeros_like(a[0])), length=n)
    gains = (last.high[None] - earlier.high) + (last.low[None] - earlier.low)
    means = (gains / jnp.arange(n, 0, -1, dtype=a.dtype)[:, None]).min(0)
    mean = jnp.where(last.high > -jnp.inf, means, -jnp.inf).max()
    return (jnp.where((a < jnp.inf).all(), mean / scale, jnp.nan),)


_KARP = Operation(_karp, (2,), gpu_kernel="tropical._mosaic.karp")


def karp(a: Array, implementation: str) -> Array:
    return _KARP(a, implementation=implementation)[0]
