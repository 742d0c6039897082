"""Affinities between variables, for max-plus PCA."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._inputs import ArrayLike, as_count, as_weights, check_choice
from tropical._sharding import over_batch

_SAMPLES_AT_ONCE = 4096


def _bin_by_width(x: Array, bins: int) -> Array:
    low, span = x.min(), x.max() - x.min()
    # Comparing products, where a quotient would be rounded, puts whole numbers on the right side of an edge.
    return ((x - low)[:, None] * bins >= (span * jnp.arange(1, bins, dtype=x.dtype))[None, :]).sum(1, dtype=jnp.int32)


def _bin_by_frequency(x: Array, bins: int) -> Array:
    edges = jnp.sort(x)[jnp.array([-(-len(x) * edge // bins) - 1 for edge in range(1, bins)])]
    return (x[:, None] > edges[None, :]).sum(1, dtype=jnp.int32)


def _contingency_tables(causes: Array, effects: Array, bins: int) -> Array:
    """counts[j, b, i, c]: the samples with cause j in bin b and effect i in bin c."""
    samples, n = causes.shape
    size = min(samples, _SAMPLES_AT_ONCE)
    chunks = jnp.pad(jnp.stack([causes, effects], 1), ((0, -samples % size), (0, 0), (0, 0)), constant_values=-1)
    chunks = chunks.reshape(-1, size, 2, n)

    def count(chunk: Array) -> Array:
        left, right = (
            jax.nn.one_hot(chunk[:, side], bins, dtype=jnp.float32).reshape(size, n * bins) for side in (0, 1)
        )
        return jnp.matmul(left.T, right, precision="highest").astype(jnp.int32)

    counts, _ = lax.scan(lambda total, chunk: (total + count(chunk), None), count(chunks[0]), chunks[1:])
    return counts.reshape(n, bins, n, bins)


def _mutual_information(counts: Array) -> Array:
    total = counts.sum((1, 3), keepdims=True)
    independent = counts.sum(1, keepdims=True) * counts.sum(3, keepdims=True)
    terms = counts / total * jnp.log(jnp.where(counts > 0, counts * total / independent, 1))
    return jnp.maximum(terms.sum((1, 3)), 0)


def _entropy(counts: Array) -> Array:
    return jax.scipy.special.entr(counts / counts.sum(-1, keepdims=True)).sum(-1)


def _coefficients(x: Array, following: Array | None, bins: int, binning: str) -> Array:
    to_bins = jax.vmap(lambda column: (_bin_by_width if binning == "width" else _bin_by_frequency)(column, bins), 1, 1)
    y = x if following is None else following
    causes = to_bins(lax.stop_gradient(x))
    effects = causes if following is None else to_bins(lax.stop_gradient(y))
    counts = _contingency_tables(causes, effects, bins).astype(x.dtype)
    varies = (causes.min(0) < causes.max(0))[:, None] & (effects.min(0) < effects.max(0))[None, :]
    w = jnp.where(varies, _mutual_information(counts) / _entropy(counts[:1].sum(1)), 0)
    return jnp.where(jnp.isfinite(x).all(0)[:, None] & jnp.isfinite(y).all(0)[None, :], jnp.minimum(w, 1), jnp.nan)


@jax.jit(static_argnums=(2, 3))
def _batched_coefficients(x: Array, following: Array | None, bins: int, binning: str) -> Array:
    return over_batch(lambda x, y: _coefficients(x, y, bins, binning), x.ndim - 2)(x, following)


def uncertainty_coefficients(
    x: ArrayLike, bins: int = 10, binning: Literal["width", "frequency"] = "width", *, following: ArrayLike = None
) -> Float[Array, "*batch n n"]:
    """Wolf and Guttmann's Eq. 16 for samples (..., samples, n): `w[j, i] = I(i; j) / H(i)`.

    That is the share of variable i's entropy that variable j explains. Each variable is cut into `bins` bins of
    equal width or equal frequency. A constant variable has affinities 0, and one with NaN or ±∞ has NaN.
    With `following`, which holds the next view of each sample, j is read in `x` and i there: a directed affinity.
    It takes O(samples n² bins²) time and O(n² bins²) memory.

    >>> tropical.uncertainty_coefficients([[0, 0], [1, 0], [2, 1], [3, 1]]).round(2).tolist()
    [[1.0, 1.0], [0.5, 1.0]]
    """
    check_choice(binning, "binning", ("width", "frequency"))
    x = as_weights(x, "x", "samples, n")
    if 0 in x.shape[-2:]:
        raise ValueError(f"x must have at least one sample and one variable, got shape {x.shape}.")
    following = None if following is None else as_weights(following, "following")
    if following is not None and following.shape != x.shape:
        raise ValueError(f"following must have the shape of x, {x.shape}; got {following.shape}.")
    return _batched_coefficients(x, following, as_count(bins, "bins", 2), binning)
