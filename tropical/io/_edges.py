"""Edge lists: a row for each arc, with its source, its target, its weight and perhaps its transit time."""

import itertools
import unicodedata
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from tropical._graphs.graph import Graph
from tropical.io._contents import Network
from tropical.io._labels import are_same_labels, as_name, words_of
from tropical.io._layout import without_notes
from tropical.io._numbers import is_missing, is_number, is_word
from tropical.io._options import Options, listed, place_of, some
from tropical.io._rows import Row, filled, has_number, is_note, of_one_width, ragged, span, trim, without_comment_mark
from tropical.io._tables import numbers_of, skipped
from tropical.io._totals import is_total

_ROLES = "source", "target", "weight", "transit"
_WORDS = {
    "source": {"source", "src", "from", "origin", "orig", "predecessor", "pred", "von", "quelle", "origen"},
    "target": {
        "target",
        "tgt",
        "dst",
        "dest",
        "destination",
        "to",
        "successor",
        "succ",
        "sink",
        "nach",
        "ziel",
        "destino",
    },
    "weight": {"weight", "weights", "wt", "gewicht", "peso", "poids"},
    "transit": {"transit", "transits", "tokens", "token", "marking", "markings", "registers", "shift"},
}
# These may as well name variables or nodes.
_WEAK_PAIRS = [
    ("u", "v"),
    ("i", "j"),
    ("s", "t"),
    ("tail", "head"),
    ("start", "end"),
    ("row", "col"),
    ("row", "column"),
]
_WEAK_PAIRS += [(f"{word} {a}", f"{word} {b}") for word in ("node", "vertex", "id", "n", "v") for a, b in ("12", "ab")]
_AMOUNTS = {"cost", "costs", "length", "distance", "dist", "value", "w", "minutes", "seconds", "hours", "latency"}
_TIMES = {"time", "times", "duration", "delay", "lag", "t", "period", "periods", "height"}  # either weight or transit
_ROWS_TO_JUDGE_BY = 200


class _Columns(NamedTuple):
    header: Row | None
    first: Row  # of the arcs
    places: Sequence[int]  # for each role


def _role(name: str) -> str | None:
    words = words_of(name)
    roles = [role for role in _ROLES if not _WORDS[role].isdisjoint(words)]
    return roles[0] if len(roles) == 1 else None


def _ask(cause: str, names: Sequence[str], places: Sequence[int], or_table: bool = False) -> ValueError:
    example = ",".join(names[place] for place in places)
    other = " If it is no edge list, pass --labels columns or both." * or_table
    return ValueError(f"{cause} Name the source, target, weight and any transit, as in --edges {example}.{other}")


def _ends(names: list[str]) -> tuple[list[int], bool]:
    """The places of the source and the target, if there is one of each, and whether their names leave no doubt."""
    roles, keys = list(map(_role, names)), [" ".join(words_of(name)) for name in names]
    if roles.count("source") == roles.count("target") == 1:
        return [roles.index("source"), roles.index("target")], True
    return next(([keys.index(key) for key in pair] for pair in _WEAK_PAIRS if set(pair) <= set(keys)), []), False


def _amounts(names: list[str], ends: list[int], body: list[Row]) -> list[int]:
    """The places of the weight and any transit, among the other columns."""
    others = [j for j in range(len(names)) if j not in ends and names[j]]
    weights, transits = ([j for j in others if _role(names[j]) == role] for role in _ROLES[2:])
    known = [j for j in others if j not in weights + transits and (_AMOUNTS | _TIMES) & set(words_of(names[j]))]
    numeric = [j for j in others if j not in transits and any(is_number(row.cells[j]) for row in body)]
    unnamed = [j for j in numeric if not {"id", "index", "unnamed", "key"} & set(words_of(names[j]))]
    weights = weights or known or unnamed
    times = [j for j in known if j not in weights and _TIMES & set(words_of(names[j])) and not transits]
    if not weights and not transits:
        raise ValueError("it is an edge list, but has no column of weights.")
    if len(weights) != 1 or len(transits) > 1 or times:
        cause = (
            f"it is an edge list, but {some([names[j] for j in weights + times + transits])} may be weight or transit."
        )
        raise _ask(cause, names, [*ends, *weights, *times, *transits][:4])
    return weights + transits


