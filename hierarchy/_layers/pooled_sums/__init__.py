"""The operation behind a stage. Its kernel goes from the input to the pooled sums with one image in cache."""

import jax.numpy as jnp
from jax import Array

from hierarchy._common.images import to_unit_range
from hierarchy._layers.pooled_sums.definition import Cells, gaussian_sums
from tropical.internal import Operation

_POOLED_SUMS = Operation(
    gaussian_sums, (3, 4, 0, 0, 2, 2), f"{__name__}.cpu.kernel", gradient_kernel=f"{__name__}.cpu.gradient"
)
_GRADED_SUMS = Operation(
    gaussian_sums,
    (3, 4, 0, 1, 2, 2),
    f"{__name__}.cpu.graded.kernel",
    gradient_kernel=f"{__name__}.cpu.graded.gradient",
)


def pooled_sums(
    x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells, implementation: str
) -> Array:
    implementation = "xla" if cells.smooth else implementation  # the smooth forms have no kernel
    operation = _GRADED_SUMS if cells.graded else _POOLED_SUMS
    if cells.graded:
        x, theta = to_unit_range(x, filters.dtype), jnp.broadcast_to(theta, filters.shape[:1])
    return operation(x, filters, gamma, theta, down, across, cells=cells, implementation=implementation)[0]
