"""Cuts variables into bins, with every digit that the caller gave."""

from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tropical.internal import Numbers, batched, in_float64

Binning = Literal["width", "frequency"]
INVALID = -1
_NUMBERS_AT_ONCE = 2**24
_MOST_EDGES_COMPARED = 32  # beyond this, a binary search saves time and memory


def _ordinals(x: Array) -> Array:
    """Integers in the order of `x`. They also tell subnormal floats apart, which XLA's arithmetic takes for 0."""
    if x.dtype.kind in "iu":
        return x
    bits = lax.bitcast_convert_type(x, jnp.dtype(f"int{8 * x.dtype.itemsize}"))
    return jnp.where(bits < 0, -(bits & jnp.iinfo(bits.dtype).max), bits)


def _heights(x: Array) -> Array:
    """x − min(x) in floats, times a power of two that keeps it clear of overflow and underflow."""
    if x.dtype.kind in "iu":
        # A difference that wraps around is still right as an unsigned integer.
        return (x - x.min()).astype(f"uint{8 * x.dtype.itemsize}").astype(float)
    info, largest, factor = jnp.finfo(x.dtype), jnp.abs(x).max(), 2.0**64
    subnormal = _ordinals(x).astype(x.dtype) * (float(info.tiny) * factor * float(info.eps))
    enlarged = jnp.where(jnp.abs(x) < info.tiny, subnormal, x * factor)
    x = jnp.where(largest < 2.0**-32, enlarged, jnp.where(largest > 2.0**32, x / factor, x))
    return x - x.min()


def _edges_reached(x: Array, edges: Array) -> Array:
    if len(edges) > _MOST_EDGES_COMPARED:
        return jnp.searchsorted(edges, x, "right").astype(jnp.int32)
    return (x[:, None] >= edges[None, :]).sum(1, dtype=jnp.int32)


def _by_width(x: Array, bins: int) -> Array:
    heights = _heights(x)
    # Comparing products, where a quotient would be rounded, puts whole numbers on the right side of an edge.
    # The margin does so for decimal fractions in float64. In float32 it vanishes.
    edges = heights.max() * jnp.arange(1, bins, dtype=heights.dtype) * (1 - 2.0**-50)
    return _edges_reached(heights * bins, edges)


def _by_frequency(x: Array, bins: int) -> Array:
    """Equal values share a bin. A cut that falls among them moves to their nearer end, but never off the data."""
    x = _ordinals(x)
    cuts = np.array([-(-len(x) * edge // bins) for edge in range(1, bins)], np.int32)
    ordered = jnp.sort(x, stable=False)
    tied = ordered[cuts - 1]
    first, end = (jnp.searchsorted(ordered, tied, side).astype(jnp.int32) for side in ("left", "right"))
    moves_down = (end == len(x)) | ((first > 0) & (cuts - first < end - cuts))
    return _edges_reached(x, ordered[jnp.where(moves_down, first, end)])


@jax.jit(static_argnums=(1, 2))
def _bin_numbers(x: Array, bins: int, binning: str) -> Array:
    def of_variable(column: Array) -> Array:
        numbers = (_by_width if binning == "width" else _by_frequency)(column, bins)
        return jnp.where(jnp.isfinite(column).all(), numbers, INVALID)

    x = x if x.dtype.kind in "iu" or x.dtype.itemsize >= 4 else x.astype(jnp.float32)
    return batched(2)(jax.vmap(of_variable, 1, 1))(lax.stop_gradient(x))


def bin_numbers(x: Numbers, bins: int, binning: str) -> Array:
    """The bin of each entry of samples (..., samples, n). A variable with NaN or ±∞ is INVALID throughout."""
    if isinstance(x, np.ndarray):
        if x.size > _NUMBERS_AT_ONCE and x.shape[-1] > 1:  # or it would be copied whole, several times
            step = max(1, _NUMBERS_AT_ONCE * x.shape[-1] // x.size)
            parts = (x[..., start : start + step] for start in range(0, x.shape[-1], step))
            return jnp.concatenate([jax.block_until_ready(bin_numbers(part, bins, binning)) for part in parts], -1)
        x = x.astype(np.float64 if x.dtype.itemsize > 8 else x.dtype.newbyteorder("="), copy=False)
        if x.dtype.itemsize == 8:
            # Bin numbers fit any type, so 64-bit data need not be rounded first.
            return in_float64(lambda x: _bin_numbers(x, bins, binning), x)
    return _bin_numbers(x, bins, binning)
