"""Whether a table is an edge list, and which of its columns has which role."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tropical.io._labels import are_same_labels, words_of
from tropical.io._numbers import is_missing, is_number, is_word
from tropical.io._options import Options, listed, place_of, some
from tropical.io._rows import Row, has_number, is_note, trim, without_comment_mark

ROLES = "source", "target", "weight", "transit"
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


class Columns(NamedTuple):
    header: Row | None
    first: Row  # of the arcs
    places: Sequence[int]  # for each role


def _role(name: str) -> str | None:
    words = words_of(name)
    roles = [role for role in ROLES if not _WORDS[role].isdisjoint(words)]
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
    weights, transits = ([j for j in others if _role(names[j]) == role] for role in ROLES[2:])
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


def _holds_names(body: list[Row], place: int) -> bool:
    cells = [row.cells[place] for row in body]
    return 2 * sum(is_word(cell) and not is_missing(cell) for cell in cells) > len(cells)


def _as_named(wanted: list[str], names: list[str], width: int) -> list[int]:
    numbers = [str(j + 1) for j in range(width)]
    places = [place_of(name, numbers if name in numbers and name not in names else names) for name in wanted]
    if len(set(places)) != len(places) or len(places) not in (3, 4):
        raise ValueError("--edges takes three or four different columns: source, target, weight and transit.")
    return places


def _by_contents(names: list[str], body: list[Row], has_header: bool, square: bool | None) -> list[int] | None:
    """Where no header tells the ends, two columns of names and then numbers are an edge list."""
    if len(names) not in (3, 4):
        return None
    if [_holds_names(body, place) for place in range(3)] == [True, True, False]:
        if not has_header and body[0].used > 3:
            raise _ask("it may be an edge list, but has no header.", names, range(4))
        return [0, 1, *(_amounts(names, [0, 1], body) if has_header else [2])]
    if square and names[0] and _role(names[2]) == "weight":
        raise _ask("it may be an edge list.", names, range(len(names)), or_table=True)
    return None


def _is_table_after_all(names: list[str], body: list[Row], height: int, square: bool | None, labelled: bool) -> bool:
    """Nodes and variables may be called source, start or u too. `labelled` says that the user has passed --labels."""
    ends, is_clear = _ends(names)
    if are_same_labels(names[1:], [row.first for row in body]):
        return True
    if all(_holds_names(body, end) for end in ends) or (is_clear and "weight" in map(_role, names)):
        return False
    rest = [name for j, name in enumerate(names) if j not in ends and name]
    only_first_has_words = _holds_names(body, 0) and not any(is_word(cell) for row in body for cell in row.cells[1:])
    if only_first_has_words and len(names) - 1 <= height <= len(names):
        return True
    if not is_clear and (not square or not rest or labelled):
        return True
    names_amounts = all(_role(name) or (_AMOUNTS | _TIMES) & set(words_of(name)) for name in rest)
    if height != len(names) or (is_clear and names_amounts):
        return False
    if labelled or not (is_clear or names_amounts):
        return True
    raise _ask("it may be an edge list, or a matrix.", names, [*ends, *map(names.index, rest[:1])], or_table=True)


def find_columns(rows: list[Row], square: bool | None, options: Options) -> Columns | None:
    """None if the rows, none of which is empty, are no edge list."""
    top, labelled = rows[:_ROWS_TO_JUDGE_BY], bool(options.get("labels"))
    header, start = _header_and_start(top)
    body = [row for row in top[start:] if row.width >= (header.used if header else top[start].width)]
    if not body:
        if options.get("edges"):
            raise ValueError("it is no edge list with a source, a target and a weight in each row.")
        return None
    names = trim(header.cells) if header else [str(j + 1) for j in range(body[0].width)]
    places: list[int] | None
    if wanted := listed(options.get("edges"), names):
        places = _as_named(wanted, names, body[0].width)
    elif ends := _ends(names)[0]:
        is_table = _is_table_after_all(names, body, len(rows) - start, square, labelled)
        places = None if is_table else ends + _amounts(names, ends, body)
    else:
        places = None if labelled else _by_contents(names, body, header is not None, square)
    return Columns(header, top[start], places) if places else None
