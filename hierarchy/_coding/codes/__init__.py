"""The operation behind all sparse codes, and its implicit derivative."""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._coding.codes.definition import descend_coordinates
from hierarchy._coding.codes.linear import conjugate_gradients
from hierarchy._common.arrays import dot
from tropical.internal import Operation

_DESCEND = Operation(descend_coordinates, (2, 1, 1, 0), f"{__name__}.cpu", gpu_kernel=f"{__name__}.gpu")


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def solve_codes(
    gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int, implementation: str
) -> tuple[Array, Array]:
    """The codes of each row of `drive`, and the steps that they took."""
    codes, steps = _DESCEND(gram, drive, start, least_move, max_steps=max_steps, implementation=implementation)
    return codes, steps


@solve_codes.defjvp
def _codes_jvp(
    max_steps: int, implementation: str, primals: Sequence[Array], tangents: Sequence[Array]
) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
    """On its support a code solves gram s = drive, so its change solves the same system."""
    codes, steps = solve_codes(*primals, max_steps, implementation)
    # Under shard_map, the solver's matrix has to count as varying between devices, as the codes do.
    gram, eps = primals[0] + jnp.zeros_like(codes, shape=()), float(jnp.finfo(codes.dtype).eps)

    def solve(active: Array, push: Array) -> Array:
        def apply(x: Array) -> Array:
            return jnp.where(active, dot(jnp.where(active, x, 0), gram) + 8 * eps * x, x)

        return lax.custom_linear_solve(apply, jnp.where(active, push, 0), conjugate_gradients, symmetric=True)

    change_of_gram, change_of_drive, *_ = tangents
    change = jax.vmap(solve)(codes > 0, change_of_drive - dot(codes, change_of_gram))
    return (codes, steps), (change, jax.custom_derivatives.zero_from_primal(steps))
