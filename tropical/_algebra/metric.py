"""The tropical metric, from two products."""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tropical._algebra.products import matmul
from tropical.internal import (
    ArrayLike,
    Implementation,
    as_operand,
    as_terms,
    check_batches,
    check_implementation,
    in_half_like,
    keeping_differences,
)


@jax.jit(static_argnums=2)
def _distance(x: Array, y: Array, implementation: Implementation) -> Array:
    # −∞ absorbs the +∞ of its negative, so a coordinate that both points lack does not count.
    above, below = (matmul(a, b.mT, implementation=implementation) for a, b in ((x, -y), (-x, y)))
    spread = jnp.where(jnp.minimum(above, below) == -jnp.inf, 0, above + below)
    return jnp.where(jnp.maximum(above, below) == jnp.inf, jnp.inf, spread)


def distance(
    x: ArrayLike, y: ArrayLike | None = None, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch m n"]:
    """The tropical distance between each two points: `max(x[i] − y[j]) − min(x[i] − y[j])`.

    It is Hilbert's projective metric in logarithms, so adding a number to all of a point's coordinates changes nothing.
    Two points are +∞ apart unless they are −∞ in the same coordinates. Neither it nor its gradient holds an (m, n, d)
    array.

    Args:
        x: Points (..., m, d).
        y: Points (..., n, d). By default, `x`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.distance([[0, 1, 5]], [[10, 11, 15], [0, 2, 3]]).tolist()
        [[0.0, 3.0]]
    """
    check_implementation(implementation)
    y = x if y is None else y
    points = as_operand(x, "x", "m, d"), as_operand(y, "y", "n, d")
    left, right = (own.shape for own in as_terms(*points))
    if left[-1] != right[-1]:
        raise ValueError(f"Expected shapes (..., m, d) and (..., n, d), got {left} and {right}.")
    check_batches(x=left[:-2], y=right[:-2])
    return in_half_like(keeping_differences(lambda x, y: _distance(x, y, implementation), *points), x, y)
