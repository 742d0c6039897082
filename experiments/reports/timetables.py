"""The page that shows a schedule."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.ticker import MaxNLocator

import tropical
from experiments.reports.pages import Block, Heading, Plot, Table
from experiments.reports.plots import canvas

_RED, _GREY, _BLUE = "#c0182b", "#888", "#1f4e79"
_NODES_DRAWN, _ARCS_DRAWN, _ARCS_WITH_NUMBERS, _ROWS, _NAMES, _LETTERS = 40, 300, 40, 50, 12, 32


def cycle_text(names: Sequence[str], nodes: Sequence[int]) -> str:
    shown = [names[node] for node in nodes[:_NAMES]] + [f"({len(nodes) - _NAMES:,} more)"] * (len(nodes) > _NAMES)
    return " → ".join(shown + shown[:1])


def _number(x: float) -> str:
    return f"{x:.12g}" if abs(x) >= 1e6 else f"{x:.6g}"


class Timetable(NamedTuple):
    """All on the host. `critical` marks the arcs on the cycles that set the `shortest` period."""

    graph: tropical.Graph
    names: Sequence[str]
    shortest: float
    plan: tropical.Schedule
    critical: np.ndarray
    circuits: Sequence[tropical.Circuit]

    def summary(self) -> str:
        period, shortest = _number(float(self.plan.period)), _number(self.shortest)
        if not self.circuits:
            return f"The period is {period}. No circuit limits it."
        margin = "the shortest possible" if period == shortest else f"and the shortest possible is {shortest}"
        tightest = self.circuits[0]
        return (
            f"The period is {period}, {margin}. The tightest circuit is {cycle_text(self.names, tightest.nodes)}, "
            f"with {_number(tightest.slack)} to spare."
        )


def _nodes_to_draw(found: Timetable) -> list[int]:
    """All of a small network. Of a large one, those of the tightest circuits or else the earliest."""
    times, nodes = np.asarray(found.plan.times), [node for circuit in found.circuits for node in circuit.nodes]
    if len(times) <= _NODES_DRAWN or not nodes:
        nodes += np.argsort(times, kind="stable")[:_NODES_DRAWN].tolist()
    return list(dict.fromkeys(nodes))[:_NODES_DRAWN]


def _diagram(found: Timetable, nodes: Sequence[int]) -> Figure:
    source, target, weight, transit = map(np.asarray, jax.tree.leaves(found.graph))
    period, times, slack = map(np.asarray, found.plan)
    arcs = np.flatnonzero(np.isin(source, nodes) & np.isin(target, nodes) & (weight > -np.inf))
    arcs, row = arcs[np.argsort(slack[arcs], kind="stable")[:_ARCS_DRAWN]], {node: y for y, node in enumerate(nodes)}
    figure, [[axes]] = canvas(8, 1.2 + 0.3 * len(nodes))
    for arc in arcs:
        start = times[source[arc]], row[source[arc]]
        end = times[target[arc]] + period * transit[arc], row[target[arc]]
        colour, width = (_RED, 2) if found.critical[arc] else (_GREY, 1)
        line = "-" if slack[arc] == 0 else "--"
        axes.add_patch(
            FancyArrowPatch(
                start,
                end,
                arrowstyle="-|>",
                mutation_scale=11,
                shrinkB=4,
                color=colour,
                lw=width,
                ls=line,
                zorder=width,
            )
        )
        axes.plot(*end, "o", color=_BLUE, markerfacecolor="white", zorder=3)
        if slack[arc] > 0 and len(arcs) <= _ARCS_WITH_NUMBERS:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            x, y = np.average([start, end], 0, [2, 3])
            axes.text(x, y, f"{slack[arc]:.5g}", ha="center", va="center", fontsize=8, bbox=box)
    axes.plot(times[nodes], range(len(nodes)), "o", color=_BLUE, zorder=4)
    names = [
        name if len(name) <= _LETTERS else f"{name[: _LETTERS // 2]}…{name[1 - _LETTERS // 2 :]}"
        for name in (found.names[node] for node in nodes)
    ]
    axes.set_yticks(range(len(nodes)), names, parse_math=False)
    axes.set(xlabel="Time", ylim=(len(nodes) - 0.5, -0.5))
    axes.grid(alpha=0.2)
    return figure


def _histograms(found: Timetable) -> Figure:
    figure, [[of_times, of_slack]] = canvas(8, 2.8, columns=2)
    _, times, slack = map(np.asarray, found.plan)
    for axes, values, labels in [
        (of_times, times, ("Time", "Nodes")),
        (of_slack, slack[slack < np.inf], ("Slack", "Arcs")),
    ]:
        axes.hist(values, 30, range=(0, values.max(initial=0) or 1), color=_BLUE)
        axes.set(xlabel=labels[0], ylabel=labels[1])
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    return figure


def describe(found: Timetable) -> list[Block]:
    names, nodes, (_, times, slack) = found.names, _nodes_to_draw(found), map(np.asarray, found.plan)
    source, target, weight, transit = map(np.asarray, jax.tree.leaves(found.graph))
    part = "" if len(nodes) == len(names) else f"{len(nodes)} of the {len(names):,} nodes. "
    caption = (
        f"{part}A full dot is a node in the first period, and a hollow one the same node in a later period. Red arcs "
        "set the shortest period. A dashed arc has slack, which stands beside it if there is room."
    )
    circuits = [
        [cycle_text(names, circuit.nodes), _number(circuit.slack), _number(circuit.ratio), len(circuit.arcs)]
        for circuit in found.circuits[:_ROWS]
    ]
    earliest = [[names[node], _number(times[node])] for node in np.argsort(times, kind="stable")[:_ROWS]]
    tightest = [
        [
            f"{names[source[arc]]} → {names[target[arc]]}",
            *(_number(x[arc]) for x in (weight, transit, slack)),
            "yes" * bool(found.critical[arc]),
        ]
        for arc in np.lexsort((~found.critical, slack))[:_ROWS]
    ]
    return [
        found.summary(),
        "Each arc's target waits for its source. The weight says how long, and the transit how many periods back.",
        Plot(_diagram(found, nodes), caption),
        Heading("The circuits with the least slack"),
        Table(["Circuit", "Slack", "Weight over transit", "Arcs"], circuits) if circuits else "There are none.",
        Heading("Times and slack"),
        Plot(_histograms(found), f"All {len(names):,} nodes and {len(slack):,} arcs."),
        f"These tables hold up to {_ROWS} of the earliest nodes and of the tightest arcs. The CSV files have all.",
        Table(["Node", "Time"], earliest),
        Table(["Arc", "Weight", "Transit", "Slack", "Critical"], tightest),
    ]
