"""One row of simple cells, and its pooling. The stage and its gradient both go through an image row by row."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal.cpu import Buffer, clear, inlined, kernel, scratch, simd

POOLED = 4  # columns that are pooled at once


class Rows(NamedTuple):
    padded: Buffer  # the image with its border, as (rows, columns × channels)
    responses: Buffer  # of one row, as (columns, features)
    largest: Buffer  # the strongest of each column
    active: Buffer
    bands: Buffer  # for each output row and column, the inputs whose weights can show in it
    places: int  # columns that are filtered at once
    lanes: int  # features that are filtered at once
    rectify: float
    replicate: float


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def plan_rows(x: Array, filters: Array, theta: Array, outputs: int, cells: Cells) -> tuple[Rows, Array, Array]:
    """Also returns the filters as (batch, height, width × channels, features), and θ, both filled up to whole tiles.

    The filling repeats the last feature, which changes no maximum.
    """
    (_, height, width, channels), (count, k, tall, wide, _), real = x.shape, filters.shape, filters.dtype
    narrow = simd.REGISTER_BYTES // real.itemsize
    # Either tile keeps the multipliers busy, and fits in 16 registers.
    places, lanes = (8, narrow) if -(-k // narrow) % 2 else (6, 2 * narrow)
    row = scratch((round_up(width, places), round_up(k, lanes)), real)
    rows = Rows(
        padded=scratch((height + tall - 1, (row.shape[0] + wide - 1) * channels), real),
        responses=row,
        largest=scratch(row.shape[0], real),
        active=row,
        bands=scratch((outputs, 2), np.int64),
        places=places,
        lanes=lanes,
        rectify=float(cells.rectify),
        replicate=float(cells.border == "edge"),
    )
    weights = jnp.moveaxis(filters.reshape(count, k, tall, wide * channels), 1, -1)
    weights, theta = (jnp.pad(y, [(0, 0)] * (y.ndim - 1) + [(0, -k % lanes)], "edge") for y in (weights, theta))
    return rows, weights, theta


@kernel()
def pad(image: Buffer, work: Rows) -> float:
    """Fills `padded`. Returns 0, or NaN if a pixel is not finite."""
    (height, width, channels), padded, real = image.shape, work.padded, work.padded.dtype.type
    top, length = (len(padded) - height) // 2, width * channels
    left = (padded.shape[1] - len(work.responses) * channels) // 2
    broken = False
    for row in range(len(padded)):
        y, line = min(max(row - top, 0), height - 1), padded[row]
        source, middle = image[y].reshape(length), line[left:]
        shown = real(work.replicate > 0 or y == row - top)
        for i in range(length):
            middle[i] = shown * source[i]
            broken |= source[i] - source[i] != 0
        for i in range(left - 1, -1, -1):
            line[i] = real(work.replicate) * line[i + channels]
        for i in range(left + length, len(line)):
            line[i] = real(work.replicate) * line[i - channels]
    return real(np.nan if broken else 0)


@kernel()
def respond(weights: Buffer, y: int, channels: int, work: Rows) -> None:
    """Fills `responses` with row y of the filters' responses."""
    (tall, taps, k), pitch, places, lanes = weights.shape, work.padded.shape[1], work.places, work.lanes
    for left in range(0, len(work.responses), places):
        for feature in range(0, k, lanes):
            total = simd.full(weights.dtype.type(0), places, lanes)
            for dy in range(tall):
                start = (y + dy) * pitch + left * channels
                for tap in range(taps):
                    pixels = simd.spread_column(work.padded, start + tap, channels, places, total)
                    factors = simd.load_row(weights, (dy * taps + tap) * k + feature, lanes)
                    total = simd.add_product(total, pixels, factors)
            simd.store(work.responses, left * k + feature, k, places, lanes, total)


@inlined
def strength(offset: int, work: Rows) -> simd.Tile:
    """Responses as the competition sees them."""
    q = simd.load_row(work.responses, offset, work.lanes)
    return simd.magnitude(q) if work.rectify else q


@kernel()
def fire(gamma: float, theta: Buffer, needs_largest: bool, work: Rows) -> None:
    """Fills `active` from `responses`, and `largest` if it is needed. Without competition, it may stay 0."""
    (width, k), lanes, largest, real = work.responses.shape, work.lanes, work.largest, theta.dtype.type
    zeros, gain = simd.full(real(0), 1, lanes), real(1 / (1 - gamma))
    clear(largest)
    for feature in range(0, k if needs_largest else 0, lanes):
        for place in range(width):
            best = simd.largest(strength(place * k + feature, work))
            largest[place] = max(best, largest[place]) if feature else best
    for feature in range(0, k, lanes):
        thresholds = simd.load_row(theta, feature, lanes)
        for place in range(width):
            r = simd.raise_to(strength(place * k + feature, work) - gamma * largest[place], zeros) * gain
            simd.store(work.active, place * k + feature, 0, 1, lanes, simd.raise_to(r - thresholds, zeros))


@kernel()
def mix_columns(row: Buffer, weights: Buffer, bands: Buffer, target: Buffer, work: Rows) -> None:
    """`target = weights @ row`, for weights that vanish outside their bands. A row is (columns, features)."""
    k, pitch, lanes = row.shape[1], weights.shape[1], work.lanes
    for j in range(0, len(weights), POOLED):
        count, first, last = min(POOLED, len(weights) - j), pitch, 0
        for column in range(j, j + count):
            first, last = min(first, bands[column, 0]), max(last, bands[column, 1])
        for feature in range(0, k, lanes):
            total = simd.full(row.dtype.type(0), POOLED, lanes)
            for i in range(first, last):
                factors = simd.spread_column(weights, j * pitch + i, pitch, count, total)
                total = simd.add_product(total, factors, simd.load_row(row, i * k + feature, lanes))
            simd.store(target, j * k + feature, k, count, lanes, total)


@kernel()
def mix_rows(planes: Buffer, weights: Buffer, band: Buffer, poison: float, target: Buffer, work: Rows) -> None:
    """`target` becomes `poison` plus the weighted sum of the rows in the band. It may leave out the last features."""
    (n_columns, k), filled, lanes = target.shape, planes.shape[2], work.lanes
    for feature in range(0, k, lanes):
        for j in range(0, n_columns, POOLED):
            total = blank = simd.full(planes.dtype.type(poison), POOLED, lanes)
            for y in range(band[0], band[1]):
                cells = simd.load(planes, (y * n_columns + j) * filled + feature, filled, n_columns - j, lanes, blank)
                total = simd.add_product(total, weights[np.uint64(y)], cells)
            simd.store(target, j * k + feature, k, n_columns - j, k - feature, total)
