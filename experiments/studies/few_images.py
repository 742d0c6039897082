"""The tasks of the recognition study: a few training images of each class, and all the others to test on."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hierarchy.io import conform

PARTS = "validation", "test", "all"
NAMES = "COIL grey", "COIL colour", "ETH-80", "Caltech-101", "ORL"
_COIL_VIEWS = 3 + 16 * np.arange(4)  # 15°, 95°, 175° and 255°
_ETH_FOR_VALIDATION = "apple", "cow", "cup", "horse"


class Task(NamedTuple):
    """Images, their classes, and for each split a mask of those to train on."""

    images: list[np.ndarray]
    classes: np.ndarray
    splits: list[np.ndarray]

    def take(self, mask: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        return [self.images[index] for index in np.flatnonzero(mask)], self.classes[mask]


def _task(groups: Sequence[Sequence[np.ndarray]], chosen: Sequence[Sequence[np.ndarray]]) -> Task:
    masks = [
        [np.isin(np.arange(len(own)), picks) for own, picks in zip(groups, split, strict=True)] for split in chosen
    ]
    classes = np.repeat(np.arange(len(groups)), [len(own) for own in groups])
    return Task([image for own in groups for image in own], classes, [np.concatenate(mask) for mask in masks])


def make_task(name: str, data: tuple[np.ndarray, dict, dict, np.ndarray], part: str, splits: int, seed: int) -> Task:
    """Validation has half of the classes, and test the other half. COIL's later splits turn all its views by 40°."""
    coil, eth, caltech, orl = data
    rng, half = np.random.default_rng(seed), {"validation": np.s_[::2], "test": np.s_[1::2], "all": np.s_[:]}[part]
    if name.startswith("COIL"):
        views = [[conform(view, colour=name == "COIL colour") for view in own] for own in coil[half]]
        return _task(views, [[(_COIL_VIEWS + 8 * split) % 72] * len(views) for split in range(splits)])
    if name == "ETH-80":
        wanted = [key for key in eth if part == "all" or key.startswith(_ETH_FOR_VALIDATION) == (part == "validation")]
        groups, count = [eth[key] for key in wanted], 4
    else:
        groups, count = (list(caltech.values())[half], 15) if name == "Caltech-101" else (list(orl[half]), 5)
    return _task(groups, [[rng.permutation(len(own))[:count] for own in groups] for _ in range(splits)])
