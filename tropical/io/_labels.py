"""Labels as people write them: the same thing in two spellings, and the words of a header."""

import re
import unicodedata
from collections.abc import Callable, Iterator

from tropical.io._options import some

_DIRECTIONS = {"from", "to", "von", "nach", "origin", "destination", "source", "target"}


def words_of(label: str) -> list[str]:
    """In lower case, and without a unit in brackets: "fromNodeID (new)" gives from, node, id."""
    plain = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", re.split(r"[(\[]", label[:200])[0] or label[:200])
    return re.findall(r"[^\W\d_]+|\d+", plain.casefold())


def as_name(label: str) -> str:
    """One spelling for 7, 7.0 and 7.000e+00, and for a letter with an accent."""
    if (
        re.fullmatch(r"\d{1,15}\.0+|\d\.\d+e\+\d\d", label, re.ASCII)
        and float(label).is_integer()
        and float(label) < 1e15
    ):
        return str(int(float(label)))
    return unicodedata.normalize("NFC", label)


def _loosely(label: str) -> str:
    """Without case, accents, spaces, punctuation and leading zeros."""
    letters = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", as_name(label)).casefold()))
    return letters.lstrip("0") or letters or label


def _without_affixes(labels: list[str]) -> list[str]:
    """Without what tells the side, as in "to Bern", or R's "X101"."""
    keys = [
        _loosely(" ".join(word for word in re.split(r"[\W_]", x) if word.casefold() not in _DIRECTIONS)) for x in labels
    ]
    stems = {key.rstrip("0123456789") for key in keys}
    numbers = [_loosely(key.removeprefix(min(stems))) for key in keys] if len(stems) == 1 else keys
    return numbers if all(map(str.isdecimal, numbers)) else keys


def _readings(rows: list[str], columns: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    """Both sides' labels, in ever looser spellings that still tell them apart."""
    yield rows, columns
    spellings: list[Callable[[list[str]], list[str]]] = [lambda labels: list(map(_loosely, labels)), _without_affixes]
    for spell in spellings:
        both = spell(rows), spell(columns)
        if all(len(set(keys)) == len(keys) for keys in both):
            yield both


def are_same_labels(rows: list[str], columns: list[str]) -> bool:
    """In any order, and apart from case and the like."""
    return len(rows) == len(columns) and sorted(map(_loosely, rows)) == sorted(map(_loosely, columns))


def name_the_same(rows: list[str] | None, columns: list[str] | None) -> bool:
    """Unless they have nothing in common, as samples and variables do."""
    return not (rows and columns) or not set(map(_loosely, rows)).isdisjoint(map(_loosely, columns))


def counts_up(labels: list[str]) -> bool:
    return (
        len(labels) > 1 and labels[0] in ("0", "1") and all(x == str(i) for i, x in enumerate(labels, int(labels[0])))
    )


def _abbreviates(short: str, long: str) -> bool:
    letters = iter(long)
    return short[:1] == long[:1] and all(letter in letters for letter in short)


def match_columns(rows: list[str], columns: list[str], in_order: bool) -> tuple[list[int], list[str]]:
    """For each row, the column of the same node; and the nodes' names."""
    readings, as_given = list(_readings(rows, columns)), list(range(len(rows)))
    for of_rows, of_columns in readings:
        if set(of_rows) == set(of_columns):
            place = {key: j for j, key in enumerate(of_columns)}
            return [place[key] for key in of_rows], rows
    of_rows, of_columns = readings[-1]
    numbered = counts_up(of_rows) + counts_up(of_columns)
    # A side that is only numbered, as pandas and R do by default, has no order of its own.
    if numbered == 2 or (numbered and not name_the_same(rows, columns)):
        return as_given, columns if counts_up(rows) and numbered == 1 else rows
    if in_order or all(_abbreviates(*sorted(pair, key=len)) for pair in zip(of_rows, of_columns, strict=True)):
        return as_given, rows
    known = set(of_columns)
    strays = [label for label, key in zip(rows, of_rows, strict=True) if key not in known]
    raise ValueError(
        f"the row label {some(strays[:1])} is not among the column labels. If the columns are in the order of the rows "
        "all the same, pass --labels both."
    )
