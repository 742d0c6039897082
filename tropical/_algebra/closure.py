"""a* and a⁺: the heaviest walks, and which of them a positive cycle makes unbounded."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._algebra.products import matmul
from tropical._algebra.walks import (
    FORGIVEN,
    careful_walks,
    change_of_walks,
    discounted,
    has_cancelling_cycle,
    heaviest_walks,
)
from tropical._graphs.leaders import leaders
from tropical._policies.policy import at_fixed_choices
from tropical._policies.solver import solve
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_square,
    as_tolerance,
    batched,
    check_implementation,
    negated,
    with_tolerance,
)


def _careful_closure(a: Array, tolerance: Array | None, implementation: Implementation) -> tuple[Array, Array]:
    """a*, and what has to leave each arc so that the cycles within `tolerance` become zero."""
    leader = leaders(a, implementation)
    together = leader[:, None] == leader[None, :]
    inside = jnp.where(together & (a < jnp.inf), a, -jnp.inf)
    means = solve(discounted(inside, FORGIVEN) if tolerance is None else inside, implementation).rates
    infinite = (together & (a == jnp.inf)).any(1)
    positive = (means > (0 if tolerance is None else tolerance)) | (together & infinite[None, :]).any(1)
    excess = jnp.where(together & ((means > 0) & ~positive)[:, None], means[:, None], 0)

    # Every nonempty path that touches a class with a positive cycle takes one of these arcs, so they can weigh +∞.
    unbounded = (positive[:, None] | positive[None, :]) & (a > -jnp.inf)
    walks = careful_walks(jnp.where(unbounded, jnp.inf, a - excess), implementation)
    return jnp.where(jnp.isnan(means).any(), jnp.nan, jnp.where(jnp.diag(positive), jnp.inf, walks)), excess


@jax.jit(static_argnames=("implementation", "strict"))
@batched(2, 0)
def _closure(a: Array, tolerance: Array | None, *, implementation: Implementation, strict: bool) -> Array:
    """a⁺ if `strict`, otherwise a*."""
    if len(a) == 0:
        return a
    a = with_tolerance(a, tolerance)
    fixed = lax.stop_gradient(a)
    quick = heaviest_walks(fixed, implementation)
    cancels = has_cancelling_cycle(fixed, quick)

    def with_care() -> tuple[Array, Array | None]:
        walks, excess = _careful_closure(fixed, tolerance, implementation)
        return jnp.where(cancels, walks, quick), None if tolerance is None else excess

    walks, excess = lax.cond(
        anywhere(cancels), with_care, lambda: (quick, None if tolerance is None else jnp.zeros_like(quick))
    )
    a = a if excess is None else a - excess
    walks = jnp.where(jnp.isnan(a).any(), jnp.nan, walks)
    walks = at_fixed_choices(partial(change_of_walks, implementation), a, lax.stop_gradient(a), walks)
    if not strict:
        return walks
    returns = matmul(a[:, None, :], walks.T[:, :, None], implementation=implementation)[:, 0]
    return jnp.where(jnp.eye(len(a), dtype=bool), jnp.where((returns > 0) & (returns < jnp.inf), 0, returns), walks)


@jax.jit(static_argnums=2)
def _lightest_walks(a: Array, tolerance: Array | None, implementation: Implementation) -> Array:
    return negated(_closure(-a, tolerance, implementation=implementation, strict=False))


def star(
    a: ArrayLike, *, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> Float[Array, "*batch n n"]:
    """a* = I ⊕ a ⊕ a² ⊕ …: the heaviest path from i to j, perhaps empty, in O(n³ log n).

    It is +∞ exactly where a path can pass a positive cycle. By default a cycle is forgiven 4 eps of its own mean
    |weight|, so `star(a - cycle_mean(a))` is finite.

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        tolerance: A cycle whose mean is at most this counts as zero. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.star([[-1, 2], [-inf, -inf]]).tolist()
        [[0.0, 2.0], [-inf, 0.0]]

    References:
        R. W. Floyd, "Algorithm 97: Shortest path" (1962).
    """
    a = as_square(a, answer=partial(star, tolerance=tolerance, implementation=implementation))
    check_implementation(implementation)
    return _closure(a, as_tolerance(tolerance, a), implementation=implementation, strict=False)


def plus(
    a: ArrayLike, *, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> Float[Array, "*batch n n"]:
    """a⁺ = a ⊗ a*: like `star`, for paths of at least one arc.

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        tolerance: A cycle whose mean is at most this counts as zero. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.plus([[-1, 2], [-inf, -inf]]).tolist()
        [[-1.0, 2.0], [-inf, -inf]]

    References:
        R. W. Floyd, "Algorithm 97: Shortest path" (1962).
    """
    a = as_square(a, answer=partial(plus, tolerance=tolerance, implementation=implementation))
    check_implementation(implementation)
    return _closure(a, as_tolerance(tolerance, a), implementation=implementation, strict=True)


def minplus_star(
    a: ArrayLike, *, tolerance: ArrayLike | None = None, implementation: Implementation = "auto"
) -> Float[Array, "*batch n n"]:
    """`−star(−a)`: the lightest path from i to j, perhaps empty. It is −∞ where a path can pass a negative cycle.

    Args:
        a: Weights (..., n, n), with +∞ for no arc.
        tolerance: A cycle whose mean is at most this far below 0 counts as zero. A scalar, or one for each matrix.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.minplus_star([[inf, 2, 9], [inf, inf, 3], [inf, inf, inf]])[0].tolist()
        [0.0, 2.0, 5.0]

    References:
        R. W. Floyd, "Algorithm 97: Shortest path" (1962).
    """
    a = as_square(a, no_arc=jnp.inf, answer=partial(minplus_star, tolerance=tolerance, implementation=implementation))
    check_implementation(implementation)
    return _lightest_walks(a, as_tolerance(tolerance, a), implementation)
