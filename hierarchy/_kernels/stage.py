"""Filter, compete, threshold and pool, with one image in cache."""

import collections
from typing import Any

import numpy as np

from hierarchy._kernels.filters import FIELDS, list_taps, pitch_of, respond, shift, work_fields
from hierarchy._kernels.pooling import find_bands, pool
from tropical._kernels import simd
from tropical._kernels.launch import Plan, Scratch, batch_size, entry, inlined, kernel

Work = collections.namedtuple("Work", [*FIELDS, "active", "bands", "columns", "cells"])  # type: ignore[misc]


def plan(x: Any, filters: Any, gamma: Any, theta: Any, down: Any, across: Any, cells: Any) -> Plan:
    (_, height, width, _), k, real = x.shape, filters.shape[1], filters.dtype
    shared, pitch = work_fields(x, filters, cells), pitch_of(width, real)
    work = Work(
        **shared,
        active=Scratch((k, height * pitch + shared["lanes"] + shared["narrow"]), real),
        bands=Scratch((down.shape[1] + across.shape[2], 2), np.int64),  # the inputs that can show in a row or column
        columns=Scratch((k, pitch), real),  # one row of the planes, pooled downwards
        cells=Scratch((k, shared["narrow"]), real),
    )
    steps = height * width * (filters.size // len(filters) + 20 * k) // 16
    return Plan(stage, batch_size(x, filters, gamma, theta, down, across), steps, work)


@kernel()
def stage(first: int, last: int, operands: Any, results: Any, work: Any) -> None:
    x, filters, gamma, theta, down, across = operands
    height, pitch, (_, _, tall, wide, _) = x.shape[1], work.columns.shape[1], filters.shape
    for z in range(first, last):
        if z == first or len(filters) > 1:
            list_taps(entry(filters, z), work)
        if z == first or len(down) > 1 or len(across) > 1:
            find_bands(entry(down, z), entry(across, z), work.bands)
        poison = shift(entry(x, z), tall, wide, work)
        for start in range(0, height * pitch, work.lanes):
            respond(start, work)
            _compete_and_threshold(entry(gamma, z), entry(theta, z), start, work)
        pool(entry(down, z), entry(across, z), results[0][z], poison, work)


@inlined
def _compete_and_threshold(gamma: float, theta: float, start: int, work: Any) -> None:
    """relu(q − γM) / (1 − γ) ≥ θ, solved for q. Every cell passes a threshold of 0 or less."""
    largest = _response(0, work)
    for k in range(1, len(work.responses)):
        largest = simd.raise_to(largest, _response(k, work))
    floor = simd.add_product(theta * (1 - gamma) if theta > 0 else -np.inf, largest, gamma)
    for k in range(len(work.responses)):
        fired = simd.where_greater(floor, _response(k, work), 0.0, 1.0)
        simd.store(work.active, k * work.active.shape[1] + start, 0, 1, work.lanes, fired)


@inlined
def _response(k: int, work: Any) -> Any:
    q = simd.load_row(work.responses, k * work.lanes, work.lanes)
    return simd.magnitude(q) if work.rectify else q
