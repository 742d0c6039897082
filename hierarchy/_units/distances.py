"""Distances from rows x to templates t, with errors that depend on each pair alone.

One matrix product estimates them all, as ‖x‖² − 2 x·t + ‖t‖². Those terms cancel where x and t are much closer to
each other than to the centre of the templates, so such pairs are worked out again, term by term.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import dot, unit_scale
from tropical.internal import SHARED, anywhere, batched, in_chunks, promote, repeat

_CANCELLATION = 64  # the most by which an estimate may be smaller than its terms: it then loses 6 bits
# The same for derivatives, which lose only half as many bits.
_CANCELLATION_IN_SLOPES = 2**16
_MOST_PAIRS_AT_ONCE = 32  # that one row works out term by term


class _Estimate(NamedTuple):
    squares: Array  # (rows, templates)
    sizes: Array  # about the size of each one's terms
    error: Array  # a generous margin for rounding and underflow
    usable: Array  # whether each template is free of NaN, (1, templates)


def _centre(templates: Array) -> Array:
    """The median of three templates, (1, d). Unlike the mean, one outlier cannot drag it away from the others."""
    a, b, c = (jnp.where(jnp.isfinite(t), t, 0) for t in (templates[0], templates[len(templates) // 2], templates[-1]))
    return lax.stop_gradient(jnp.clip(c, jnp.minimum(a, b), jnp.maximum(a, b)))[None]


def by_product(templates: Array, rows: Array) -> Array:
    centre = _centre(templates)
    templates, rows = templates - centre, rows - centre
    return (rows**2).sum(1)[:, None] - 2 * dot(rows, templates.T) + (templates**2).sum(1)[None]


def _from_centre(templates: Array, vectors: Array) -> Array:
    # If this subtracted, XLA would see that `by_product` does the same, and store the centred copy for both.
    return ((vectors + -_centre(templates)) ** 2).sum(1)


def _estimate(templates: Array, rows: Array) -> _Estimate:
    centre, offsets = _centre(templates), _from_centre(templates, templates)[None]
    squares = ((rows - centre) ** 2).sum(1)[:, None] - 2 * dot(rows - centre, (templates - centre).T) + offsets
    limits, dimensions = jnp.finfo(squares.dtype), rows.shape[1]
    sizes = 2 * offsets + jnp.abs(squares)
    # Rounding errors grow as the root of the length of a sum.
    error = 4 * (1 + math.sqrt(dimensions)) * (limits.eps * sizes + dimensions * limits.tiny)
    return _Estimate(squares, sizes, error, ~jnp.isnan(offsets))


def _term_by_term(templates: Array, x: Array) -> Array:
    return ((templates - x[None]) ** 2).sum(1)


def _pairs_at_once(templates: Array) -> int:
    """So few that they take no more memory than a row and its distances, also under a user's `vmap`."""
    return min(max(1, len(templates) // max(1, templates.shape[1])), _MOST_PAIRS_AT_ONCE)


def _revise(
    update: Callable[[Array, Array, Array], Array], templates: Array, rows: Array, doubtful: Array, results: Array
) -> Array:
    """For each row x, `result = update(result, x, indices)` over its doubtful templates, a few at a time.

    The indices rise, and are filled up with `len(templates)`. A row that holds a NaN keeps its result.
    """
    width = _pairs_at_once(templates)

    def revise_row(operands: tuple[Array, Array, Array]) -> Array:
        x, doubtful, result = operands

        def visit_all(result: Array) -> Array:
            counts = jnp.cumsum(doubtful & ~jnp.isnan(x).any(), dtype=jnp.int32)

            def visit(rounds: Array, result: Array) -> tuple[Array, Array]:
                ranks = rounds * width + jnp.arange(width, dtype=jnp.int32)
                more = anywhere((rounds + 1) * width < counts[-1])
                return update(result, x, jnp.searchsorted(counts, ranks, side="right")), more

            return repeat(visit, result, anywhere(counts[-1] > 0))

        return lax.cond(anywhere(doubtful), visit_all, lambda result: result, result)

    def revise_rows(results: Array) -> Array:
        # Rows that are taken together wait for the slowest, so they are fewer than would fit in the cache.
        return in_chunks(jax.vmap(revise_row), (rows, doubtful, results), numbers_per_row=4 * sum(templates.shape))

    return lax.cond(anywhere(doubtful), revise_rows, lambda results: results, results)


def _take(templates: Array, indices: Array) -> Array:
    return templates.at[indices].get(mode="fill", fill_value=jnp.nan)


@jax.custom_jvp
def _squares(templates: Array, rows: Array, unit: Array) -> Array:
    estimate = _estimate(templates, rows)
    squares = estimate.squares
    trusted = (squares > estimate.error) & (jnp.maximum(squares, unit) > estimate.sizes / _CANCELLATION)
    doubtful = ~(trusted & jnp.isfinite(squares)) & estimate.usable

    def recompute(squares: Array, x: Array, indices: Array) -> Array:
        return squares.at[indices].set(_term_by_term(_take(templates, indices), x), mode="drop")

    return _revise(recompute, templates, rows, doubtful, squares)


@_squares.defjvp
def _squares_jvp(primals: tuple[Array, Array, Array], tangents: tuple[Array, Array, Array]) -> tuple[Array, Array]:
    """The slopes of the matrix product or, if a row is far out for the distances around it, those of the terms."""
    squares, (of_templates, offsets) = _squares(*primals), (_from_centre(primals[0], x) for x in primals[:2])
    near, nearest_to_centre = (jnp.where(x > 0, x, jnp.inf).min(-1) for x in (squares, of_templates))
    finest = jnp.maximum(jnp.minimum(near, nearest_to_centre), primals[2])
    far_out = (offsets > _CANCELLATION_IN_SLOPES * finest) | jnp.isinf(offsets)

    def by_terms(templates: Array, rows: Array) -> Array:
        to_one = jax.checkpoint(lambda template: _term_by_term(rows, template))
        return lax.map(to_one, templates, batch_size=_pairs_at_once(templates)).T

    # The checkpoints keep either branch from storing anything but its arguments.
    branches = jax.checkpoint(by_terms), jax.checkpoint(by_product)
    careful = anywhere(far_out)

    def plain_squares(templates: Array, rows: Array) -> Array:
        # Under shard_map, devices may take different branches, so the templates' gradient is summed outside them.
        return lax.cond(careful, *branches, templates + jnp.zeros_like(rows, shape=()), rows)

    return squares, jax.jvp(plain_squares, primals[:2], tangents[:2])[1]


def _as_rows(templates: Array, x: Array) -> list[Array]:
    return promote(templates, x.reshape(math.prod(x.shape[:-1]), x.shape[-1]))


@jax.jit(static_argnums=2)
def pair_squares(templates: Array, x: Array, unit: float = 0.0) -> Array:
    """‖template − x‖², (..., views), to about 1e-5 of itself or of `unit`. Equal vectors give exactly 0."""

    @batched(SHARED, 1, vectorise=False)
    def run(templates: Array, x: Array) -> Array:
        templates, rows = _as_rows(templates, x)
        return _squares(templates, rows, jnp.asarray(unit, rows.dtype)).reshape(*x.shape[:-1], len(templates))

    return run(templates, x)


def _closest(candidates: Array, x: Array) -> Array:
    """The place of the candidate nearest to x, at any scale. One that is not finite comes last."""
    gaps = jnp.abs(candidates - x[None]).max(1, initial=0)
    gaps = jnp.where(jnp.isfinite(candidates - x[None]).all(1), gaps, jnp.inf)
    guess, scale = candidates[gaps.argmin()][None], unit_scale(gaps.min())
    # ‖c − x‖² − ‖guess − x‖², factored so that what the two distances share cancels exactly.
    excess = (scale * (candidates - guess) * (scale * (candidates - x[None]) + scale * (guess - x[None]))).sum(1)
    excess = jnp.where(jnp.isfinite(excess) & (gaps < jnp.inf), excess, jnp.inf)
    return jnp.where(gaps.min() > 0, excess, gaps).argmin()


@batched(SHARED, 1, vectorise=False)
def _nearest(templates: Array, x: Array) -> tuple[Array, Array]:
    (templates, rows), none = _as_rows(templates, x), len(templates)
    estimate = _estimate(templates, rows)
    known = jnp.isfinite(estimate.squares + estimate.error)
    ceiling = jnp.where(known, estimate.squares + estimate.error, jnp.inf).min(1, keepdims=True)
    in_the_running = jnp.where(known, estimate.squares - estimate.error <= ceiling, estimate.usable)
    decided = (in_the_running.sum(1) == 1) & jnp.isfinite(ceiling[:, 0])

    def compete(holder: Array, x: Array, indices: Array) -> Array:
        indices = jnp.concatenate([holder[None], indices])
        return indices[_closest(_take(templates, indices), x)]

    winners = jnp.where(decided, lax.argmax(in_the_running, 1, jnp.int32), none)
    winners = _revise(compete, templates, rows, in_the_running & ~decided[:, None], winners)
    floor = jnp.where(known, estimate.squares - estimate.error, jnp.inf).min(1)
    return jnp.where(winners == none, -1, winners).reshape(x.shape[:-1]), floor.reshape(x.shape[:-1])


@jax.jit
def nearest(templates: Array, x: Array) -> tuple[Array, Array]:
    """The index of the nearest finite template or −1, and a lower bound on its squared distance."""
    return _nearest(*lax.stop_gradient((templates, x)))
