"""Numbers that may be labels, and labels that may be numbers. Where both readings are likely, these ask."""

import itertools
import re

import numpy as np

from tropical.io._contents import Table
from tropical.io._labels import are_same_labels, counts_up, words_of
from tropical.io._numbers import is_missing, is_number, is_word, roughly
from tropical.io._rows import Row, trim
from tropical.io._totals import is_total

_ASK_FOR_LABELS = "Pass --labels none, rows, columns or both."
_ROWS_TO_JUDGE_BY = 50
_YEARS = 1700, 2300
_KEYS = {"id", "ids", "uid", "uuid", "idx", "index", "key", "nr", "unnamed"}
_ROW_NAMES = {"no", "number", "row", "obs", "observation", "sample", "subject", "case", "record", "name", "label"}
_ROW_NAMES |= {"patient", "participant", "respondent", "customer"}
_TRUTH = {"true", "false", "yes", "no"}
_WITH_UNIT = re.compile(r"([<>≤≥~≈($€£¥ ]{0,3})[-+−]?[$€£¥]?\d[\d.,]{0,30}(\D{0,12})")


def names_rows(name: str) -> bool:
    words = words_of(name)
    return name == "#" or bool(_KEYS & {*words[:1], *words[-1:]}) or (bool(words) and set(words) <= _ROW_NAMES)


def _are_distinct_counts(cells: list[str]) -> bool:
    numbers = roughly(cells)
    return len(set(cells)) == len(cells) and bool(((numbers >= 0) & (numbers == np.round(numbers))).all())


def _numbers_nodes(top: list[str], others: list[Row]) -> bool:
    """Whether the first row and column of a square of numbers may both be labels."""
    corner, names, side = top[0], trim(top[1:]), [row.first for row in others]
    is_zero = is_number(corner) and not abs(roughly([corner])[0]) > 0  # or infinite, which gives NaN here
    if len(names) != len(side) or not all(names) or not (is_zero or not corner or is_missing(corner)):
        return False
    if not are_same_labels(names, side):
        return not corner and (counts_up(names) or counts_up(side)) and all(map(_are_distinct_counts, (names, side)))
    inner = [row.cells[1 : 1 + _ROWS_TO_JUDGE_BY] for row in others[:_ROWS_TO_JUDGE_BY]]
    pairs = itertools.combinations(range(len(inner)), 2)
    is_symmetric = names == side and all(inner[i][j] == inner[j][i] for i, j in pairs)
    if is_zero:  # as in a table of distances
        return len(names) > 1 and _are_distinct_counts(names) and not is_symmetric
    has_loops = any(cells[i] != corner for i, cells in enumerate(inner))
    is_likely = has_loops or not is_symmetric or (len(names) > 1 and _are_distinct_counts(names))
    return len(set(names)) == len(names) and is_likely


def _is_scale(numbers: np.ndarray) -> bool:
    steps = np.diff(numbers)
    is_even = len(steps) > 1 and np.allclose(steps, steps[0]) and steps[0] != 0
    return bool(is_even or (len(steps) > 5 and abs(np.sign(steps).sum()) == len(steps)))


def _are_years(numbers: np.ndarray) -> bool:
    in_range = (numbers >= _YEARS[0]) & (numbers <= _YEARS[1]) & (numbers == np.round(numbers))
    return len(numbers) > 1 and bool(in_range.all()) and abs(np.sign(np.diff(numbers)).sum()) == len(numbers) - 1


def _heads_samples(top: list[str], others: list[Row]) -> bool:
    """Whether a first row with numbers names the variables, by years. Other rows that stand out are asked about."""
    first, below = roughly(top), np.array([roughly(row.cells) for row in others[:_ROWS_TO_JUDGE_BY]])
    first, below = first[~np.isnan(first)], below[:, ~np.isnan(first)]
    if _are_years(first) and not any(map(_are_years, below)):
        return True
    if len(first) < 2 or len(set(first)) < len(first):
        return False
    low, high = below.min(0), below.max(0)
    with np.errstate(over="ignore", invalid="ignore"):
        is_far = len(below) > 2 and (np.maximum(first - high, low - first) > high - low).all()
        is_whole = len(below) > 2 and (first == np.round(first)).all() and (below != np.round(below)).any(1).all()
        is_scale = _is_scale(first) and not all(map(_is_scale, below))
    if is_far or is_whole or is_scale or names_rows(top[0]):
        raise ValueError(f"the first row may name the columns, or be a sample. {_ASK_FOR_LABELS}")
    return False


