"""Karp's theorem for one matrix, in plain JAX. A walk's weight is held as a whole number and a fraction.

R. M. Karp, "A characterization of the minimum cycle mean in a digraph", Discrete Mathematics 23 (1978).
"""

import jax.numpy as jnp
from jax import Array, lax

from tropical.internal import doublings, exponent_to_reach, largest_magnitude, power_of_two, wide


def grid_of(like: Array) -> float:
    """The spacing at which sums of two fractions stay exact."""
    return 2 * float(jnp.finfo(like.dtype).eps)


def within(a: Array, limit: Array) -> Array:
    """Without the arcs of larger |weight|."""
    return jnp.where(jnp.abs(a) <= limit, a, -jnp.inf)


def scale_for(largest: Array, n: int) -> Array:
    """The power of two at which no walk of n arcs exceeds the whole numbers that a float holds."""
    return power_of_two(exponent_to_reach(largest, jnp.finfo(largest.dtype).nmant - doublings(n)), largest)


def on_grid(a: Array, scale: Array) -> Array:
    """The scaled weights, rounded down. A tiny negative weight does not become 0, even if scaling loses it."""
    exact = a * scale * (1 / grid_of(a))
    nearest = jnp.round(exact)  # Mosaic has no floor
    return jnp.where((nearest > exact) | ((nearest == 0) & (a < 0)), nearest - 1, nearest) * grid_of(a)


def _lengthen(a: Array, walks: wide.Wide) -> wide.Wide:
    """a ⊗ walks."""
    ahead = walks.high[None]
    rough = (a + ahead).max(1)
    exists = rough > -jnp.inf
    base = jnp.where(exists, jnp.round(rough), jnp.zeros_like(rough))
    rest = ((a + (ahead - base[:, None])) + walks.low[None]).max(1)
    return wide.where(exists, wide.Wide(base + jnp.round(rest), rest - jnp.round(rest)), wide.widen(rough))


def _mean_above(gain: wide.Wide, steps: Array, whole: Array) -> Array:
    """gain / steps − whole. It keeps the digits of the fraction if `whole` is a whole number near the quotient."""
    return ((gain.high - steps * whole) + gain.low) / steps


def largest_quotient(gain: wide.Wide, steps: Array) -> Array:
    """Rounded up. A gain that is not finite stands for a node that reaches no cycle."""
    means = wide.round_up(wide.divide(wide.exact_sum(*gain), wide.widen(steps)))
    return jnp.where(jnp.isfinite(gain.high), means, -jnp.inf).max(-1)


def _mean_on_grid(a: Array) -> Array:
    """`max_i min_k (D[n, i] − D[k, i]) / (n − k)`, where D[k, i] is the heaviest walk of k steps from i."""
    last, earlier = lax.scan(
        lambda walks, _: (_lengthen(a, walks), walks), wide.widen(jnp.zeros_like(a[0])), length=len(a)
    )
    gain = wide.Wide(last.high[None] - earlier.high, last.low[None] - earlier.low)
    steps = jnp.arange(len(a), 0, -1, dtype=a.dtype)[:, None]
    above = _mean_above(gain, steps, jnp.round((gain.high / steps).min(0, keepdims=True)))
    fewest = jnp.where(above == above.min(0, keepdims=True), steps, jnp.inf).min(0)
    least = wide.Wide(*(jnp.where(steps == fewest[None], part, -jnp.inf).max(0) for part in gain))
    return largest_quotient(least, fewest)


def mean_at_one_scale(a: Array, limit: Array) -> tuple[Array, Array, Array]:
    """Of the arcs within `limit`: the mean on the grid, the largest |weight|, and whether any weight was rounded.

    The mean is NaN if `a` holds NaN or +∞.
    """
    small = within(a, limit)
    largest = largest_magnitude(small)
    scale = scale_for(largest, len(a))
    rounded = on_grid(small, scale)
    mean = jnp.where((a < jnp.inf).all(), _mean_on_grid(rounded) / scale, jnp.nan)
    return mean, largest, (rounded / scale != small).any()
