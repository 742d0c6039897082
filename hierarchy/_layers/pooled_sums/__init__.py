"""The operation behind a stage. Its kernel goes from the input to the pooled sums with one image in cache."""

import jax.numpy as jnp
from jax import Array

from hierarchy._common.images import to_unit_range
from hierarchy._layers.pooled_sums.definition import Cells, gaussian_sums
from tropical.internal import Operation


def _simple_cells(x: tuple[int, ...], filters: tuple[int, ...], *_: tuple[int, ...]) -> int:
    return x[1] * x[2] * filters[1]


def _operation(theta_rank: int, kernels: str) -> Operation:
    ranks, cpu = (3, 4, 0, theta_rank, 2, 2), f"{__name__}.{kernels}"
    return Operation(
        gaussian_sums, ranks, f"{cpu}.kernel", gradient_kernel=f"{cpu}.gradient", largest_temporary=_simple_cells
    )


_POOLED_SUMS, _GRADED_SUMS = _operation(0, "cpu"), _operation(1, "cpu.graded")


def pooled_sums(
    x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells, implementation: str
) -> Array:
    implementation = "xla" if cells.smooth else implementation  # the smooth forms have no kernel
    operation = _GRADED_SUMS if cells.graded else _POOLED_SUMS
    if cells.graded:
        x, theta = to_unit_range(x, filters.dtype), jnp.broadcast_to(theta, filters.shape[:1])
    return operation(x, filters, gamma, theta, down, across, cells=cells, implementation=implementation)[0]
