"""Crops of backgrounds: random ones, and those that a detector takes for its object."""

from collections.abc import Sequence

import numpy as np

from hierarchy._common.images import grey_on_host
from hierarchy._detection.layout import SCALE_STEP
from hierarchy._detection.overlaps import suppress_overlaps
from hierarchy._detection.shared_layers import layout_for, search
from hierarchy._detection.sheets import as_picture, cut_out
from hierarchy._recognition.classifier import Classifier

_PATCH = 480  # the side of a part of a background, once it is zoomed
_MOST_ZOOM = 2.8  # enlarged backgrounds are blurred, as small objects are
_INVERTED = 0.25  # the share of backgrounds that are searched as negatives
_FLOOR = -3.0  # windows with lower log odds have nothing to teach
_MOST_ON_A_SHEET, _MOST_WINDOWS, _OVERLAP = 96, 250, 0.7


def _cut(image: np.ndarray, boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    picture = as_picture(image)
    crops = [cut_out(picture, (x, y, x + width, y + height), size) for x, y, width, height in boxes.tolist()]
    return np.array(crops, np.float16).reshape(len(boxes), *size)


def random_negatives(
    rng: np.random.Generator, backgrounds: Sequence[np.ndarray], count: int, size: tuple[int, int]
) -> np.ndarray:
    """Most are about as large as `size`, or smaller, like most windows."""
    crops, counts = [], rng.multinomial(count, np.ones(len(backgrounds)) / len(backgrounds))
    for background, own in zip(backgrounds, counts, strict=True):
        if own:
            room = np.array(background.shape[1::-1])
            sides = np.minimum(np.exp(rng.exponential(size=(own, 1))) / 3, min(room / size[::-1])) * size[::-1]
            corners = rng.random((own, 2)) * np.maximum(room - sides, 0)
            crops.append(_cut(grey_on_host(background), np.concatenate([corners, sides], 1), size))
    return np.concatenate(crops)


def hard_negatives(
    rng: np.random.Generator,
    detector: Classifier,
    backgrounds: Sequence[np.ndarray],
    patches: int,
    count: int,
    size: tuple[int, int],
) -> np.ndarray:
    """The `count` windows with the highest scores in so many random patches, or all that are worth learning from."""
    crops, scores = [], []
    for index in rng.integers(len(backgrounds), size=patches):
        background = backgrounds[index]
        zoom = np.exp(rng.uniform(np.log(min(0.8, _PATCH / min(background.shape[:2]))), np.log(_MOST_ZOOM)))
        side = int(_PATCH / zoom)
        top, left = (rng.integers(max(length - side, 0) + 1) for length in background.shape[:2])
        patch = grey_on_host(background[top : top + side, left : left + side])
        patch = 1 - patch if rng.random() < _INVERTED else patch
        layout = layout_for(detector, patch.shape[0], patch.shape[1], min(detector.size) / zoom / SCALE_STEP**0.5)
        boxes, odds = search(detector, patch, layout, _FLOOR, _MOST_ON_A_SHEET)
        best = np.argsort(-odds)[:_MOST_WINDOWS]
        best = best[suppress_overlaps(boxes[best], odds[best], _OVERLAP)]
        crops.append(_cut(patch, boxes[best], size))
        scores.append(odds[best])
    return np.concatenate(crops)[np.argsort(-np.concatenate(scores))[:count]]
