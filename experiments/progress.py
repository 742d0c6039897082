"""Progress bars, on standard error."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

console = Console(stderr=True, markup=False, highlight=False)


def _bar() -> Progress:
    columns = (
        TextColumn("{task.description:<44}", markup=False),
        BarColumn(20),
        MofNCompleteColumn(),
        TimeElapsedColumn(),
    )
    return Progress(*columns, console=console, redirect_stdout=False, refresh_per_second=4)


def track[Item](items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with _bar() as bar:
        yield from bar.track(items, total=total, description=description)


def track_amounts[Item](
    items: Iterable[Item], amount: Callable[[Item], int], description: str, total: int
) -> Iterator[Item]:
    """For items that each stand for some amount of the work."""
    with _bar() as bar:
        task = bar.add_task(description, total=total)
        for item in items:
            bar.advance(task, amount(item))
            yield item


@contextmanager
def step(description: str) -> Iterator[None]:
    """A bar for one piece of work whose progress cannot be told."""
    for _ in track([None], description):
        yield
