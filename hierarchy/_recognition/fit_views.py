"""Trains and calibrates RBF units on jittered copies, from nothing or beside the views of earlier units."""

import itertools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._common.streams import Progress
from hierarchy._recognition.examples import Copier, Examples, arrange, blank_images, copies_of, spread_draws
from hierarchy._recognition.fit_metric import fit_metric, level_gain, split_levels, with_level_gain
from hierarchy._recognition.front_end import FrontEnd
from hierarchy._recognition.presets import Preset
from hierarchy._recognition.validation import (
    choose_settings,
    held_out,
    leave_out,
    outputs_for_strangers,
    squares_within,
)
from hierarchy._units import radial
from hierarchy._units.calibration import HeldOut, fit_balance, fit_doubt, fit_gain
from hierarchy._units.scaled import on_one_scale
from hierarchy._units.views import NO_CLASS, Metric, ViewUnits
from tropical.internal import host_generator

_BATCH = 2560
_IMAGES_FOR_SETTINGS, _VIEWS_FOR_STRANGERS = 600, 1000
_FEWEST_IMAGES_HELD_OUT = 100
_FEWEST_DIMENSIONS = 384
_LOOKS_BLANK = 0.25  # of the usual squared distance between neighbouring images

_measure = jax.jit(Metric.apply)
_project = jax.jit(radial.project)


def _measured(metric: Metric | None, maps: np.ndarray) -> np.ndarray:
    rows = maps.reshape(len(maps), -1)
    return rows if metric is None else np.array(_measure(metric, rows))


def _ridges(preset: Preset) -> list[float]:
    """Without any, float32 could not tell what leaving out an image changes."""
    return np.maximum(np.ravel(preset.ridge), 1e-5).tolist()


def _importance(examples: Examples, vectors: np.ndarray, preset: Preset) -> np.ndarray:
    """A blank image has none if the user's own images look like it."""
    importance, views = examples.importance(preset.jitter), examples.take(slice(len(vectors)))
    blanks = np.flatnonzero(views.owners == NO_CLASS)
    if len(blanks):
        squares = squares_within(vectors[np.append(blanks, views.firsts()[:_IMAGES_FOR_SETTINGS])])[:, len(blanks) :]
        usual = np.median(np.partition(squares[len(blanks) :], 1, axis=1)[:, 1])
        importance[blanks] = np.where(squares[: len(blanks)].min(1) > _LOOKS_BLANK * usual + 1e-4, 1, 1e-6)
    return importance


