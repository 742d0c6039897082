"""The graded stage backwards: through the pooling, the cells and the filters, one row at a time."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._layers.pooled_sums.cpu.graded.rows import (
    Rows,
    fire,
    mix_columns,
    mix_rows,
    pad,
    plan_rows,
    respond,
    round_up,
    strength,
)
from hierarchy._layers.pooled_sums.cpu.pooling import find_bands
from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal.cpu import Buffer, Buffers, Plan, clear, entry, inlined, kernel, scratch, simd


class _Work(NamedTuple):
    rows: Rows
    narrow_pull: Buffer  # the cotangent of one row of the planes, pooled across
    pull: Buffer  # that of one row of active cells, and then of its responses
    totals: Buffer  # for each column, the summed cotangent of its strengths
    winners: Buffer  # and how many of them are the largest
    of_theta: Buffer
    of_weights: Buffer
    of_patches: Buffer  # for each column, the cotangent of the pixels under its filters
    of_padded: Buffer


def plan(x: Array, filters: Array, *others: Array, cells: Cells, moving: tuple[int, ...]) -> Plan:
    (gamma, theta, down, across, pull), (_, height, width, _), real = others, x.shape, filters.dtype
    rows, weights, theta = plan_rows(x, filters, theta, height + width, cells)
    by_feature = filters.reshape(*filters.shape[:2], -1)
    taps = round_up(by_feature.shape[2], rows.lanes)
    work = _Work(
        rows,
        narrow_pull=scratch((pull.shape[2], theta.shape[1]), real),
        pull=rows.responses,
        totals=rows.largest,
        winners=rows.largest,
        of_theta=scratch(theta.shape[1], real),
        of_weights=scratch(weights.shape[1:], real),
        of_patches=scratch((width, taps), real),
        of_padded=rows.padded,
    )
    operands = x, weights, _fill(by_feature, taps), gamma, theta, down.mT, across, _fill(pull, theta.shape[1])
    return Plan(graded_gradient, len(pull), height * width * (weights[0].size // 5 + 50), work, operands)


def _fill(x: Array, length: int) -> Array:
    return jnp.pad(x, [(0, 0)] * (x.ndim - 1) + [(0, length - x.shape[-1])])


@kernel()
def graded_gradient(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    x, weights, by_feature, gamma, theta, up, across, pull = operands
    of_x, of_filters, of_gamma, of_theta, of_down, of_across = results
    (_, height, width, channels), k, rows = x.shape, by_feature.shape[1], work.rows
    for z in range(first, last):
        if z == first or len(up) > 1 or len(across) > 1:
            find_bands(entry(up, z), rows.bands)
            find_bands(entry(across, z), rows.bands[height:])
        poison, own_gamma = pad(entry(x, z), rows), 0.0
        clear(work.of_theta)
        clear(work.of_weights)
        clear(work.of_padded if of_x.size else work.of_padded[:0])
        clear(of_down[z])
        clear(of_across[z])
        for y in range(height):
            respond(entry(weights, z), y, channels, rows)
            fire(entry(gamma, z), entry(theta, z), True, rows)
            mix_rows(pull[z], entry(up, z)[y], rows.bands[y], poison, work.narrow_pull, rows)
            if of_across.size:
                _to_across(of_across[z], height, work)
            if of_down.size:
                _to_down(pull[z], entry(across, z), y, of_down[z], work)
            mix_columns(work.narrow_pull, entry(across, z), rows.bands[height:], work.pull, rows)
            own_gamma += _through_cells(entry(gamma, z), entry(theta, z), width, k, work)
            if of_filters.size:
                _to_weights(y, width, channels, work)
            if of_x.size:
                _to_padded(entry(by_feature, z), y, channels, work)
        of_gamma[z] = own_gamma
        for feature in range(of_theta.shape[1]):
            of_theta[z, feature] = work.of_theta[feature]
        _transpose(work.of_weights, of_filters[z])
        if of_x.size:
            _unpad(of_x[z], work)


@kernel()
def _through_cells(gamma: float, theta: Buffer, width: int, k: int, work: _Work) -> float:
    """Turns `pull` into the responses' cotangent, adds to `of_theta`, and returns the gradient of γ."""
    rows, filled, lanes, real = work.rows, len(theta), work.rows.lanes, theta.dtype.type
    of_gamma = zeros = simd.full(real(0), 1, lanes)
    gain = real(1 / (1 - gamma))
    clear(work.totals)
    clear(work.winners)
    for feature in range(0, k, lanes):
        of_theta = simd.load_row(work.of_theta, feature, lanes)
        for place in range(width):
            offset, largest = place * filled + feature, rows.largest[place]
            own, fired = strength(offset, rows), simd.load_row(rows.active, offset, lanes)
            r = (own - gamma * largest) * gain
            of_r = simd.load_row(work.pull, offset, lanes) * simd.where_greater(fired, zeros, 1.0, 0.0)
            of_strength = of_r * simd.where_greater(r, zeros, gain, 0.0)
            simd.store(work.pull, offset, 0, 1, lanes, of_strength)
            of_gamma, of_theta = simd.add_product(of_gamma, of_strength, r - largest), of_theta - of_r
            work.totals[place] += simd.total(of_strength)
            work.winners[place] += simd.total(_has_won(own, largest, k - feature))
        simd.store(work.of_theta, feature, 0, 1, lanes, of_theta)
    for feature in range(0, k, lanes):
        for place in range(width):
            offset, largest = place * filled + feature, rows.largest[place]
            share = gamma * work.totals[place] / work.winners[place]  # tied winners share the competition's gradient
            won = _has_won(strength(offset, rows), largest, k - feature)
            of_q = simd.load_row(work.pull, offset, lanes) - share * won
            if rows.rectify:
                of_q = simd.where_greater(0.0, simd.load_row(rows.responses, offset, lanes), 0.0 - of_q, of_q)
            simd.store(work.pull, offset, 0, 1, lanes, of_q)
    return simd.total(of_gamma)


