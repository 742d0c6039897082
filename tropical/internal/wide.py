"""Numbers held as the sum of two floats, for twice the precision on devices without float64.

Path weights grow with the number of nodes, while cycle means have to be right to a few units in the last place
of one weight. Values are finite unless a function says otherwise.

The exact sum and product are those of T. J. Dekker, "A floating-point technique for extending the available
precision", Numerische Mathematik 18 (1971).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tropical.internal._arrays import binary_exponent, power_of_two

COARSE_GRID = 8  # `coarsen` rounds up to multiples of this many eps² of a number's leading bit


class Wide(NamedTuple):
    high: Array
    low: Array


def widen(x: Array) -> Wide:
    return Wide(x, jnp.zeros_like(x))


def exact_sum(x: Array, y: Array) -> Wide:
    high = x + y
    y_part = high - x
    return Wide(high, (x - (high - y_part)) + (y - y_part))


def add(x: Wide, y: Wide) -> Wide:
    high, low = exact_sum(x.high, y.high)
    return exact_sum(high, low + (x.low + y.low))


def plus(x: Wide, term: Array) -> Wide:
    """Here either may be infinite. It is NaN where −∞ meets +∞."""
    high, low = exact_sum(x.high, term)
    return where(jnp.isfinite(high), exact_sum(high, low + x.low), widen(high))


def subtract(x: Wide, y: Wide) -> Wide:
    return add(x, Wide(-y.high, -y.low))


def _halves(x: Array) -> tuple[Array, Array]:
    info = jnp.finfo(x.dtype)
    upper = lax.reduce_precision(x, info.nexp, (info.nmant - 1) // 2)
    return upper, x - upper


def multiply(x: Wide, y: Wide) -> Wide:
    # Dekker's product. Products of halves are exact, so it does not matter whether the compiler fuses them with a sum.
    (a, b), (c, d) = _halves(x.high), _halves(y.high)
    high, low = exact_sum(a * c, a * d + b * c)
    return exact_sum(high, (low + b * d) + (x.high * y.low + x.low * y.high))


def divide(x: Wide, y: Wide) -> Wide:
    """The low part is 0 if the quotient is a float, also on a device whose own division is a little off."""

    def shortfall(quotient: Array) -> Array:
        return subtract(x, multiply(widen(quotient), y)).high / y.high

    rough = x.high / y.high
    high = rough + shortfall(rough)
    return Wide(high, shortfall(high))


def greater(x: Wide, y: Wide) -> Array:
    return (x.high > y.high) | ((x.high == y.high) & (x.low > y.low))


def is_largest(x: Wide) -> Array:
    top = x.high == x.high.max()
    return top & (x.low == jnp.where(top, x.low, -jnp.inf).max())


def round_up(x: Wide) -> Array:
    """The least float that is not below x."""
    return jnp.where(x.low > 0, jnp.nextafter(x.high, jnp.full_like(x.high, jnp.inf)), x.high)


def coarsen(x: Wide) -> Wide:
    """x, rounded up by a few bits of its low part. Numbers that then differ still do after one more rounding."""
    grid = power_of_two(binary_exponent(x.high) - 1, x.high) * (COARSE_GRID * float(jnp.finfo(x.high.dtype).eps) ** 2)
    return where((x.low != 0) & (grid > 0), exact_sum(x.high, jnp.ceil(x.low / grid) * grid), x)


def take(x: Wide, indices: Array) -> Wide:
    return Wide(x.high[indices], x.low[indices])


def where(condition: Array, x: Wide, y: Wide) -> Wide:
    return Wide(jnp.where(condition, x.high, y.high), jnp.where(condition, x.low, y.low))
