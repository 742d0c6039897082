"""Pictures of what features respond to."""

import numpy as np

from hierarchy._common.images import OPPONENTS
from hierarchy._layers.model import Model
from hierarchy._layers.stage import Stage

_CELL = 8  # pixels of the picture for each cell of C1
_LENGTH, _WIDTH = 0.4, 0.1  # of a stroke, in cells


def _strokes(stage: Stage) -> np.ndarray:
    """For each first filter, a stroke along its edge: a line if it ignores the sign, or else a dark and a light one."""
    filters = np.asarray(stage.filters, float)
    filters = filters @ OPPONENTS[0] if filters.shape[-1] == 3 else filters.sum(-1)
    down, across = (np.arange(n) - n // 2 for n in filters.shape[1:])
    slope = filters.sum(1) @ across + 1j * (filters.sum(2) @ down)
    offsets = np.arange(2 * _CELL) / _CELL - 1 + 0.5 / _CELL
    turned = (offsets + 1j * offsets[:, None]) * np.exp(-1j * np.angle(slope))[:, None, None]
    stroke = np.exp(-0.5 * (turned.real / _WIDTH) ** 2 - 0.5 * (turned.imag / _LENGTH) ** 2)
    return np.abs(slope)[:, None, None] * (stroke if stage.cells.rectify else stroke * turned.real)


def _combined(stage: Stage, parts: np.ndarray, spacing: int) -> np.ndarray:
    """Each filter's weighted sum of the pictures of its inputs, each in its place."""
    filters, (height, width) = np.array(stage.filters, float), parts.shape[1:]
    if stage.whitening is not None:  # which inhibits what all features share
        filters /= np.abs(filters).sum((1, 2, 3), keepdims=True) + 1e-30
        filters -= filters.mean(0) * (len(filters) > 1)
    count, tall, wide, _ = filters.shape
    pictures = np.zeros((count, height + (tall - 1) * spacing, width + (wide - 1) * spacing))
    for y, x in np.ndindex(tall, wide):
        part = np.tensordot(np.maximum(filters[:, y, x], 0), parts, 1)
        pictures[:, y * spacing : y * spacing + height, x * spacing : x * spacing + width] += part
    return pictures


def draw_features(model: Model) -> np.ndarray:
    """A picture of each feature of the last stage, (features, height, width) in [0, 1]. It runs on the host.

    Each shows the edges that excite the feature, as strokes in their places, each picture at its own full contrast.
    For fewer stages, pass `dataclasses.replace(model, stages=model.stages[:n])`.

    Args:
        model: Such as `classifier.model`. Each of its stages must be a `Stage`.

    Example:
        >>> hierarchy.draw_features(hierarchy.paper_model(np.full((7, 100), 0.1))).shape
        (7, 48, 48)
    """
    stages = [stage for stage in getattr(model, "stages", ()) if isinstance(stage, Stage)]
    if not stages or len(stages) != len(model.stages):
        raise TypeError("Expected a Model, such as classifier.model, in which every stage is a Stage.")
    pictures, spacing = _strokes(stages[0]), _CELL
    for index, stage in enumerate(stages):
        if index:
            pictures, spacing = _combined(stage, pictures, spacing), spacing * stage.stride
        if stage.connections is not None:
            pictures = np.tensordot(np.asarray(stage.connections).T, pictures, 1)
    pictures /= np.abs(pictures).max((1, 2), keepdims=True) + 1e-30
    return np.clip(1 - pictures if stages[0].cells.rectify else 0.5 + pictures / 2, 0, 1).astype(np.float32)
