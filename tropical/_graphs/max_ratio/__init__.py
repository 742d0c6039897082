"""The operation behind the cycle ratios, and its derivative.

It gives a ratio in two parts: the least float that is not below it, and a low part ≤ 0. Their sum is not below it
either, and has about twice the digits.
"""

import functools
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from tropical._graphs.max_ratio.definition import largest_ratio
from tropical.internal import Operation, Shaped


def _results(
    source: Shaped, target: Shaped, weight: Shaped, transit: Shaped, n_nodes: int, ratio_only: bool
) -> list[jax.ShapeDtypeStruct]:
    part = jax.ShapeDtypeStruct((), weight.dtype)
    return [part, part, jax.ShapeDtypeStruct((0 if ratio_only else n_nodes,), jnp.int32)]


_MAX_RATIO = Operation(largest_ratio, (1, 1, 1, 1), f"{__name__}.cpu.kernel", results=_results)


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5, 6))
def max_ratio(
    source: Array, target: Array, weight: Array, transit: Array, n_nodes: int, ratio_only: bool, implementation: str
) -> tuple[Array, ...]:
    operands = source, target, weight, transit
    return tuple(_MAX_RATIO(*operands, n_nodes=n_nodes, ratio_only=ratio_only, implementation=implementation))


@max_ratio.defjvp
def _max_ratio_jvp(
    n_nodes: int, ratio_only: bool, implementation: str, primals: Sequence[Array], tangents: Sequence[Array]
) -> tuple[tuple[Array, ...], tuple[Array, ...]]:
    """The derivative of weight / transit around the best cycle."""
    (*_, transit), (*_, change_of_weight, change_of_transit) = primals, tangents
    ratio, low, arcs = max_ratio(*primals, n_nodes, False, implementation)
    finite = jnp.isfinite(ratio)

    def around_cycle(x: Array) -> Array:
        x = x.reshape((1,) * (arcs.ndim - x.ndim) + x.shape)
        return jnp.where((arcs >= 0) & finite[..., None], jnp.take_along_axis(x, jnp.maximum(arcs, 0), -1), 0).sum(-1)

    change = around_cycle(change_of_weight) - jnp.where(finite, ratio, 0) * around_cycle(change_of_transit)
    change /= jnp.where(finite, around_cycle(transit), 1)
    arcs = arcs[..., :0] if ratio_only else arcs
    return (ratio, low, arcs), (change, jnp.zeros_like(low), jax.custom_derivatives.zero_from_primal(arcs))
