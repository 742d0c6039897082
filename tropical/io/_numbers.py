"""The cells of a table as numbers."""

import contextlib
import re
from collections.abc import Iterable

import numpy as np

_INFINITY = r"inf(?:inity)?|∞"
_NUMBER = {
    name: re.compile(
        rf"[-+−]?(?:(?:\d+(?:{mark}\d*)?|{mark}\d+)(?:(?:e[-+−]?|d[-+])\d+)?|[1-9]\d{{0,2}}(?:[{group}\xa0\u202f']\d{{3}})+(?:{mark}\d*)?|{_INFINITY})",
        re.IGNORECASE | re.ASCII,
    )
    for name, mark, group in (("point", r"\.", ","), ("comma", ",", "."))
}
_MISSING = {"na", "n/a", "#n/a", "n.a.", "nan", "<na>", "null", "none", "nil", "missing", "-", "--", "–", "—", ".", "?"}
_PLAIN = re.compile(r"[-+.0-9eEinfINF]*")
_TO_PYTHON = {
    name: str.maketrans(
        {"−": "-", "∞": "inf", "d": "e", "D": "e", group: None, "\xa0": None, "\u202f": None, "'": None, mark: "."}
    )
    for name, mark, group in (("point", ".", ","), ("comma", ",", "."))
}


def is_number(cell: str) -> bool:
    return bool(_NUMBER["point"].fullmatch(cell) or _NUMBER["comma"].fullmatch(cell))


def is_word(cell: str) -> bool:
    return bool(cell) and not is_number(cell) and cell.lower() != "nan"


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def roughly(cells: list[str]) -> np.ndarray:
    """With whichever decimal mark fits each, and NaN for all that is no finite number. It is only to judge by."""
    numbers = np.array(
        [_to_number(cell, "point" if _NUMBER["point"].fullmatch(cell) else "comma") for cell in cells], float
    )
    return np.where(np.isfinite(numbers), numbers, np.nan)


def _to_number(cell: str, decimal: str) -> float | None:
    """An empty cell is −∞. None if it is no number with this decimal mark."""
    if not cell:
        return float("-inf")
    return float(cell.translate(_TO_PYTHON[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def to_numbers(cells: list[str], decimal: str) -> list[float | None]:
    """A row of them. Python itself reads the plainest cells, several times faster."""
    if decimal == "point" and _PLAIN.fullmatch("".join(cells)):
        with contextlib.suppress(ValueError):
            return [float(cell or "-inf") for cell in cells]
    return [_to_number(cell, decimal) for cell in cells]


def decimal_mark(cells: Iterable[tuple[int, int, str]], delimiter: str) -> str:
    """The mark that the first telling cell uses. `cells` are (row, column, text)."""
    doubtful = None
    for row, column, cell in cells:
        if "." in cell or "," in cell:
            marks = [name for name, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            # Semicolons come from places where the point groups thousands.
            if marks and not doubtful and ("," in cell or delimiter == ";"):
                doubtful = f"row {row}, column {column}: {cell}"
    if doubtful:
        raise ValueError(
            f"{doubtful} may have a decimal mark or a thousands separator. Pass --decimal point or --decimal comma."
        )
    return "point"
