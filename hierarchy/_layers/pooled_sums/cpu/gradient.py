"""The stage backwards, with one image in cache: through the pooling, the cells and the filters."""

from typing import NamedTuple

from jax import Array

from hierarchy._layers.pooled_sums.cpu.filters import (
    Filtering,
    list_taps,
    plan_filtering,
    respond,
    response,
    shift,
    strength,
    unshift,
)
from hierarchy._layers.pooled_sums.cpu.matrices import add_inner_products, add_matmul
from hierarchy._layers.pooled_sums.definition import Cells
from tropical.internal.cpu import Buffer, Buffers, Plan, clear, entry, inlined, kernel, scratch, simd

_SQUARINGS, _STEEPEST = 6, 40.0  # beyond that many widths from the threshold, the slope is below 1e-17


class _Work(NamedTuple):
    filtering: Filtering
    pull: Buffer  # the cotangent of the active cells, and then of the responses
    active: Buffer
    across: Buffer  # transposed
    across_pull: Buffer
    row_pull: Buffer  # the cotangent of the planes, pooled downwards
    columns: Buffer
    sums: Buffer
    narrow: int
    at_once: int  # rows of an inner product
    terms: int  # of the exponential's series
    temperature: float


def plan(x: Array, filters: Array, *others: Array, cells: Cells, moving: tuple[int, ...]) -> Plan:
    (_, height, width, _), (count, n_rows, n_columns, k), real = x.shape, others[-1].shape, filters.dtype
    filtering, pitch = plan_filtering(x, filters, cells)
    planes, across = scratch((k, height, pitch), real), scratch((n_columns, pitch), real)
    work = _Work(
        filtering,
        pull=planes,
        active=planes,
        across=across,
        across_pull=across,
        row_pull=scratch((n_rows, k, pitch), real),
        columns=scratch((n_rows, pitch), real),
        sums=scratch(filtering.narrow, real),
        narrow=filtering.narrow,
        at_once=min(8, filtering.narrow),
        terms=2 * real.itemsize,
        temperature=float(cells.temperature),
    )
    return Plan(stage_gradient, count, height * width * (filters.size // len(filters) + 20 * k) // 6, work)


@kernel()
def stage_gradient(first: int, last: int, operands: Buffers, results: Buffers, work: _Work) -> None:
    x, filters, gamma, theta, down, across, pull = operands
    of_x, of_filters, of_gamma, of_theta, of_down, of_across = results
    for z in range(first, last):
        own_filters = entry(filters, z)
        if z == first or len(filters) > 1:
            list_taps(own_filters, work.filtering)
        poison = shift(entry(x, z), filters.shape[2], filters.shape[3], work.filtering)
        _unpool(pull[z], entry(down, z), entry(across, z), poison, work)
        of_gamma[z], of_theta[z] = _through_cells(entry(gamma, z), entry(theta, z), work)
        if of_down.size or of_across.size:
            _to_pooling_weights(pull[z], entry(down, z), of_down[z], of_across[z], work)
        if of_filters.size:
            _to_filters(of_filters[z], work)
        if of_x.size:
            _to_image(own_filters, of_x[z], work)


@inlined
def _unpool(pull: Buffer, down: Buffer, across: Buffer, poison: float, work: _Work) -> None:
    clear(work.across)
    for i in range(len(across)):
        for j in range(across.shape[1]):
            work.across[j, i] = across[i, j] + poison
    clear(work.row_pull)
    for row in range(len(pull)):
        add_matmul(work.row_pull[row], pull[row].T, work.across, work.narrow)
    clear(work.pull)
    for k in range(len(work.pull)):
        add_matmul(work.pull[k], down.T, work.row_pull[:, k], work.narrow)


@inlined
def _through_cells(gamma: float, theta: float, work: _Work) -> tuple[float, float]:
    """Turns `pull` into the responses' cotangent, fills `active`, and returns the gradients of γ and θ."""
    plane, narrow, filtering = work.pull[0].size, work.narrow, work.filtering
    of_gamma = of_theta = zeros = simd.full(work.pull.dtype.type(0), 1, narrow)
    for start in range(0, plane, narrow):
        if start % filtering.lanes == 0:
            respond(start, filtering)
        largest, winners, total = strength(0, start, narrow, filtering), zeros, zeros
        for k in range(1, len(work.pull)):
            largest = simd.raise_to(largest, strength(k, start, narrow, filtering))
        for k in range(len(work.pull)):
            own = strength(k, start, narrow, filtering)
            r = simd.raise_to(zeros, own - gamma * largest) * (1 / (1 - gamma))
            of_r = simd.load_row(work.pull, k * plane + start, narrow) * _slope(r - theta, work)
            of_strength = of_r * simd.where_greater(r, zeros, 1 / (1 - gamma), 0.0)
            simd.store(work.pull, k * plane + start, 0, 1, narrow, of_strength)
            simd.store(work.active, k * plane + start, 0, 1, narrow, simd.where_greater(theta, r, 0.0, 1.0))
            winners, total = winners + simd.where_equal(own, largest, 1.0, 0.0), total + of_strength
            of_gamma = of_gamma + of_strength * (r - largest)
        of_theta = of_theta - total * (1 - gamma)
        share = total * gamma / winners  # tied winners share the competition's gradient
        for k in range(len(work.pull)):
            of_strength = simd.load_row(work.pull, k * plane + start, narrow)
            of_q = of_strength - simd.where_equal(strength(k, start, narrow, filtering), largest, share, 0.0)
            if filtering.rectify:
                of_q = simd.where_greater(0.0, response(k, start, narrow, filtering), 0.0 - of_q, of_q)
            simd.store(work.pull, k * plane + start, 0, 1, narrow, of_q)
    return _total(of_gamma, work), _total(of_theta, work)


@inlined
def _slope(excess: simd.Tile, work: _Work) -> simd.Tile:
    """The derivative of sigmoid(excess / temperature). Numba's own exponential takes one number at a time."""
    widths = simd.magnitude(excess) * (1 / work.temperature)
    exponent = simd.where_greater(widths, _STEEPEST, _STEEPEST, widths) * -(0.5**_SQUARINGS)
    decay = exponent * (1 / work.terms) + 1.0
    for term in range(work.terms - 1, 0, -1):
        decay = simd.add_product(1.0, decay, exponent * (1 / term))
    for _ in range(_SQUARINGS):
        decay = decay * decay
    return decay / ((decay + 1.0) * (decay + 1.0) * work.temperature)


@inlined
def _total(row: simd.Tile, work: _Work) -> float:
    simd.store(work.sums, 0, 0, 1, work.narrow, row)
    return work.sums.sum()


@inlined
def _to_pooling_weights(pull: Buffer, down: Buffer, of_down: Buffer, of_across: Buffer, work: _Work) -> None:
    clear(of_down)
    clear(work.across_pull)
    for k in range(len(work.active)):
        if of_down.size:
            add_inner_products(of_down, work.row_pull[:, k], work.active[k], work.sums, work.narrow, work.at_once)
        clear(work.columns)
        add_matmul(work.columns, down, work.active[k], work.narrow)
        add_matmul(work.across_pull, pull[:, :, k].T, work.columns, work.narrow)
    for i in range(len(of_across)):
        for j in range(of_across.shape[1]):
            of_across[i, j] = work.across_pull[j, i]


@inlined
def _to_filters(of_filters: Buffer, work: _Work) -> None:
    (k, height, pitch), tall, shifted = work.pull.shape, of_filters.shape[1], work.filtering.shifted
    clear(of_filters)
    by_row, pull = of_filters.reshape(k, tall, len(shifted)), work.pull.reshape(k, height * pitch)
    for dy in range(tall):
        add_inner_products(by_row[:, dy], pull, shifted[:, dy * pitch :], work.sums, work.narrow, work.at_once)


@inlined
def _to_image(filters: Buffer, of_x: Buffer, work: _Work) -> None:
    """It overwrites the shifted planes with their cotangent."""
    (k, height, pitch), (_, tall, wide, _), shifted = work.pull.shape, filters.shape, work.filtering.shifted
    clear(shifted)
    by_row, pull = filters.reshape(k, tall, len(shifted)), work.pull.reshape(k, height * pitch)
    for dy in range(tall):
        add_matmul(shifted[:, dy * pitch :], by_row[:, dy].T, pull, work.narrow)
    unshift(of_x, tall, wide, work.filtering)
