"""The unsupervised part of `fit`: the contrast, the combination features and the level cells."""

import dataclasses
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._coding.patches import sample_and_learn
from hierarchy._common.arrays import flatten
from hierarchy._common.images import grey_pixels, to_unit_range, unit_range_on_host
from hierarchy._common.streams import map_array
from hierarchy._layers.graded import EDGE_PLANES, EDGE_STRIDE, edge_model
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Model
from hierarchy._layers.paper import paper_model
from hierarchy._recognition.front_end import (
    FULL_RANGE,
    SIDE,
    FrontEnd,
    at_each_size,
    complex_cells,
    describe_pixels,
    enlarge,
    normalise,
    stretch,
)
from hierarchy._recognition.presets import Preset
from hierarchy._recognition.whitened_features import learn_whitened_stage
from tropical.internal import ArrayLike, Numbers, host_generator

IMAGES_FOR_DICTIONARY = 1000
_IMAGES_FOR_RANGE, _IMAGES_FOR_PATCHES = 200, 192
_STRAY_PIXELS = 0.001  # the share at either end that may be hot or dead
_DIM, _FLAT = 0.5, 2**-16  # ranges between these are stretched
_QUARTILE_OF_NORMAL_MAGNITUDE = 0.3186
_TOLERATED_NOISE = 0.04  # S1's threshold of 0.1 is then 2.5 deviations


def black_and_white(images: Sequence[Numbers] | Numbers) -> tuple[float, float]:
    """The range of images that use little of theirs, as a camera's counts do in 16 bits. Others keep the full one."""
    sample = (np.asarray(image) for image in images[:: 1 + len(images) // _IMAGES_FOR_RANGE])
    pixels = np.concatenate(
        [unit_range_on_host(x[:: -(-len(x) // SIDE), :: -(-x.shape[1] // SIDE)]).ravel() for x in sample]
    )
    black, white = np.quantile(pixels, [_STRAY_PIXELS, 1 - _STRAY_PIXELS]).tolist()
    return (black, white) if _FLAT < white - black < _DIM else FULL_RANGE


def _contrast_above_noise(images: Array, most: float, magnification: float = 1.0) -> float:
    """The largest contrast, up to `most`, at which the pixel noise of grey (n, H, W) seldom passes S1's threshold.

    The noise comes from the quietest quarter of the diagonal differences, which edges and shading hardly touch.
    """
    pixels = np.asarray(to_unit_range(images))
    checks = np.abs(np.diff(np.diff(pixels, axis=1), axis=2)) / 2
    noise = np.quantile(checks, 0.25) / _QUARTILE_OF_NORMAL_MAGNITUDE if checks.size else 0.0
    # Enlarging spreads the noise out, which flattens its slopes.
    return float(most / max(1, most * noise * min(1, 1.6 / magnification) / _TOLERATED_NOISE))


def learn_model(
    keys: Sequence[Array],
    grey: Array,
    c1_of: Callable[[Model], ArrayLike],
    preset: Preset,
    colour: bool,
    magnification: float = 1.0,
) -> Model:
    """The paper's two stages, with a contrast that suits the sample `grey`, and features from `c1_of(first_stage)`."""
    contrast = _contrast_above_noise(grey, preset.contrast, magnification)
    first_stage = dataclasses.replace(paper_model(contrast=contrast), colour=colour)
    learned = sample_and_learn(keys, c1_of(first_stage), preset.n_features, preset.sparsity, preset.patches)
    return first_stage.then(paper_model(learned.dictionary).stages[1])


@jax.jit
def _first_stage_at_each_size(front_end: FrontEnd, images: Array) -> Array:
    """Flattened and joined, so that an image has one row."""
    sizes = at_each_size(front_end, normalise(front_end, enlarge(front_end, images)))
    return jnp.concatenate([flatten(complex_cells(front_end.model, pixels)) for pixels in sizes], -1)


def _learn_graded_model(key: Array, front_end: FrontEnd, images: np.ndarray, preset: Preset) -> Model:
    rng = host_generator(key)
    sample = images[rng.permutation(len(images))[:_IMAGES_FOR_PATCHES]]
    edges = dataclasses.replace(edge_model(front_end.keeps_colour), colour=front_end.model.colour)
    first = functools.partial(_first_stage_at_each_size, dataclasses.replace(front_end, model=edges))
    rows, sides = map_array(first, sample), [-(-side // EDGE_STRIDE) for side in preset.sides]
    parts = np.split(rows, np.cumsum([EDGE_PLANES * side**2 for side in sides[:-1]], dtype=int), 1)
    c1 = [part.reshape(-1, side, side, EDGE_PLANES) for part, side in zip(parts, sides, strict=True)]
    return edges.then(learn_whitened_stage(rng, c1, preset.n_features, preset.patches))


def _learn_paper_model(key: Array, front_end: FrontEnd, images: np.ndarray, preset: Preset) -> Model:
    choice_key, *keys = jax.random.split(key, 3)
    sample = images[np.asarray(jax.random.permutation(choice_key, len(images)))[:IMAGES_FOR_DICTIONARY]]

    def c1_of(model: Model) -> Array:
        return describe_pixels(dataclasses.replace(front_end, model=model, sides=preset.sides[:1], grid=None), sample)

    pixels = normalise(front_end, stretch(front_end, to_unit_range(jnp.asarray(sample))))
    grey = grey_pixels(pixels) if pixels.shape[-1] == 3 else pixels[..., 0]
    return learn_model(keys, grey, c1_of, preset, front_end.model.colour, preset.sides[0] / max(front_end.size))


def _as_own_model(model: object, front_end: FrontEnd) -> Model:
    if not isinstance(model, Model) or not model.stages:
        raise TypeError(f"model must be a Model with stages, such as classifier.model; got {type(model).__name__}.")
    if model.has_colour_filters() and not front_end.keeps_colour:
        raise ValueError("This model's filters see colours. It needs colour images, and a preset that keeps them.")
    return dataclasses.replace(model, colour=front_end.model.colour)


def _level_cells(front_end: FrontEnd) -> LevelCells:
    """With a gain of 1."""
    one = jnp.asarray(np.float32(1))
    if not front_end.grid:
        bins = 4 if front_end.model.colour or front_end.normalisation != "none" else 8
        return LevelCells(jnp.asarray(np.float32(5)), one, bins)
    stride = front_end.sides[-1] // front_end.grid
    bins, chroma_bins = (3, 9) if front_end.keeps_colour else (16, None)
    return LevelCells(jnp.asarray(np.float32(stride / 2)), one, bins, stride, chroma_bins)


def fit_front_end(key: Array, images: np.ndarray, preset: Preset, model: Model | None) -> FrontEnd:
    """The preset's own layers, or `model`. Any level cells still have to be given their gain."""
    size, levels, colour = (images.shape[1], images.shape[2]), black_and_white(images), images.ndim == 4
    front_end = FrontEnd(
        Model((), colour=colour), None, size, preset.normalisation, True, levels, preset.sides, preset.grid
    )
    if model is not None:
        model = _as_own_model(model, front_end)
    elif preset.layers == "graded":
        model = _learn_graded_model(key, front_end, images, preset)
    else:
        model = _learn_paper_model(key, front_end, images, preset)
    front_end = dataclasses.replace(front_end, model=model)
    return dataclasses.replace(front_end, level_cells=_level_cells(front_end) if np.any(preset.level_share) else None)
