"""What the view-tuned units learn from: jittered copies of the images, and blank images of no class."""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from scipy.special import ndtri

from hierarchy._common.images import unit_range_on_host
from hierarchy._common.streams import Progress, no_progress
from hierarchy._recognition.augment import N_DRAWS, Jitter
from hierarchy._recognition.front_end import FrontEnd, enlarge, normalise, planes
from hierarchy._recognition.presets import Preset
from hierarchy._units.views import BLANK_GOAL, NO_CLASS

_BATCH = 32
_MIRROR_IMPORTANCE = 0.3  # below 1, so that classes which are each other's mirror images stay apart
_TURN = 4  # images that a class adds to a sample at a time, so that each can be predicted from the others


class Examples(NamedTuple):
    """For each: its class, the number of its image, and which copy of that image it is."""

    owners: np.ndarray
    sources: np.ndarray
    copies: np.ndarray

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return Examples(*(column[rows] for column in self))

    def firsts(self) -> np.ndarray:
        """The first row of each image that has a class, in the order of their numbers."""
        rows = np.unique(self.sources, return_index=True)[1]
        return rows[self.owners[rows] != NO_CLASS]

    def importance(self, jitter: Jitter) -> np.ndarray:
        """Every class weighs the same, however many examples it has."""
        counts = np.bincount(self.owners - NO_CLASS)
        balance = counts[1:].mean() / counts[self.owners - NO_CLASS]
        weights = balance * np.where(is_mirrored(self.copies, jitter), _MIRROR_IMPORTANCE, 1)
        return np.where(self.owners == NO_CLASS, 1, weights).astype(np.float32)

    def goals(self) -> np.ndarray:
        """1 for the right class, centred over the classes. A blank image has zeros, and a last column of its own."""
        is_right = (self.owners[:, None] == np.arange(self.owners.max() + 1)).astype(np.float32)
        is_blank = (self.owners[:, None] == NO_CLASS).astype(np.float32)
        return np.concatenate([is_right - is_right.mean(1, keepdims=True), BLANK_GOAL * is_blank], 1)


def is_mirrored(copies: np.ndarray, jitter: Jitter) -> np.ndarray:
    return (np.floor((copies + 1) * jitter.mirror) > np.floor(copies * jitter.mirror)) & (copies > 0)


def ranks_within(groups: np.ndarray) -> np.ndarray:
    """For each entry, how many equal ones come before it."""
    order = np.argsort(groups, kind="stable")
    return (np.arange(len(groups)) - np.searchsorted(groups[order], groups[order]))[np.argsort(order)]


def in_turns(classes: np.ndarray) -> np.ndarray:
    """An order of the images in which the classes take turns, so that its start is a fair sample."""
    return np.lexsort((classes, ranks_within(classes) // _TURN))


def copies_of(classes: np.ndarray, blanks: int, preset: Preset, n_images: int) -> Examples:
    """The images are numbered in order, and then the blank ones."""
    distinct = preset.most_copies if any(preset.jitter._replace(mirror=0.0)) else 1 + bool(preset.jitter.mirror)
    count = int(np.clip(preset.examples // n_images, 1, min(distinct, preset.most_copies)))
    copies, sources = np.divmod(np.arange(count * len(classes)), len(classes))
    of_blanks = np.full(blanks, NO_CLASS), len(classes) + np.arange(blanks), np.zeros(blanks, int)
    return Examples(*map(np.concatenate, zip((classes[sources], sources, copies), of_blanks, strict=True)))


def arrange(examples: Examples, views: int) -> tuple[Examples, np.ndarray]:
    """The examples with those that get a unit first and the images numbered in turns, and the row that each had.

    The result depends only on the sizes of the classes, so classifiers of one shape share their compiled code.
    """
    _, firsts, sources = np.unique(examples.sources, return_index=True, return_inverse=True)
    sources, has_class = np.argsort(in_turns(examples.owners[firsts]))[sources], examples.owners != NO_CLASS
    # Every image gets a unit before any gets two, and they start with different copies.
    rounds = (examples.copies - sources) % (examples.copies.max() + 1)
    is_late = np.argsort(np.lexsort((sources, rounds, has_class))) >= views
    order = np.lexsort((sources, examples.copies, has_class, is_late))
    return examples._replace(sources=sources).take(order), order


def blank_images(rng: np.random.Generator, front_end: FrontEnd, count: int) -> np.ndarray:
    """A third are flat, from black to white. The others hold noise of various strengths and grains."""
    (height, width), (black, white), flat = front_end.size, front_end.levels, -(-count // 3)
    images = np.empty((count, height, width, 3 if front_end.model.colour else 1), np.float32)
    for index in range(count):
        grain, channels = (1, 1, 2, 3)[index // 2 % 4], 1 if index % 2 else images.shape[-1]
        noise = rng.normal(size=(height, width, channels)).repeat(grain, 0).repeat(grain, 1)[:height, :width]
        strength = 0.02 * 25 ** ((index - flat) / (count - flat or 1))
        images[index] = index / max(flat - 1, 1) if index < flat else (0.5, 0.05, 0.9)[index % 3] + strength * noise
    images = black + (white - black) * np.clip(images, 0, 1)
    return images if front_end.model.colour else images[..., 0]


def spread_draws(rng: np.random.Generator, examples: Examples) -> np.ndarray:
    """Normal draws for `Jitter.warp`. An image's copies take different quantiles, so that a few cover the range."""
    count = max(examples.copies.max(), 1)
    ranks = rng.random((examples.sources.max() + 1, count, N_DRAWS)).argsort(1)[examples.sources, examples.copies - 1]
    return (ndtri((ranks + rng.uniform(0.1, 0.9, ranks.shape)) / count) * (examples.copies > 0)[:, None]).astype(
        np.float32
    )


@jax.jit(static_argnums=3)
def _jittered_planes(front_end: FrontEnd, pixels: Array, draws: Array, jitter: Jitter) -> Array:
    pixels = enlarge(front_end, pixels)
    return planes(front_end, normalise(front_end, jax.vmap(jitter.warp)(pixels, draws) if any(jitter[:6]) else pixels))


class Copier(NamedTuple):
    """Makes the examples' planes. The last three fields have an entry for each example."""

    rng: np.random.Generator
    front_end: FrontEnd
    jitter: Jitter
    pictures: list[np.ndarray]
    copies: np.ndarray
    draws: np.ndarray

    def _pixels(self, row: int) -> np.ndarray:
        pixels = unit_range_on_host(self.pictures[row][:, :: -1 if is_mirrored(self.copies[row], self.jitter) else 1])
        if self.jitter.noise and self.copies[row]:
            deviation = pixels.clip(*self.front_end.levels).std()  # of a dim image, without its hot pixels
            pixels += self.jitter.noise * self.rng.random() * deviation * self.rng.standard_normal(pixels.shape, "f")
        return pixels

    def describe(self, rows: np.ndarray, progress: Progress = no_progress) -> np.ndarray:
        """(rows, places, planes)."""
        batches = []
        for start in progress(range(0, len(rows), _BATCH), "Describing the images"):
            batch = np.resize(rows[start : start + _BATCH], _BATCH)
            pixels = np.stack([self._pixels(row) for row in batch])
            batches.append(np.asarray(_jittered_planes(self.front_end, pixels, self.draws[batch], self.jitter)))
        maps = np.concatenate(batches)[: len(rows)]
        return maps.reshape(len(maps), -1, maps.shape[-1])
