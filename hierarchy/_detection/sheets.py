"""A photograph's scaled copies on the sheets of its layout, by bilinear interpolation with antialiasing.

JAX makes them for gradients. `detect` takes the same pixels from Pillow, which needs no compiling for each size.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from hierarchy._common.arrays import dot
from hierarchy._detection.layout import SHEET, Layout, Piece

if TYPE_CHECKING:
    from PIL.Image import Image


def _resample(image: Array, scale: float, down: np.ndarray, across: np.ndarray) -> Array:
    """Those rows and columns of the image at that scale."""

    def weights(places: np.ndarray, length: int) -> Array:
        # Whole pixels apart from fractions, so that float32 keeps the fractions in a large photograph.
        whole, fraction = np.divmod((places[:, None] + 0.5) / scale - 0.5, 1)
        steps = jnp.arange(length)[None] - whole.astype(np.int32)
        distances = steps.astype(image.dtype) - fraction.astype(image.dtype)
        tent = jnp.maximum(1 - jnp.abs(distances) * min(scale, 1), 0)
        return tent / tent.sum(1, keepdims=True)

    return dot(dot(weights(down, image.shape[0]), image), weights(across, image.shape[1]).T)


def all_sheets(image: Float[Array, "h w"], layout: Layout) -> Float[Array, "sheets side side"]:
    octaves, stride = [image], layout.window.stride
    for _ in range(layout.levels[-1].octave):
        octaves.append(_resample(octaves[-1], 0.5, *(np.arange(length // 2) for length in octaves[-1].shape)))
    # Each level is cut into cells, and one gather puts them all in their places. Cell 0 is blank.
    cells, numbers, count = [jnp.zeros((1, stride, stride), image.dtype)], [], 1
    for index, level in enumerate(layout.levels):
        whole = Piece(index, 0, 0, level.rows, level.columns)
        (rows, columns), scale = layout.cells(whole), level.scale * 2**level.octave
        pixels = _resample(octaves[level.octave], scale, *layout.source(whole))
        cells.append(pixels.reshape(rows, stride, columns, stride).swapaxes(1, 2).reshape(-1, stride, stride))
        numbers.append(count + np.arange(rows * columns).reshape(rows, columns))
        count += rows * columns
    chosen = np.zeros((len(layout.sheets), SHEET, SHEET), np.int32)
    for sheet, pieces in zip(chosen, layout.sheets, strict=True):
        for piece in pieces:
            rows, columns = layout.cells(piece)
            own = numbers[piece.level][piece.row :, piece.column :][:rows, :columns]
            sheet[piece.top :, piece.left :][:rows, :columns] = own
    return jnp.concatenate(cells)[chosen].swapaxes(2, 3).reshape(-1, SHEET * stride, SHEET * stride)


def as_picture(image: np.ndarray) -> "Image":
    from PIL import Image  # here, so that importing hierarchy loads no image code

    return Image.fromarray(image)


def cut_out(image: "Image", box: tuple[float, float, float, float], size: tuple[int, int]) -> "Image":
    """The part (left, top, right, bottom) at (height, width). A box may pass the far edges by a rounding error."""
    from PIL.Image import Resampling

    inside = *box[:2], min(box[2], image.width), min(box[3], image.height)
    return image.resize(size[::-1], Resampling.BILINEAR, inside)


def sheet_maker(image: np.ndarray, layout: Layout) -> Callable[[int, int], np.ndarray]:
    """A function `make(start, count)` for the sheets of a grey float32 photograph. Any past the last are blank."""
    stride, pictures = layout.window.stride, {0: as_picture(image)}

    def halved(octave: int) -> "Image":
        """Made when first needed, so that the search can start at once. Two threads may both make it."""
        if octave not in pictures:
            larger = halved(octave - 1)
            height, width = larger.height // 2, larger.width // 2
            pictures[octave] = cut_out(larger, (0, 0, 2 * width, 2 * height), (height, width))
        return pictures[octave]

    def make(start: int, count: int) -> np.ndarray:
        sheets = np.zeros((count, SHEET * stride, SHEET * stride), np.float32)
        for index, piece in ((i, piece) for i, own in enumerate(layout.sheets[start : start + count]) for piece in own):
            level, (down, across) = layout.levels[piece.level], layout.source(piece)
            (top, bottom), (left, right) = ((int(x[0]), int(x[-1]) + 1) for x in (down, across))
            step = 1 / (level.scale * 2**level.octave)
            box = left * step, top * step, right * step, bottom * step
            part = np.asarray(cut_out(halved(level.octave), box, (bottom - top, right - left)))
            place = sheets[index, piece.top * stride :, piece.left * stride :][: len(down), : len(across)]
            y, x = ((places == places[0]).sum() - 1 for places in (down, across))  # how often the first edge repeats
            place[y : y + bottom - top, x : x + right - left] = part
            place[:, :x], place[:, x + right - left :] = place[:, x, None], place[:, x + right - left - 1, None]
            place[:y], place[y + bottom - top :] = place[y], place[y + bottom - top - 1]
        return sheets

    return make
