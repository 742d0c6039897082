"""How planes are compared: the weight of each place, the whitening of C2, and the gain of the level cells."""

import dataclasses

import jax.numpy as jnp
import numpy as np

from hierarchy._recognition.front_end import FrontEnd
from hierarchy._recognition.presets import Preset
from hierarchy._units.views import METRIC_SCALE, Metric

_FLOOR = 0.1  # added to each variance, relative to their mean


def split_levels(front_end: FrontEnd, maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Views of C2 and of the level cells."""
    cells = front_end.level_cells
    count = cells.bins * (cells.chroma_bins or cells.bins) ** (2 * front_end.keeps_colour) if cells else 0
    return maps[..., : maps.shape[-1] - count], maps[..., maps.shape[-1] - count :]


def fit_metric(c2: np.ndarray, preset: Preset) -> Metric | None:
    """From (images, places, planes)."""
    if not preset.whitening and preset.focus is None:
        return None
    side, whitening = round(c2.shape[1] ** 0.5), None
    if preset.focus is not None and side**2 != c2.shape[1]:
        raise ValueError("A preset with a focus needs square planes. Give it a grid, or set its focus to None.")
    offsets = (np.arange(side) + 0.5) / side - 0.5
    emphasis = (
        np.exp(-np.add.outer(offsets**2, offsets**2) / 2 / preset.focus**2) if preset.focus else np.ones(c2.shape[1])
    )
    if preset.whitening:
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(c2.reshape(-1, c2.shape[-1]).T, dtype=np.float32)))
        gains = (np.maximum(variances, 0) / (variances.mean() + 1e-12) + _FLOOR) ** (-preset.whitening / 2)
        whitening = jnp.asarray(np.float32((directions * gains) @ directions.T / METRIC_SCALE))
    return Metric(jnp.asarray(np.float32(emphasis.ravel())), whitening)


def level_gain(c2: np.ndarray, levels: np.ndarray, share: float) -> float:
    """The factor at which the level cells vary `share` times as much as C2."""
    return float(np.sqrt(share * (c2.var(0).sum() + 0.01) / (levels.var(0).sum() + 0.01)))


def with_level_gain(front_end: FrontEnd, gain: float) -> FrontEnd:
    if front_end.level_cells is None:
        return front_end
    return dataclasses.replace(
        front_end, level_cells=dataclasses.replace(front_end.level_cells, gain=jnp.asarray(np.float32(gain)))
    )
