"""Which variables are worth pooling: the affinities of one level of `learn_pooling`."""

import math
from statistics import NormalDist
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from tropical._learning.affinity import coefficients_of_bins, uncertainty_coefficients
from tropical._learning.coincidences import coincidences, occurrences, pack
from tropical.internal import in_parts

# A maximum passes on strong responses, so both kinds of cut are finest among those.
_BIN_QUANTILES = (0.55, 0.92)
_FIRING_QUANTILES = (0.8, 0.9, 0.97)
_STAGGER = 16
_BINS_OF_EQUAL_WIDTH = 5
_SAMPLES_FOR_BINS, _NUMBERS_FOR_FIRING, _ROWS_AT_ONCE = 512, 2**15, 64
_FALSE_DISCOVERIES = 1e-3  # the expected share of independent pairs among those that count as dependent
_OWN_STEADINESS = 0.5  # at 0 the steadiest pairs would go first, and at 1 those that gain most
_DEPENDENCE = 0.05  # settles near ties
_DIRECTION = 0.25  # changes no pair's mean, but closes long cycles where activity moves one way
_PRIOR_EVENTS = 4  # so that one chance coincidence does not make a rare event look steady


class Partners(NamedTuple):
    """`affinities` are −∞ between variables that must stay apart. `closest` is each one's greatest dependence yet."""

    affinities: Array
    closest: Array


def _quantiles(x: Array, shares: tuple[float, ...]) -> Array:
    """Along the first axis. They stay below the maximum, so that whatever varies exceeds some and not others."""
    ordered = jnp.sort(x, 0, stable=False)
    below_top = jnp.where(ordered < ordered[-1:], ordered, ordered[:1]).max(0, keepdims=True)
    return jnp.minimum(ordered[(np.array(shares) * len(x)).astype(np.int32)], below_top)


def _scattered(count: int, samples: int) -> np.ndarray:
    """Rows at steps of the golden ratio, which fall in with no period of the samples."""
    return (np.arange(count) * (math.sqrt(5) - 1) / 2 % 1 * samples).astype(np.int32)


def _bins(x: Array) -> Array:
    some = x if len(x) <= _SAMPLES_FOR_BINS else x[_scattered(_SAMPLES_FOR_BINS, len(x))]
    with_extremes = jnp.concatenate([some, x.min(0, keepdims=True), x.max(0, keepdims=True)])
    passed = ((x > edges[None]).astype(jnp.int8) for edges in _quantiles(with_extremes, _BIN_QUANTILES))
    return lax.optimization_barrier(jnp.asarray(sum(passed)))  # a byte for each number


def _beyond_chance(statistics: Array, freedom: int) -> Array:
    """Which of the χ² statistics are discoveries, by Benjamini and Hochberg's rule at powers of two."""
    discoveries = 2 ** np.arange(statistics.size.bit_length())
    scores = np.array([-NormalDist().inv_cdf(_FALSE_DISCOVERIES * k / statistics.size) for k in discoveries])
    spread = 2 / (9 * freedom)  # Wilson and Hilferty's cube errs on the safe side
    limits = jnp.asarray(freedom * (1 - spread + scores * math.sqrt(spread)) ** 3, statistics.dtype)
    found = lax.map(lambda limit: (statistics > limit).sum(dtype=jnp.int32), limits)
    return statistics > jnp.where(found >= discoveries.astype(np.int32), limits, jnp.inf).min()


def _dependence(x: Array, following: Array | None) -> Array:
    """Eq. 16, and 0 wherever chance could explain it."""
    (samples, n), bins = x.shape, len(_BIN_QUANTILES) + 1
    causes = _bins(x)
    effects = causes if following is None else _bins(following)
    sizes = lax.map(lambda k: occurrences(pack(effects == k)), jnp.arange(bins, dtype=jnp.int8))
    entropies = jax.scipy.special.entr(sizes.astype(x.dtype) / samples).sum(0)
    coefficients = jnp.where(jnp.eye(n, dtype=bool), 0, coefficients_of_bins(causes, effects, bins, x.dtype))
    # For independent variables, twice the information in all the samples follows χ².
    statistics, freedom = 2 * samples * coefficients * entropies[None, :], (bins - 1) ** 2
    if following is not None:
        statistics, freedom = statistics + statistics.T, 2 * freedom
    return jnp.where(_beyond_chance(statistics, freedom), coefficients, 0)


def _steadiness(x: Array, following: Array, count: Array) -> Array:
    """For each two variables, the correlation between the views of whether their maximum exceeds a threshold."""
    samples, n = x.shape
    # Spread evenly over the samples and the variables, without the padding.
    places = np.arange(_NUMBERS_FOR_FIRING, dtype=np.int32)
    thresholds = _quantiles(x[_scattered(len(places), samples), places % count], _FIRING_QUANTILES)
    # A maximum is silent where both of its variables are.
    silences = lax.map(lambda threshold: (pack(x <= threshold), pack(following <= threshold)), thresholds)
    # Rows whose length is a power of two would all fall into the same sets of the cache.
    silences = jax.tree.map(lambda words: jnp.pad(words, ((0, 0), (0, 0), (0, _STAGGER))), silences)

    def of_rows(rows: Array) -> Array:
        def at_threshold(silence: tuple[Array, Array]) -> tuple[Array, Array]:
            in_each, in_both = (
                coincidences(words[:, rows], words).astype(x.dtype)
                for words in (jnp.concatenate(silence), silence[0] & silence[1])
            )
            by_chance = (in_each / 2) ** 2 / samples
            return in_both - by_chance, in_each / 2 - by_chance

        covariances, variances = lax.map(at_threshold, silences)
        return (covariances.sum(0) / (variances.sum(0) + _PRIOR_EVENTS))[:, :n]

    tiles = in_parts(jnp.arange(n, dtype=jnp.int32)[:, None], _ROWS_AT_ONCE, 0)[..., 0]
    return lax.map(of_rows, tiles).reshape(-1, n)[:n]


def find_partners(x: Array, following: Array | None, count: Array, closest: Array, strictness: Array) -> Partners:
    """For samples (samples, n), whose variables from `count` on are constant padding."""
    dependence = _dependence(x, following)
    mutual = jnp.maximum(dependence, dependence.T)
    closest = jnp.maximum(closest, mutual.max(1))
    # Groups that are whole still share a little with each other, but far less than their members did.
    is_good = (mutual > 0) & (mutual >= strictness * jnp.sqrt(closest[:, None] * closest[None, :]))
    if following is None:
        affinities = uncertainty_coefficients(x, _BINS_OF_EQUAL_WIDTH)
    else:
        steadiness = _steadiness(x, following, count)
        affinities = steadiness - _OWN_STEADINESS * jnp.diagonal(steadiness)[:, None] + _DEPENDENCE * dependence
        affinities += _DIRECTION * (dependence - dependence.T)
    return Partners(jnp.where(is_good, affinities, -jnp.inf), closest)
