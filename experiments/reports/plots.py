"""The figures of the reports. None of this touches pyplot's global state."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle, FancyArrowPatch

import hierarchy
from tropical.internal import ArrayLike, Numbers


def canvas(
    width: float, height: float, rows: int = 1, columns: int = 1, sharex: bool = False, sharey: bool = False
) -> tuple[Figure, np.ndarray]:
    figure = Figure((width, height), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False, sharex=sharex, sharey=sharey)


def curves(
    x: Sequence[float],
    lines: Mapping[str, ArrayLike],
    x_label: str,
    y_label: str,
    paper: Sequence[tuple[float, float]] = (),
) -> Figure:
    figure, [[axes]] = canvas(6.5, 4)
    few = len(x) < 10
    for name, y in lines.items():
        axes.plot(x, y, marker="o" if few else None, label=name)
    if paper:
        axes.plot(*zip(*paper, strict=True), "k*", markersize=10, label="The paper")
    axes.set(xlabel=x_label, ylabel=y_label, **({"xticks": x} if few else {}))
    axes.grid(alpha=0.3)
    axes.legend()
    return figure


def roc_curves(lines: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    figure, [panels] = canvas(8, 3.6, columns=2, sharey=True)
    for axes in panels:
        for name, (false_alarms, found) in lines.items():
            axes.plot(100 * np.asarray(false_alarms), 100 * np.asarray(found), label=name)
        axes.set(xlabel="False alarms (% of non-faces)")
        axes.grid(alpha=0.3)
    panels[0].set(ylabel="Faces found (%)")
    panels[1].set(xscale="log", xlim=(0.05, 100))
    panels[0].legend(loc="lower right")
    return figure


def precision_curves(lines: Mapping[str, tuple[ArrayLike, ArrayLike]]) -> Figure:
    figure, [[axes]] = canvas(6.5, 4)
    for name, (recall, precision) in lines.items():
        axes.step(100 * np.asarray(recall), 100 * np.asarray(precision), label=name)
    axes.set(xlabel="Faces found (%)", ylabel="Boxes that are right (%)", xlim=(50, 100), ylim=(0, 102))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left")
    return figure


def picture_rows(rows: Mapping[str, Sequence[Numbers] | Numbers], side: float | None = None) -> Figure:
    """A labelled row of pictures in [0, 1] for each entry."""
    columns = max(map(len, rows.values()))
    side = side or min(1.3, 7.5 / columns)
    figure, grid = canvas(side * columns + 0.4, side * len(rows) + 0.1, len(rows), columns)
    for panels, (name, pictures) in zip(grid, rows.items(), strict=True):
        panels[0].set_ylabel(name, fontsize=9, parse_math=False)
        for axes in panels[len(pictures) :]:
            axes.set_visible(False)
        for axes, picture in zip(panels, pictures, strict=False):
            axes.imshow(np.clip(picture, 0, 1), cmap="gray", vmin=0, vmax=1, interpolation="nearest")
            axes.set(xticks=[], yticks=[])
    return figure


def titled_pictures(pictures: Mapping[str, np.ndarray]) -> Figure:
    """One row of pictures in [0, 1]."""
    figure = picture_rows({"": list(pictures.values())}, side=2.6)
    for axes, title in zip(figure.axes, pictures, strict=True):
        axes.set_title(title, fontsize=10)
    return figure


def heat_over(photo: np.ndarray, heat: np.ndarray) -> np.ndarray:
    """A colour photograph in dim grey, which glows where the nonnegative `heat` is high."""
    level = np.clip(heat / (np.quantile(heat[heat > 0], 0.995) if heat.any() else 1), 0, 1)
    cover = np.minimum(2 * level, 0.9)[..., None]
    return (1 - cover) * 0.6 * photo.mean(-1, keepdims=True) + cover * colormaps["autumn"](level)[..., :3]


def layers(image: Numbers, activations: hierarchy.Activations) -> Figure:
    """The image, the four planes of the first stage, and the four most varied of the second."""
    busiest = np.argsort(-np.asarray(activations.c2).std((0, 1)))[:4]
    rows = {"Image": [image]}
    for name, planes in (("s1", range(4)), ("c1", range(4)), ("s2", busiest), ("c2", busiest)):
        rows[name.upper()] = [np.asarray(getattr(activations, name))[..., plane] for plane in planes]
    return picture_rows(rows)


def combination_features(dictionary: ArrayLike) -> Figure:
    """Each weight as a stroke along its plane's preferred edge, as dark as the weight is large."""
    filters = np.asarray(dictionary).reshape(-1, 5, 5, 4)
    columns = min(len(filters), 14)
    rows = -(-len(filters) // columns)
    figure, [[axes]] = canvas(8, 8 * rows / columns)
    k, y, x, plane = np.indices(filters.shape).reshape(4, -1)
    centres = np.stack([x + k % columns * 6, y + k // columns * 6], 1)
    half = 0.48 * np.stack([-np.sin(plane * np.pi / 4), np.cos(plane * np.pi / 4)], 1)
    strength = (filters / filters.max((1, 2, 3), keepdims=True)).ravel()
    colours = np.column_stack([np.zeros((len(k), 3)), strength])
    axes.add_collection(
        LineCollection(list(np.stack([centres - half, centres + half], 1)), colors=colours, linewidths=1.3)
    )
    axes.vlines(np.arange(columns + 1) * 6 - 1, -1, rows * 6 - 1, color="#bbb", linewidth=0.6)
    axes.hlines(np.arange(rows + 1) * 6 - 1, -1, columns * 6 - 1, color="#bbb", linewidth=0.6)
    axes.set(xlim=(-1.2, columns * 6 - 0.8), ylim=(rows * 6 - 0.8, -1.2), aspect="equal")
    axes.set_axis_off()
    return figure


def heat_maps(values: ArrayLike, axes_values: Mapping[str, Sequence[float]]) -> Figure:
    """A map over the first two settings for each value of the third."""
    values = np.asarray(values)
    (row_name, rows), (column_name, columns), (panel_name, panels) = axes_values.items()
    figure, [grid] = canvas(2.6 * len(panels), 0.9 + 0.45 * len(rows), columns=len(panels), sharey=True)
    low, high = np.percentile(values, 15), values.max()
    for axes, setting, layer in zip(grid, panels, np.moveaxis(values, 2, 0), strict=True):
        axes.imshow(layer, cmap="viridis", vmin=low, vmax=high, aspect="auto")
        for (i, j), value in np.ndenumerate(layer):
            axes.text(j, i, f"{value:.0f}", ha="center", va="center", color="k" if 2 * value > low + high else "w")
        axes.set(title=f"{panel_name} = {setting:g}", xlabel=column_name)
        axes.set_xticks(range(len(columns)), [f"{value:g}" for value in columns])
    grid[0].set_yticks(range(len(rows)), [f"{value:g}" for value in rows])
    grid[0].set(ylabel=row_name)
    return figure


def histogram(groups: Mapping[str, ArrayLike], x_label: str, y_label: str, bins: int | np.ndarray = 20) -> Figure:
    figure, [[axes]] = canvas(6.5, 3.2)
    axes.hist([np.asarray(values) for values in groups.values()], bins, label=list(groups))
    axes.set(xlabel=x_label, ylabel=y_label)
    if len(groups) > 1:
        axes.legend()
    return figure


def intervals(panels: Mapping[str, Mapping[str, Sequence[float]]], x_label: str) -> Figure:
    """Estimates with their (estimate, low, high), a panel for each entry, around a line at 0."""
    names = list(next(iter(panels.values())))
    figure, [grid] = canvas(
        2.4 + 1.6 * len(panels), 1.2 + 0.24 * len(names), columns=len(panels), sharey=True, sharex=True
    )
    for axes, (title, estimates) in zip(grid, panels.items(), strict=True):
        middle, low, high = np.array(list(estimates.values()), float).T
        axes.hlines(range(len(names)), low, high)
        axes.plot(middle, range(len(names)), "o", markersize=4)
        axes.axvline(0, color="k", linewidth=0.8)
        axes.set(title=title)
    grid[0].set_yticks(range(len(names)), names, fontsize=8)
    grid[0].invert_yaxis()
    figure.supxlabel(x_label, fontsize=10)
    return figure


def graph(a: np.ndarray, names: Sequence[str], cycle: Sequence[int]) -> Figure:
    """The nodes on a circle, with the arcs of `cycle` in red. Weights are written out while there is room."""
    n, critical = len(a), set(zip(cycle, [*cycle[1:], *cycle[:1]], strict=True))
    places = np.exp(1j * (np.pi / 2 - 2 * np.pi * np.arange(n) / n))
    figure, [[axes]] = canvas(7, 7)
    arcs = list(zip(*np.nonzero(a > -np.inf), strict=True))
    for i, j in arcs:
        style: dict[str, Any] = (
            {"color": "#c0182b", "linewidth": 2.2, "zorder": 2}
            if (i, j) in critical
            else {"color": "#999", "zorder": 1}
        )
        if i == j:
            centre, middle = 1.1 * places[i], 1.2 * places[i]
            axes.add_patch(Circle((centre.real, centre.imag), 0.1, fill=False, **style))
        else:
            ends = [(z.real, z.imag) for z in places[[i, j]]]
            middle = (places[i] + places[j]) / 2 - 0.075j * (places[j] - places[i])
            bend: dict[str, Any] = {"connectionstyle": "arc3,rad=0.15", "shrinkA": 8, "shrinkB": 8}
            axes.add_patch(FancyArrowPatch(ends[0], ends[1], arrowstyle="-|>", mutation_scale=14, **bend, **style))
        if (i, j) in critical or len(arcs) <= 30:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            axes.text(
                middle.real, middle.imag, f"{a[i, j]:.4g}", ha="center", va="center", color=style["color"], bbox=box
            )
    axes.scatter(places.real, places.imag, 120, color="#1f4e79", zorder=3)
    for name, place, loop in zip(names, places, np.diagonal(a) > -np.inf, strict=True):
        spot = (1.3 if loop else 1.12) * place
        side = "center" if abs(place.real) < 0.2 else "left" if place.real > 0 else "right"
        axes.text(spot.real, spot.imag, name, ha=side, va="center", parse_math=False)
    axes.set(
        xlim=(-1.55, 1.55),
        ylim=(-1.45, 1.45),
        aspect="equal",
        title="The critical cycle is red" if cycle else "No cycle",
    )
    axes.set_axis_off()
    return figure
