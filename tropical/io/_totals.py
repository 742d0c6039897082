"""Rows and columns that only sum up the others."""

import itertools
from collections.abc import Sequence

import numpy as np

from tropical.io._contents import Table
from tropical.io._labels import words_of
from tropical.io._options import some

_TOTALS = {"total", "totals", "subtotal", "subtotals", "totale", "totaal", "summe", "gesamt", "insgesamt"}
_SUMS = {"sum", "sums", "σ", "somme", "suma", "合計", "总计", "итого"}
# These may be names too, and so count only at the end.
_STATISTICS = {"all", "overall", "mean", "average", "avg", "median", "min", "max", "minimum", "maximum", "count"}
_STATISTICS |= {"sd", "std", "stdev", "variance", "mittelwert", "durchschnitt", "moyenne"}
_ROUNDING = 0.005  # the share by which a printed total may be off


def is_total(label: str) -> bool:
    words = words_of(label)
    return not _TOTALS.isdisjoint(words) or (len(words) <= 2 and not _SUMS.isdisjoint(words[-1:]))


def _labelled(labels: Sequence[str] | None) -> list[int]:
    """The places of the labels that speak of a summary."""
    if not labels:
        return []
    ending = itertools.takewhile(
        lambda i: is_total(labels[i]) or " ".join(words_of(labels[i])) in _STATISTICS, reversed(range(len(labels)))
    )
    return sorted({*ending, *(i for i, label in enumerate(labels) if is_total(label))})


def _adds_up(values: np.ndarray, row: int, others: np.ndarray, tolerance: float, or_mean: bool) -> bool:
    """Whether a row of `values` is the sum, or the mean, of the rows that `others` marks, where it is filled."""
    present = others[:, None] & np.isfinite(values)
    with np.errstate(all="ignore"):
        sums, given = values.sum(0, where=present), np.isfinite(values[row])
        readings = [sums, sums / present.sum(0)][: 1 + or_mean]
        return given.any() and any(np.allclose(values[row, given], x[given], tolerance, 0) for x in readings)


def _without(count: int, places: Sequence[int]) -> np.ndarray:
    return ~np.isin(np.arange(count), places)


def _unlabelled_sum(values: np.ndarray) -> list[int]:
    """The last or the first row, if it is the sum of the others. There have to be enough numbers to rule out chance."""
    if len(values) < 3:
        return []
    nonzero = np.isfinite(values) & (values != 0)
    for row in (len(values) - 1, 0):
        has_parts = (nonzero[row] & (nonzero.sum(0) > 2)).sum() > 1
        if has_parts and _adds_up(values, row, _without(len(values), [row]), 1e-6, or_mean=False):
            return [row]
    return []


def without_totals(table: Table, choice: str | None, is_matrix: bool, columns_are_chosen: bool) -> Table:
    """Drops those that their labels and their numbers both show to be totals. Where only one does, it asks."""
    if choice == "keep":
        return table
    values, (height, width) = table.values, table.values.shape
    rows, columns = _labelled(table.rows), [] if columns_are_chosen else _labelled(table.columns)
    if is_matrix and height == width and not (table.rows and table.columns):  # one side's labels name both
        rows = columns = rows or columns
    is_labelled, data_rows, data_columns = bool(rows), _without(height, rows), _without(width, columns)
    doubtful = [i for i in rows[-99:] if not _adds_up(values, i, data_rows, _ROUNDING, True)]
    unlike = [j for j in columns[-99:] if not _adds_up(values.T, j, data_columns, _ROUNDING, True)]
    if not is_matrix:  # a variable may well be called "max" or "total cost"
        columns, unlike = [j for j in columns if j not in unlike], []
    if not rows and not columns and (rows := _unlabelled_sum(values)) and is_matrix and height == width:
        columns = _unlabelled_sum(values.T)
        rows = rows if columns else []  # a square matrix has both totals, or neither
    doubtful = doubtful if is_labelled else rows
    if not rows and not columns:
        return table

    lines, places = table.lines or range(1, height + 1), table.places or range(1, width + 1)
    named = [f"row {lines[i]}" for i in rows] + [f"column {places[j]}" for j in columns]
    kept = np.flatnonzero(_without(height, rows)).tolist(), np.flatnonzero(_without(width, columns)).tolist()
    if (choice is None and (doubtful or unlike)) or not all(kept):
        where = f"row {lines[doubtful[0]]}" if doubtful else f"column {places[unlike[0]]}" if unlike else named[0]
        raise ValueError(f"{where} may sum up the others, or be data. Pass --totals drop or --totals keep.")
    remark = f"left out {some(named).replace(chr(39), '')} as totals"
    return table.keeping(*kept)._replace(remarks=(*table.remarks, remark))
