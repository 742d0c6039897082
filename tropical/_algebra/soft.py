"""The log-sum-exp product, a smooth upper bound on the max-plus product."""

import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._algebra.products import as_factors, matmul
from tropical._algebra.soft_terms import SUMS_AT_ONCE, in_one_pass, in_two_passes, relative_exp, row_by_row
from tropical.internal import (
    ArrayLike,
    Implementation,
    Numbers,
    Operand,
    anywhere,
    as_operand,
    as_terms,
    check_implementation,
    check_scalar,
    in_half_like,
    promote,
)

# For small matrices an ordinary product saves little time, and takes several times as long to compile.
_MOST_TERMS_IN_ONE_PASS, _MOST_TERMS_IN_TWO_PASSES = 12**3, 20**3
_FEW_TERMS = 2**15


def _finite_max(x: Array, axis: int) -> Array:
    return lax.stop_gradient(jnp.where(jnp.isfinite(x), x, -jnp.inf).max(axis, keepdims=True))


def _excess(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
    """How far the soft product lies above the `hard` one: from one ordinary product, where that is accurate."""
    finite, row_tops, column_tops = jnp.isfinite(hard), _finite_max(a, -1), _finite_max(b, -2)
    rows, columns = relative_exp(a - row_tops, temperature), relative_exp(b - column_tops, temperature)
    totals = jnp.where(finite, jnp.matmul(rows, columns, precision="highest"), 1)
    gap = jnp.where(finite, row_tops + column_tops - hard, 0)

    # A total underflows where the winning sum is far below its row's and its column's maxima.
    underflows = (totals < float(jnp.finfo(a.dtype).max) ** -0.25) | ~jnp.isfinite(gap)
    # A total's rounding is multiplied by the temperature, which drowns a lone term that is much smaller than that.
    size = jnp.abs(row_tops) + jnp.abs(column_tops) + gap
    drowns = (gap > 0) & (totals < 1.5) & (size < temperature / 64)
    return lax.cond(
        anywhere(underflows | drowns),
        lambda: row_by_row(a, b, hard, temperature),
        lambda: gap + temperature * jnp.log(totals),
    )


def usable_temperature(temperature: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """One to compute with, and whether the given one was valid."""
    valid = (temperature > 0) & (temperature.astype(dtype) < jnp.inf)
    # Colder than this, the temperature's products with a gradient would underflow.
    coldest = 2**16 * float(jnp.finfo(dtype).tiny)
    return jnp.where(valid, jnp.maximum(temperature.astype(dtype), coldest), 1), valid


@jax.jit(static_argnums=3)
def soft_product(a: Array, b: Array, temperature: Array, implementation: Implementation) -> Array:
    """`soft_matmul` of checked arguments."""
    a, b = promote(a, b)
    temperature, valid = usable_temperature(temperature, a.dtype)
    a, b = (x.reshape((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape) for x in (a, b))
    terms = a.shape[-2] * a.shape[-1] * b.shape[-1]
    in_all = terms * math.prod(np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
    if 0 < terms <= _MOST_TERMS_IN_TWO_PASSES and in_all <= SUMS_AT_ONCE:
        is_tiny = terms <= _MOST_TERMS_IN_ONE_PASS or in_all <= _FEW_TERMS
        soft = (in_one_pass if is_tiny else in_two_passes)(a, b, temperature)
    else:
        soft = hard = lax.stop_gradient(matmul(*map(lax.stop_gradient, (a, b)), implementation=implementation))
        if a.size and b.size:
            soft = hard + _excess(a, b, hard, temperature)
    return soft * jnp.where(valid, jnp.ones_like(temperature), jnp.nan)


def with_temperature(operands: Sequence[Operand], temperature: ArrayLike, no_arc: float = -np.inf) -> list[Numbers]:
    """The weights of the operands, and then the checked temperature."""
    check_scalar(temperature, "temperature", positive=True)
    if np.ndim(temperature):
        raise ValueError(f"temperature must be a scalar, got shape {np.shape(temperature)}. Use vmap for several.")
    if not isinstance(temperature, jax.core.Tracer):
        temperature = np.asarray(temperature, np.float64)
    *terms, rounded = as_terms(*operands, as_operand(temperature, "temperature", no_arc=()), no_arc=no_arc)
    if not isinstance(rounded, jax.core.Tracer):
        rounded = np.maximum(rounded, np.finfo(rounded.dtype).tiny)  # rounding may have made it 0
    return [*terms, rounded]


def soft_matmul(
    a: ArrayLike, b: ArrayLike, temperature: ArrayLike = 1.0, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch m n"]:
    """`c[i, j] = T log Σ_k exp((a[i, k] + b[k, j]) / T)`, which exceeds `matmul` by at most T log k.

    It is differentiable to any order in all three arguments, and needs O(mk + kn + mn) memory.

    Args:
        a: The left factor, (..., m, k).
        b: The right factor, (..., k, n).
        temperature: T, a scalar above 0.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> round(float(tropical.soft_matmul([[0, 0]], [[0], [0]], temperature=1.0)[0, 0]), 4)
        0.6931
    """
    check_implementation(implementation)
    left, right, temperature = with_temperature(as_factors(a, b), temperature)
    return in_half_like(soft_product(left, right, temperature, implementation), a, b)
