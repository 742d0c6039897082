"""Fits a max-plus product to a matrix by least squares, through a soft product that cools."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical.internal import in_parts

# In units of the residuals at the start. Which term wins where is settled while it is warm.
_TEMPERATURES = np.r_[np.geomspace(1, 0.2, 40), np.geomspace(0.2, 0.01, 40), np.geomspace(0.01, 1e-5, 15)]
_MOMENTUM = 0.6
_FULL_PRIOR_RANK = 3  # more terms each win less, and the full prior would flatten them
_FULL_PRIOR_TEMPERATURE = 0.1  # in the cold, it would lift entries that win nowhere until they spoil the fit
_LEAST_SHARE = 1e-3  # keeps an entry still that wins nowhere
_LEAST_EXPONENT = -30  # below it, shares would only slow the arithmetic down
_TERMS_AT_ONCE = 2**17


class Factors(NamedTuple):
    """`matmul(left, right)` is the fit."""

    left: Float[Array, "*batch m rank"]
    right: Float[Array, "*batch rank n"]


class _Pull(NamedTuple):
    """For each entry of a factor, the residuals summed by its shares in them, and the sum of those shares."""

    residuals: Array
    shares: Array


def weighted_mean(x: Array, weights: Array, axis: int | None) -> Array:
    return (x * weights).sum(axis, keepdims=True) / jnp.maximum(weights.sum(axis, keepdims=True), 1)


def root_mean_square(x: Array, weights: Array, axis: int | None = None) -> Array:
    """Never 0, and without overflow."""
    top = lax.stop_gradient(jnp.abs(x)).max(axis, keepdims=True) + float(jnp.finfo(x.dtype).tiny) ** 0.5
    return top * jnp.sqrt(weighted_mean((x / top) ** 2, weights, axis) + 1e-12)


def _pulls(a: Array, weights: Array, factors: Factors, temperatures: Array) -> tuple[_Pull, _Pull, Array]:
    """On the left and on the right factor, and the sum of the squared residuals."""

    def add_rows(totals: tuple[_Pull, Array], rows: list[Array]) -> tuple[tuple[_Pull, Array], _Pull]:
        a, weights, left, temperatures = rows
        terms = left.T[:, :, None] + factors.right[:, None, :]
        top = lax.stop_gradient(terms).max(0)
        powers = jnp.exp(jnp.maximum((terms - top[None]) / temperatures[None], _LEAST_EXPONENT))
        total = powers.sum(0)
        residuals = (a - top) - temperatures * jnp.log(total)
        pull = _Pull(powers * (residuals * weights / total)[None], powers * (weights / total)[None])
        own = _Pull(*(x.sum(1) for x in pull)), (weights * residuals**2).sum()
        return jax.tree.map(jnp.add, totals, own), _Pull(*(x.sum(2).T for x in pull))

    parts = min(len(a), -(-len(a) * factors.right.size // _TERMS_AT_ONCE))
    padded = zip((a, weights, factors.left, temperatures), (0, 0, 0, 1), strict=True)
    none = jnp.zeros_like(factors.right)
    (on_right, squares), on_left = lax.scan(
        add_rows, (_Pull(none, none), none[0, 0]), [in_parts(x, -(-len(a) // parts), fill) for x, fill in padded]
    )
    return _Pull(*(lax.collapse(x, 0, 2)[: len(a)] for x in on_left)), on_right, squares


def anneal(a: Array, weights: Array, start: Factors, units: Array | None = None) -> Factors:
    """Moves each entry by the mean of the residuals that it has a share in. `weights` are 1 where `a` is seen, or 0.

    With `units`, the size of each row's residuals, only the left factor moves, and the rows are separate problems.
    Otherwise the entries of `a` should be of the order of 1. Each term's entries are then drawn to their mean, as by a
    normal prior. That keeps terms from dying or from fitting single entries, and fades with the residuals and the
    temperature.
    """

    @jax.checkpoint
    def step(state: tuple[Factors, Factors], temperature: Array) -> tuple[tuple[Factors, Factors], None]:
        ahead = jax.tree.map(lambda now, before: now + _MOMENTUM * (now - before), *state)
        temperatures = temperature * (jnp.ones_like(a[:, :1]) if units is None else units)
        on_left, on_right, squares = _pulls(a, weights, ahead, temperatures)
        if units is not None:
            left = ahead.left + on_left.residuals / (on_left.shares + _LEAST_SHARE)
            return (Factors(left, start.right), state[0]), None
        strength = min(1, _FULL_PRIOR_RANK / len(start.right)) * jnp.minimum(1, temperature / _FULL_PRIOR_TEMPERATURE)
        noise = strength * squares / jnp.maximum(weights.sum(), 1)

        def moved(x: Array, pull: _Pull, axis: int) -> Array:
            """Half of the way, since the other factor moves too."""
            prior = noise * (x - x.mean(axis, keepdims=True))
            return x + (pull.residuals - prior) / (pull.shares + noise + _LEAST_SHARE) / 2

        return (Factors(moved(ahead.left, on_left, 0), moved(ahead.right, on_right, 1)), state[0]), None

    return lax.scan(step, (start, start), _TEMPERATURES.astype(a.dtype))[0][0]
