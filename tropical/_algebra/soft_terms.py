"""The soft product term by term: exact at any temperature, at the price of an exponential for each of its sums."""

import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tropical._algebra.product.definition import times
from tropical.internal import SHARED, batched, wide

SUMS_AT_ONCE = 2**21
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


def row_by_row(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
    """The same in bounded memory."""
    rows_at_once = max(1, SUMS_AT_ONCE // (hard.size // hard.shape[-2] * a.shape[-1]))

    @batched(2, 2, 2, SHARED)
    def product(a: Array, b: Array, hard: Array, temperature: Array) -> Array:
        @jax.checkpoint  # the gradient would otherwise keep all m × k × n terms
        def row(rows: tuple[Array, Array]) -> Array:
            return _term_by_term(rows[0][None], b, rows[1][None], temperature)[0]

        return lax.map(row, (a, hard), batch_size=rows_at_once)

    return product(a, b, hard, temperature)


def in_two_passes(a: Array, b: Array, temperature: Array) -> Array:
    """The whole soft product, for one whose terms all fit in memory."""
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
def in_one_pass(a: Array, b: Array, temperature: Array) -> Array:
    """A single reduction, which XLA compiles quickly but does not vectorise."""
    sums, lost = _sums(a, b)
    terms = _Partial(sums, lost, lax.full_like(sums, 1), lax.full_like(sums, 1 / temperature))
    found = lax.reduce(terms, _Partial(*np.array([-np.inf, 0, 0, 0], a.dtype)), _join, (sums.ndim - 2,))
    return found.top + temperature * jnp.log(jnp.maximum(found.total, 1))


in_one_pass.defjvp(functools.partial(jax.jvp, in_two_passes))
