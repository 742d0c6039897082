"""Wolf and Guttmann's title: does pooling that is learned from photographs make complex cells out of simple ones?"""

import dataclasses
from collections.abc import Sequence

import numpy as np
from jax import Array

import tropical
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import mean_interval
from experiments.reports import cells as pictures
from experiments.reports.pages import Block, Plot, Table
from hierarchy.io import conform
from tropical.internal import host_generator

TITLE = "Complex cells from photographs"
DATA = Input("caltech101", datasets.caltech101)
LEARNED, RANDOM = "Learned, two views", "Random groups"
_SIDE, _ORIENTATIONS, _PHASES, _WAVELENGTHS = 17, 6, 8, (4.0, 8.0)
_ANGLES, _DRIFT = np.arange(36) * np.pi / 36, np.arange(32) * 2 * np.pi / 32
_LEAST_CONTRAST, _RANDOM_DRAWS = 0.02, 20


@dataclasses.dataclass(frozen=True)
class Config:
    """Three levels can join the eight phases of one filter. The second view is moved by up to `shift` pixels."""

    levels: int = 3
    samples: int = 20_000
    shift: int = 3


def _gratings(wavelengths: Sequence[float], angles: np.ndarray, phases: np.ndarray) -> np.ndarray:
    """(wavelengths, angles, phases, side, side)."""
    y, x = np.mgrid[:_SIDE, :_SIDE] - _SIDE // 2
    across = np.multiply.outer(np.cos(angles), x) + np.multiply.outer(np.sin(angles), y)
    return np.cos(np.multiply.outer(2 * np.pi / np.array(wavelengths), across)[:, :, None] + phases[:, None, None])


