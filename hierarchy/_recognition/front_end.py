"""All that a classifier does before its units: resizing, normalising, the layers and the level cells."""

import dataclasses
from collections.abc import Callable
from typing import Literal

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hierarchy._common.arrays import dot, static
from hierarchy._common.images import as_grey, as_images, grey_pixels
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Model, last_complex_cells
from hierarchy._layers.preprocess import equalise_pixels, resize_pixels, standardise_pixels
from tropical.internal import SHARED, ArrayLike, Implementation, Numbers, batched, in_chunks

Normalisation = Literal["none", "equalise", "standardise"]

SIDE = 64  # of the image that the paper's layers see
_GRID_SPREAD = 0.38  # the width of the pooling on a grid, in its cells
_FAINT = 1e-4  # below this the root turns linear, so that its slope stays finite
_IMAGES_AT_ONCE = 1024
FULL_RANGE = 0.0, 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FrontEnd:
    """From an image of any size to the planes that units see. `describe` runs it.

    Attributes:
        model: The stages. `model.colour` says whether it takes colour images.
        level_cells: Cells for grey levels or colours beside the last stage, or None.
        size: The resolution of the training images, at most the first of `sides`. Images pass through it first,
            so that a sharper image looks as the training images did.
        normalisation: "none", or "equalise" or "standardise", which work on grey levels.
        enlarged: If not, the layers see images at `size` itself, as a detector's do, and colour is made grey.
        levels: The pixel values that count as black and as white.
        sides: The layers see the image at each of these square sizes, from the largest down.
        grid: The last complex cells of each size are pooled on this many cells a side, and their roots are joined.
            With None they stay as they are, and there can be only one size.
    """

    model: Model
    level_cells: LevelCells | None = None
    size: tuple[int, int] = static(default=(SIDE, SIDE))
    normalisation: Normalisation = static(default="none")
    enlarged: bool = static(default=True)
    levels: tuple[float, float] = static(default=FULL_RANGE)
    sides: tuple[int, ...] = static(default=(SIDE,))
    grid: int | None = static(default=None)

    @property
    def keeps_colour(self) -> bool:
        """Whether colours reach the layers and the level cells. Normalising makes images grey."""
        return self.model.colour and self.normalisation == "none"


def as_input(front_end: FrontEnd, images: ArrayLike) -> Numbers:
    """The user's images, checked, in the colours that the model takes."""
    colour = front_end.model.colour
    return as_images(images, colour) if colour or front_end.enlarged else as_grey(images)


def stretch(front_end: FrontEnd, pixels: Array) -> Array:
    """From the range of the training images to 0 to 1, with the same room beyond it as other images have."""
    black, white = front_end.levels
    return pixels if front_end.levels == FULL_RANGE else jnp.clip((pixels - black) / (white - black), -1, 2)


def enlarge(front_end: FrontEnd, images: Array, windows: int = 1) -> Array:
    """Images, that many windows wide and high, at the training resolution and then at that of the layers."""
    colour, (height, width) = front_end.model.colour, front_end.size
    pixels = stretch(front_end, resize_pixels(images, (windows * height, windows * width), colour))
    if not front_end.enlarged:
        return pixels
    # Bilinear enlargement leaves creases along the rows and columns, which S1 would take for edges.
    return resize_pixels(pixels, (windows * front_end.sides[0],) * 2, colour, "cubic")


def normalise(front_end: FrontEnd, pixels: Array) -> Array:
    """(..., H, W) or (..., H, W, 3), as the model takes it, to (..., H, W, channels)."""
    model = front_end.model
    if front_end.normalisation == "none":
        return pixels if model.colour else pixels[..., None]
    grey = grey_pixels(pixels) if model.colour else pixels
    if front_end.normalisation == "equalise":
        return equalise_pixels(grey, model.first_cells())[..., None]
    return standardise_pixels(grey, grey.mean((-2, -1), keepdims=True), grey.var((-2, -1), keepdims=True))[..., None]


def at_each_size(front_end: FrontEnd, pixels: Array, windows: int = 1) -> list[Array]:
    """Normalised (..., H, W, channels), and its reductions."""
    return [pixels, *(resize_pixels(pixels, (windows * side,) * 2, True) for side in front_end.sides[1:])]


def complex_cells(model: Model, pixels: Array, implementation: Implementation = "auto") -> Array:
    """Of normalised (..., H, W, channels), which may have become grey."""
    colour = pixels.shape[-1] == 3
    model = dataclasses.replace(model, colour=colour)
    return last_complex_cells(model, pixels if colour else pixels[..., 0], implementation=implementation)


def _grid_weights(length: int, cells: int) -> np.ndarray:
    offsets = (np.arange(length) + 0.5) * cells / length - (np.arange(cells)[:, None] + 0.5)
    weights = np.exp(-0.5 * (offsets / _GRID_SPREAD) ** 2)
    return np.where(weights > 1e-9, weights / weights.sum(1, keepdims=True), 0)


def _on_grid(maps: Array, cells: int) -> Array:
    """Pooled, and under a root that keeps the sign, so that a few strong features do not drown the rest."""
    *batch, height, width, k = maps.shape
    down, across = (_grid_weights(n, cells).astype(maps.dtype) for n in (height, width))
    # With the weights repeated for each image, XLA transposes nothing.
    rows = dot(jnp.broadcast_to(down, (*batch, cells, height)), maps.reshape(*batch, height, width * k))
    pooled = dot(jnp.broadcast_to(across, (*batch, cells, cells, width)), rows.reshape(*batch, cells, width, k))
    return pooled * lax.rsqrt(jnp.sqrt(pooled**2 + _FAINT**2))


def planes(front_end: FrontEnd, pixels: Array, implementation: Implementation = "auto", windows: int = 1) -> Array:
    """The last complex cells and then the level cells, (..., h, w, k), of normalised (..., H, W, channels)."""
    sizes = at_each_size(front_end, pixels, windows)
    parts = [complex_cells(front_end.model, x, implementation) for x in sizes]
    parts = [_on_grid(part, windows * front_end.grid) for part in parts] if front_end.grid else parts
    if front_end.level_cells is not None:
        levels, stride = front_end.level_cells.respond(sizes[-1]), front_end.level_cells.stride
        hint = f"Level cells need stages that pool {stride}×{stride} pixels into one cell. Set level_cells to None."
        chex.assert_shape(parts[0], (*levels.shape[:-1], None), custom_message=hint, exception_type=ValueError)
        parts.append(levels)
    return jnp.concatenate(parts, -1)


def in_bounded_memory(run: Callable[[Array], Array], model: Model, images: Array) -> Array:
    """`run` of one image, or of a batch in chunks."""
    return in_chunks(run, images, most=_IMAGES_AT_ONCE) if images.ndim > 2 + model.colour else run(images)


on_images = batched(SHARED, lambda network, _: 2 + network.model.colour, vectorise=False)


@jax.jit(static_argnames="implementation")
@on_images
def describe_pixels(front_end: FrontEnd, images: Array, *, implementation: Implementation = "auto") -> Array:
    """`describe` without its checks."""

    def run(images: Array) -> Array:
        return planes(front_end, normalise(front_end, enlarge(front_end, images)), implementation)

    return in_bounded_memory(run, front_end.model, images)