def _regress(
    start: radial.RadialUnits,
    examples: Examples,
    places: np.ndarray,
    fading: np.ndarray,
    importance: np.ndarray,
    ridge: float,
    progress: Progress,
) -> tuple[radial.RadialUnits, HeldOut]:
    """One pass over the examples. A sample of the images is kept, to tell how each would fare if it were left out."""
    roots, goals, size, kept = np.sqrt(importance)[:, None], examples.goals(), min(_BATCH, len(places)), []
    is_kept = examples.sources < max(_FEWEST_IMAGES_HELD_OUT, _BATCH // (examples.copies.max() + 1))
    gram, moments = (np.zeros((len(start.centres), n), np.float32) for n in (len(start.centres), goals.shape[1]))
    for first in progress(range(0, len(places), size), "Training the view-tuned units"):
        # The last batch is filled up with examples of no weight.
        slots = first + np.arange(size)
        batch, is_real = slots % len(places), slots < len(places)
        weights = roots[batch] * is_real[:, None]
        rows = radial.whitened_responses(start, places[batch], weights[:, 0] * fading[batch])
        gram, moments = radial.add_to_normal_equations(gram, moments, rows, weights * goals[batch])
        kept.append(np.asarray(rows)[is_kept[batch] & is_real])
    solved = radial.solve_weights(start, gram, moments, ridge, np.concatenate(kept), (roots * goals)[is_kept])
    sample, spread = examples.take(is_kept), np.asarray(solved.leverage_root).T

    def slack(rows: np.ndarray) -> np.ndarray:
        part = spread[rows].astype(float)
        return np.eye(len(rows)) - part @ part.T

    errors = leave_out(slack, np.asarray(solved.residuals), sample.sources) / roots[is_kept]
    by_copy = np.argsort(sample.copies, kind="stable")
    images_of_class = np.bincount(examples.owners[examples.firsts()])
    return solved.units, held_out((goals[is_kept] - errors)[by_copy], sample.take(by_copy), images_of_class)


def _train(
    metric: Metric | None,
    views: np.ndarray,
    examples: Examples,
    ridge: float,
    rows_at: Callable[[np.ndarray], np.ndarray],
    preset: Preset,
    progress: Progress,
) -> tuple[ViewUnits, float]:
    """`views` are the vectors of the first examples, and `rows_at` gives those of any others."""
    own = examples.take(slice(len(views)))
    # Held-out outputs are too strong where the space cannot hold every image, and a larger one only costs time.
    dimensions = min(preset.dimensions, max(_FEWEST_DIMENSIONS, 3 * (int(examples.sources.max()) + 1) // 2))
    start, log_scale = radial.place_units(views, dimensions, preset.sharpness)
    late = np.arange(len(views), len(examples.owners))
    batches = (
        rows_at(late[first : first + _BATCH])
        for first in progress(range(0, len(late), _BATCH), "Describing more copies")
    )
    projected = [_project(rows, start.projection, log_scale) for rows in itertools.chain([views], batches)]
    places, fading = (np.concatenate(parts) for parts in zip(*projected, strict=True))
    # What the projection drops of an example is noise to the regression, so such an example is fitted less closely.
    importance = _importance(examples, views, preset) / (1 + (1 - fading**2) / ridge)
    units, known = _regress(start, examples, places, fading, importance, ridge, progress)
    (factors, offsets), known = fit_balance(known, np.bincount(examples.owners[examples.firsts()]))
    gain, doubt = fit_gain(known), None
    if examples.owners.max() > 1:
        rows = np.sort(np.lexsort((own.sources, own.copies > 1))[:_VIEWS_FOR_STRANGERS])
        kernel = np.exp(-squares_within(places[rows])) * np.outer(fading[rows], fading[rows])
        strangers = outputs_for_strangers(kernel, own.take(rows), examples.goals()[rows], ridge / importance[rows])
        doubt = fit_doubt(known, strangers * factors + offsets, gain)
    units = units._replace(weights=np.asarray(units.weights) * np.append(gain * factors, 1).astype(np.float32))
    bias = jax.device_put(np.append(gain * offsets, 0).astype(np.float32))
    scaled = jax.tree.map(jnp.asarray, on_one_scale(jax.device_get(units)))
    origins = (tuple(column.tolist()) for column in own)
    return ViewUnits(metric, scaled, bias, log_scale, doubt, *origins), known.accuracy()


def fit_view_units(
    key: Array, front_end: FrontEnd, images: np.ndarray, classes: np.ndarray, preset: Preset, progress: Progress
) -> tuple[FrontEnd, ViewUnits, float]:
    """The front end with the gain of its level cells, the units, and their held-out accuracy."""
    rng = host_generator(key)
    shuffled, blanks = rng.permutation(len(images)), min(preset.blanks, preset.views // 4)
    pictures = [*(images[index] for index in shuffled), *blank_images(rng, front_end, blanks)]
    unordered = copies_of(classes[shuffled], blanks, preset, len(images))
    examples, order = arrange(unordered, preset.views)
    pictures = [pictures[index] for index in unordered.sources[order]]
    copier = Copier(rng, front_end, preset.jitter, pictures, examples.copies, spread_draws(rng, examples))
    own = examples.take(slice(preset.views))
    maps, sample = copier.describe(np.arange(len(own.owners)), progress), own.firsts()[:_IMAGES_FOR_SETTINGS]
    metric = fit_metric(split_levels(front_end, maps[sample])[0], preset)
    maps = _measured(metric, maps).reshape(maps.shape)
    c2, levels = (part.reshape(len(sample), -1) for part in split_levels(front_end, maps[sample]))
    shares, ridges = np.ravel(preset.level_share).tolist(), _ridges(preset)
    share, ridge = choose_settings((c2, levels), own.owners[sample], shares, ridges, preset.sharpness)
    gain = level_gain(c2, levels, share)
    split_levels(front_end, maps)[1][...] *= gain
    copier = copier._replace(front_end=with_level_gain(front_end, gain))

    def rows_at(rows: np.ndarray) -> np.ndarray:
        return _measured(metric, copier.describe(rows))

    return copier.front_end, *_train(metric, maps.reshape(len(maps), -1), examples, ridge, rows_at, preset, progress)


def extend_view_units(
    key: Array,
    front_end: FrontEnd,
    units: ViewUnits,
    renumbered: np.ndarray,
    images: np.ndarray,
    classes: np.ndarray,
    preset: Preset,
    progress: Progress,
) -> tuple[ViewUnits, float]:
    """Units for the earlier views and the new images together. `renumbered` is the new number of each earlier class."""
    old = Examples(*map(np.array, (units.owners, units.sources, units.copies)))
    old = old._replace(owners=np.append(renumbered, NO_CLASS)[old.owners])
    new = copies_of(classes, 0, preset, len(images) + len(old.firsts()))
    both = zip(old, new._replace(sources=new.sources + old.sources.max() + 1), strict=True)
    examples, order = arrange(Examples(*map(np.concatenate, both)), preset.views)
    rng = host_generator(key)
    copier = Copier(
        rng, front_end, preset.jitter, [images[index] for index in new.sources], new.copies, spread_draws(rng, new)
    )
    projection, centres, _ = (np.asarray(x) * scale for x, scale in zip(units.radial, units.radial.scales, strict=True))
    # The shortest vectors that land on the centres, which is all that the earlier units saw of their views.
    earlier = (centres @ np.linalg.pinv(projection.T @ projection, hermitian=True)) @ projection.T

    def rows_at(rows: np.ndarray) -> np.ndarray:
        is_new, vectors = order[rows] >= len(earlier), earlier[np.minimum(order[rows], len(earlier) - 1)]
        if is_new.any():
            vectors[is_new] = _measured(units.metric, copier.describe(order[rows][is_new] - len(earlier)))
        return vectors

    own = examples.take(slice(preset.views))
    views, sample = rows_at(np.arange(len(own.owners))), own.firsts()[:_IMAGES_FOR_SETTINGS]
    parts = views[sample], views[sample, :0]
    _, ridge = choose_settings(parts, own.owners[sample], [0.0], _ridges(preset), preset.sharpness)
    return _train(units.metric, views, examples, ridge, rows_at, preset, progress)
