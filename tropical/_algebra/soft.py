"""The log-sum-exp product, a smooth upper bound on the max-plus product."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._algebra.product.definition import times
from tropical._algebra.products import as_factors, matmul
from tropical.internal import (
    SHARED,
    ArrayLike,
    Implementation,
    Numbers,
    Operand,
    anywhere,
    as_operand,
    as_terms,
    batched,
    check_implementation,
    check_scalar,
    in_half_like,
    promote,
    wide,
)

_SUMS_AT_ONCE = 2**21
# For small matrices an ordinary product saves little time, and takes several times as long to compile.
_MOST_TERMS_IN_ONE_PASS, _MOST_TERMS_IN_TWO_PASSES = 12**3, 20**3
_FEW_TERMS = 2**15
_MOST_LOST = 30  # in temperatures


def _in_units(x: Array, temperature: Array) -> Array:
    """x / temperature, without the square of the temperature in its derivative, where it would overflow."""
    unit = lax.stop_gradient(temperature)
    return x * (1 / unit) * (1 / (temperature / unit))


def relative_exp(excess: Array, temperature: Array) -> Array:
    """exp(excess / temperature), and 0 with no gradient where it underflows or is not finite."""
    counts = jnp.abs(excess * (1 / temperature)) < -math.log(jnp.finfo(excess.dtype).tiny)
    return jnp.where(counts, jnp.exp(_in_units(jnp.where(counts, excess, 0), temperature)), 0)


def _sums(a: Array, b: Array) -> tuple[Array, Array]:
    """All m × k × n, and what rounding took from them. Far from zero, that decides their shares."""
    a, b = a[..., None], b[..., None, :, :]
    return times(a, b), lax.stop_gradient(wide.exact_sum(a, b).low)


def _term_by_term(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
    """How far the soft product lies above the `hard` one."""
    (sums, lost), most = _sums(a, b), _MOST_LOST * lax.stop_gradient(temperature)
    totals = relative_exp((sums - hard[..., None, :]) + lax.clamp(-most, lost, most), temperature).sum(-2)
    return temperature * jnp.log(jnp.where(totals > 0, totals, 1))


def _row_by_row(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
    rows_at_once = max(1, _SUMS_AT_ONCE // (hard.size // hard.shape[-2] * a.shape[-1]))

    @batched(2, 2, 2, SHARED)
    def product(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
        @jax.checkpoint  # the gradient would otherwise keep all m × k × n terms
        def row(rows: tuple[Array, Array]) -> Array:
            return _term_by_term(rows[0][None], b, rows[1][None], temperature)[0]

        return lax.map(row, (a, hard), batch_size=rows_at_once)

    return product(a, b, hard, temperature)


def _in_two_passes(a: Array, b: Array, temperature: Array) -> Array:
    hard = _sums(lax.stop_gradient(a), lax.stop_gradient(b))[0].max(-2)
    return hard + _term_by_term(a, b, hard, temperature)


class _Partial(NamedTuple):
    """Some terms: the largest, what rounding took from it, and their sum relative to it."""

    top: Array
    lost: Array
    total: Array
    coldness: Array  # 1 / T, since a reduction can see nothing but its operands


def _join(x: _Partial, y: _Partial) -> _Partial:
    lead, coldness = (x.top - y.top) + (x.lost - y.lost), lax.max(x.coldness, y.coldness)
    ahead, share = (lead > 0) | (y.top == -np.inf), lax.exp(-abs(lead) * coldness)
    share = lax.select(share > 0, share, lax.full_like(share, 0))
    total = lax.select(ahead, x.total + share * y.total, y.total + share * x.total)
    return _Partial(lax.max(x.top, y.top), lax.select(ahead, x.lost, y.lost), total, coldness)


@jax.custom_jvp
def _in_one_pass(a: Array, b: Array, temperature: Array) -> Array:
    """A single reduction, which XLA compiles quickly but does not vectorise."""
    sums, lost = _sums(a, b)
    terms = _Partial(sums, lost, lax.full_like(sums, 1), lax.full_like(sums, 1 / temperature))
    found = lax.reduce(terms, _Partial(*np.array([-np.inf, 0, 0, 0], a.dtype)), _join, (sums.ndim - 2,))
    return found.top + temperature * jnp.log(jnp.maximum(found.total, 1))


_in_one_pass.defjvp(functools.partial(jax.jvp, _in_two_passes))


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
        lambda: _row_by_row(a, b, hard, temperature),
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
    if 0 < terms <= _MOST_TERMS_IN_TWO_PASSES and in_all <= _SUMS_AT_ONCE:
        is_tiny = terms <= _MOST_TERMS_IN_ONE_PASS or in_all <= _FEW_TERMS
        soft = (_in_one_pass if is_tiny else _in_two_passes)(a, b, temperature)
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
