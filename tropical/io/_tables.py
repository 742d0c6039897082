"""Rows of cells as numbers with labels."""

import operator
from collections.abc import Sequence

import numpy as np

from tropical.io._contents import Table
from tropical.io._doubts import names_rows, refuse_identifiers
from tropical.io._labels import as_name, name_the_same
from tropical.io._layout import Layout, find_layout
from tropical.io._limits import check_shape
from tropical.io._numbers import decimal_mark, is_number, to_numbers
from tropical.io._options import Options, some
from tropical.io._rows import Row, span, without_margin
from tropical.io._totals import is_total, without_totals

_CELLS_AT_ONCE = 2**16


class NotANumberError(ValueError):
    def __init__(self, row: Row, place: int, decimal: str) -> None:
        self.row, self.place, cell = row, place, row.cells[place]
        hint = f" with a decimal {decimal}, like the others" if is_number(cell) else ""
        super().__init__(f"row {row.line}, column {row.margin + place + 1}: {cell[:40]!r} is not a number{hint}.")


def numbers_of(body: list[Row], places: Sequence[int], delimiter: str, decimal: str | None) -> tuple[np.ndarray, str]:
    """The cells at those places of each row, with −∞ for empty ones, and their decimal mark."""
    values = np.full((len(body), len(places)), -np.inf)
    present = [place for place in places if place < body[0].width]  # a header may name more nodes than a row has cells
    if not present:
        return values, "point"
    pick, step = operator.itemgetter(*present, present[0]), max(1, _CELLS_AT_ONCE // len(present))
    marked = (row for row in body if row.holds(".") or row.holds(","))
    cells = (
        (row.line, row.margin + j + 1, cell)
        for row in marked
        for j, cell in zip(present, pick(row.cells), strict=False)
    )
    decimal = decimal or decimal_mark(cells, delimiter)
    for start in range(0, len(body), step):
        numbers = to_numbers([cell for row in body[start : start + step] for cell in pick(row.cells)[:-1]], decimal)
        if None in numbers:
            i, j = divmod(numbers.index(None), len(present))
            raise NotANumberError(body[start + i], present[j], decimal)
        values[start : start + step, : len(present)] = np.reshape(np.array(numbers), (-1, len(present)))
    return values, decimal


def _way_out(error: NotANumberError, layout: Layout, is_matrix: bool) -> str:
    if is_total(error.row.first):
        return " If that row holds totals, pass --totals drop."
    if error.row is layout.body[0] and layout.header is None:
        return f" If that row is a header, pass --labels {'both' if layout.row_labels else 'columns'}."
    if is_matrix:
        return ""
    index = layout.places.index(error.place)
    name = layout.column_labels[index] if layout.column_labels else index + 1
    return f" To leave that variable out, pass --drop {name}."


def skipped(rows: list[Row], used: list[Row]) -> list[str]:
    """A remark on the rows that hold something, but were not used."""
    lines = {row.line for row in used}
    left = [f"{row.line}: {' '.join(filter(None, row.cells))}" for row in rows if row.used and row.line not in lines]
    return [f"skipped row{'s' * (len(left) > 1)} {some(left, 3)}"] if left else []


def _remarks(rows: list[Row], layout: Layout, decimal: str) -> tuple[str, ...]:
    body, places, row_labels, _, header = layout
    size, lines = f"{len(body):,} × {len(places):,} numbers", (body[0].line, body[-1].line)[: len(body)]
    remarks = [f"{size} in {span('row', lines)}, {span('column', [body[0].margin + j + 1 for j in places])}"]
    remarks += [f"column labels in row {header.line}" if header else "no header"]
    remarks += [f"row labels in column {body[0].margin + 1} ({some(row_labels, 2)})" if row_labels else "no row labels"]
    remarks += ["decimal commas"] * (decimal == "comma")
    return (*remarks, *skipped(rows, [*body, *filter(None, [header])]))


def read_table(rows: list[Row], delimiter: str, square: bool | None, options: Options) -> Table:
    """`square` says whether a matrix is expected, which settles what empty rows and columns mean.

    With None, it is read as a matrix if it may be one.
    """
    rows = without_margin(rows)
    try:
        return _read_table(rows, rows, delimiter, square, options)
    except NotANumberError as error:
        if options.get("totals") != "drop" or not is_total(error.row.first):
            raise
    # The word stood among numbers, for want of a column of labels.
    return _read_table(rows, [row for row in rows if not is_total(row.first)], delimiter, square, options)


def _read_table(rows: list[Row], kept: list[Row], delimiter: str, square: bool | None, options: Options) -> Table:
    layout = find_layout(kept, square, options)
    has_identifier = not layout.row_labels and any(map(names_rows, layout.column_labels or ()))
    is_square = len(layout.body) == len(layout.places) and not has_identifier
    is_matrix = square or (square is None and is_square and name_the_same(layout.row_labels, layout.column_labels))
    if square is None and not is_matrix:
        layout = find_layout(kept, False, options)
    check_shape((len(layout.body), len(layout.places)))
    try:
        values, decimal = numbers_of(layout.body, layout.places, delimiter, options.get("decimal"))
    except NotANumberError as error:
        error.args = (f"{error}{_way_out(error, layout, is_matrix)}",)
        raise
    table = Table(
        values,
        layout.row_labels and list(map(as_name, layout.row_labels)),
        layout.column_labels and list(map(as_name, layout.column_labels)),
        lines=[row.line for row in layout.body],
        places=[layout.body[0].margin + j + 1 for j in layout.places],
        in_order=options.get("labels") == "both",
        remarks=_remarks(rows, layout, decimal),
    )
    table = without_totals(table, options.get("totals"), is_matrix, bool(options.get("columns")))
    if not is_matrix and not options.get("columns"):
        refuse_identifiers(table, layout.body[0].margin + 1, first_is_settled=bool(options.get("labels")))
    return table
