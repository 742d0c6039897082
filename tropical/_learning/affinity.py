"""Affinities between variables, for max-plus PCA."""

import functools
import math
from typing import get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._learning.binning import INVALID, Binning, bin_numbers
from tropical._learning.coincidences import SAMPLES_AT_ONCE, coincidences, occurrences, pack
from tropical.internal import ArrayLike, as_count, as_real, batched, check_choice, float_type, in_parts

# The contingency tables are made in square tiles, whose side is variables × bins.
_SHORTEST_TILE_SIDE, _LONGEST_TILE_SIDE = 256, 1024


def _contingency_tables(causes: Array, effects: Array, bins: int) -> Array:
    """counts[j, b, i, c]: the samples with cause j in bin b and effect i in bin c."""
    (samples, n), counted = causes.shape, bins - 1  # the last bin holds the rest

    def count(part: tuple[Array, Array]) -> list[Array]:
        left, right = (pack(jax.nn.one_hot(x, counted, dtype=bool).reshape(len(x), n * counted)) for x in part)
        return [coincidences(left, right), occurrences(left), occurrences(right)]

    def add_part(counts: list[Array], part: tuple[Array, Array]) -> tuple[list[Array], None]:
        return jax.tree.map(jnp.add, counts, count(part)), None

    def with_rest(counts: Array, totals: Array | int, axis: int) -> Array:
        return jnp.concatenate([counts, totals - counts.sum(axis, keepdims=True, dtype=jnp.int32)], axis)

    none = [jnp.zeros_like(causes, jnp.int32, shape=(n * counted,) * rank) for rank in (2, 1, 1)]
    parts = in_parts(causes, SAMPLES_AT_ONCE, -1), in_parts(effects, SAMPLES_AT_ONCE, -1)
    both, of_cause, of_effect = lax.scan(add_part, none, parts)[0]
    rows = with_rest(both.reshape(n, counted, n, counted), of_cause.reshape(n, counted, 1, 1), 3)
    return with_rest(rows, with_rest(of_effect.reshape(1, 1, n, counted), samples, 3), 1)


def _information(both: Array, of_cause: Array, of_effect: Array, samples: int, dtype: np.dtype) -> Array:
    """The terms `both × log(both × samples / (of_cause × of_effect))` of a mutual information, from counts.

    Beside a rare event that ratio is close to 1. So its distance from 1 is formed from exact differences of counts.
    """
    only_cause, only_effect = of_cause - both, of_effect - both
    both, only_cause, only_effect, neither, of_cause, of_effect = (
        x.astype(dtype) for x in (both, only_cause, only_effect, samples - of_cause - only_effect, of_cause, of_effect)
    )
    excess = (both * neither - only_cause * only_effect) / jnp.maximum(of_cause * of_effect, 1)
    return both * jnp.log1p(jnp.maximum(excess, float(jnp.finfo(dtype).eps) - 1))


def _uncertainty(counts: Array, samples: int, dtype: np.dtype) -> Array:
    """Eq. 16, I(cause; effect) / H(effect), from the contingency tables of each pair."""
    # Any one table holds a variable's own counts.
    of_cause = counts[:, :, :1].sum(3, keepdims=True, dtype=jnp.int32)
    of_effect = counts[:1].sum(1, keepdims=True, dtype=jnp.int32)
    shared = _information(counts, of_cause, of_effect, samples, dtype).sum((1, 3))
    entropy = _information(of_effect, of_effect, of_effect, samples, dtype).sum((1, 3))
    varies = (of_cause.max((1, 3)) < samples) & (entropy > 0)
    determines = ((counts == of_cause) | (counts == 0)).all((1, 3))  # which gives exactly 1
    return jnp.where(varies, jnp.where(determines, 1, jnp.clip(shared / entropy, 0, 1)), 0)


@batched(2, 2)
def _coefficients(causes: Array, effects: Array, *, bins: int, tile_side: int, dtype: np.dtype) -> Array:
    samples, n = causes.shape
    tiles = math.ceil(n / max(1, tile_side // bins))
    size = math.ceil(n / tiles)

    def in_groups(x: Array) -> Array:
        padded = jnp.pad(jnp.maximum(x, 0), ((0, 0), (0, tiles * size - n)))
        return padded.reshape(samples, tiles, size).swapaxes(0, 1)

    def tile(row: Array, column: Array) -> Array:
        return _uncertainty(_contingency_tables(row, column, bins), samples, dtype)

    rows, columns = in_groups(causes), in_groups(effects)
    w = lax.map(lambda row: lax.map(functools.partial(tile, row), columns), rows)
    w = w.swapaxes(1, 2).reshape(tiles * size, tiles * size)[:n, :n]
    return jnp.where((causes[0] == INVALID)[:, None] | (effects[0] == INVALID)[None, :], jnp.nan, w)


@jax.jit(static_argnums=(2, 3))
def coefficients_of_bins(causes: Array, effects: Array, bins: int, dtype: np.dtype) -> Array:
    """Eq. 16 from the bin numbers of (..., samples, n)."""
    batch = causes.shape[:-2]
    tile_side = max(_SHORTEST_TILE_SIDE, _LONGEST_TILE_SIDE // math.isqrt(math.prod(batch) or 1))
    return _coefficients(causes, effects, bins=bins, tile_side=tile_side, dtype=dtype)


def uncertainty_coefficients(
    x: ArrayLike, bins: int = 10, binning: Binning = "width", *, following: ArrayLike | None = None
) -> Float[Array, "*batch n n"]:
    """Affinities between variables: `w[j, i] = I(i; j) / H(i)`, the share of variable i's entropy that j explains.

    Equal values share a bin, and a variable that varies fills at least two. A constant variable has affinities 0, and
    one with NaN or ±∞ has NaN. It takes O(samples n² bins²) time and O(samples n + n² + bins²) memory.

    Args:
        x: (..., samples, n). 64-bit samples are binned as they are given.
        bins: The number of bins for each variable.
        binning: Whether the bins have equal "width" or equal "frequency".
        following: The next view of each sample. Then j is read in `x` and i here, which gives a directed affinity.

    Example:
        >>> tropical.uncertainty_coefficients([[0, 0], [1, 0], [2, 1], [3, 1]]).round(2).tolist()
        [[1.0, 1.0], [0.5, 1.0]]

    References:
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007), Eq. 16.
    """
    check_choice(binning, "binning", get_args(Binning))
    x = as_real(x, "x", "samples, n")
    if 0 in x.shape[-2:]:
        raise ValueError(f"x must have at least one sample and one variable, got shape {x.shape}.")
    following = None if following is None else as_real(following, "following")
    if following is not None and following.shape != x.shape:
        raise ValueError(f"following must have the shape of x, {x.shape}; got {following.shape}.")
    bins = as_count(bins, "bins", 2)
    causes = bin_numbers(x, bins, binning)
    effects = causes if following is None else bin_numbers(following, bins, binning)
    return coefficients_of_bins(causes, effects, bins, float_type(x))
