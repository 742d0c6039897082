"""The largest sum in each window: a tile of the result stays in registers while the taps pass."""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from tropical._algebra.product.cpu.nan import has_nan
from tropical.internal.cpu import Buffer, Buffers, Plan, batch_size, entry, inlined, kernel, simd

_BAND = 512  # the columns of one piece of work


class _Work(NamedTuple):
    rows: int
    lanes: int
    with_argmax: int


def plan(x: Array, weights: Array, with_argmax: bool) -> Plan:
    height, width = x.shape[2] - weights.shape[3] + 1, x.shape[3] - weights.shape[4] + 1
    registers, per_register = 4 if with_argmax else 8, simd.REGISTER_BYTES // x.dtype.itemsize
    rows = 1 if height < 4 else registers // 2 if width > 2 * per_register else registers
    lanes = per_register * (min(4, registers // rows) if width > per_register else 1)
    padded = jnp.pad(x, ((0, 0), (0, 0), (0, 0), (0, -width % lanes)))  # so that every load is whole
    items = batch_size(x, weights) * -(-height // rows) * -(-width // _BAND)
    steps = (math.prod(weights.shape[2:]) + 8) * rows * -(-min(width, _BAND) // per_register) * (1 + with_argmax)
    return Plan(windows, items, steps, _Work(rows, lanes, with_argmax), (padded, weights))


@kernel()
def windows(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    _, outputs, height, width = results[0].shape
    strips, bands = -(-height // work.rows), -(-width // _BAND)
    for item in range(first, last):
        z, top, start = item // (strips * bands), item // bands % strips * work.rows, item % bands * _BAND
        x, weights, best = entry(operands[0], z), entry(operands[1], z), results[0][z]
        rows, end = min(work.rows, height - top), min(width, start + _BAND)
        for o in range(outputs):
            for left in range(start, end, work.lanes):
                _raise_tile(x, weights[o], best, results[1][z], (o, top, left), rows, work)
            if has_nan(weights[o], 0, weights[o].size, work.lanes):
                _void(best[o], range(top, top + rows), range(start, end))
        _spread_nans(x, best, range(top, top + rows), range(start, end), weights.shape[2:], work.lanes)


@inlined
def _raise_tile(
    x: Buffer, weights: Buffer, values: Buffer, winners: Buffer, corner: tuple[int, int, int], rows: int, work: _Work
) -> None:
    (o, top, left), (_, height, width), tap = corner, values.shape, 0
    best = lowest = simd.full(x.dtype.type(-np.inf), work.rows, work.lanes)
    taps = simd.full(np.int32(0), work.rows, work.lanes)
    for plane in range(len(x)):
        for row in range(weights.shape[1]):
            offset = (plane * x.shape[1] + top + row) * x.shape[2] + left
            for column in range(weights.shape[2]):
                sums = simd.load(x, offset + column, x.shape[2], rows, work.lanes, lowest) + weights[plane, row, column]
                if work.with_argmax:
                    taps = simd.where_greater(sums, best, simd.full(np.int32(tap), 1, work.lanes), taps)
                best, tap = simd.raise_to(best, sums), tap + 1
    simd.store(values, (o * height + top) * width + left, width, rows, width - left, best)
    if work.with_argmax:
        simd.store(winners, (o * height + top) * width + left, width, rows, width - left, taps)


@inlined
def _spread_nans(x: Buffer, values: Buffer, rows: range, columns: range, window: tuple[int, ...], lanes: int) -> None:
    """The maxima have dropped them. Here they are put into that part of the result."""
    span = len(columns) + window[1] - 1
    for plane in range(len(x)):
        for i in range(rows.start, rows.stop + window[0] - 1):
            if has_nan(x[plane, i], columns.start, span, lanes):
                down = range(max(rows.start, i - window[0] + 1), min(rows.stop, i + 1))
                for j in range(columns.start, columns.start + span):
                    for o in range(len(values) if np.isnan(x[plane, i, j]) else 0):
                        _void(values[o], down, range(max(columns.start, j - window[1] + 1), min(columns.stop, j + 1)))


@kernel()
def _void(plane: Buffer, rows: range, columns: range) -> None:
    for i in rows:
        for j in columns:
            plane[i, j] = np.nan
