"""The rate at which each node advances under x ← a ⊗ x."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._graphs.batches import checked_call
from tropical._graphs.graph import Graph
from tropical._graphs.rates import cycle_time_of_graph
from tropical._policies import policy
from tropical._policies.solver import Solution, solve
from tropical._spectral.bias import Bias, sharpen
from tropical.internal import ArrayLike, Implementation, as_square, batched, check_implementation, nearly_equal, repeat


class CycleTime(NamedTuple):
    """For large k, `a ⊗ (bias + k rates) = bias + (k + 1) rates`. Both are −∞ at nodes that reach no cycle."""

    rates: Float[Array, "*batch n"]
    bias: Float[Array, "*batch n"]


def _reconcile(a: Array, solution: Solution, bias: Array) -> Array:
    """The bias, raised where a node has an arc to one that is slower only by rounding, so that this arc cannot win."""
    rates, equal = solution.rates, solution.share_rate()
    barely_slower = nearly_equal(rates[:, None], rates[None, :]) & ~equal & (a > -jnp.inf)

    def lift_more(_: Array, lift: Array) -> tuple[Array, Array]:
        lifted = bias + lift
        excess = jnp.where(barely_slower, (a - rates[:, None]) + (lifted[None, :] - lifted[:, None]), 0).max(1)
        needed = jnp.where(equal, excess[None, :], 0).max(1)
        # A smaller lift could cancel a huge entry, and leave only its rounding error.
        least_lift = 2 * jnp.where(equal, jnp.abs(bias)[None, :], 0).max(1)
        higher = jnp.where(needed > 0, jnp.maximum(lift + needed, least_lift), lift)
        return higher, (higher > lift).any()

    return bias + repeat(lift_more, jnp.zeros_like(bias), barely_slower.any(), len(a))


def _change(change: Array, choice: Array, found: CycleTime) -> CycleTime:
    return CycleTime(*(jnp.where(jnp.isfinite(found.rates), x, 0) for x in policy.evaluate_linearly(change, choice)))


@jax.jit(static_argnames=("left", "implementation"))
@batched(2)
def _cycle_time(a: Array, *, left: bool, implementation: str) -> CycleTime:
    a = a.T if left else a
    solution, fixed = solve(a, implementation), lax.stop_gradient(a)
    rough = Bias(jnp.where(solution.rates == -jnp.inf, -jnp.inf, solution.bias), solution.choice, solution.leeway)
    bias, choice, _ = sharpen(fixed, solution, rough, implementation, normalise=False)
    return policy.at_fixed_choices(_change, a, choice, CycleTime(solution.rates, _reconcile(fixed, solution, bias)))


def cycle_time(a: ArrayLike | Graph, *, left: bool = False, implementation: Implementation = "auto") -> CycleTime:
    """For each node of (..., n, n), the largest mean of a cycle that it reaches, and its offset from that rate.

    `rates[i] + bias[i]` is the largest `a[i, j] + bias[j]` over the nodes j of the same rate. For a `Graph`, the rates
    are cycle ratios, and `bias[source] = max(weight − rate × transit + bias[target])`.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        left: Whether to follow x ← x ⊗ a instead, in which a node has the rate of the cycles that reach it.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.cycle_time([[3, -inf], [2, 4]]).rates.tolist()
        [3.0, 4.0]

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
    """
    if isinstance(a, Graph):
        return CycleTime(*checked_call(cycle_time_of_graph, a, implementation, left=bool(left)))
    a = as_square(a, allow_empty=False, answer=partial(cycle_time, left=left, implementation=implementation))
    check_implementation(implementation)
    return _cycle_time(a, left=bool(left), implementation=implementation)
