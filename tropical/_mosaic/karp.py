"""Karp's recurrence with the matrix in registers and the table of walks in shared memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
from jax import Array, lax

from tropical import _wide as wide
from tropical._arrays import safe_scale
from tropical._karp import MOST_NODES_ON_CHIP, lengthen

_LAYOUT: Any = plgpu.Layout.WGMMA
_ROWS = 64  # the layout holds multiples of this


def supports(a: Any) -> bool:
    return a.shape[1] <= MOST_NODES_ON_CHIP


def _node_means(a: Array, n: int) -> Array:
    """For each node, the inner minimum of Karp's formula. `a` is padded to whole tiles."""
    side = a.shape[1]

    def spread(x: Array, axis: int) -> Array:
        return plgpu.layout_cast(lax.broadcast_in_dim(x, (side, side), (axis,)), _LAYOUT)

    def kernel(matrices: Any, out: Any, high: Any, low: Any) -> None:
        z = lax.axis_index("matrix")
        matrix = plgpu.load(matrices.at[z], layout=_LAYOUT, optimized=False)

        def walks(k: Any, axis: int) -> wide.Wide:
            return wide.Wide(
                *(plgpu.load(x.at[k], layout=_LAYOUT.reduce(1 - axis), optimized=False) for x in (high, low))
            )

        def step(k: Array, _: None) -> None:
            high[k + 1], low[k + 1] = lengthen(matrix, walks(k, 1), spread)

        def fold(k: Array, least: Array) -> Array:
            earlier = walks(k, 0)
            return jnp.minimum(
                least, ((last.high - earlier.high) + (last.low - earlier.low)) / (n - k).astype(jnp.float32)
            )

        high[0] = low[0] = plgpu.layout_cast(jnp.zeros(side, jnp.float32), _LAYOUT.reduce(1))
        lax.fori_loop(0, n, step, None)
        last = walks(n, 0)
        least = lax.fori_loop(0, n, fold, plgpu.layout_cast(jnp.full(side, jnp.inf, jnp.float32), _LAYOUT.reduce(1)))
        out[z] = jnp.where(last.high > -jnp.inf, least, last.high)

    return plgpu.kernel(
        kernel,
        out_type=jax.ShapeDtypeStruct(a.shape[:2], jnp.float32),
        grid=(len(a),),
        grid_names=("matrix",),
        scratch_types=[plgpu.SMEM((n + 1, side), jnp.float32)] * 2,
        compiler_params=plgpu.CompilerParams(lowering_semantics=plgpu.LoweringSemantics.Lane),
    )(a)


def run(definition: Callable[..., Any], a: Array) -> tuple[Array]:
    n, scale = a.shape[1], jax.vmap(safe_scale)(a)
    padded = jnp.pad(a * scale[:, None, None], ((0, 0), (0, -n % _ROWS), (0, -n % _ROWS)), constant_values=-jnp.inf)
    return (jnp.where((a < jnp.inf).all((1, 2)), _node_means(padded, n).max(1) / scale, jnp.nan),)
