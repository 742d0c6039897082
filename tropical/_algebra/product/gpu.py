"""The max-plus product: a tile of the result stays in registers while both operands stream past it."""

import functools

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from tropical._algebra.product.definition import times
from tropical.internal.gpu import Tile, launch, padded, store

_ROW_STEP, _COLUMN_STEP = 16, 32  # what the threads cover at once, each with one row of four entries
_MOST_ROWS, _MOST_COLUMNS = 128, 64
_UNROLL = 4  # so that a thread fetches four entries of a row of `a` together
_FEWEST_PAIRS = 2**21
_DEPTH, _STAGES = 32, 2  # of the slabs in shared memory

_Best = tuple[Array, ...]  # the largest sums so far and, on request, their indices


def supports(a: Array, b: Array, with_argmax: bool) -> bool:
    """Smaller matrices would be mostly padding, and less work is not worth compiling a kernel for."""
    (m, k), n = a.shape[1:], b.shape[2]
    return m >= _ROW_STEP // 2 and n >= _COLUMN_STEP // 2 and max(len(a), len(b)) * m * k * n >= _FEWEST_PAIRS


def _side(size: int, step: int, most: int) -> int:
    """The side of a tile, for the fewest tiles with the least padding."""
    return step * pl.cdiv(size, step * pl.cdiv(size, most))


def _raise(tile: Tile, a: jax.Ref, b: jax.Ref, first: Array, best: _Best, *, careful: bool) -> _Best:
    """Takes in all columns of `a` and rows of `b`, of which the first has the index `first`."""
    unroll = 1 if careful else _UNROLL

    def step(group: Array, best: _Best) -> _Best:
        for k in (group * unroll + offset for offset in range(unroll)):
            x, y = tile.spread(tile.load(a.at[:, k], [0]), [0]), tile.spread(tile.load(b.at[k], [1]), [1])
            sums, (values, *indices) = times(x, y) if careful else x + y, best
            best = jnp.maximum(values, sums), *(jnp.where(sums <= values, old, first + k) for old in indices)
        return best

    return lax.fori_loop(np.int32(0), np.int32(b.shape[0] // unroll), step, best)


def _raise_by_slabs(tile: Tile, a: jax.Ref, b: jax.Ref, i: Array, j: Array, best: _Best) -> _Best:
    def take_slabs(place: tuple[Array], a: jax.Ref, b: jax.Ref, best: _Best) -> _Best:
        best = _raise(tile, a, b, place[0] * _DEPTH, best, careful=False)
        # Our reads must end before the next slabs overwrite these. The pipeline sees to that only if it has outputs.
        plgpu.commit_smem()
        return best

    slabs = [
        plgpu.BlockSpec((tile.shape[0], _DEPTH), lambda k: (i, k)),
        plgpu.BlockSpec((_DEPTH, tile.shape[1]), lambda k: (k, j)),
    ]
    grid = (b.shape[0] // _DEPTH,)
    return plgpu.emit_pipeline(take_slabs, grid=grid, in_specs=slabs, max_concurrent_steps=_STAGES, init_carry=best)(
        a, b
    )


def _fill_tile(tile: Tile, block: Array, a: jax.Ref, b: jax.Ref, *results: jax.Ref) -> None:
    # A block's number is int32, and in 64-bit mode a Python int would not match it.
    down, across = (np.int32(size // side) for size, side in zip(results[0].shape[1:], tile.shape, strict=True))
    band, j = lax.div(block, across), lax.rem(block, across)
    z, i = lax.div(band, down), lax.rem(band, down)
    rows, columns = (pl.ds(place * side, side) for place, side in zip((i, j), tile.shape, strict=True))
    a, b = (x.at[z if x.shape[0] > 1 else 0] for x in (a, b))

    def nothing() -> _Best:
        return tuple(tile.full(x) for x in (np.float32(-np.inf), np.int32(-1))[: len(results)])

    def write(best: _Best) -> None:
        for result, x in zip(results, best, strict=True):
            store(result.at[z, rows, columns], x)

    best = _raise_by_slabs(tile, a, b, i, j, nothing())
    write(best)
    largest = best[0].max(1).max(0)

    @pl.when(largest != largest)
    def _redo_with_care() -> None:
        """A NaN comes from an operand, or else from −∞ + ∞, which should be −∞."""
        values, *indices = _raise(tile, a.at[rows], b.at[:, columns], jnp.int32(0), nothing(), careful=True)
        write((values, *(jnp.where(values == values, x, np.int32(-1)) for x in indices)))


def run(a: Array, b: Array, with_argmax: bool) -> tuple[Array, Array]:
    batch, m, n = max(len(a), len(b)), a.shape[1], b.shape[2]
    rows = _side(m, _ROW_STEP, _MOST_ROWS // 2 if with_argmax else _MOST_ROWS)
    columns = _side(n, _COLUMN_STEP, _MOST_COLUMNS)
    tile = Tile((rows, columns), warps=(4, 1), lanes=(4, 8), runs=(1, 4))
    a, b = padded(a, (1, rows, _DEPTH), -np.inf), padded(b, (1, _DEPTH, columns), -np.inf)
    shape = batch, a.shape[1], b.shape[2]
    results = [jax.ShapeDtypeStruct(shape, dtype) for dtype in (jnp.float32, jnp.int32)[: 1 + with_argmax]]
    blocks = batch * (shape[1] // rows) * (shape[2] // columns)
    values, *indices = (x[:, :m, :n] for x in launch(functools.partial(_fill_tile, tile), blocks, (a, b), results))
    return values, indices[0] if with_argmax else jnp.zeros((batch, 0, 0), jnp.int32)
