"""From labelled images to a classifier."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import NamedTuple, cast

import jax
import numpy as np
from jax import Array
from threadpoolctl import threadpool_limits

from hierarchy._common.images import as_images
from hierarchy._common.streams import Progress, map_array, map_images, no_progress
from hierarchy._layers.model import Model
from hierarchy._layers.preprocess import resize_pixels
from hierarchy._recognition.classifier import Classifier, Label, check_classifier
from hierarchy._recognition.fit_layers import fit_front_end
from hierarchy._recognition.fit_metric import level_gain, split_levels, with_level_gain
from hierarchy._recognition.fit_paper_units import fit_balanced_unit, fit_templates
from hierarchy._recognition.fit_views import extend_view_units, fit_view_units
from hierarchy._recognition.front_end import FrontEnd, describe_pixels
from hierarchy._recognition.lists import Images, as_batch, is_list, is_uniform
from hierarchy._recognition.presets import Preset, as_preset
from hierarchy._units import Templates, UnitsLike, ViewUnits
from tropical.internal import ArrayLike, host_generator, is_traced


class Fitted(NamedTuple):
    """A classifier, and an estimate of its accuracy on new images: the mean over the classes, from 0 to 1."""

    classifier: Classifier
    accuracy: float


def _as_labels(labels: ArrayLike, count: int, earlier: Sequence[Label] = ()) -> tuple[tuple[Label, ...], np.ndarray]:
    """All labels in order, and the index into them of each earlier one and then of each image."""
    labels = np.asarray(labels)
    if labels.shape != (count,):
        raise ValueError(f"labels must have one entry for each of the {count} images, got shape {labels.shape}.")
    if earlier and isinstance(earlier[0], str) != isinstance(labels.tolist()[0], str):
        raise TypeError(f"The new labels must be of the same kind as {earlier[0]!r}, got {labels.tolist()[0]!r}.")
    classes, indices = np.unique(np.array([*earlier, *labels.tolist()]) if earlier else labels, return_inverse=True)
    if len(classes) < 2 or (classes != classes).any():
        raise ValueError(f"labels must hold two classes or more, and no NaN; got {classes.tolist()}.")
    return tuple(classes.tolist()), indices


def _check_on_host(*arguments: object) -> None:
    if is_traced(arguments):
        raise TypeError("fit runs on the host, outside jit, vmap and grad. To train inside them, use train.")


def _one_blas_thread() -> AbstractContextManager[object]:
    """The host's products are small, and idle BLAS threads spin on the cores that XLA needs."""
    return threadpool_limits(1, "blas")


