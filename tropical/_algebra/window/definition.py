"""The largest sum in each window of some planes, in plain JAX."""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

_TAPS_AT_ONCE = 16


def best_in_windows(
    x: Float[Array, "planes height width"], weights: Float[Array, "outputs planes rows columns"], with_argmax: bool
) -> tuple[Array, Array]:
    """`y[o, i, j] = max x[p, i + r, j + c] + weights[o, p, r, c]`, for the windows that lie inside.

    It also gives the first winning tap (p, r, c) as a flat index, or else an empty array.
    """
    outputs, *window = weights.shape
    shape = 1, x.shape[1] - window[1] + 1, x.shape[2] - window[2] + 1
    corners = np.indices(window, np.int32).reshape(3, -1).T

    def raise_by_tap(found: tuple[Array, Array], tap: tuple[Array, Array, Array]) -> tuple[tuple[Array, Array], None]:
        (best, winners), (number, corner, weight) = found, tap
        cells, weight = lax.dynamic_slice(x, tuple(corner), shape), weight[:, None, None]
        sums = cells + weight  # NaN where −∞ meets +∞, which never wins
        winners = jnp.where(sums > best, number, winners) if with_argmax else winners
        return (jnp.where((sums > best) | jnp.isnan(cells) | jnp.isnan(weight), sums, best), winners), None

    lowest = jnp.full_like(x[:1, : shape[1], : shape[2]] + weights[:, 0, :1, :1], -jnp.inf)
    first = jnp.zeros_like(lowest, jnp.int32, shape=None if with_argmax else (0, 0, 0))
    taps = jnp.arange(len(corners), dtype=jnp.int32), jnp.asarray(corners), weights.reshape(outputs, len(corners)).T
    return lax.scan(raise_by_tap, (lowest, first), taps, unroll=_TAPS_AT_ONCE)[0]
