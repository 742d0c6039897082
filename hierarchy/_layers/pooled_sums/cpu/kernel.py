"""Filter, compete, threshold and pool, with one image in cache."""

import numpy as np
from jax import Array

from hierarchy._layers.pooled_sums.cpu.filters import Filtering, list_taps, plan_filtering, respond, shift, strength
from hierarchy._layers.pooled_sums.cpu.pooling import Work, find_bands, pool
from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, inlined, kernel, scratch, simd


def plan(x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells) -> Plan:
    (_, height, width, _), k, real = x.shape, filters.shape[1], filters.dtype
    filtering, pitch = plan_filtering(x, filters, cells)
    work = Work(
        filtering,
        active=scratch((k, height * pitch + filtering.lanes + filtering.narrow), real),
        bands=scratch((down.shape[1] + across.shape[2], 2), np.int64),
        columns=scratch((k, pitch), real),
        cells=scratch((k, filtering.narrow), real),
        narrow=filtering.narrow,
    )
    steps = height * width * (filters.size // len(filters) + 20 * k) // 16
    return Plan(stage, batch_size(x, filters, gamma, theta, down, across), steps, work)


@kernel()
def stage(first: int, last: int, operands: Buffers, results: Buffers, work: Work) -> None:
    x, filters, gamma, theta, down, across = operands
    height, pitch, (_, _, tall, wide, _) = x.shape[1], work.columns.shape[1], filters.shape
    for z in range(first, last):
        if z == first or len(filters) > 1:
            list_taps(entry(filters, z), work.filtering)
        if z == first or len(down) > 1 or len(across) > 1:
            find_bands(entry(down, z), work.bands)
            find_bands(entry(across, z).T, work.bands[down.shape[1] :])
        poison = shift(entry(x, z), tall, wide, work.filtering)
        for start in range(0, height * pitch, work.filtering.lanes):
            respond(start, work.filtering)
            _compete_and_threshold(entry(gamma, z), entry(theta, z), work.active, start, work.filtering)
        pool(entry(down, z), entry(across, z), results[0][z], poison, work)


@inlined
def _compete_and_threshold(gamma: float, theta: float, active: Buffer, start: int, work: Filtering) -> None:
    """relu(q − γM) / (1 − γ) ≥ θ, solved for q. Every cell passes a threshold of 0 or less."""
    largest = strength(0, 0, work.lanes, work)
    for k in range(1, len(work.responses)):
        largest = simd.raise_to(largest, strength(k, 0, work.lanes, work))
    floor = simd.add_product(theta * (1 - gamma) if theta > 0 else -np.inf, largest, gamma)
    for k in range(len(work.responses)):
        fired = simd.where_greater(floor, strength(k, 0, work.lanes, work), 0.0, 1.0)
        simd.store(active, k * active.shape[1] + start, 0, 1, work.lanes, fired)
