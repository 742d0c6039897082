"""Text tables: where the title, the labels and the numbers are."""

import csv
import io
from typing import NamedTuple

import numpy as np

from experiments.files.numbers import decimal_mark, is_number, to_number

_ASK_FOR_LABELS = "Pass --labels none, rows, columns or both."


class Table(NamedTuple):
    """Numbers, with −∞ for empty cells, and their labels if they have any. `lines` has each row's line in the file."""

    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None
    lines: list[int] | None = None
    first_column: int = 1

    def place(self, row: int, column: int) -> str:
        return f"row {self.lines[row] if self.lines else row + 1}, column {column + self.first_column}"


class _Row(NamedTuple):
    line: int
    cells: list[str]


def _split(text: str, delimiter: str) -> list[_Row]:
    lines = io.StringIO(text, newline=None)
    source = (line.strip().replace("\t", " ") + "\n" for line in lines) if delimiter == " " else lines
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows = (_Row(reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if len(row.cells) > 1 or any(row.cells)]


def _is_word(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and cell.lower() != "nan"


def _counts_up(cells: list[str]) -> bool:
    return len(cells) > 1 and any(cells == [str(i + first) for i in range(len(cells))] for first in (0, 1))


def _split_off_preamble(rows: list[_Row]) -> tuple[list[_Row], list[_Row]]:
    """Titles and the header come before the first row of full width that holds a number."""
    numeric = [row for row in rows if any(map(is_number, row.cells))]
    if not numeric:
        raise ValueError("it holds no numbers.")
    width = len(numeric[len(numeric) // 2].cells)

    def is_data(row: _Row) -> bool:
        words = sum(map(_is_word, row.cells))
        return (
            any(map(is_number, row.cells))
            and row.cells[0].split()[:1] != ["#"]
            and (len(row.cells) == width or not words)
        )

    start = next((index for index, row in enumerate(rows) if is_data(row)), 0)
    while start and not any(map(_is_word, rows[start - 1].cells[1:])) and len(rows[start - 1].cells) == width:
        if rows[start - 1].cells[0] and not _is_word(rows[start].cells[0] or numeric[-1].cells[0]):
            break  # a title, padded with empty cells
        start -= 1  # perhaps a node without arcs
    return rows[:start], rows[start:]


def _check_widths(body: list[_Row]) -> None:
    widths = [len(row.cells) for row in body if any(row.cells)]
    usual = max(dict.fromkeys(widths), key=widths.count)
    for row in body:
        if any(row.cells) and len(row.cells) != usual:
            raise ValueError(f"row {row.line} has {len(row.cells)} cells, where the other rows have {usual}.")
        row.cells[:] = row.cells if any(row.cells) else [""] * usual


def _trim(cells: list[str]) -> list[str]:
    filled = [index for index, cell in enumerate(cells) if cell]
    return cells[: filled[-1] + 1] if filled else []


def _starts_with_header(body: list[_Row]) -> bool:
    """Whether a first row that holds numbers is a header all the same."""
    top, *others = (row.cells for row in body if any(row.cells))
    names, side = _trim(top[1:]), [cells[0] for cells in others]
    if not others:
        return False
    if names == side and all(names) and len(set(names)) == len(names) and not is_number(top[0]):
        if top[0] or any(map(_is_word, names)):
            return True
        if _counts_up(names) or any(cells[index + 1] for index, cells in enumerate(others)):
            raise ValueError(f"the first row and column may be numbered labels, or arcs. {_ASK_FOR_LABELS}")
    if not top[0] and _counts_up(names) and (_counts_up(side) or all(map(_is_word, side))) and names != side:
        return True
    if _counts_up(top) and len(others) == len(top):
        return True
    if _counts_up(top) and len(top) > 2 and len(others) + 1 != len(top):
        raise ValueError(f"the first row may number the columns, or be data. {_ASK_FOR_LABELS}")
    return False


def _has_row_labels(header: list[str] | None, body: list[_Row], square: bool) -> bool:
    side = [row.cells[0] for row in body if any(row.cells)]
    if 2 * sum(map(_is_word, side)) > len(side):
        return True
    if header is None or not all(side):
        return False
    width = max(len(_trim(row.cells)) for row in body)
    if not header[0] or len(header) == width - 1 or header[1:] == side or (square and len(header) == len(body) + 1):
        return True
    if not square and len(side) > 2 and _counts_up(side):
        raise ValueError(f"the first column may number the rows, or be a variable. {_ASK_FOR_LABELS}")
    return False


def _make_square(body: list[_Row], skip: int, width: int | None) -> tuple[list[_Row], int, int]:
    """The rows and the span of columns of a matrix. An empty row or column may be padding, or a node without arcs."""
    filled = [row for row in body if any(row.cells)]
    used = [j for j in range(skip, len(body[0].cells)) if any(row.cells[j] for row in filled)]
    whole = skip, len(body[0].cells) if width is None else skip + width
    readings = [(filled if skip else body, *whole), (filled, *whole)]
    if skip and len(filled) > 1 and not any(filled[0].cells[1:]):
        readings.append((filled[1:], *whole))  # the first was a title
    if width is None and used:
        readings += [(filled if skip else body, skip, end) for end in range(used[-1] + 1, whole[1])]
        if all(row.cells[j] for row in filled for j in used) and len(used) > 1:
            readings.append((filled, used[0], used[-1] + 1))
    return next((reading for reading in readings if len(reading[0]) == reading[2] - reading[1]), (filled, *whole))


def _find_header(preamble: list[_Row], body: list[_Row], width: int) -> list[str] | None:
    """The row above the numbers that has a name for each column. The others are titles."""
    side = [row.cells[0] for row in body if any(row.cells)]
    shortest = max(2, width - (_counts_up(side) or any(map(_is_word, side))))  # R leaves out the corner
    rows = [
        _Row(line, _trim(cells[1:] if cells[0] == "#" else [cells[0].removeprefix("# "), *cells[1:]]))
        for line, cells in preamble
    ]
    headers = [row for row in rows if shortest <= len(row.cells) <= len(body[0].cells)]
    headers = [row for row in headers if set(side) <= set(row.cells)] or headers
    headers = [row for row in headers if len(row.cells) == max(len(other.cells) for other in headers)]
    if len(headers) > 1:
        raise ValueError(f"rows {headers[-2].line} and {headers[-1].line} both look like a header. Remove one.")
    for row in rows if headers else ():
        if row.line > headers[-1].line and any(map(is_number, row.cells)):
            raise ValueError(f"row {row.line} has {len(row.cells)} cells, where the other rows have {width}.")
    return headers[-1].cells if headers else None


def _to_numbers(body: list[_Row], left: int, right: int, delimiter: str, decimal: str | None) -> np.ndarray:
    cells = ((row.line, j + 1, cell) for row in body for j, cell in enumerate(row.cells[left:right], left))
    decimal, values = decimal or decimal_mark(cells, delimiter), np.full((len(body), right - left), -np.inf)
    for i, row in enumerate(body):
        numbers = [to_number(cell, decimal) for cell in row.cells[left:right]]
        if None in numbers:
            j = left + numbers.index(None)
            hint = f" with a decimal {decimal}, like the others" if is_number(row.cells[j]) else ""
            raise ValueError(f"row {row.line}, column {j + 1}: {row.cells[j][:40]!r} is not a number{hint}.")
        values[i, : len(numbers)] = numbers
    return values


def _interpret(rows: list[_Row], delimiter: str, square: bool, decimal: str | None, labels: str | None) -> Table:
    preamble, body = _split_off_preamble(rows)
    _check_widths(body)
    width = max(len(_trim(row.cells)) for row in body)
    header = None if labels in ("none", "rows") else _find_header(preamble, body, width)
    if header is None and (labels in ("columns", "both") if labels else _starts_with_header(body)):
        top = next(index for index, row in enumerate(body) if any(row.cells))
        header, body = _trim(body[top].cells), body[top + 1 :]
    filled = [row for row in body if any(row.cells)]
    if not filled:
        raise ValueError("it has labels but no rows of numbers.")
    skip, names = int(labels in ("rows", "both") if labels else _has_row_labels(header, body, square)), None
    if header is not None:
        has_corner = skip and len(header) >= width and not (square and header[0] and len(header) == len(filled))
        names = header[1:] if has_corner else header
        if len(names) < width - skip or not all(names):
            raise ValueError(f"the header names {sum(map(bool, names))} of the {width - skip} columns of numbers.")
    if square:
        body, left, right = _make_square(body, skip, None if names is None else len(names))
    else:
        body, left, right = filled, skip, skip + len(names) if names else width
    values = _to_numbers(body, left, right, delimiter, decimal)
    return Table(values, [row.cells[0] for row in body] if skip else None, names, [row.line for row in body], left + 1)


def parse_table(text: str, square: bool, decimal: str | None = None, labels: str | None = None) -> Table:
    """Reads a table whose cells are apart by tabs, semicolons, commas or spaces.

    `square` says that a matrix is expected, which settles what empty rows and columns mean.
    """
    ending = "\n".join([line for line in text[-(2**20) :].splitlines() if any(map(str.isdigit, line))][-3:])
    delimiters = [mark for mark in "\t;," if any(len(row.cells) > 1 for row in _split(ending, mark)[-1:])][:1]
    errors = []
    # Commas may also be decimal marks in a table that uses spaces.
    for delimiter in delimiters + [" "] * (
        not delimiters or (delimiters == [","] and ", " not in ending and " " in ending)
    ):
        try:
            return _interpret(_split(text, delimiter), delimiter, square, decimal, labels)
        except (ValueError, csv.Error) as error:
            errors.append(error)
    raise ValueError(str(errors[0]))
