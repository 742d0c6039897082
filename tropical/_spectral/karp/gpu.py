"""Karp's recurrence with the matrices in registers and their tables of walks in shared memory.

It is exact on the definition's grid, but works in int32, where Hopper adds and takes a maximum in one instruction.
A weight has too many bits for that, so there are two passes. The first solves the weights' leading bits, and gives a
bound on the mean and a potential for each node. Less those, every arc of a best cycle is close to 0. So the second
pass needs only such arcs, and has room for the other bits. Few nodes have one, which makes it the shorter.
"""

import dataclasses
import functools
import math
from collections.abc import Callable

import jax
import jax.experimental.pallas.mosaic_gpu as plgpu
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental import pallas as pl

from tropical._spectral.karp import MOST_NODES_ON_CHIP
from tropical._spectral.karp.definition import largest_quotient, on_grid, scale_for
from tropical.internal import doublings, wide
from tropical.internal.gpu import LANES, WARPS, Tile, launch, padded, store

_GRID_BITS, _LOW_BITS = 22, 17  # a scaled weight's bits after the point, and how many of them the first pass skips
_NONE = np.int32(-(2**30))  # no arc, or no walk. The sum of two is still an int32
# In the first pass's units, the low bits and the bound's error move a best cycle's arcs by less than 3n + 384 in all.
_CLOSE = 2**10
# A tile's axes are the matrix, the node that an arc leaves, and the node that it enters.
_MATRIX, _SOURCES, _TARGETS = [0], [0, 1], [0, 2]
_MOST_COLUMNS = 5  # of one thread
_BAND = 16  # the entries that a thread converts at once. All of them would not fit in its registers


def supports(a: Array, limit: Array) -> bool:
    return a.shape[1] <= MOST_NODES_ON_CHIP


