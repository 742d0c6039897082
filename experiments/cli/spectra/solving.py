"""From what a file holds to its results."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import jax
import numpy as np

import tropical
from tropical.io import Batches, Network

_MOST_NODES_MADE_DENSE = 2500


class Solved(NamedTuple):
    """The results of some matrices of one file, with a row for each. Those that were not worked out are None.

    Attributes:
        first: The number of the first of them, from 1.
        cycles: The nodes of the critical cycle from 0, padded with −1.
        values: Padded with −∞ beyond each row's `counts`, as `vectors` is.
        is_ratio: Whether `means` are over transit times.
    """

    file: str
    first: int
    names: Sequence[str]
    means: np.ndarray
    cycles: np.ndarray | None = None
    times: np.ndarray | None = None
    counts: np.ndarray | None = None
    values: np.ndarray | None = None
    vectors: np.ndarray | None = None
    is_ratio: bool = False
    note: str = ""

    def cycle(self, row: int) -> list[str]:
        return [] if self.cycles is None else [self.names[node] for node in self.cycles[row].tolist() if node >= 0]


def _results(a: np.ndarray, means_only: bool) -> tuple[jax.Array, ...]:
    """In the order of the fields of `Solved`."""
    return (tropical.cycle_mean(jax.device_put(a)),) if means_only else _everything(a)


@jax.jit
def _everything(a: jax.Array) -> tuple[jax.Array, ...]:
    (mean, nodes, _), (values, vectors, count) = tropical.critical_cycle(a), tropical.spectrum(a)
    return mean, nodes, tropical.cycle_time(a).rates, count, values, vectors


def _fetched(found: Solved, results: Sequence[jax.Array], count: int) -> Solved:
    """The first `count` rows, without the padding that none of them needs."""
    found = Solved._make([*found[:3], *(np.asarray(x)[:count] for x in results), *found[3 + len(results) :]])
    for row in np.flatnonzero(np.isnan(found.means))[:1]:
        raise ValueError(
            f"{found.file}: the weights of matrix {found.first + row} are so large that their sums overflow."
        )
    if found.cycles is not None:
        found = found._replace(cycles=found.cycles[:, : (found.cycles >= 0).any(0).sum()])
    if found.counts is not None and found.values is not None and found.vectors is not None:
        found = found._replace(
            values=found.values[:, : found.counts.max()], vectors=found.vectors[:, : found.counts.max()]
        )
    return found


def _solve_batches(file: str, batches: Batches, means_only: bool) -> Iterator[Solved]:
    found, size, running = Solved(file, 1, batches.names, np.empty(0)), 0, None
    for part in batches.parts:
        # The last part is filled up, so that one program serves all. The device works while the next is read.
        size, count = max(size, len(part)), len(part)
        results = _results(part if count == size else np.resize(part, (size, *part.shape[1:])), means_only)
        if running:
            yield _fetched(*running)
        running, found = (found, results, count), found._replace(first=found.first + count)
    if running:
        yield _fetched(*running)


def _solve_network(file: str, network: Network, means_only: bool) -> Iterator[Solved]:
    (graph, names, _), is_timed = network, network.graph.has_transit_times()
    found = Solved(file, 1, names, np.empty(0), is_ratio=is_timed)
    if means_only:
        yield _fetched(found, [tropical.cycle_ratio(graph)[None]], 1)
    elif not is_timed and graph.n_nodes <= _MOST_NODES_MADE_DENSE:
        yield _fetched(found, _results(network.as_matrix().values[None], means_only), 1)
    else:
        ratio, arcs, length = jax.device_get(tropical.critical_arcs(graph))
        reason = "has transit times" if is_timed else f"has more than {_MOST_NODES_MADE_DENSE:,} nodes"
        note = f"The graph {reason}, so only its largest cycle {'ratio' if is_timed else 'mean'} is computed."
        yield _fetched(found._replace(note=note), [ratio[None], np.asarray(graph.source)[arcs[:length]][None]], 1)


def solve(file: str, content: Batches | Network, means_only: bool) -> Iterator[Solved]:
    if isinstance(content, Network):
        return _solve_network(file, content, means_only)
    return _solve_batches(file, content, means_only)
