"""Small array helpers."""

import dataclasses
import functools

import jax.numpy as jnp
from jax import Array, lax

from tropical.internal import exponent_to_reach, power_of_two

static = functools.partial(dataclasses.field, metadata={"static": True})
# By default accelerators multiply in low precision, which would move thresholds and distances.
dot = functools.partial(jnp.matmul, precision="highest")


def row_norms(rows: Array) -> Array:
    """The norms along the last axis, which stays. No square overflows or vanishes on the way."""
    scale = unit_scale(jnp.abs(rows).max(-1, keepdims=True))
    squares = ((rows * scale) ** 2).sum(-1, keepdims=True)
    return jnp.where(squares == 0, 0, jnp.sqrt(jnp.where(squares == 0, 1, squares))) / scale


def unit_rows(rows: Array) -> tuple[Array, Array]:
    """The rows at unit norm, and what they were divided by. A row of zeros stays."""
    norms = row_norms(rows)
    norms = jnp.where(norms == 0, 1, norms)
    return rows / norms, norms


def unit_scale(size: Array) -> Array:
    """The power of two that brings `size` near 1. Multiplying by it rounds nothing. For 0 it is 1."""
    return power_of_two(exponent_to_reach(lax.stop_gradient(size), 0), size)


def flatten(planes: Array) -> Array:
    """(..., h, w, k) to (..., h w k)."""
    return lax.collapse(planes, planes.ndim - 3)