@inlined
def _has_won(own: simd.Tile, largest: float, count: int) -> simd.Tile:
    """1 or 0. The lanes from `count` on are filling, and never win."""
    return simd.where_greater(simd.countdown(own), -count, simd.where_equal(own, largest, 1.0, 0.0), 0.0)


@inlined
def _inner(x: Buffer, y: Buffer, work: _Work) -> float:
    lanes = work.rows.lanes
    total = simd.full(x.dtype.type(0), 1, lanes)
    for offset in range(0, x.size, lanes):
        total = simd.add_product(total, simd.load_row(x, offset, lanes), simd.load_row(y, offset, lanes))
    return simd.total(total)


@kernel()
def _to_across(of_across: Buffer, height: int, work: _Work) -> None:
    """Only within the bands. The other weights are too small for σ to move them."""
    for i in range(len(of_across)):
        for j in range(work.rows.bands[height + i, 0], work.rows.bands[height + i, 1]):
            of_across[i, j] += _inner(work.rows.active[i], work.narrow_pull[j], work)


@kernel()
def _to_down(pull: Buffer, across: Buffer, y: int, of_down: Buffer, work: _Work) -> None:
    """It overwrites `pull`."""
    rows = work.rows
    for row in range(rows.bands[y, 0], rows.bands[y, 1]):
        mix_columns(pull[row], across, rows.bands[of_down.shape[1] :], work.pull, rows)
        of_down[row, y] = _inner(work.pull[: len(across)], rows.active, work)


@inlined
def _product(x: Buffer, start: int, down: int, along: int, count: int, y: Buffer, left: int, work: _Work) -> simd.Tile:
    """A tile of the product of y, from column `left` on, and the matrix with those strides at `start` in x."""
    total = simd.full(x.dtype.type(0), work.rows.places, work.rows.lanes)
    for t in range(len(y)):
        factors = simd.spread_column(x, start + t * along, down, count, total)
        total = simd.add_product(total, factors, simd.load_row(y, t * y.shape[1] + left, work.rows.lanes))
    return total


@kernel()
def _to_weights(y: int, width: int, channels: int, work: _Work) -> None:
    (tall, taps, k), padded, lanes = work.of_weights.shape, work.rows.padded, work.rows.lanes
    for dy in range(tall):
        for tap in range(0, taps, work.rows.places):
            for feature in range(0, k, lanes):
                start, offset = (y + dy) * padded.shape[1] + tap, (dy * taps + tap) * k + feature
                tile = _product(padded, start, 1, channels, taps - tap, work.pull[:width], feature, work)
                tile = tile + simd.load(work.of_weights, offset, k, taps - tap, lanes, tile)
                simd.store(work.of_weights, offset, k, taps - tap, lanes, tile)


@kernel()
def _to_padded(by_feature: Buffer, y: int, channels: int, work: _Work) -> None:
    (width, length), (tall, taps, k), lanes = work.of_patches.shape, work.of_weights.shape, work.rows.lanes
    for place in range(0, width, work.rows.places):
        for left in range(0, length, lanes):
            tile = _product(work.pull, place * k, k, 1, width - place, by_feature, left, work)
            simd.store(work.of_patches, place * length + left, length, width - place, lanes, tile)
    for dy in range(tall):
        for place in range(width):
            source, target = work.of_patches[place, dy * taps :], work.of_padded[y + dy, place * channels :]
            for tap in range(taps):
                target[tap] += source[tap]


@kernel()
def _transpose(of_weights: Buffer, of_filters: Buffer) -> None:
    k = of_weights.shape[2]
    for feature in range(len(of_filters)):
        own = of_filters[feature]
        for tap in range(own.size):
            own.flat[tap] = of_weights.flat[np.uint64(tap * k + feature)]


@kernel()
def _unpad(of_x: Buffer, work: _Work) -> None:
    """The transpose of `pad`: a pixel at the edge also gets the cotangents of its copies."""
    (height, _, channels), length = of_x.shape, of_x[0].size
    top, left = (len(work.of_padded) - height) // 2, (work.of_weights.shape[1] - channels) // 2
    clear(of_x)
    for row in range(len(work.of_padded)):
        y, line = min(max(row - top, 0), height - 1), work.of_padded[row]
        if work.rows.replicate:
            for i in range(left):
                line[i + channels] += line[i]
                line[2 * left + length - 1 - i - channels] += line[2 * left + length - 1 - i]
        elif y != row - top:
            continue
        target, middle = of_x[y].reshape(length), line[left:]
        for i in range(length):
            target[i] += middle[i]
