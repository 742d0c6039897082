"""What a command took for labels, headers and data."""

import pathlib
import sys
from collections.abc import Sequence


def say_what_was_read(file: pathlib.Path, remarks: Sequence[str]) -> None:
    print(f"{file}: {'; '.join(remarks)}.", file=sys.stderr)
