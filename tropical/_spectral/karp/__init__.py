"""The largest cycle mean by Karp's theorem, in O(n³).

Weights are scaled so that no walk exceeds the whole numbers that a float holds, and rounded down to a fine grid. All
sums of the definition are then exact. If huge weights make the grid too coarse for the others, we solve again without
them. Each pass gives a lower bound, and the largest of those is the answer.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tropical._policies.howard import NEGLIGIBLE, SCALE_STEP
from tropical._spectral.karp.definition import grid_of, mean_at_one_scale, scale_for
from tropical.internal import Operation

MOST_NODES_ON_CHIP = 128  # the largest matrix that the GPU kernel takes

_KARP = Operation(mean_at_one_scale, (2, 0), gpu_kernel=f"{__name__}.gpu")


class _Descent(NamedTuple):
    limit: Array  # the next pass leaves out the arcs of larger |weight|
    mean: Array
    unfinished: Array


def karp(a: Array, implementation: str) -> Array:
    info = jnp.finfo(a.dtype)

    def solve_at_one_scale(state: _Descent) -> _Descent:
        # A finished matrix waits for the others of its batch. Without arcs, it costs the kernel next to nothing.
        limit = jnp.where(state.unfinished, state.limit, -1)
        found, largest, is_rounded = _KARP(a, limit, implementation=implementation)
        mean = jnp.maximum(state.mean, found)
        is_coarse = grid_of(a) > NEGLIGIBLE * float(info.eps) * jnp.abs(mean) * scale_for(largest, len(a))
        return _Descent(largest / SCALE_STEP, mean, is_coarse & is_rounded)

    first = _Descent(jnp.full_like(a[0, 0], info.max), jnp.full_like(a[0, 0], -jnp.inf), jnp.ones_like(a[0, 0], bool))
    return lax.while_loop(lambda state: state.unfinished, solve_at_one_scale, first).mean
