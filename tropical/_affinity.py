"""Affinities between variables, for max-plus PCA."""

from typing import Literal

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._arrays import over_batch
from tropical._inputs import ArrayLike, as_count, as_weights, check_choice

_SAMPLES_AT_ONCE = 4096


def _bin_by_width(x: Array, bins: int) -> Array:
    low, span = x.min(), x.max() - x.min()
    # Comparing products, where a quotient would be rounded, puts whole numbers on the right side of an edge.
    return ((x - low)[:, None] * bins >= (span * jnp.arange(1, bins, dtype=x.dtype))[None, :]).sum(1, dtype=jnp.int32)


def _bin_by_frequency(x: Array, bins: int) -> Array:
    edges = jnp.sort(x)[jnp.array([-(-len(x) * edge // bins) - 1 for edge in range(1, bins)])]
    return (x[:, None] > edges[None, :]).sum(1, dtype=jnp.int32)


def _contingency_tables(levels: Array, bins: int) -> Array:
    """counts[j, b, i, c]: the samples with variable j in bin b and variable i in bin c."""
    samples, n = levels.shape
    size = min(samples, _SAMPLES_AT_ONCE)
    chunks = jnp.pad(levels, ((0, -samples % size), (0, 0)), constant_values=-1).reshape(-1, size, n)

    def count(chunk: Array) -> Array:
        flags = jax.nn.one_hot(chunk, bins, dtype=jnp.float32).reshape(size, n * bins)
        return jnp.matmul(flags.T, flags, precision="highest").astype(jnp.int32)

    counts, _ = lax.scan(lambda total, chunk: (total + count(chunk), None), count(chunks[0]), chunks[1:])
    return counts.reshape(n, bins, n, bins)


def _mutual_information(counts: Array) -> Array:
    total = counts.sum((1, 3), keepdims=True)
    independent = counts.sum(1, keepdims=True) * counts.sum(3, keepdims=True)
    terms = counts / total * jnp.log(jnp.where(counts > 0, counts * total / independent, 1))
    return jnp.maximum(terms.sum((1, 3)), 0)


def _coefficients(x: Array, bins: int, binning: str) -> Array:
    to_bins = _bin_by_width if binning == "width" else _bin_by_frequency
    levels = jax.vmap(lambda column: to_bins(column, bins), 1, 1)(lax.stop_gradient(x))
    information = _mutual_information(_contingency_tables(levels, bins).astype(x.dtype))
    varies = levels.min(0) < levels.max(0)
    w = jnp.where(varies[:, None] & varies[None, :], information / jnp.diagonal(information)[None, :], 0)
    valid = jnp.isfinite(x).all(0)
    return jnp.where(valid[:, None] & valid[None, :], jnp.minimum(w, 1), jnp.nan)


@jax.jit(static_argnums=(1, 2))
def _batched_coefficients(x: Array, bins: int, binning: str) -> Array:
    return over_batch(lambda x: _coefficients(x, bins, binning), x.ndim - 2)(x)


def uncertainty_coefficients(
    x: ArrayLike, bins: int = 10, binning: Literal["width", "frequency"] = "width"
) -> Float[Array, "*batch n n"]:
    """Wolf and Guttmann's Eq. 16 for samples (..., samples, n): `w[j, i] = I(i; j) / H(i)`.

    That is the share of variable i's entropy that variable j explains. Each variable is cut into `bins` bins of
    equal width or equal frequency. A constant variable has affinities 0, and one with NaN or ±∞ has NaN.
    It takes O(samples n² bins²) time and O(n² bins²) memory.

    >>> tropical.uncertainty_coefficients([[0, 0], [1, 0], [2, 1], [3, 1]]).round(2).tolist()
    [[1.0, 1.0], [0.5, 1.0]]
    """
    check_choice(binning, "binning", ("width", "frequency"))
    x = as_weights(x, "x", "samples, n")
    if x.shape[-2] == 0:
        raise ValueError(f"x must have at least one sample, got shape {x.shape}.")
    return _batched_coefficients(x, as_count(bins, "bins", 2), binning)
