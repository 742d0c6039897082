"""Progress bars, on standard error."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")
console = Console(stderr=True, markup=False, highlight=False)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    columns = (
        TextColumn("{task.description:<44}", markup=False),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    with Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4) as bar:
        yield from bar.track(items, total=total, description=description)


@contextmanager
def step(description: str) -> Iterator[None]:
    """A bar for one piece of work whose progress cannot be told."""
    for _ in track([None], description):
        yield
