"""All that a classifier does before its units: resizing, normalising, the layers and the level cells."""

import dataclasses
from typing import Literal

import chex
import jax
import jax.numpy as jnp
from jax import Array

from hierarchy._common.arrays import static
from hierarchy._common.images import as_grey, as_images, grey_pixels
from hierarchy._layers.level_cells import STRIDE, LevelCells
from hierarchy._layers.model import Model, last_complex_cells
from hierarchy._layers.preprocess import equalise_pixels, resize_pixels, standardise_pixels
from tropical.internal import SHARED, ArrayLike, Implementation, Numbers, batched

Normalisation = Literal["none", "equalise", "standardise"]

SIDE = 64  # of the image that the layers see
FULL_RANGE = 0.0, 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FrontEnd:
    """From an image of any size to the planes that units see. `describe` runs it.

    Attributes:
        model: The stages. `model.colour` says whether it takes colour images.
        level_cells: Cells for grey levels or colours beside the last stage, or None.
        size: The resolution of the training images, at most 64×64. Images pass through it on the way to 64×64,
            so that a sharper image looks as the training images did.
        normalisation: "none", or "equalise" or "standardise", which work on grey levels.
        enlarged: If not, the layers see images at `size` itself, as a detector's do, and colour is made grey.
        levels: The pixel values that count as black and as white.
    """

    model: Model
    level_cells: LevelCells | None = None
    size: tuple[int, int] = static(default=(SIDE, SIDE))
    normalisation: Normalisation = static(default="none")
    enlarged: bool = static(default=True)
    levels: tuple[float, float] = static(default=FULL_RANGE)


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
    return resize_pixels(pixels, (windows * SIDE, windows * SIDE), colour, "cubic")


def normalise(front_end: FrontEnd, pixels: Array) -> Array:
    """(..., 64, 64) or (..., 64, 64, 3), as the model takes it, to (..., 64, 64, channels)."""
    model = front_end.model
    if front_end.normalisation == "none":
        return pixels if model.colour else pixels[..., None]
    grey = grey_pixels(pixels) if model.colour else pixels
    if front_end.normalisation == "equalise":
        return equalise_pixels(grey, model.first_cells())[..., None]
    return standardise_pixels(grey, grey.mean((-2, -1), keepdims=True), grey.var((-2, -1), keepdims=True))[..., None]


def planes(front_end: FrontEnd, pixels: Array, implementation: Implementation = "auto") -> Array:
    """The last complex cells and then the level cells, (..., h, w, k), of normalised (..., H, W, channels)."""
    colour = pixels.shape[-1] == 3
    model = dataclasses.replace(front_end.model, colour=colour)
    last = last_complex_cells(model, pixels if colour else pixels[..., 0], implementation=implementation)
    if front_end.level_cells is None:
        return last
    levels = front_end.level_cells.respond(pixels)
    hint = f"Level cells need stages that pool {STRIDE}×{STRIDE} pixels into one cell. Set level_cells to None."
    chex.assert_shape(last, (*levels.shape[:-1], None), custom_message=hint, exception_type=ValueError)
    return jnp.concatenate([last, levels], -1)


on_images = batched(SHARED, lambda network, _: 2 + network.model.colour, vectorise=False)


@jax.jit(static_argnames="implementation")
@on_images
def describe_pixels(front_end: FrontEnd, images: Array, *, implementation: Implementation = "auto") -> Array:
    """`describe` without its checks."""
    return planes(front_end, normalise(front_end, enlarge(front_end, images)), implementation)
