"""CSV output that a spreadsheet can open safely."""

import csv
import pathlib
import re
from collections.abc import Iterable, Sequence

from tropical.internal import replacing

_FORMULA = re.compile(r"(?![-+]\d+\Z)(?:\s*[-+=@]|[\t\r])")


def as_text(cell: object) -> object:
    """An apostrophe keeps a name such as =1+1 from being run as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_csv(path: pathlib.Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def refuse_to_overwrite(outputs: Iterable[pathlib.Path], inputs: Iterable[pathlib.Path]) -> None:
    existing = [output for output in outputs if output.exists()]
    for source in inputs if existing else ():
        if source.exists() and any(output.samefile(source) for output in existing):
            raise ValueError(f"The output would replace the input {source}. Choose another with -o.")