def starts_with_header(rows: list[Row], square: bool | None) -> bool:
    """Whether a first row that holds numbers is a header all the same."""
    top, others = rows[0].cells, rows[1:]
    if not others:
        return False
    corner, names, side = top[0], trim(top[1:]), [row.first for row in others]
    names, side = (cells[:-1] if len(cells) > 1 and is_total(cells[-1]) else cells for cells in (names, side))
    if all(names) and not is_number(corner) and are_same_labels(names, side) and any(map(is_word, [corner, *names])):
        return True
    if not corner and names and all(names) and all(map(is_word, side)):
        return True
    if not corner and counts_up(names) and counts_up(side) and names != side:
        return True
    if _numbers_nodes(top, others):
        raise ValueError(f"the first row and column may be numbered labels, or arcs. {_ASK_FOR_LABELS}")
    if counts_up(top) and len(others) == len(top):
        return True
    if counts_up(top) and len(top) > 2 and len(others) + 1 != len(top):
        raise ValueError(f"the first row may number the columns, or be data. {_ASK_FOR_LABELS}")
    if square is False and not corner and names and all(names) and all(side):  # a sample would have a first cell
        return True
    # A square of labelled rows may also be a header over fewer samples.
    return (square is False or (square is None and is_word(corner))) and _heads_samples(top, others)


def _are_measurements(words: list[str]) -> bool:
    """Whether most of them are missing values, truth values, or numbers with a unit."""
    found = [match for match in map(_WITH_UNIT.fullmatch, words) if match]
    has_one_unit = len(found) > 1 and len({match[2] for match in found}) == 1
    with_unit = sum(has_one_unit or not (match[1] + match[2]).strip().isalpha() for match in found)
    return 2 * (with_unit + sum(is_missing(word) or word.lower() in _TRUTH for word in words)) > len(words)


def has_row_labels(header: list[str] | None, body: list[Row], width: int, square: bool) -> bool:
    side = [row.first for row in body if row.used]
    nodes = side[:-1] if is_total(side[-1]) else side
    if header is not None and are_same_labels([name for name in header[1:] if not is_total(name)], nodes):
        return True
    judged = side[:: 1 + len(side) // 1000]
    words = [cell for cell in judged if cell and not is_number(cell) and cell.lower() != "nan"]
    is_unnamed = header is not None and (not header[0] or len(header) == width - 1)
    if 2 * len(words) > len(judged):
        if _are_measurements(words) and not is_unnamed:
            raise ValueError(
                f"the first column has cells such as {words[0][:40]!r}, which may be measurements. Write them as "
                f"plain numbers or, if they are labels, pass --labels {'both' if header else 'rows'}."
            )
        return True
    return header is not None and all(side) and (is_unnamed or (square and len(header) == len(body) + 1))


def refuse_identifiers(table: Table, first: int, first_is_settled: bool) -> None:
    """Asks about variables that may only number the samples. `first` is the place of the table's first column."""
    for j, place in enumerate(table.places or ()):
        name, column = table.columns[j] if table.columns else str(j + 1), table.values[:, j]
        if (place == first and first_is_settled) or not (
            np.isfinite(column[:9]) & (column[:9] == column[:9].round())
        ).all():
            continue
        with np.errstate(over="ignore", invalid="ignore"):
            steps = np.diff(column)
            rises = (steps > 0).all() and (len(steps) > 3 or (len(steps) > 2 and steps.mean() <= 2))
        counts = len(steps) > 1 and column[0] in (0, 1) and (steps == 1).all()
        if (names_rows(name) or counts or (rises and place == first)) and (column == column.round()).all():
            keep = (
                f"--labels {'columns' if table.columns else 'none'}" if place == first else "the variables in --columns"
            )
            raise ValueError(
                f"the column {name!r} may number the samples, or be a variable. To leave it out, pass --drop {name}. "
                f"To keep it, pass {keep}."
            )
