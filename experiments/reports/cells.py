"""Pictures of pooling cells."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from experiments.reports.plots import canvas


def pooled_filters(panels: Mapping[str, Sequence[np.ndarray]]) -> Figure:
    """A panel for each entry, with a row for each of its groups of (filters, side, side)."""
    groups = [group for own in panels.values() for group in own]
    rows, columns, cell = max(map(len, panels.values())), max(map(len, groups)), groups[0].shape[-1] + 2
    figure, [grid] = canvas(8, 0.4 + 8 / len(panels) * rows / columns, columns=len(panels))
    for axes, (title, own) in zip(grid, panels.items(), strict=True):
        sheet = np.full((rows, cell, columns, cell), np.nan)
        for row, group in enumerate(sorted(own, key=len, reverse=True)):
            sheet[row, 1:-1, : len(group), 1:-1] = (group / np.abs(group).max((1, 2), keepdims=True)).swapaxes(0, 1)
        axes.imshow(sheet.reshape(rows * cell, -1), cmap="gray", vmin=-1, vmax=1, interpolation="nearest")
        axes.set_title(title)
        axes.set_axis_off()
    return figure


def tuning_plane(cells: Mapping[str, Mapping[str, np.ndarray]]) -> Figure:
    figure, [[axes]] = canvas(7, 4)
    for marker, (name, own) in zip("s.^ox", cells.items(), strict=False):
        axes.plot(own["modulation"], own["selectivity"], marker, label=name, alpha=0.6)
    axes.set(xlabel="Modulation by phase", ylabel="Selectivity for orientation", ylim=(0, 1))
    axes.grid(alpha=0.3)
    axes.legend(loc="lower left", fontsize=8)
    return figure