def _header_and_start(rows: list[Row]) -> tuple[Row | None, int]:
    """The header, if there is one, and the index of the first arc."""
    for index, (row, below) in enumerate(itertools.pairwise([*rows, *rows[-1:]])):
        header = without_comment_mark(row)
        fits = min(3, max(2, below.used)) <= header.used <= below.width  # or else it is a title
        if fits and not has_number(header) and _ends(trim(header.cells))[0]:
            return header, index + 1
    arcs = [
        index for index, row in enumerate(rows) if row.used > 2 and has_number(row) and not is_note(row.first + " ")
    ]
    widths = [rows[index].width for index in arcs]
    start = arcs[widths.index(max(reversed(widths), key=widths.count))] if arcs else len(rows)
    above = without_comment_mark(rows[start - 1]) if 0 < start < len(rows) else None
    return above if above and 3 <= above.used <= rows[start].width and not has_number(above) else None, start


def _find_columns(rows: list[Row], square: bool | None, options: Options) -> _Columns | None:
    top = rows[:_ROWS_TO_JUDGE_BY]
    header, start = _header_and_start(top)
    body = [row for row in top[start:] if row.width >= (header.used if header else top[start].width)]
    if not body:
        if options.get("edges"):
            raise ValueError("it is no edge list with a source, a target and a weight in each row.")
        return None
    names = trim(header.cells) if header else [str(j + 1) for j in range(body[0].width)]
    if wanted := listed(options.get("edges"), names):
        numbers = [str(j + 1) for j in range(body[0].width)]
        places = [place_of(name, numbers if name in numbers and name not in names else names) for name in wanted]
        if len(set(places)) != len(places) or len(places) not in (3, 4):
            raise ValueError("--edges takes three or four different columns: source, target, weight and transit.")
        return _Columns(header, top[start], places)

    def holds_names(place: int) -> bool:
        cells = [row.cells[place] for row in body]
        return 2 * sum(is_word(cell) and not is_missing(cell) for cell in cells) > len(cells)

    ends, is_clear = _ends(names)
    height = len(rows) - start
    if not ends:
        if (
            len(names) in (3, 4)
            and holds_names(0)
            and holds_names(1)
            and not holds_names(2)
            and not options.get("labels")
        ):
            if not header and body[0].used > 3:
                raise _ask("it may be an edge list, but has no header.", names, range(4))
            return _Columns(header, top[start], [0, 1, *(_amounts(names, [0, 1], body) if header else [2])])
        if square and len(names) in (3, 4) and _role(names[2]) == "weight" and names[0] and not options.get("labels"):
            raise _ask("it may be an edge list.", names, range(len(names)), or_table=True)
        return None
    is_mirrored = are_same_labels(names[1:], [row.first for row in body])
    if is_mirrored or not (all(map(holds_names, ends)) or (is_clear and "weight" in map(_role, names))):
        rest = [name for j, name in enumerate(names) if j not in ends and name]
        names_amounts = all(_role(name) or (_AMOUNTS | _TIMES) & set(words_of(name)) for name in rest)
        only_first_has_words = holds_names(0) and not any(is_word(cell) for row in body for cell in row.cells[1:])
        is_labelled_square = len(names) - 1 <= height <= len(names) and only_first_has_words
        if is_labelled_square or (not is_clear and (not square or not rest or options.get("labels"))):
            return None
        if height == len(names) and not (is_clear and names_amounts):
            if options.get("labels") or not (is_clear or names_amounts):
                return None
            raise _ask("it may be an edge list, or a matrix.", names, [*ends, *map(names.index, rest[:1])], True)
    return _Columns(header, top[start], ends + _amounts(names, ends, body))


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
        raise ValueError(f"row {body[arc].line}, column {places[end] + 1}: the {_ROLES[end]} is missing.")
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
    if (found := _find_columns(rows, square, options)) is None:
        return None
    header, first, places = found
    body = of_one_width(without_notes(rows[rows.index(first) :], [], square=False))
    for row in rows[: rows.index(first)]:
        is_known = header is not None and (row.line == header.line or bool(_ends(header.cells)[0]))
        if row.used > 2 and row.width == first.width and not is_known and not is_note(row.first + " "):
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
    remarks += [", ".join(f"{role} {labels[j]}" for role, j in zip(_ROLES, places, strict=False))]
    unused = [labels[j] for j in range(max(row.used for row in body)) if j not in places]
    remarks += [f"left out {', '.join(unused)}"] * bool(unused) + ["decimal commas"] * (decimal == "comma")
    remarks += skipped(rows, [*body, *filter(None, [header])])
    return Network(Graph(ends[:, 0], ends[:, 1], weight, transit, len(names)), names, tuple(remarks))
