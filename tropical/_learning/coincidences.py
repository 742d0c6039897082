"""Counts the samples in which two events coincide, with 32 samples to a word."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

_BITS, _WORDS_AT_ONCE = 32, 16
SAMPLES_AT_ONCE = _BITS * _WORDS_AT_ONCE


def _words(events: Array) -> Array:
    bits = jnp.pad(events, ((0, -len(events) % _BITS), (0, 0))).reshape(-1, _BITS, events.shape[1]).astype(jnp.uint32)
    words = (bits << jnp.arange(_BITS, dtype=jnp.uint32)[None, :, None]).sum(1, dtype=jnp.uint32)
    return lax.optimization_barrier(words)  # or XLA would pack them again for each pair


def coincidences(left: Bool[Array, "samples m"], right: Bool[Array, "samples n"]) -> Int[Array, "m n"]:
    """`leftᵀ right`, for at most `SAMPLES_AT_ONCE` samples. It is several times as fast as a product of floats."""
    pairs = zip(_words(left), _words(right), strict=True)
    return jnp.asarray(sum(lax.population_count(x[:, None] & y[None, :]) for x, y in pairs), jnp.int32)


def in_parts(x: Array, padding: float) -> Array:
    """The samples in a new first axis of equal parts, for `coincidences`. No event may occur on `padding`."""
    size = min(len(x), SAMPLES_AT_ONCE)
    padded = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1), constant_values=padding)
    return padded.reshape(-1, size, *x.shape[1:])