def filter_bank() -> np.ndarray:
    """Gabor filters on one spot, with a mean of 0 and a norm of 1. Phase runs fastest."""
    waves = _gratings(
        _WAVELENGTHS, np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS, np.arange(_PHASES) * 2 * np.pi / _PHASES
    )
    squares = ((np.mgrid[:_SIDE, :_SIDE] - _SIDE // 2) ** 2).sum(0)
    envelopes = np.exp(-np.multiply.outer(1 / (2 * (0.45 * np.array(_WAVELENGTHS)) ** 2), squares))[:, None, None]
    filters = envelopes * (
        waves - (envelopes * waves).sum((3, 4), keepdims=True) / envelopes.sum((3, 4), keepdims=True)
    )
    return (filters / np.linalg.norm(filters, axis=(3, 4), keepdims=True)).reshape(-1, _SIDE, _SIDE)


def _respond(filters: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Simple cells: half rectified, on patches whose contrast is normalised."""
    contrast = patches.std((-2, -1))[..., None] + _LEAST_CONTRAST
    return np.maximum(np.tensordot(patches, filters, ((-2, -1), (1, 2))) / contrast, 0).astype(np.float32)


def _pairs_of_patches(rng: np.random.Generator, photographs: Sequence[np.ndarray], config: Config) -> np.ndarray:
    pairs = []
    for index in rng.integers(len(photographs), size=config.samples):
        photo = photographs[index]
        corner = rng.integers(config.shift, np.array(photo.shape) - _SIDE - config.shift + 1)
        moved = corner + rng.integers(-config.shift, config.shift + 1, 2)
        pairs.append([photo[y : y + _SIDE, x : x + _SIDE] for y, x in (corner, moved)])
    return np.swapaxes(pairs, 0, 1)


def tuning(responses: np.ndarray) -> dict[str, np.ndarray]:
    """From (wavelengths, angles, phases, cells), at the wavelength that each cell prefers.

    `modulation` is (max − min) / (max + min) as a grating drifts: 1 for a simple cell, and 0 for one that ignores the
    phase. The usual F1 / F0 would be 0 already for two opposite phases, whose maximum still falls silent twice a cycle.
    `selectivity` is 1 less the circular variance over the angles: 0 for a cell that ignores the orientation.
    """
    cells = np.arange(responses.shape[-1])
    preferred = responses[responses.mean(2).max(1).argmax(0), :, :, cells]
    by_angle = preferred.mean(2)
    by_phase = preferred[cells, by_angle.argmax(1)]
    return {
        "modulation": np.ptp(by_phase, 1) / (by_phase.max(1) + by_phase.min(1)),
        "selectivity": np.abs(by_angle @ np.exp(2j * _ANGLES)) / by_angle.sum(1),
    }


def measure(key: Array, photographs: Sequence[np.ndarray], config: Config) -> Results:
    rng, filters = host_generator(key), filter_bank()
    order = rng.permutation(len(filters))  # learning must not profit from the order of the bank
    x, following = _respond(filters[order], _pairs_of_patches(rng, [conform(x) for x in photographs], config))
    one_view, two_views = (
        np.asarray(tropical.merge_levels(tropical.learn_pooling(x, config.levels, second)).vectors)[:, order.argsort()]
        for second in (None, following)
    )
    poolings = {
        "Simple cells": np.asarray(tropical.identity(len(filters))),
        RANDOM: np.concatenate([two_views[:, rng.permutation(len(filters))] for _ in range(_RANDOM_DRAWS)]),
        "Learned, one view": one_view,
        LEARNED: two_views,
        "All phases of one filter": np.asarray(tropical.identity(len(filters) // _PHASES)).repeat(_PHASES, 1),
    }
    simple = _respond(filters, _gratings(_WAVELENGTHS, _ANGLES, _DRIFT))
    measures = {name: tuning(np.asarray(tropical.matvec(vectors, simple))) for name, vectors in poolings.items()}
    groups = {
        name: [np.flatnonzero(row == 0) for row in poolings[name][: len(two_views)]] for name in (LEARNED, RANDOM)
    }
    return {
        "cells": {name: {what: mean_interval(x) for what, x in own.items()} for name, own in measures.items()},
        "whole": sum(len(group) == _PHASES and np.ptp(group // _PHASES) == 0 for group in groups[LEARNED]),
        "groups": len(two_views),
        "artefacts": {"groups": groups, "measures": measures},
    }


def run(key: Array, classes: dict[str, list[np.ndarray]], config: Config) -> Results:
    return measure(key, [photo for photos in classes.values() for photo in photos], config)


def summary(results: Results) -> str:
    learned, random = (results["cells"][name] for name in (LEARNED, RANDOM))
    return (
        f"{results['whole']} of {results['groups']} learned groups hold all phases of one filter. "
        f"Modulation by phase {learned['modulation'][0]:.2f} (random groups: {random['modulation'][0]:.2f}), "
        f"selectivity for orientation {learned['selectivity'][0]:.2f} ({random['selectivity'][0]:.2f})"
    )


def report(results: Results) -> list[Block]:
    filters, artefacts = filter_bank(), results["artefacts"]
    rows = [
        [name, *("{:.2f} ({:.2f} to {:.2f})".format(*np.round(interval, 2) + 0.0) for interval in own.values())]
        for name, own in results["cells"].items()
    ]
    return [
        f"{len(filters)} simple cells look at one spot, at {_ORIENTATIONS} orientations, {_PHASES} phases and "
        f"{len(_WAVELENGTHS)} scales. Stacked max-plus PCA sees only their responses to photographs, in two views "
        "a few pixels apart. A complex cell should ignore the phase of a grating, and still prefer one orientation.",
        Plot(
            pictures.pooled_filters(
                {name: [filters[g] for g in groups] for name, groups in artefacts["groups"].items()}
            ),
            "Each row shows the filters that one cell pools.",
        ),
        Table(["Cells (mean and 95% interval)", "Modulation by phase", "Selectivity for orientation"], rows),
        Plot(
            pictures.tuning_plane(artefacts["measures"]),
            "Each cell under drifting gratings. Complex cells lie at the top left.",
        ),
    ]
