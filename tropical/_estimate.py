"""Bounds on the cycle mean by power iteration."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical import _policy as policy
from tropical._batches import for_each_matrix
from tropical._inputs import ArrayLike, as_count, as_square
from tropical._operation import Implementation
from tropical._product import matmul, matmul_with_argmax


class Bounds(NamedTuple):
    """lower ≤ cycle mean ≤ upper."""

    lower: Float[Array, "*batch"]
    upper: Float[Array, "*batch"]


def _upper_bound(a: Array, steps: int, implementation: Implementation) -> tuple[Array, Array]:
    """Also returns the last iterates, as two columns."""
    eps = float(jnp.finfo(a.dtype).eps)
    # Column 0 is the power iteration itself. Column 1 moves only halfway at each step, which damps any period.
    stride = jnp.array([[1.0, 0.5]], a.dtype)

    def step(x: Array, _: None) -> tuple[Array, Any]:
        y = matmul(a, x, implementation=implementation)
        alive = y > -jnp.inf
        x, y = jnp.where(alive, x, 0), jnp.where(alive, y, 0)
        rounding = lax.stop_gradient(2 * eps * (jnp.abs(x) + jnp.abs(y)))
        # No cycle gains more in a step than the node that gains most, nor more in k steps than the heaviest walk.
        one_step = jnp.where(alive, y - x + rounding, -jnp.inf).max(0).min()
        moved = jnp.where(alive, (1 - stride) * x + stride * y, -jnp.inf)
        top = jnp.where(alive.any(0), moved.max(0), 0)
        return moved - top[None], (one_step, top[0], rounding[:, 0].max())

    counts = jnp.arange(1, steps + 1, dtype=a.dtype)
    x, (one_step, rises, rounding) = lax.scan(step, jnp.zeros_like(a[:, :1]) * stride, length=steps)
    # Summing the differences from the last rise keeps the sum, and so its rounding, small.
    heaviest = rises[-1] + jnp.cumsum(rises - rises[-1] + rounding) / counts
    uppers = jnp.minimum(one_step, heaviest + lax.stop_gradient(4 * eps * jnp.abs(rises).max()))
    return jnp.where(uppers.min() > -jnp.inf, uppers.min(), -jnp.inf), x


def _best_mean_of_policy(a: Array, choice: Array) -> Array:
    weight = lax.stop_gradient(policy.chosen_weights(a, choice))
    exact = policy.evaluate(policy.successors(choice), weight, (choice >= 0).astype(a.dtype)).rate.high
    linear = policy.evaluate_linearly(a, choice)[0][jnp.argmax(exact)]
    return exact.max() + jnp.where(exact.max() > -jnp.inf, linear - lax.stop_gradient(linear), 0)


def _bounds(a: Array, steps: int, implementation: Implementation) -> Bounds:
    upper, x = _upper_bound(a, steps, implementation)
    # The arcs that win the next step close real cycles, and none of those is above the best.
    winners = matmul_with_argmax(a, x, implementation=implementation).indices
    lower = jax.vmap(_best_mean_of_policy, (None, 1))(a, winners).max()
    return Bounds(*(jnp.where((a < jnp.inf).all(), bound, jnp.nan) for bound in (lower, upper)))


def estimate_cycle_mean(a: ArrayLike, steps: int, *, implementation: Implementation = "auto") -> Bounds:
    """Bounds on `cycle_mean(a)` from a static number of products with a vector, O(n²) each.

    They close in on periodic and reducible matrices too. `lower` is the mean of a real cycle, or −∞ before
    one is found.

    >>> bounds = tropical.estimate_cycle_mean([[-inf, 7], [2, -inf]], steps=10)
    >>> float(bounds.lower), round(float(bounds.upper), 4)
    (4.5, 4.5)
    """
    a, steps = as_square(a, allow_empty=False), as_count(steps, "steps", 1)
    return for_each_matrix(_bounds, a, steps=steps, implementation=implementation)