def _tile_for(n: int) -> Tile:
    """A thread holds whole columns of one matrix, or half ones of the largest, so that few threads share a maximum."""
    if n > 64:
        return Tile((1, 8 * pl.cdiv(n, 8), 128), warps=(1, 1, WARPS), lanes=(1, 2, LANES // 2), runs=(1, 4, 2))
    if n > 32:
        lanes, columns = LANES, 2
    else:
        splits = [(2**bits, pl.cdiv(n, 2**bits)) for bits in range(4, -1, -1)]
        # The least padding. With one column, a thread would load a number for each that it adds.
        fitting = [(lanes, columns) for lanes, columns in splits if min(2, n) <= columns <= _MOST_COLUMNS]
        lanes, columns = min(fitting, key=math.prod)
    matrices, run = LANES // lanes, 1 if columns % 2 else 2
    return Tile((WARPS * matrices, n, lanes * columns), (WARPS, 1, 1), (matrices, 1, lanes), (1, 1, run))


def _count[Folded](
    start: int, stop: Array | np.int32, step: Callable[[Array, Folded], Folded], first: Folded
) -> Folded:
    return lax.fori_loop(np.int32(start), stop, step, first)


@dataclasses.dataclass(frozen=True)
class _Walks:
    """`table[:, k]` has the heaviest walk of k arcs into each node, up to k = `steps`."""

    tile: Tile
    table: jax.Ref
    steps: Array

    def __getitem__(self, k: Array) -> Array:
        return self.tile.load(self.table.at[:, k], _TARGETS)

    def for_each_node(self, x: Array) -> Array:
        return self.tile.spread(x, _MATRIX, _TARGETS)

    def mean_bound(self) -> Array:
        """A whole number a little above Karp's `max_i min_k (D[steps, i] − D[k, i]) / (steps − k)`."""
        last = self[self.steps]

        def lower(k: Array, least: Array) -> Array:
            share = 1 / (self.steps - k).astype(jnp.float32)
            return jnp.minimum(least, (last - self[k]).astype(jnp.float32) * share)

        least = _count(0, self.steps, lower, self.tile.full(np.float32(0), _TARGETS))
        mean = jnp.where(last > _NONE, least, np.float32(_NONE // 2) / self.steps.astype(jnp.float32)).max(1)
        return (mean * (1 - 2.0**-21)).astype(jnp.int32)  # both round toward 0, which is up

    def potentials(self, bound: Array) -> Array:
        """The heaviest walk into each node, if each arc costs `bound`."""
        cost = self.for_each_node(bound)
        zeros = self.tile.full(np.int32(0), _TARGETS)
        return _count(1, self.steps, lambda k, most: jnp.maximum(most, self[k] - k * cost), zeros)

    def exact_mean(self) -> tuple[Array, Array]:
        """Karp's formula as a gain and its steps. Those are 0 without a cycle."""
        last, bound = self[self.steps], self.mean_bound()
        cost = self.for_each_node(bound)

        # Less the bound, the quotients that matter are small, and floats tell them apart.
        def lower(k: Array, least: tuple[Array, Array]) -> tuple[Array, Array]:
            steps = self.steps - k
            above = (last - self[k] - steps * cost).astype(jnp.float32) * (1 / steps.astype(jnp.float32))
            return jnp.minimum(least[0], above), jnp.where(above >= least[0], least[1], steps)

        first = self.tile.full(np.float32(np.inf), _TARGETS), self.tile.full(np.int32(0), _TARGETS)
        above, steps = _count(0, self.steps, lower, first)
        above = jnp.where(last > _NONE, above, np.float32(_NONE))
        best = above.max(1)
        steps = jnp.where((above == self.for_each_node(best)) & (last > _NONE), steps, np.int32(0)).max(1)
        return bound * steps + jnp.round(best * steps.astype(jnp.float32)).astype(jnp.int32), steps


def _walk(tile: Tile, table: jax.Ref, n: int) -> _Walks:
    """Replaces the weights in `table`, which run from `_NONE` to 0, with their walks."""
    weights = tile.load(table.at[:, : tile.shape[1]])
    # A walk repeats a node once it has more arcs than there are nodes to enter.
    entered = (weights.max(1) > _NONE).astype(jnp.int32).sum(1, dtype=jnp.int32)
    steps = jnp.minimum(entered.max(0) + 1, n)

    def lengthen(k: Array, _: None) -> None:
        walks = tile.spread(tile.load(table.at[:, k, : tile.shape[1]], _SOURCES), _SOURCES)
        store(table.at[:, k + 1], jnp.maximum((weights + walks).max(1), _NONE))

    store(table.at[:, 0], tile.full(np.int32(0), _TARGETS))
    _count(0, steps, lengthen, None)
    return _Walks(tile, table, steps)


def _convert(tile: Tile, a: jax.Ref, table: jax.Ref, convert: Callable[..., tuple[Array, Array]]) -> Array:
    """Fills `table` with `convert(band, rows, weights)[0]`. Returns each matrix's largest second result."""
    most = _BAND * WARPS * LANES // (tile.shape[0] * tile.shape[2])
    rows = max(
        rows for rows in range(1, most + 1) if tile.shape[1] % rows == 0 == rows % (tile.lanes[1] * tile.runs[1])
    )
    band = dataclasses.replace(tile, shape=(tile.shape[0], rows, tile.shape[2]))

    def convert_band(index: Array, most: Array) -> Array:
        own = pl.ds(index * rows, rows)
        weights, marks = convert(band, own, band.load(a.at[:, own]))
        store(table.at[:, own], weights)
        return jnp.maximum(most, marks.max(1))

    return _count(0, np.int32(tile.shape[1] // rows), convert_band, tile.full(np.int32(0), _TARGETS)).max(1)


def _solve_block(tile: Tile, n: int, block: Array, a: jax.Ref, limits: jax.Ref, *refs: jax.Ref) -> None:
    *results, table, potentials = refs
    own = pl.ds(block * tile.shape[0], tile.shape[0])
    limit, given = tile.load(limits.at[own], _MATRIX), tile.load(a.at[own])
    sizes = jnp.abs(given)
    largest = jnp.where(sizes <= tile.spread(limit, _MATRIX), sizes, 0).max(1).max(1)
    valid, scale = given.max(1).max(1) < jnp.inf, scale_for(largest, n)
    offset = np.int32(2 ** (45 - _LOW_BITS - doublings(n)))  # no weight's leading bits exceed it

    def split(band: Tile, weights: Array) -> tuple[Array, Array]:
        """Which arcs count, and their leading bits."""
        leading = weights * band.spread(scale, _MATRIX) * 2.0 ** (_GRID_BITS - _LOW_BITS)
        return jnp.abs(weights) <= band.spread(limit, _MATRIX), leading.astype(jnp.int32)

    def roughly(band: Tile, _: pl.Slice, weights: Array) -> tuple[Array, Array]:
        kept, leading = split(band, weights)
        return jnp.where(kept, leading - offset, _NONE), band.full(np.int32(0))

    _convert(tile, a.at[own], table, roughly)
    rough = _walk(tile, table, n)
    bound = rough.mean_bound()
    heights = rough.potentials(bound)
    store(potentials, heights)
    ahead = heights + rough.for_each_node(bound + offset)

    def finely(band: Tile, rows: pl.Slice, weights: Array) -> tuple[Array, Array]:
        (kept, leading), rounded = split(band, weights), on_grid(weights, band.spread(scale, _MATRIX))
        low = (rounded * 2.0**_GRID_BITS - leading.astype(jnp.float32) * 2.0**_LOW_BITS).astype(jnp.int32)
        behind = band.spread(band.load(potentials.at[:, rows], _SOURCES), _SOURCES)
        slack = leading + behind - band.spread(ahead, _TARGETS)
        is_rounded = kept & (rounded * band.spread(1 / scale, _MATRIX) != weights)
        fine = jnp.where(kept & (slack > -_CLOSE), (slack - 1) * 2**_LOW_BITS + low, _NONE)
        return fine, is_rounded.astype(jnp.int32)

    is_rounded = _convert(tile, a.at[own], table, finely)
    gain, steps = _walk(tile, table, n).exact_mean()

    leading, low = (bound + offset + 1) * steps + (gain >> _LOW_BITS), gain & (2**_LOW_BITS - 1)
    shift = _GRID_BITS - _LOW_BITS
    whole, fraction = leading >> shift, (leading & (2**shift - 1)) * 2**_LOW_BITS + low
    found = whole, fraction, steps, is_rounded, jnp.where(valid, largest, jnp.nan)
    for result, x in zip(results, found, strict=True):
        store(result.at[own], x.astype(jnp.float32))


def run(a: Array, limit: Array) -> tuple[Array, Array, Array]:
    count, n = max(len(a), len(limit)), a.shape[1]
    tile = _tile_for(n)
    a, limit = jnp.broadcast_to(a, (count, n, n)), jnp.broadcast_to(limit, count)
    operands = padded(a, tile.shape, -np.inf), padded(limit, tile.shape[:1], 0)
    results = [jax.ShapeDtypeStruct(operands[1].shape, jnp.float32)] * 5
    table = plgpu.SMEM((tile.shape[0], max(n + 1, tile.shape[1]), tile.shape[2]), jnp.int32)
    scratch = table, plgpu.SMEM(tile.shape[::2], jnp.int32)
    found = launch(functools.partial(_solve_block, tile, n), pl.cdiv(count, tile.shape[0]), operands, results, scratch)
    whole, fraction, steps, is_rounded, largest = (x[:count] for x in found)
    gain = wide.Wide(jnp.where(steps > 0, whole, -jnp.inf)[:, None], fraction[:, None] * 2.0**-_GRID_BITS)
    mean = largest_quotient(gain, steps[:, None]) / scale_for(largest, n)
    return jnp.where(jnp.isnan(largest), jnp.nan, mean), largest, is_rounded > 0
