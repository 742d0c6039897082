"""Edge lists: a row for each arc, with its source, its target, its weight and perhaps its transit time."""

import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np

from tropical._graphs.graph import Graph
from tropical.io._contents import Network
from tropical.io._edge_columns import ROLES, find_columns
from tropical.io._labels import as_name
from tropical.io._layout import without_notes
from tropical.io._options import Options, some
from tropical.io._rows import Row, filled, is_note, of_one_width, ragged, span
from tropical.io._tables import numbers_of, skipped
from tropical.io._totals import is_total


def _loose_spelling(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".").lstrip("0")


def _one_name_each(spellings: Iterable[str], choice: str | None) -> list[str]:
    """For each spelling, the name of its node."""
    names, first = list(map(as_name, spellings)), dict[str, str]()
    if choice == "distinct":
        return names
    merged = [first.setdefault(_loose_spelling(name), name) for name in names]
    if choice is None and merged != names:
        pair = next(pair for pair in zip(merged, names, strict=True) if pair[0] != pair[1])
        raise ValueError(f"{some(pair)} may be one node, or two. Pass --spellings merge or --spellings distinct.")
    return merged


def _number_nodes(body: list[Row], places: Sequence[int], choice: str | None) -> tuple[np.ndarray, list[str]]:
    """Each arc's two nodes, and their names: sorted if they all are numbers, and otherwise as they come."""
    spellings: dict[str, int] = {}
    ends = [spellings.setdefault(cells[j], len(spellings)) for row in body for cells in [row.cells] for j in places]
    if "" in spellings:
        arc, end = divmod(ends.index(spellings[""]), 2)
        raise ValueError(f"row {body[arc].line}, column {places[end] + 1}: the {ROLES[end]} is missing.")
    plain = _one_name_each(spellings, choice)
    names = list(dict.fromkeys(plain))
    if all(map(str.isdecimal, names)):
        names.sort(key=lambda name: (len(name), name))
    number = {name: node for node, name in enumerate(names)}
    return np.array([number[name] for name in plain], np.int32)[ends].reshape(-1, 2), names


def check_amounts(weight: np.ndarray, transit: np.ndarray | None, lines: Sequence[int]) -> None:
    for arc in np.flatnonzero(~(weight < np.inf))[:1]:
        raise ValueError(
            f"row {lines[arc]}: the weight {weight[arc]} is not allowed. For no arc, leave it out or use -Inf."
        )
    for arc in np.flatnonzero(~((transit >= 0) & (transit < np.inf)))[:1] if transit is not None else ():
        raise ValueError(f"row {lines[arc]}: expected a finite transit time of 0 or more.")


def read_edges(rows: list[Row], delimiter: str, square: bool | None, options: Options) -> Network | None:
    """None if the rows are no edge list."""
    rows = filled(rows)
    if (found := find_columns(rows, square, options)) is None:
        return None
    header, first, places = found
    body = of_one_width(without_notes(rows[rows.index(first) :], [], square=False))
    for row in rows[: rows.index(first)]:
        is_header = header is not None and row.line == header.line
        if row.used > 2 and row.width == first.width and not is_header and not is_note(row.first + " "):
            raise ValueError(f"row {row.line} is neither the header nor an arc.")
    if body[0].width <= max(places):
        raise ragged(body[0], max(places) + 1)
    last = [body[-1].cells[j] for j in places[:2]]
    if len(body) > 1 and not all(last) and is_total(" ".join(body[-1].cells)) and options.get("totals") != "keep":
        body = body[:-1]
    if any(row.holds("ndirected") and "undirected" in map(str.casefold, row.cells) for row in body):
        raise ValueError("it has undirected edges. Give each as two arcs, one in each direction.")
    ends, names = _number_nodes(body, places[:2], options.get("spellings"))
    amounts, decimal = numbers_of(body, places[2:], delimiter, options.get("decimal"))
    weight, transit, lines = amounts[:, 0], amounts[:, 1] if len(places) > 3 else None, [row.line for row in body]
    check_amounts(weight, transit, lines)
    for arc in np.flatnonzero(weight == -np.inf):
        if not body[arc].cells[places[2]]:
            raise ValueError(f"row {lines[arc]}: the weight is missing. For no arc, leave the row out or use -Inf.")

    titles = header.cells if header else None
    labels = [repr(titles[j]) if titles and j < len(titles) else f"column {j + 1}" for j in range(first.width)]
    remarks = [f"an edge list of {len(body):,} arcs between {len(names):,} nodes in {span('row', lines)}"]
    remarks += [", ".join(f"{role} {labels[j]}" for role, j in zip(ROLES, places, strict=False))]
    unused = [labels[j] for j in range(max(row.used for row in body)) if j not in places]
    remarks += [f"left out {', '.join(unused)}"] * bool(unused) + ["decimal commas"] * (decimal == "comma")
    remarks += skipped(rows, [*body, *filter(None, [header])])
    return Network(Graph(ends[:, 0], ends[:, 1], weight, transit, len(names)), names, tuple(remarks))
