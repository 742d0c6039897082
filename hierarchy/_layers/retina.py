"""A detector's first stage: it blurs a little, compresses the light, and halves the grid that the filters run on."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import static
from tropical.internal import Implementation

_DARK = 0.08  # below this grey level the response is linear, so that noise in the shadows is not magnified
_NEIGHBOUR = 0.21  # its weight in the blur, which hides textures that are finer than any training crop can show


def _blur(x: Array, axis: int) -> Array:
    """The first and the last pixel stay as they are."""
    if x.shape[axis] < 3:
        return x
    margins = [(1, 1, 0) if other == axis else (0, 0, 0) for other in range(x.ndim)]
    return x + _NEIGHBOUR * lax.pad(jnp.diff(x, 2, axis), jnp.zeros((), x.dtype), margins)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Retina:
    """Cells with a logarithmic response, so that a dim face and a bright one differ by little more than a constant.

    Attributes:
        block: Squares of this many pixels a side become the channels of one cell.
    """

    block: int = static(default=2)

    def simple_cells(self, x: Array) -> Array:
        """Twice asinh(x / dark), less its value at middle grey. XLA's own asinh is several times slower."""
        x = _blur(_blur(x, x.ndim - 3), x.ndim - 2)
        return 2 * jnp.log(x + jnp.sqrt(x**2 + _DARK**2))

    def complex_cells(self, x: Array, implementation: Implementation = "auto") -> Array:
        """(..., H, W, channels) to (..., H // block, W // block, block² × channels)."""
        cells, block = self.simple_cells(x), self.block
        height, width = (side - side % block for side in x.shape[-3:-1])
        parts = [cells[..., top:height:block, left:width:block, :] for top in range(block) for left in range(block)]
        return jnp.concatenate(parts, -1)
