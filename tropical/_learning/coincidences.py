"""Counts the samples in which two events coincide. With 32 samples to a word, that far outruns a product of floats."""

import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int, UInt32

from tropical.internal import in_chunks, in_parts

_BITS, _WORDS_AT_ONCE = 32, 16
SAMPLES_AT_ONCE = _BITS * _WORDS_AT_ONCE


def pack(events: Bool[Array, "samples n"]) -> UInt32[Array, "words n"]:
    bits = in_parts(events, _BITS, 0)
    places = jnp.arange(bits.shape[1], dtype=jnp.uint32)[None, :, None]
    # XLA would hold a word for each event of a long sum.
    words = in_chunks(
        lambda bits: (bits.astype(jnp.uint32) << places).sum(1, dtype=jnp.uint32), bits, most=_WORDS_AT_ONCE
    )
    return lax.optimization_barrier(words)  # or XLA would pack them again for each pair


def occurrences(words: UInt32[Array, "words n"]) -> Int[Array, " n"]:
    return lax.population_count(words).sum(0, dtype=jnp.int32)


def coincidences(left: UInt32[Array, "words m"], right: UInt32[Array, "words n"]) -> Int[Array, "m n"]:
    def count(left: Array, right: Array) -> Array:
        each = (lax.population_count(x[:, None] & y[None, :]) for x, y in zip(left, right, strict=True))
        return jnp.asarray(sum(each), jnp.int32)

    if len(left) <= _WORDS_AT_ONCE:
        return count(left, right)
    none = jnp.zeros_like(left, jnp.int32, shape=(left.shape[1], right.shape[1]))
    parts = [in_parts(words, _WORDS_AT_ONCE, 0) for words in (left, right)]
    return lax.scan(lambda total, part: (total + count(*part), None), none, parts)[0]
