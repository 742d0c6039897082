"""The user's word on what a file leaves open."""

from collections.abc import Sequence
from typing import Literal, TypedDict, get_args

from tropical.internal import check_choice

Decimal = Literal["point", "comma"]
Labels = Literal["none", "rows", "columns", "both"]
Totals = Literal["drop", "keep"]

Spellings = Literal["merge", "distinct"]


class Options(TypedDict, total=False):
    """The keywords of the readers. Each is the commands' option of the same name, by which an error names it.

    Attributes:
        array: The array to read, in an NPZ file of several.
        sheet: The sheet to read, in a workbook of several.
        decimal: The decimal mark.
        labels: What has labels. With "both", columns that are named unlike the rows are in the rows' order.
        totals: Whether rows and columns that sum up the others are data.
        edges: The columns of an edge list: source, target, weight and perhaps transit, by name or by number from 1.
        spellings: Whether the names in an edge list that differ only in case, spaces or the like are one node.
        columns: The variables to read, in a table of samples. Without a header, they are numbered from 1.
        drop: The variables to leave out. A first column that is left out gives the rows' labels.
    """

    array: str | None
    sheet: str | None
    decimal: Decimal | None
    labels: Labels | None
    totals: Totals | None
    edges: Sequence[str | int] | str | None
    spellings: Spellings | None
    columns: Sequence[str | int] | str | None
    drop: Sequence[str | int] | str | None


def check_options(options: Options) -> None:
    if unknown := options.keys() - Options.__optional_keys__:
        raise TypeError(f"There is no option {min(unknown)!r}. Choose from: {', '.join(Options.__annotations__)}.")
    for name, kind in (("decimal", Decimal), ("labels", Labels), ("totals", Totals), ("spellings", Spellings)):
        if options.get(name) is not None:
            check_choice(options.get(name), name, get_args(kind))


def listed(wanted: Sequence[str | int] | str | None, names: Sequence[str]) -> list[str]:
    """The names in an option. Commas part several, except within one of the `names`."""
    entries = map(str, [wanted] if isinstance(wanted, str | int) else [] if wanted is None else wanted)
    return [part.strip() for entry in entries for part in ([entry] if entry in names else entry.split(","))]


def place_of(name: str, names: Sequence[str]) -> int:
    if names.count(name) > 1:
        raise ValueError(f"several columns are called {name!r}. Rename them.")
    if name not in names:
        raise ValueError(f"there is no column {name!r}. It has {some(names)}.")
    return names.index(name)


def chosen_variables(names: Sequence[str], options: Options, label: str | None = None) -> list[int]:
    """The places of those that `columns` and `drop` leave. `label` is the name of the column of labels."""
    wanted, unwanted = (listed(x, [*names, label or ""]) for x in (options.get("columns"), options.get("drop")))
    dropped = {place_of(name, names) for name in unwanted if name != label}
    places = dict.fromkeys(place_of(name, names) for name in wanted) or range(len(names))
    if not (kept := [place for place in places if place not in dropped]):
        raise ValueError("no column of numbers is left.")
    return kept


def some(names: Sequence[str], most: int = 6) -> str:
    """For a message."""
    shown = ", ".join(repr(name[:40]) for name in names[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
