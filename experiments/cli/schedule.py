"""schedule: the times, the slack and the tightest circuits of a network."""

import pathlib
from collections.abc import Iterator, Sequence

import jax
import numpy as np

import tropical
from experiments.cli.remarks import say_what_was_read
from experiments.reports.pages import write_json, write_page
from experiments.reports.spreadsheets import refuse_to_overwrite, write_csv
from experiments.reports.timetables import Timetable, cycle_text, describe
from tropical.internal import check_writable, naming
from tropical.io import Options, read_graph

_ROWS_AT_ONCE = 2**16


def _solve(graph: tropical.Graph, names: Sequence[str], period: float | None, count: int) -> Timetable:
    if graph.weight.ndim > 1:
        raise ValueError(f"expected one graph, but it holds a batch of shape {graph.weight.shape[:-1]}.")
    try:
        plan = jax.device_get(tropical.schedule(graph, period))
    except ValueError as error:
        # The library's message numbers the nodes from 0.
        shortest, arcs, length = jax.device_get(tropical.critical_arcs(graph))
        cycle = cycle_text(names, np.asarray(graph.source)[arcs[:length]].tolist())
        if shortest == np.inf:
            cause = (
                f"it deadlocks: the cycle {cycle} has a positive weight and no transit. Give one of its arcs a token."
            )
        elif period is not None and period < shortest:
            cause = f"it cannot keep the period {period}: the cycle {cycle} needs {shortest}."
        else:
            raise
        raise ValueError(cause) from error
    circuits, critical = tropical.critical_circuits(graph, count, period), tropical.critical_graph(graph)
    return Timetable(jax.device_get(graph), names, float(critical.mean), plan, np.asarray(critical.arcs), circuits)


def _rows_of_arcs(found: Timetable) -> Iterator[list[object]]:
    graph = found.graph
    columns = graph.source, graph.target, graph.weight, graph.transit, found.plan.slack, found.critical
    for start in range(0, len(graph.weight), _ROWS_AT_ONCE):
        for source, target, *rest in zip(*(x[start : start + _ROWS_AT_ONCE].tolist() for x in columns), strict=True):
            yield [found.names[source], found.names[target], *rest]


def _rows_of_circuits(found: Timetable) -> Iterator[list[object]]:
    for rank, circuit in enumerate(found.circuits, 1):
        for arc, node, following in zip(
            circuit.arcs, circuit.nodes, [*circuit.nodes[1:], circuit.nodes[0]], strict=True
        ):
            yield [rank, circuit.slack, circuit.ratio, arc + 1, found.names[node], found.names[following]]


def schedule(path: pathlib.Path, out: pathlib.Path, period: float | None, count: int, options: Options) -> None:
    files = {name: out / name for name in ("times.csv", "slack.csv", "circuits.csv", "summary.json", "report.html")}
    refuse_to_overwrite(files.values(), [path])
    with jax.enable_x64(True):
        graph, names, remarks = read_graph(path, **options)
        say_what_was_read(path, remarks)
        with naming(path):
            found = _solve(graph, names, period, count)
    for file in files.values():
        check_writable(file)
    write_csv(files["times.csv"], ["node", "time"], zip(names, found.plan.times.tolist(), strict=True))
    write_csv(files["slack.csv"], ["source", "target", "weight", "transit", "slack", "critical"], _rows_of_arcs(found))
    header = ["circuit", "circuit_slack", "circuit_ratio", "arc", "source", "target"]
    write_csv(files["circuits.csv"], header, _rows_of_circuits(found))
    write_json(files["summary.json"], {"period": found.plan.period, "shortest_period": found.shortest})
    write_page(files["report.html"], f"The schedule of {path.name}", describe(found))
    print(f"{found.summary()} Written to {out}.")
