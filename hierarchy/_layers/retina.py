"""A detector's first stage: it compresses the light, and halves the grid that the filters run on."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from hierarchy._common.arrays import static
from tropical.internal import Implementation

_DARK = 0.08  # below this grey level the response is linear, so that noise in the shadows is not magnified


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Retina:
    """Cells with a logarithmic response, so that a dim face and a bright one differ by little more than a constant.

    Attributes:
        block: Squares of this many pixels a side become the channels of one cell.
    """

    block: int = static(default=2)

    def simple_cells(self, x: Array) -> Array:
        """Twice asinh(x / dark), less its value at middle grey."""
        return 2 * jnp.log(x + jnp.sqrt(x**2 + _DARK**2))

    def complex_cells(self, x: Array, implementation: Implementation = "auto") -> Array:
        """(..., H, W, channels) to (..., H // block, W // block, block² × channels)."""
        (*batch, height, width, channels), block = x.shape, self.block
        rows, columns = height // block, width // block
        blocks = x[..., : rows * block, : columns * block, :].reshape(*batch, rows, block, columns, block * channels)
        return self.simple_cells(blocks.swapaxes(-3, -2).reshape(*batch, rows, columns, block * block * channels))
