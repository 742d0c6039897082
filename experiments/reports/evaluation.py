"""The page of `tropicortex evaluate`."""

import pathlib
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from PIL import Image

from experiments.reports.pages import Block, Gallery, Heading, Plot, Table
from experiments.reports.plots import canvas
from hierarchy.io import conform, read_image

_MISTAKES, _CONFUSIONS = 24, 10
_THUMBNAIL = 160
_MOST_NUMBERED = 40  # classes whose counts still fit in the cells


class Outcome(NamedTuple):
    """For each file, numbers into the model's `classes` and then the `unknown` ones, and the prediction's score."""

    classes: list[str]
    unknown: list[str]
    files: list[pathlib.Path]
    truth: np.ndarray
    predicted: np.ndarray
    scores: np.ndarray

    def confusion(self) -> np.ndarray:
        """A row for each true class, and a column for each predicted one."""
        counts = np.zeros((len(self.classes) + len(self.unknown), len(self.classes)), int)
        np.add.at(counts, (self.truth, self.predicted), 1)
        return counts

    def by_class(self) -> list[tuple[str, int, int, float]]:
        """The name, the images, the right answers and their share, for each known class that has images."""
        counts = self.confusion()
        rows = zip(self.classes, counts.sum(1).tolist(), counts.diagonal().tolist(), strict=False)
        return [(name, images, right, right / images) for name, images, right in rows if images]


def _matrix(counts: np.ndarray) -> Figure:
    """By the classes' numbers, since a plot's font lacks most of the world's letters."""
    side, (rows, columns) = np.clip(0.25 * len(counts) + 2, 4, 8), counts.shape
    figure, [[axes]] = canvas(side + 1, side)
    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = axes.imshow(shares, cmap="Blues", vmin=0, vmax=100, extent=(0.5, columns + 0.5, rows + 0.5, 0.5))
    figure.colorbar(image, label="Share of the row (%)", shrink=0.7)
    axes.set(xlabel="Predicted class", ylabel="True class")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(20, integer=True))
    for i, j in np.argwhere(counts) if rows <= _MOST_NUMBERED else ():
        axes.text(j + 1, i + 1, counts[i, j], ha="center", va="center", size=7, color="w" if shares[i, j] > 55 else "k")
    return figure


def _thumbnail(file: pathlib.Path) -> Image.Image:
    pixels = read_image(file)
    height, width = (max(1, side * _THUMBNAIL // max(pixels.shape[:2])) for side in pixels.shape[:2])
    return Image.fromarray(np.uint8(np.round(255 * conform(pixels, (height, width), colour=True).clip(0, 1))))


def page(outcome: Outcome) -> list[Block]:
    names, counts = [*outcome.classes, *outcome.unknown], outcome.confusion()
    numbers = {name: number for number, name in enumerate(names, 1)}
    rows: list[list[object]] = [
        [name, numbers[name], images, right, f"{100 * share:.1f}"]
        for name, images, right, share in sorted(outcome.by_class(), key=lambda row: row[3])
    ]
    rows += [[name, numbers[name], counts[numbers[name] - 1].sum(), "", "not learned"] for name in outcome.unknown]
    wrong = np.flatnonzero(outcome.truth != outcome.predicted)
    pairs = sorted((pair for pair in np.argwhere(counts).tolist() if pair[0] != pair[1]), key=lambda p: -counts[*p])
    mistakes = [
        (
            _thumbnail(outcome.files[i]),
            f"{names[outcome.truth[i]]}, taken for {names[outcome.predicted[i]]} at {outcome.scores[i]:.2f}",
            outcome.files[i].name,
        )
        for i in wrong[np.argsort(-outcome.scores[wrong], kind="stable")][:_MISTAKES]
    ]
    commonest = [[names[i], names[j], counts[i, j]] for i, j in pairs[:_CONFUSIONS]]
    return [
        Heading("The worst mistakes"),
        *(["The most confident come first.", Gallery(mistakes)] if mistakes else ["There are none."]),
        Heading("Each class, from the worst"),
        Table(["Class", "Number", "Images", "Right", "Accuracy (%)"], rows),
        Heading("Confusions"),
        *([Table(["Class", "Taken for", "Images"], commonest)] if commonest else []),
        Plot(_matrix(counts), "The confusion matrix, by the classes' numbers. confusion.csv has their names."),
    ]
