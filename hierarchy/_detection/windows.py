"""The log odds of every window of a photograph, with gradients."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from hierarchy._common.images import to_unit_range
from hierarchy._detection import cut_windows, shared_layers
from hierarchy._detection.layout import SCALE_STEP
from hierarchy._recognition.classifier import Classifier, Label, check_classifier, class_index
from hierarchy._recognition.front_end import SIDE, as_input
from tropical.internal import SHARED, ArrayLike, batched, check_scalar

_MOST_ENLARGEMENT = 8


class Windows(NamedTuple):
    """Boxes (windows, 4) as left, top, width and height in pixels, and their log odds (..., windows)."""

    boxes: Float[Array, "windows 4"]
    log_odds: Float[Array, "*batch windows"]


def as_min_size(classifier: Classifier, height: int, width: int, min_size: float | None) -> float:
    """`min_size`, checked, or its default."""
    is_detector = shared_layers.is_detector(classifier)
    if min_size is None:
        if is_detector:  # from its own resolution, at which no pixel has to be interpolated
            return max(min(classifier.size) / SCALE_STEP**0.5, min(height, width) / 40)
        return max(min(max(classifier.size), SIDE), min(height, width) / 20)
    if isinstance(min_size, jax.core.Tracer):
        raise TypeError("min_size sets the number of windows, so under jit it has to be static.")
    check_scalar(min_size, "min_size", positive=True)
    if is_detector and min_size < (least := min(classifier.size) / _MOST_ENLARGEMENT):
        raise ValueError(f"min_size is in pixels, and must be at least {least:g} for this detector; got {min_size}.")
    return float(min_size)


@jax.jit(static_argnums=(2, 3))
def _score_windows(classifier: Classifier, images: Array, index: int, min_size: float) -> Windows:
    rank = 2 + classifier.model.colour
    height, width = images.shape[-rank:][:2]
    if shared_layers.is_detector(classifier):
        layout = shared_layers.layout_for(classifier, height, width, min_size)
        boxes = shared_layers.every_window(layout)[0] if layout.sheets else np.zeros((0, 4))
    else:
        boxes = cut_windows.every_box(height, width, min_size)

    @batched(SHARED, rank)
    def score(classifier: Classifier, image: Array) -> Array:
        pixels = to_unit_range(image)
        if not len(boxes):
            return jnp.zeros(0, pixels.dtype)
        if shared_layers.is_detector(classifier):
            return (-1) ** index * shared_layers.score_every_window(classifier, pixels, layout)
        return cut_windows.score_boxes(classifier, pixels, boxes, index)

    odds = score(classifier, images)
    return Windows(jnp.asarray(boxes, odds.dtype), odds)


def score_windows(detector: Classifier, images: ArrayLike, label: Label, *, min_size: float | None = None) -> Windows:
    """The log odds of `label` in every window at every scale, differentiable in the pixels and in the parameters.

    `detect` reports the sigmoids of these. The boxes depend only on the images' size and on `min_size`.

    Args:
        detector: From `face_detector` or `fit_detector`. A classifier from `fit` works too, but it has to see each
            window cut out by itself, which takes far longer.
        images: (..., H, W) or (..., H, W, 3): uint8, uint16, or floats in [0, 1].
        label: One of `detector.classes`.
        min_size: As for `detect`. It is static.

    Example:
        >>> boxes, log_odds = hierarchy.score_windows(hierarchy.face_detector(), np.zeros((2, 32, 32)), "face")
        >>> boxes.shape, log_odds.shape, bool(log_odds.max() < 0)
        ((9, 4), (2, 9), True)
    """
    check_classifier(detector)
    index, images = class_index(detector, label), as_input(detector.front_end, images)
    height, width = images.shape[-2 - detector.model.colour :][:2]
    return _score_windows(detector, images, index, as_min_size(detector, height, width, min_size))
