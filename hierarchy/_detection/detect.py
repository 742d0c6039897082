"""Finding a class in a whole photograph, over positions and scales."""

from typing import NamedTuple

import jax
import numpy as np

from hierarchy._common.images import as_images, grey_on_host
from hierarchy._detection import cut_windows, shared_layers
from hierarchy._detection.overlaps import suppress_overlaps
from hierarchy._detection.windows import as_min_size
from hierarchy._recognition.classifier import Classifier, Label, check_classifier, class_index
from tropical.internal import ArrayLike, check_scalar


class Detections(NamedTuple):
    """Boxes (n, 4) as left, top, width and height in pixels, and their probabilities, the best first."""

    boxes: np.ndarray
    scores: np.ndarray


class _Habits(NamedTuple):
    threshold: float
    overlap: float
    of_smaller: bool


# A classifier from `fit` has seen few backgrounds, and so is sure of itself far too soon.
_OF_DETECTORS, _OF_CLASSIFIERS = _Habits(0.8, 0.22, False), _Habits(0.99, 0.3, True)


def detect(
    classifier: Classifier,
    image: ArrayLike,
    label: Label,
    *,
    threshold: float | None = None,
    min_size: float | None = None,
) -> Detections:
    """The windows of one image in which `label` has a probability of at least `threshold`. It runs on the host.

    The scores are the sigmoids of those of `score_windows`. Of windows that overlap, only the best is reported.

    Args:
        classifier: From `face_detector` or `fit_detector`. One from `fit` works too, but far more slowly, and only
            its most promising windows are scored.
        image: (H, W) or (H, W, 3): uint8, uint16, or floats in [0, 1]. A classifier from `fit` needs its own kind.
        label: One of `classifier.classes`.
        threshold: From 0 to 1. By default 0.8, and 0.99 for a classifier from `fit`.
        min_size: The shorter side of the smallest object to find, in pixels. By default, about the classifier's
            resolution, but at least a fortieth of the image's shorter side, or a twentieth for one from `fit`.

    Example:
        >>> import skimage.data
        >>> boxes, scores = hierarchy.detect(hierarchy.face_detector(), skimage.data.astronaut(), "face")
        >>> len(boxes), bool(scores[0] > 0.99)
        (1, True)
    """
    check_classifier(classifier)
    if any(isinstance(x, jax.core.Tracer) for x in jax.tree.leaves((classifier, image, threshold))):
        raise TypeError("detect runs on the host, outside jit, vmap and grad. Inside them, use score_windows.")
    is_detector, index = shared_layers.is_detector(classifier), class_index(classifier, label)
    habits = _OF_DETECTORS if is_detector else _OF_CLASSIFIERS
    threshold = habits.threshold if threshold is None else threshold
    check_scalar(threshold, "threshold")
    if is_detector and index:
        raise ValueError(f"This detector finds {classifier.classes[0]!r}. {label!r} is its name for all the rest.")
    image = np.asarray(as_images(image, None if is_detector else classifier.model.colour))
    if image.ndim != 2 + (image.shape[-1] == 3) or threshold > 1:
        raise ValueError(f"Expected one image and a threshold from 0 to 1, got shape {image.shape} and {threshold}.")
    min_size = as_min_size(classifier, image.shape[0], image.shape[1], min_size)
    # Beyond log odds of 36 a probability rounds to 1. The margin leaves close calls to the comparison further down.
    with np.errstate(divide="ignore"):
        floor = min(float(np.log(threshold) - np.log1p(-threshold)), 36) - 1e-3
    if is_detector:
        layout = shared_layers.layout_for(classifier, image.shape[0], image.shape[1], min_size)
        boxes, odds = shared_layers.search(classifier, grey_on_host(image), layout, floor)
    else:
        boxes, odds = cut_windows.search(classifier, image, min_size, index)
    if np.isnan(odds).any():
        raise ValueError("The classifier scores some windows as NaN. Its parameters are invalid, or hold NaN.")
    scores = np.exp(-np.logaddexp(0, -odds.astype(float)))
    boxes, odds, scores = (x[scores >= threshold] for x in (boxes, odds, scores))
    kept = suppress_overlaps(boxes, odds, habits.overlap, habits.of_smaller)
    return Detections(boxes[kept], scores[kept])
