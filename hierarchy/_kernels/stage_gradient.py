"""The stage backwards, with one image in cache: through the pooling, the cells and the filters."""

import collections
from typing import Any

from hierarchy._kernels.filters import FIELDS, list_taps, pitch_of, respond, shift, work_fields
from hierarchy._kernels.matrices import add_inner_products, add_product, clear
from tropical._kernels import simd
from tropical._kernels.launch import Plan, Scratch, entry, inlined, kernel

_SQUARINGS, _STEEPEST = 6, 40.0  # beyond that many widths from the threshold, the slope is below 1e-17

Work = collections.namedtuple(  # type: ignore[misc]
    "Work",
    [
        *FIELDS,
        *["pull", "active", "across", "across_pull", "row_pull", "columns", "sums", "at_once", "terms", "temperature"],
    ],
)


def plan(
    x: Any, filters: Any, gamma: Any, theta: Any, down: Any, across: Any, pull: Any, cells: Any, moving: Any
) -> Plan:
    (_, height, width, _), (_, n_rows, n_columns, k), real = x.shape, pull.shape, filters.dtype
    shared, pitch = work_fields(x, filters, cells), pitch_of(width, real)
    work = Work(
        **shared,
        pull=Scratch((k, height, pitch), real),  # the cotangent of the active cells, and then of the responses
        active=Scratch((k, height, pitch), real),
        across=Scratch((n_columns, pitch), real),  # transposed
        across_pull=Scratch((n_columns, pitch), real),
        row_pull=Scratch((n_rows, k, pitch), real),  # the cotangent of the planes, pooled downwards
        columns=Scratch((n_rows, pitch), real),
        sums=Scratch(shared["narrow"], real),
        at_once=min(8, shared["narrow"]),
        terms=2 * real.itemsize,  # of the exponential's series
        temperature=float(cells.temperature),
    )
    return Plan(stage_gradient, len(pull), height * width * (filters.size // len(filters) + 20 * k) // 6, work)


@kernel()
def stage_gradient(first: int, last: int, operands: Any, results: Any, work: Any) -> None:
    x, filters, gamma, theta, down, across, pull = operands
    of_x, of_filters, of_gamma, of_theta, of_down, of_across = results
    for z in range(first, last):
        own_filters = entry(filters, z)
        if z == first or len(filters) > 1:
            list_taps(own_filters, work)
        poison = shift(entry(x, z), filters.shape[2], filters.shape[3], work)
        _unpool(pull[z], entry(down, z), entry(across, z), poison, work)
        of_gamma[z], of_theta[z] = _through_cells(entry(gamma, z), entry(theta, z), work)
        if of_down.size or of_across.size:
            _to_pooling_weights(pull[z], entry(down, z), of_down[z], of_across[z], work)
        if of_filters.size:
            _to_filters(of_filters[z], work)
        if of_x.size:
            _to_image(own_filters, of_x[z], work)


@inlined
def _unpool(pull: Any, down: Any, across: Any, poison: float, work: Any) -> None:
    clear(work.across)
    for i in range(len(across)):
        for j in range(across.shape[1]):
            work.across[j, i] = across[i, j] + poison
    clear(work.row_pull)
    for row in range(len(pull)):
        add_product(work.row_pull[row], pull[row].T, work.across, work.narrow)
    clear(work.pull)
    for k in range(len(work.pull)):
        add_product(work.pull[k], down.T, work.row_pull[:, k], work.narrow)


@inlined
def _through_cells(gamma: float, theta: float, work: Any) -> tuple[float, float]:
    """Turns `pull` into the responses' cotangent, fills `active`, and returns the gradients of γ and θ."""
    plane, narrow = work.pull[0].size, work.narrow
    of_gamma = of_theta = zeros = simd.full(work.pull.dtype.type(0), 1, narrow)
    for start in range(0, plane, narrow):
        if start % work.lanes == 0:
            respond(start, work)
        largest, winners, total, pushed = _strength(0, start, work), zeros, zeros, zeros
        for k in range(1, len(work.pull)):
            largest = simd.raise_to(largest, _strength(k, start, work))
        for k in range(len(work.pull)):
            strength = _strength(k, start, work)
            r = simd.raise_to(zeros, strength - gamma * largest) * (1 / (1 - gamma))
            of_r = simd.load_row(work.pull, k * plane + start, narrow) * _slope(r - theta, work)
            of_strength = of_r * simd.where_greater(r, zeros, 1 / (1 - gamma), 0.0)
            simd.store(work.pull, k * plane + start, 0, 1, narrow, of_strength)
            simd.store(work.active, k * plane + start, 0, 1, narrow, simd.where_greater(theta, r, 0.0, 1.0))
            winners, total = winners + simd.where_equal(strength, largest, 1.0, 0.0), total + of_strength
            of_gamma, pushed = of_gamma + of_strength * (r - largest), pushed + of_r
        of_theta, share = of_theta - pushed, total * gamma / winners  # tied winners share the competition's gradient
        for k in range(len(work.pull)):
            of_strength = simd.load_row(work.pull, k * plane + start, narrow)
            of_q = of_strength - simd.where_equal(_strength(k, start, work), largest, share, 0.0)
            if work.rectify:
                of_q = simd.where_greater(0.0, _response(k, start, work), 0.0 - of_q, of_q)
            simd.store(work.pull, k * plane + start, 0, 1, narrow, of_q)
    return _total(of_gamma, work), _total(of_theta, work)


@inlined
def _response(k: int, position: int, work: Any) -> Any:
    return simd.load_row(work.responses, k * work.lanes + (position & (work.lanes - 1)), work.narrow)


@inlined
def _strength(k: int, position: int, work: Any) -> Any:
    q = _response(k, position, work)
    return simd.magnitude(q) if work.rectify else q


@inlined
def _slope(excess: Any, work: Any) -> Any:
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
def _total(row: Any, work: Any) -> float:
    simd.store(work.sums, 0, 0, 1, work.narrow, row)
    return work.sums.sum()


@inlined
def _to_pooling_weights(pull: Any, down: Any, of_down: Any, of_across: Any, work: Any) -> None:
    clear(of_down)
    clear(work.across_pull)
    for k in range(len(work.active)):
        if of_down.size:
            add_inner_products(of_down, work.row_pull[:, k], work.active[k], work.sums, work.narrow, work.at_once)
        clear(work.columns)
        add_product(work.columns, down, work.active[k], work.narrow)
        add_product(work.across_pull, pull[:, :, k].T, work.columns, work.narrow)
    for i in range(len(of_across)):
        for j in range(of_across.shape[1]):
            of_across[i, j] = work.across_pull[j, i]


@inlined
def _to_filters(of_filters: Any, work: Any) -> None:
    (k, height, pitch), tall = work.pull.shape, of_filters.shape[1]
    clear(of_filters)
    by_row, pull = of_filters.reshape(k, tall, len(work.shifted)), work.pull.reshape(k, height * pitch)
    for dy in range(tall):
        add_inner_products(by_row[:, dy], pull, work.shifted[:, dy * pitch :], work.sums, work.narrow, work.at_once)


@inlined
def _to_image(filters: Any, of_x: Any, work: Any) -> None:
    """It overwrites `shifted` with its cotangent, and then undoes `shift`."""
    (k, height, pitch), (_, tall, wide, channels), width = work.pull.shape, filters.shape, of_x.shape[1]
    clear(work.shifted)
    by_row, pull = filters.reshape(k, tall, wide * channels), work.pull.reshape(k, height * pitch)
    for dy in range(tall):
        add_product(work.shifted[:, dy * pitch :], by_row[:, dy].T, pull, work.narrow)
    clear(of_x)
    for row in range(height + tall - 1):
        y = min(max(row - tall // 2, 0), height - 1)
        for c in range(channels if work.replicate > 0 or y == row - tall // 2 else 0):
            clear(work.line)
            for dx in range(wide):
                source, target = work.shifted[dx * channels + c, row * pitch :], work.line[dx:]
                for i in range(width):
                    target[i] += source[i]
            line, pixels = work.line[wide // 2 :], of_x[y, :, c]
            for i in range(width):
                pixels[i] += line[i]
            for i in range(wide // 2 if work.replicate else 0):
                pixels[0] += work.line[i]
                pixels[width - 1] += line[width + i]
