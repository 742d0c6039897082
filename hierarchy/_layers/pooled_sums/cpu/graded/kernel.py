"""Filter, compete, rectify and pool."""

from typing import NamedTuple

from jax import Array

from hierarchy._layers.pooled_sums.cpu.graded.rows import Rows, fire, mix_columns, mix_rows, pad, plan_rows, respond
from hierarchy._layers.pooled_sums.cpu.pooling import find_bands
from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, kernel, scratch


class _Work(NamedTuple):
    rows: Rows
    narrowed: Buffer  # the planes, pooled across


def plan(x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells) -> Plan:
    (_, height, width, _), n_columns = x.shape, across.shape[2]
    rows, weights, theta = plan_rows(x, filters, theta, down.shape[1] + n_columns, cells)
    work = _Work(rows, scratch((height, n_columns, theta.shape[1]), filters.dtype))
    operands = x, weights, gamma, theta, down, across.mT
    return Plan(graded_stage, batch_size(*operands), height * width * (weights[0].size // 16 + 20), work, operands)


@kernel()
def graded_stage(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    x, weights, gamma, theta, down, across = operands
    (_, height, _, channels), rows = x.shape, work.rows
    for z in range(first, last):
        if z == first or len(down) > 1 or len(across) > 1:
            find_bands(entry(down, z), rows.bands)
            find_bands(entry(across, z), rows.bands[down.shape[1] :])
        poison, finished = pad(entry(x, z), rows), 0
        for y in range(height):
            respond(entry(weights, z), y, channels, rows)
            fire(entry(gamma, z), entry(theta, z), entry(gamma, z) != 0, rows)
            mix_columns(rows.active, entry(across, z), rows.bands[down.shape[1] :], work.narrowed[y], rows)
            # An output row is pooled as soon as its inputs are there, while they are still in the cache.
            while finished < down.shape[1] and rows.bands[finished, 1] <= y + 1:
                pooled = results[0][z, finished]
                mix_rows(work.narrowed, entry(down, z)[finished], rows.bands[finished], poison, pooled, rows)
                finished += 1
