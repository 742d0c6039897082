"""The heaviest paths between all pairs of nodes: a* and a⁺."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical import _policy as policy
from tropical._arrays import anywhere, doublings, largest_magnitude
from tropical._batches import for_each_matrix
from tropical._classes import compose
from tropical._inputs import ArrayLike, as_square
from tropical._operation import Implementation
from tropical._product import matmul
from tropical._solver import solve

# By default a cycle counts as zero only if its mean is also below this share of its own arcs' size.
_LARGEST_FORGIVEN_SHARE = 2.0**-7
_BLOCK = 192


def _with_empty_paths(walks: Array) -> Array:
    return jnp.where(jnp.eye(len(walks), dtype=bool), 0, walks)


def _square(walks: Array, implementation: Any) -> Array:
    longer = matmul(walks, walks, implementation=implementation)
    return _with_empty_paths(jnp.where(longer > walks, longer, walks))


def _eliminate_blocks(a: Array, implementation: Any) -> Array:
    """Floyd-Warshall, a block of nodes at a time, in O(n³). A positive cycle shows on the diagonal."""
    n = len(a)
    blocks = -(-n // _BLOCK)
    size = -(-n // blocks)

    def eliminate(block: Array, walks: Array) -> Array:
        # The last block may overlap the one before, which does no harm.
        rows, columns = (lax.dynamic_slice_in_dim(walks, block * size, size, axis) for axis in (0, 1))
        inside = _repeated_squares(
            _with_empty_paths(lax.dynamic_slice_in_dim(rows, block * size, size, 1)), True, implementation
        )
        through = matmul(matmul(columns, inside, implementation=implementation), rows, implementation=implementation)
        return jnp.where(through > walks, through, walks)

    return lax.fori_loop(0, blocks, eliminate, _with_empty_paths(a))


def _repeated_squares(walks: Array, needed: Any, implementation: str) -> Array:
    eps = jnp.finfo(walks.dtype).eps

    def square(state: Any) -> Any:
        rounds, walks, _ = state
        longer = _square(walks, implementation)
        return rounds + 1, longer, (longer > walks * (1 + eps * jnp.sign(walks))).any()

    start = 0, walks, jnp.ones_like(walks[0, 0], bool) & needed
    return lax.while_loop(lambda state: state[2] & (state[0] < doublings(len(walks) - 1)), square, start)[1]


@functools.partial(jax.custom_jvp, nondiff_argnums=(1,))
def heaviest_walks(a: Array, implementation: str) -> Array:
    """a* where no positive cycle is on the way, and some finite weight where one is."""
    if len(a) <= _BLOCK:
        return _repeated_squares(_with_empty_paths(a), True, implementation)
    # Elimination goes around a positive cycle exponentially often, even one that only rounding made. Squaring does not.
    eliminated = _eliminate_blocks(a, implementation)
    spoiled = (jnp.diagonal(eliminated) > 0).any()
    return _repeated_squares(jnp.where(spoiled, _with_empty_paths(a), eliminated), spoiled, implementation)


@heaviest_walks.defjvp
def _heaviest_walks_jvp(implementation: str, primals: Any, tangents: Any) -> Any:
    def all_rounds(a: Array) -> Array:
        return lax.fori_loop(0, doublings(len(a) - 1), lambda _, x: _square(x, implementation), _with_empty_paths(a))

    return jax.jvp(all_rounds, primals, tangents)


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
