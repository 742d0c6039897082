"""The operation behind dilation and erosion: when its kernel runs, and its derivative through the winning tap."""

import functools
import math

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._algebra.product.gradient import change_of_winners
from tropical._algebra.window.definition import best_in_windows
from tropical.internal import Operation

_FEWEST_SUMS_FOR_KERNEL = 2**14
_Found = tuple[Array, Array]


def _suits_kernel(x: tuple[int, ...], weights: tuple[int, ...]) -> bool:
    return max(x[0], weights[0]) * x[2] * x[3] * math.prod(weights[1:]) >= _FEWEST_SUMS_FOR_KERNEL


_WINDOWS = Operation(best_in_windows, (3, 4), f"{__name__}.cpu", _suits_kernel)


@functools.partial(jax.custom_jvp, nondiff_argnums=(2, 3))
def slide(x: Array, weights: Array, with_argmax: bool, implementation: str) -> _Found:
    """`best_in_windows` of a batch of planes, with one set of weights."""
    values, taps = _WINDOWS(x, weights, with_argmax=with_argmax, implementation=implementation)
    return values, taps


def _places(taps: Array, x: tuple[int, ...], weights: tuple[int, ...]) -> Array:
    """The cell that each tap reads, counted through all planes."""
    (height, width), (rows, columns) = x[-2:], weights[-2:]
    row, column = (lax.broadcasted_iota(jnp.int32, taps.shape, taps.ndim + axis) for axis in (-2, -1))
    rows_before = lax.div(taps, jnp.int32(columns))
    plane = lax.div(rows_before, jnp.int32(rows))
    return (plane * (height - rows) + rows_before + row) * width + taps - rows_before * columns + column


@slide.defjvp
def _slide_jvp(with_argmax: bool, implementation: str, given: _Found, changes: _Found) -> tuple[_Found, _Found]:
    (x, weights), (values, taps) = given, slide(*given, True, implementation)
    change = jnp.zeros_like(values)
    winners = _places(taps, x.shape, weights.shape)[..., None, :, :, :], taps[..., None, :, :]
    for operand, tangent, indices in zip((x[..., None, :, :, :], weights), changes, winners, strict=True):
        flat, indices = lax.collapse(operand, operand.ndim - 3), lax.collapse(indices, indices.ndim - 3)
        change += change_of_winners(flat, tangent.reshape(flat.shape), indices, 1, implementation).reshape(values.shape)
    taps = taps if with_argmax else taps[..., :0, :0, :0]
    return (values, taps), (jnp.where(jnp.isfinite(values), change, 0), jax.custom_derivatives.zero_from_primal(taps))
