"""Coordinate descent with a block for each patch, whose codes stay in registers until they settle."""

import jax
import jax.numpy as jnp
from jax import Array

from hierarchy._coding.codes.definition import Descent, settle, start_descent
from tropical.internal.gpu import LANES, Tile, launch, padded, store

_RUN, _MOST_FEATURES = 4, 1024  # more would not fit in the registers


def supports(gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int) -> bool:
    return len(gram) == 1 and gram.shape[1] <= _MOST_FEATURES and max_steps < 2**31


def run(gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int) -> tuple[Array, Array]:
    count, features = max(len(drive), len(start), len(least_move)), gram.shape[1]
    first = start_descent(gram[0], jnp.broadcast_to(drive, (count, features)), start)
    # A feature that is 0, with no residual, never moves.
    gram, codes, residuals = (padded(x, (1, LANES * _RUN), 0) for x in (gram[0], first.codes, first.residual))
    # Each step waits for the last. If all warps work the same patch, none has to wait for the others too.
    tile = Tile(codes.shape[1:], warps=(1,), lanes=(LANES,), runs=(_RUN,))

    def kernel(patch: Array, *refs: jax.Ref) -> None:
        gram, codes, residuals, least_moves, settled, steps = refs
        first = Descent(tile.load(codes.at[patch]), tile.load(residuals.at[patch]), jnp.int32(0))
        last = settle(first, lambda k: tile.load(gram.at[k]), tile.places(0), least_moves[patch], max_steps, 1)
        store(settled.at[patch], last.codes)
        steps[patch] = last.steps

    results = jax.ShapeDtypeStruct(codes.shape, codes.dtype), jax.ShapeDtypeStruct((count,), jnp.int32)
    codes, steps = launch(kernel, count, (gram, codes, residuals, jnp.broadcast_to(least_move, count)), results)
    return codes[:, :features], steps