def _at_size(images: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    if size != images.shape[1:3]:
        images = map_array(lambda chunk: resize_pixels(chunk, size, images.ndim == 4), images)
    return images.astype(np.float32) if images.dtype == np.float64 else images


def _as_training_images(images: Images, side: int) -> np.ndarray:
    """One array, of at most `side` pixels each way."""
    if is_list(images) and not is_uniform(images):
        from hierarchy.io import stack_images

        return stack_images(cast(Sequence[np.ndarray], images), side=side)
    images = cast(np.ndarray, images)
    shape = np.shape(images[0]) if isinstance(images, list | tuple) and images else np.shape(images)[1:]
    if len(shape) not in (2, 3):
        raise ValueError("images must have shape (n, height, width) or (n, height, width, 3), with n of at least 2.")
    return _at_size(np.asarray(as_images(images, len(shape) == 3)), (min(shape[0], side), min(shape[1], side)))


def _describe_all(front_end: FrontEnd, images: np.ndarray, progress: Progress) -> np.ndarray:
    shown = (images[index] for index in progress(range(len(images)), "Describing the images"))
    return np.stack(list(map_images(partial(describe_pixels, front_end), shown, len(images))))


def _fit_paper_units(
    key: Array, front_end: FrontEnd, images: np.ndarray, classes: np.ndarray, preset: Preset, progress: Progress
) -> tuple[FrontEnd, UnitsLike, float]:
    maps = _describe_all(front_end, images, progress)
    c2, levels = split_levels(front_end, maps)
    gain = level_gain(c2, levels, float(np.median(preset.level_share)))
    levels *= gain
    views = maps.reshape(len(maps), -1)
    fit_units = partial(fit_balanced_unit, host_generator(key)) if preset.units == "tanh" else fit_templates
    units, accuracy = fit_units(views, classes)
    return with_level_gain(front_end, gain), cast(UnitsLike, units), accuracy


def fit_and_estimate(
    key: Array,
    images: Images,
    labels: ArrayLike,
    preset: str | Preset = "recognizer",
    *,
    model: Model | None = None,
    progress: Progress = no_progress,
) -> Fitted:
    """`fit`, with the accuracy that it finds when it leaves out one training image at a time, with all its copies.

    Classes of one image are not tried, and if there are no others the accuracy is NaN. Near duplicates make it too
    high, and a few views that lie far apart make it too low.

    Args:
        key: A JAX random key.
        images: As for `fit`.
        labels: As for `fit`.
        preset: As for `fit`.
        model: As for `fit`.
        progress: As for `fit`.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))] * 2)
        >>> hierarchy.fit_and_estimate(jax.random.key(0), bars, ["down", "up", "blank"] * 2, "paper").accuracy
        1.0
    """
    _check_on_host(images, labels, model)
    preset = as_preset(preset, len(np.unique(np.asarray(labels))))
    images = _as_training_images(images, preset.sides[0])
    classes, indices = _as_labels(labels, len(images))
    layer_key, key = jax.random.split(key)
    fit_units = fit_view_units if preset.units == "radial" else _fit_paper_units
    with _one_blas_thread():
        for _ in progress(range(1), "Learning the combination features"):
            front_end = fit_front_end(layer_key, images, preset, model)
        front_end, units, accuracy = fit_units(key, front_end, images, indices, preset, progress)
    return Fitted(Classifier.from_parts(front_end, units, classes), accuracy)


def fit(
    key: Array,
    images: Images,
    labels: ArrayLike,
    preset: str | Preset = "recognizer",
    *,
    model: Model | None = None,
    progress: Progress = no_progress,
) -> Classifier:
    """Learns features and view-tuned units from labelled images, and calibrates them. It runs on the host.

    - "recognizer" tells objects apart from a few views each, and uses colour if the images have it.
    - "detector" tells one kind of thing from everything else, whatever the lighting.
    - "paper" stores a template for each image or, with two classes, trains one tanh unit.

    Args:
        key: A JAX random key.
        images: (n, H, W) or (n, H, W, 3): uint8, uint16, or floats in [0, 1]. Or a list of arrays or Pillow images,
            of any sizes and modes.
        labels: One for each image, of two classes or more.
        preset: One of the names above, or a `Preset`.
        model: Layers of your own, which are used as they are, in place of the preset's.
        progress: Wraps each long loop, as `progress(items, description)`, such as in a progress bar.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> classifier.classes, hierarchy.predict(classifier, bars).tolist()
        (('blank', 'down', 'up'), [1, 2, 0])

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002).
    """
    return fit_and_estimate(key, images, labels, preset, model=model, progress=progress).classifier


def extend(
    key: Array,
    classifier: Classifier,
    images: Images,
    labels: ArrayLike,
    preset: str | Preset | None = None,
    *,
    progress: Progress = no_progress,
) -> Fitted:
    """Adds images, of known or new classes, without the earlier ones. The features stay. It runs on the host.

    The units are trained and calibrated again, on the views that they hold and on the new images.

    Args:
        key: A JAX random key.
        classifier: From `fit`, with RBF units or templates.
        images: As for `score`, with one batch axis.
        labels: One for each image.
        preset: Its settings for RBF units, from `jitter` to `ridge`, are used. By default "detector" if the
            classifier standardises its images, and otherwise "recognizer".
        progress: As for `fit`.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> hierarchy.extend(jax.random.key(1), classifier, [np.tri(16)], ["wedge"]).classifier.classes
        ('blank', 'down', 'up', 'wedge')
    """
    check_classifier(classifier)
    _check_on_host(classifier, images, labels)
    front_end, earlier = classifier.front_end, classifier.units
    if not isinstance(earlier, ViewUnits | Templates):
        raise ValueError(
            f"This classifier's units, {type(earlier).__name__}, keep no labelled views to learn from again. "
            "Pass all the images to fit, with model=classifier.model to keep the features."
        )
    images = np.asarray(as_batch(front_end, images))
    if images.ndim != 3 + front_end.model.colour or len(images) == 0:
        raise ValueError(f"Expected one image or more along the first axis, got shape {images.shape}.")
    classes, indices = _as_labels(labels, len(images), classifier.classes)
    (renumbered, indices), images = np.split(indices, [len(classifier.classes)]), _at_size(images, front_end.size)
    units: UnitsLike
    if isinstance(earlier, Templates):
        views = np.concatenate([earlier.views, _describe_all(front_end, images, progress).reshape(len(images), -1)])
        units, accuracy = fit_templates(views, np.append(renumbered[list(earlier.owners)], indices))
    else:
        usual = "detector" if classifier.normalisation == "standardise" else "recognizer"
        preset = as_preset(preset or usual, len(classes))
        with _one_blas_thread():
            units, accuracy = extend_view_units(key, front_end, earlier, renumbered, images, indices, preset, progress)
    return Fitted(Classifier.from_parts(front_end, units, classes), accuracy)
