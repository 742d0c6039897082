"""The windows of an ordinary classifier, which has to see each one cut out by itself."""

import itertools
from collections.abc import Iterable, Iterator

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._common.images import grey_pixels, to_unit_range
from hierarchy._layers.level_cells import STRIDE
from hierarchy._layers.preprocess import standardise_pixels
from hierarchy._recognition.classifier import Classifier, logits_of, margin, score_pixels
from hierarchy._recognition.front_end import SIDE, enlarge, planes
from tropical.internal import Numbers

_TILE_WINDOWS = 4  # a tile is this many windows wide, so that every scale runs the same compiled code
_STEPS = (_TILE_WINDOWS - 1) * SIDE // STRIDE + 1  # the places of a window along a tile
_SCALE_STEP = 2**0.25
_CANDIDATES = 128
_WINDOWS_PER_CANDIDATE = 200


_Tile = tuple[np.ndarray, np.ndarray, np.ndarray]


def _crop(image: Array, box: Array, size: tuple[int, int]) -> Array:
    """The square (left, top, side) of (H, W, ...) at `size`."""
    scale = jnp.array(size, image.dtype) / box[2]
    shape = (*size, *image.shape[2:])
    return jax.image.scale_and_translate(
        image, shape, (0, 1), scale, -box[1::-1] * scale, "linear", precision="highest"
    )


def _normalise_locally(classifier: Classifier, tile: Array) -> Array:
    """Overlapping windows cannot each have their own normalisation, so each pixel gets that of the window around it."""
    if classifier.normalisation == "none":
        return tile if classifier.model.colour else tile[..., None]
    grey, places = grey_pixels(tile) if classifier.model.colour else tile, jnp.arange(len(tile))
    near = (jnp.abs(places[:, None] - places[None]) <= classifier.sides[0] // 2).astype(grey.dtype)
    near /= near.sum(1, keepdims=True)
    mean, square = (jnp.einsum("iy,yx,jx->ij", near, x, near, precision="highest") for x in (grey, grey**2))
    return standardise_pixels(grey, mean, jnp.maximum(square - mean**2, 0))[..., None]


@jax.jit(static_argnums=3)
def _scan_tile(classifier: Classifier, image: Array, box: Array, index: int) -> Array:
    """The log odds of every window of a tile, from one pass of the layers over it."""
    tile = _crop(image, box, (_TILE_WINDOWS * classifier.size[0], _TILE_WINDOWS * classifier.size[1]))
    tile = enlarge(classifier.front_end, tile, _TILE_WINDOWS)
    maps = planes(classifier.front_end, _normalise_locally(classifier, tile), windows=_TILE_WINDOWS)
    cells = classifier.grid or SIDE // STRIDE
    if maps.shape[:2] != (_TILE_WINDOWS * cells,) * 2:
        raise ValueError(f"detect needs stages that pool {STRIDE}×{STRIDE} pixels into one cell, as the paper's do.")
    # On a coarse grid, a window may start between two cells.
    spans = np.arange(_STEPS)[:, None] * STRIDE / SIDE * cells + np.arange(cells)
    shares = np.maximum(1 - np.abs(spans[..., None] - np.arange(len(maps))), 0).astype(maps.dtype)
    return margin(
        logits_of(classifier, jnp.einsum("aiy,yxk,bjx->abijk", shares, maps, shares, precision="highest")), index
    )


@jax.jit(static_argnums=3)
def _score_squares(classifier: Classifier, image: Array, squares: Array, index: int) -> Array:
    @jax.checkpoint  # the gradient would otherwise keep the layers of every window
    def score(square: Array) -> Array:
        return margin(score_pixels(classifier, _crop(image, square, classifier.size)), index)

    return jax.lax.map(score, squares, batch_size=16)


def _tiles(height: int, width: int, min_size: float) -> Iterator[_Tile]:
    """Each tile's square (left, top, side), the squares of its windows inside the image, and a mask of those."""
    sides = (min_size * _SCALE_STEP**k for k in itertools.count())
    for side in itertools.takewhile(lambda side: side <= min(height, width), sides):
        step = side * STRIDE / SIDE
        offsets = step * np.arange(_STEPS)
        corners = (np.arange(0, length - side + 1e-6, len(offsets) * step) for length in (width, height))
        for left, top in itertools.product(*corners):
            x, y = np.meshgrid(left + offsets, top + offsets)
            inside = (x + side <= width + 1e-6) & (y + side <= height + 1e-6)
            squares = np.stack([x, y, np.full_like(x, side)], -1)[inside]
            yield np.array([left, top, _TILE_WINDOWS * side], np.float32), squares, inside


def _padded(image: Numbers) -> Array:
    """Photographs of about the same size share their compiled code."""
    margins = [(0, -image.shape[0] % 128), (0, -image.shape[1] % 128), (0, 0)][: image.ndim]
    return to_unit_range(jnp.asarray((np if isinstance(image, np.ndarray) else jnp).pad(image, margins, "edge")))


def _boxes(tiles: Iterable[_Tile]) -> np.ndarray:
    return np.concatenate([np.zeros((0, 3)), *(squares for _, squares, _ in tiles)])[:, [0, 1, 2, 2]]


def every_box(height: int, width: int, min_size: float) -> np.ndarray:
    return _boxes(_tiles(height, width, min_size))


def score_boxes(classifier: Classifier, image: Array, boxes: np.ndarray, index: int) -> Array:
    return _score_squares(classifier, _padded(image), boxes[:, :3].astype(np.float32), index)


def search(classifier: Classifier, image: np.ndarray, min_size: float, index: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and log odds of the most promising windows.

    One pass of the layers over a tile only ranks its windows. The best are then cut out, and scored exactly.
    """
    padded, (height, width) = _padded(image), image.shape[:2]
    tiles = list(_tiles(height, width, min_size))
    rough = [np.asarray(_scan_tile(classifier, padded, tile, index))[inside] for tile, _, inside in tiles]
    ranking = np.concatenate([np.zeros(0), *rough])
    batches = -(-len(ranking) // (_CANDIDATES * _WINDOWS_PER_CANDIDATE)) + 1
    best = np.argsort(-np.nan_to_num(ranking, nan=np.inf))[: batches * _CANDIDATES]
    boxes = _boxes(tiles)[best]
    filled = np.resize(boxes[:, :3], (batches, _CANDIDATES, 3)).astype(np.float32)
    return boxes, np.concatenate([_score_squares(classifier, padded, batch, index) for batch in filled])[: len(boxes)]
