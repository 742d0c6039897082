"""a* and a⁺: the heaviest walks, and which of them a positive cycle makes unbounded."""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical import _policy as policy
from tropical._arrays import anywhere, largest_magnitude
from tropical._batches import for_each_matrix
from tropical._classes import compose
from tropical._inputs import ArrayLike, as_square
from tropical._operation import Implementation
from tropical._product import matmul
from tropical._solver import solve
from tropical._walks import heaviest_walks

# By default a cycle counts as zero only if its mean is also below this share of its own arcs' size.
_LARGEST_FORGIVEN_SHARE = 2.0**-7


def _class_means(a: Array, together: Array, tolerance: Array | None, implementation: str) -> tuple[Array, Array]:
    """The largest cycle mean in each node's class, and whether it is above the tolerance."""
    inside = jnp.where(together, a, -jnp.inf)
    solution = solve(jnp.where(inside < jnp.inf, inside, 0), implementation)
    if tolerance is None:
        cycle_size, _ = policy.evaluate_linearly(jnp.abs(a), solution.choice)
        tolerance = jnp.minimum(4 * jnp.finfo(a.dtype).eps * largest_magnitude(a), _LARGEST_FORGIVEN_SHARE * cycle_size)
    return solution.rates, (solution.rates > tolerance) | (inside == jnp.inf).any(1)


def _closure(a: Array, tolerance: Array | None, implementation: Any, strict: bool) -> Array:
    """a⁺ if `strict`, otherwise a*."""
    if len(a) == 0:
        return a
    walks, fixed = heaviest_walks(a, implementation), lax.stop_gradient(a)
    reach = walks > -jnp.inf
    means, positive = lax.cond(
        anywhere(fixed > 0),
        lambda: _class_means(fixed, reach & reach.T, tolerance, implementation),
        lambda: (jnp.zeros_like(fixed[0]), jnp.zeros_like(reach[0])),
    )
    if tolerance is not None:
        # Walks have gone around the forgiven cycles up to n times. Under the default, that is within rounding.
        a -= jnp.where(reach & reach.T & (means > 0)[:, None], means[:, None], 0)
        walks = heaviest_walks(a, implementation)
    if strict:
        returns = matmul(a[:, None, :], walks.T[:, :, None], implementation=implementation)[:, 0]
        walks = jnp.where(jnp.eye(len(a), dtype=bool), jnp.where(returns > 0, 0, returns), walks)
    unbounded = lax.cond(anywhere(positive), lambda: compose(reach & positive[None, :], reach), lambda: reach & False)
    failed = jnp.isnan(a).any() | jnp.isnan(means).any()
    walks = jnp.where(jnp.isfinite(walks), walks, lax.stop_gradient(walks))
    return jnp.where(failed, jnp.nan, jnp.where(unbounded, jnp.inf, walks))


def star(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> Float[Array, "*batch n n"]:
    """a* = I ⊕ a ⊕ a² ⊕ …: the heaviest path from i to j, perhaps empty, in O(n³ log n).

    It is +∞ exactly where a path can pass a positive cycle. A cycle whose mean is at most `tolerance` counts as
    zero. The default covers rounding in `a`: 4 eps × its largest finite |weight|, but no more than 1/128 of the
    cycle's own mean |weight|.

    >>> tropical.star([[-1, 2], [-inf, -inf]]).tolist()
    [[0.0, 2.0], [-inf, 0.0]]
    """
    return for_each_matrix(_closure, as_square(a), tolerance, implementation=implementation, strict=False)


def plus(
    a: ArrayLike, *, tolerance: ArrayLike = None, implementation: Implementation = "auto"
) -> Float[Array, "*batch n n"]:
    """a⁺ = a ⊗ a*: like `star`, for paths of at least one arc.

    >>> tropical.plus([[-1, 2], [-inf, -inf]]).tolist()
    [[-1.0, 2.0], [-inf, -inf]]
    """
    return for_each_matrix(_closure, as_square(a), tolerance, implementation=implementation, strict=True)
