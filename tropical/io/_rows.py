"""A table as rows of cells, from text or from the values of a workbook or a frame."""

import collections
import contextlib
import csv
import datetime
import io
import re
from collections.abc import Iterable, Sequence

from tropical.io._limits import check_table_size
from tropical.io._numbers import is_number, is_word

_BETWEEN_CELLS = "\0"
_NOTE = re.compile(r"""\s*"?(?:[#*©]|[^\W\d]{1,20}(?: \w{1,20})?: )""")


class Row:
    """Its cells are kept in one string, since a list of them takes ten times the memory of the file.

    Attributes:
        line: Its number in the file.
        first: Its first cell.
        width: How many cells it has.
        used: How many there are up to the last that is not empty.
        margin: How many empty columns of the file come before them.
    """

    __slots__ = "_joined", "first", "line", "margin", "used", "width"

    def __init__(self, line: int, cells: Sequence[str], margin: int = 0) -> None:
        self.margin = margin
        self.line, self.first, self.width, self._joined = line, cells[0], len(cells), _BETWEEN_CELLS.join(cells)
        rest = self._joined.rstrip(_BETWEEN_CELLS)
        self.used = self.width - (len(self._joined) - len(rest)) if rest else 0

    @property
    def cells(self) -> list[str]:
        return self._joined.split(_BETWEEN_CELLS)

    def holds(self, text: str) -> bool:
        return text in self._joined


def has_number(row: Row) -> bool:
    return any(map(is_number, row.cells))


def is_note(text: str) -> bool:
    """Such as "Source: the timetable", or a comment."""
    return bool(_NOTE.match(text))


def possible_delimiters(text: str) -> list[str]:
    """What may part the cells, likeliest first. The last lines with digits tell, since titles are at the top."""
    lines = text[-(2**20) :].strip("\r\n").splitlines()
    ending = "\n".join(([line for line in lines if re.search(r"\d", line) and not is_note(line)] or lines)[-3:])
    readings = {}
    for mark in filter(ending.__contains__, "\t;|,"):
        with contextlib.suppress(csv.Error):  # with the wrong mark, a long line is too long for one cell
            if (rows := split(ending, mark)) and rows[-1].width > 1:
                readings[mark] = rows
    # A name may hold another mark than the one between the cells.
    mark = max(readings, key=lambda mark: any(map(has_number, readings[mark])), default=" ")
    may_be_decimal = mark == "," and " " in ending and ", " not in ending
    return [mark, " "] if may_be_decimal else [mark]


def split(text: str, delimiter: str) -> list[Row]:
    """Blank lines are dropped. Rows of empty cells stay, since they may be nodes without arcs."""
    check_table_size(max(text.count("\n"), text.count("\r")) - 1, 0 if delimiter == " " else text.count(delimiter))
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")  # StringIO would take four bytes a letter
    source = (line.strip().replace("\t", " ") + "\n" for line in lines) if delimiter == " " else lines
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True)
    rows = (Row(reader.line_num, list(map(str.strip, cells))) for cells in reader if cells)
    return [row for row in rows if row.width > 1 or row.used]


def _as_cell(value: object, decimal: str | None) -> str:
    if isinstance(value, float):
        text = str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(float(value))
        # With an exponent, 1.234 cannot pass for thousands beside text that has decimal commas.
        text += "e0" * bool(re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", text))
        return text.replace(".", ",") if decimal == "comma" else text
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(value).replace(_BETWEEN_CELLS, "").strip()


def rows_of_values(values: Iterable[Sequence[object]], decimal: str | None) -> list[Row]:
    """As a CSV file with every digit would have them."""
    return [Row(line, [_as_cell(value, decimal) for value in row]) for line, row in enumerate(values, 1) if len(row)]


def filled(rows: list[Row]) -> list[Row]:
    return [row for row in rows if row.used]


def trim(cells: list[str]) -> list[str]:
    """Without the empty cells at the end."""
    end = len(cells)
    while end and not cells[end - 1]:
        end -= 1
    return cells[:end]


def used_width(rows: list[Row]) -> int:
    return max(row.used for row in rows)


def without_comment_mark(row: Row) -> Row:
    """NumPy and others write their header as a comment."""
    cells = row.cells
    return Row(row.line, (cells[1:] if cells[0] == "#" else [cells[0].removeprefix("# "), *cells[1:]]) or [""])


def without_margin(rows: list[Row]) -> list[Row]:
    """Without the empty columns to the left of a table that has labels. Its titles may stand in them."""
    wide = (cells for row in rows if len(list(filter(None, cells := row.cells))) > 1)
    margin, has_labels = max((row.width for row in rows), default=0), False
    for cells in wide:
        margin = min(margin, next(j for j, cell in enumerate(cells) if cell))
        has_labels = has_labels or any(map(is_word, cells))
        if not margin:
            return rows
    if not has_labels or any(is_number(cell) for row in rows for cell in row.cells[:margin]):
        return rows
    return [_shifted(row, margin) for row in rows]


def _shifted(row: Row, margin: int) -> Row:
    title, cells = " ".join(filter(None, row.cells[:margin])), row.cells[margin:] or [""]
    return Row(row.line, [title or cells[0], *cells[1:]], margin)


def of_one_width(rows: list[Row]) -> list[Row]:
    """Refuses ragged rows, and gives the empty ones the width of the others."""
    ((usual, _),) = collections.Counter(row.width for row in rows if row.used).most_common(1)
    for row in rows:
        if row.used and row.width != usual:
            raise ragged(row, usual)
    check_table_size(len(rows), len(rows) * usual)
    return [row if row.used else Row(row.line, [""] * usual, row.margin) for row in rows]


def ragged(row: Row, usual: int) -> ValueError:
    return ValueError(f"row {row.line} has {row.width} cells, where the other rows have {usual}.")


def span(word: str, numbers: Sequence[int]) -> str:
    """Such as "rows 2 to 9", for a remark."""
    return f"{word} {numbers[0]}" if len(numbers) == 1 else f"{word}s {min(numbers)} to {max(numbers)}"
