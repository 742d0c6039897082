"""Where a table's titles, labels and numbers are."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from tropical.io._doubts import has_row_labels, starts_with_header
from tropical.io._labels import counts_up
from tropical.io._numbers import is_word
from tropical.io._options import Options, chosen_variables, listed
from tropical.io._rows import (
    Row,
    filled,
    has_number,
    is_note,
    of_one_width,
    ragged,
    trim,
    used_width,
    without_comment_mark,
)


class Layout(NamedTuple):
    """The numbers are the cells `places` of the rows `body`. `header` is the row that has the column labels."""

    body: list[Row]
    places: Sequence[int]
    row_labels: list[str] | None
    column_labels: list[str] | None
    header: Row | None


def find_layout(rows: list[Row], square: bool | None, options: Options) -> Layout:
    """`square` says that a matrix is expected. With None it is laid out as one, but samples are possible."""
    labels, certain, square = options.get("labels"), square, square is not False
    preamble, body = _split_off_preamble(rows)
    body = of_one_width(without_notes(body, preamble[-1:] + body[:1], square))
    width = used_width(body)
    header = None if labels in ("none", "rows") else _header_in_preamble(preamble, body, labels == "both")
    if header is None and (labels in ("columns", "both") if labels else starts_with_header(filled(body), certain)):
        header = filled(body)[0]
        body = body[body.index(header) + 1 :]
    if not filled(body):
        raise ValueError("it has labels but no rows of numbers.")

    top = None if header is None else trim(header.cells)
    corner = top[0] if top and len(top) >= width else None
    if labels or (corner and corner in listed(options.get("columns"), [corner])):
        labelled = labels in ("rows", "both")
    else:
        labelled = corner in listed(options.get("drop"), [corner or ""]) or has_row_labels(top, body, width, square)
    names = None if top is None else _column_labels(top, len(filled(body)), width, labelled, square)
    if square:
        body, places = _square_part(body, labelled, names)
    else:
        variables = names or [str(j + 1) for j in range(width - labelled)]
        chosen = chosen_variables(variables, options, corner if labelled else None)
        body, places = filled(body), [labelled + j for j in chosen]
        names = [variables[j] for j in chosen] if names or chosen != list(range(len(variables))) else None
    return Layout(body, places, [row.first for row in filled(body)] if labelled else None, names, header)


def without_notes(body: list[Row], above: list[Row], square: bool) -> list[Row]:
    """Without comments anywhere, and footnotes at the end. A node that a row `above` names is no footnote."""
    width, named = body[0].width, {cell for row in above for cell in row.cells}
    is_square = square and len(filled(body)) == width - 1  # then the last row is a node without arcs

    def is_comment(row: Row) -> bool:
        is_marked = row.first == "#" or row.first.startswith("# ")
        return (is_marked or (row.first.startswith("#") and row.used == 1)) and (
            row.used < width or not has_number(row)
        )

    def is_footnote(row: Row) -> bool:
        if row.width != width:
            is_prose = row.first.count(" ") > (0 if row.used == 1 else 2)
            return is_note(" ".join(row.cells)) or (is_prose and not has_number(row))
        return row.used == 1 and " " in row.first and row.first not in named and not is_square

    body = body[:1] + [row for row in body[1:] if not is_comment(row)]
    ending = list(itertools.takewhile(lambda row: not row.used or is_footnote(row), reversed(body[1:])))
    return body[: len(body) - len(ending)] if filled(ending) else body


def _split_off_preamble(rows: list[Row]) -> tuple[list[Row], list[Row]]:
    """Titles and the header come before the first row of full width that holds a number."""
    numeric = list(filter(has_number, rows[:: 1 + len(rows) // 1000])) or list(filter(has_number, rows))
    if not numeric:
        raise ValueError("it holds no numbers.")
    numeric = [row for row in numeric if not is_note(" ".join(row.cells[:3]))] or numeric
    width = numeric[len(numeric) // 2].width

    def is_data(row: Row) -> bool:
        is_comment = row.first.split()[:1] == ["#"]
        return has_number(row) and not is_comment and (row.width == width or not any(map(is_word, row.cells)))

    def may_be_node_without_arcs(row: Row, below: Row) -> bool:
        # A title that is padded with empty cells looks the same, but then the other rows have no labels.
        is_title = row.first and not is_word(below.first or numeric[-1].first)
        return row.width == width and not any(map(is_word, row.cells[1:])) and not is_title

    start = next((index for index, row in enumerate(rows) if is_data(row)), rows.index(numeric[0]))
    while start and may_be_node_without_arcs(rows[start - 1], rows[start]):
        start -= 1
    return rows[:start], rows[start:]


def _header_in_preamble(preamble: list[Row], body: list[Row], is_labelled: bool) -> Row | None:
    """The row above the numbers that has a name for each column. The others are titles."""
    side, width = [row.first for row in filled(body)], used_width(body)
    may_lack_corner = is_labelled or counts_up(side) or any(map(is_word, side[:1000]))  # as R writes it
    rows = list(map(without_comment_mark, preamble))
    headers = [row for row in rows if max(2, width - may_lack_corner) <= row.used <= body[0].width]
    if not headers:
        return None
    labels, widest = set(side), used_width(headers)
    headers = [row for row in headers if labels <= set(row.cells)] or [row for row in headers if row.used == widest]
    *rivals, header = headers
    if rivals:
        raise ValueError(f"rows {rivals[-1].line} and {header.line} both look like a header. Remove one.")
    for row in rows:
        if row.line > header.line and has_number(row):
            raise ragged(row, width)
    return header


def _column_labels(header: list[str], height: int, width: int, labelled: bool, square: bool) -> list[str]:
    names_every_node = square and header[0] and len(header) == height and len(header) != width
    names = header[1:] if labelled and len(header) >= width and not names_every_node else header
    if len(names) < width - labelled or not all(names):
        raise ValueError(f"the header names {sum(map(bool, names))} of the {width - labelled} columns of numbers.")
    return names


def _square_part(body: list[Row], labelled: bool, names: list[str] | None) -> tuple[list[Row], Sequence[int]]:
    """An empty row or column may be padding, or a node without arcs. The first reading that is square decides."""
    full, left = filled(body), int(labelled)
    whole = range(left, body[0].width if names is None else left + len(names))
    nodes = full if labelled else body
    readings = [(nodes, whole), (full, whole)]
    if labelled and len(full) > 1 and full[0].used == 1:
        readings.append((full[1:], whole))  # the first was a title
    if names is None and (end := used_width(full)) > left:
        readings += [(nodes, range(left, stop)) for stop in range(end, whole.stop)]
        start = next((j for j, cell in enumerate(full[0].cells) if cell and j >= left), left)
        if len(full) == end - start > 1 and all(
            all(row.cells[start:end]) and not any(row.cells[left:start]) for row in full
        ):
            readings.append((full, range(start, end)))
    return next(((rows, places) for rows, places in readings if len(rows) == len(places)), (full, whole))
