"""The one report of a check on a GPU: lines as they come, and then a page."""

import pathlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from experiments.reports.pages import Table, environment, write_page
from tropical.internal import check_writable


class Row(NamedTuple):
    name: str
    figures: Sequence[object]
    faults: Sequence[str]

    def cells(self) -> list[object]:
        return [self.name, *self.figures, f"FAILS: {'; '.join(self.faults)}" if self.faults else "passes"]


def publish(out: pathlib.Path, title: str, remark: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Raises if a row has a fault, after it has written the page."""
    check_writable(out)
    header, done = ["Work", *columns, "Verdict"], list[Row]()

    def show(cells: Sequence[object]) -> None:
        figures = (f"{cell!s:>{len(column)}}" for cell, column in zip(cells[1:-1], columns, strict=True))
        print(f"{cells[0]!s:<62}", *figures, cells[-1], sep="  ", flush=True)

    show(header)
    for row in rows:
        done.append(row)
        show(row.cells())
    failed = [row.name for row in done if row.faults]
    about = environment()
    settings = ", ".join(f"{name} {value}" for part in about.values() for name, value in part.items())
    summary = f"{len(done) - len(failed)} of {len(done)} pass."
    write_page(out, title, [f"{summary} {remark}", Table(header, [row.cells() for row in done]), settings])
    print(summary, f"The report is {out}.")
    if failed:
        raise ValueError(f"These fail: {'; '.join(failed)}.")
