"""The unsupervised part of `fit`: the contrast, the combination features and the level cells."""

import dataclasses
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._coding.patches import sample_and_learn
from hierarchy._common.images import grey_pixels, to_unit_range, unit_range_on_host
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Model
from hierarchy._layers.paper import paper_model
from hierarchy._recognition.classifier import describe
from hierarchy._recognition.front_end import FULL_RANGE, SIDE, FrontEnd, normalise, stretch
from hierarchy._recognition.presets import Preset
from tropical.internal import ArrayLike, Numbers

IMAGES_FOR_DICTIONARY = 1000
_IMAGES_FOR_RANGE = 200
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


def fit_front_end(key: Array, images: np.ndarray, preset: Preset) -> FrontEnd:
    (choice_key, *keys), colour = jax.random.split(key, 3), images.ndim == 4
    sample = images[np.asarray(jax.random.permutation(choice_key, len(images)))[:IMAGES_FOR_DICTIONARY]]
    levels = black_and_white(sample)

    def around(model: Model) -> FrontEnd:
        return FrontEnd(model, None, (images.shape[1], images.shape[2]), preset.normalisation, levels=levels)

    untrained = around(dataclasses.replace(paper_model(), colour=colour))
    pixels = normalise(untrained, stretch(untrained, to_unit_range(jnp.asarray(sample))))
    grey = grey_pixels(pixels) if pixels.shape[-1] == 3 else pixels[..., 0]
    magnification = SIDE / max(untrained.size)
    model = learn_model(keys, grey, lambda model: describe(around(model), sample), preset, colour, magnification)
    return _add_level_cells(around(model), sample, preset) if preset.level_share else around(model)


def _add_level_cells(front_end: FrontEnd, sample: np.ndarray, preset: Preset) -> FrontEnd:
    """With the gain at which they vary `preset.level_share` times as much as C2."""
    few_bins = front_end.model.colour or front_end.normalisation != "none"
    cells = LevelCells(jnp.float32(5), jnp.float32(1), 4 if few_bins else 8)
    variances = np.asarray(describe(dataclasses.replace(front_end, level_cells=cells), sample)).var(0).sum((0, 1))
    of_c2, of_levels = (part.sum() for part in np.split(variances, [preset.n_features]))
    gain = jnp.float32(np.sqrt(preset.level_share * (of_c2 + 1) / (of_levels + 0.01)))
    return dataclasses.replace(front_end, level_cells=dataclasses.replace(cells, gain=gain))
