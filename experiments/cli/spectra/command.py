"""The command itself: which files, and where their results go."""

import itertools
import math
import pathlib
import sys
from collections.abc import Iterable, Iterator, Sequence

import jax
import numpy as np

import tropical
from experiments.cli.remarks import say_what_was_read
from experiments.cli.spectra.as_arrays import write_npz
from experiments.cli.spectra.as_text import as_csv, as_json, as_prose
from experiments.cli.spectra.solving import Solved, solve
from experiments.reports.spreadsheets import refuse_to_overwrite
from tropical.internal import check_writable, replacing
from tropical.io import Batches, Network, Options, read_batches

_MOST_NODES_DRAWN = 100
_FORMATS = ".csv", ".npz", ".json"


def _shape(content: Batches | Network) -> tuple[int, ...]:
    return content.shape if isinstance(content, Batches) else (len(content.names),) * 2


def _draw(file: pathlib.Path, content: Batches | Network, path: pathlib.Path) -> Batches | Network:
    """Returns the content, still to be solved."""
    from experiments.reports import plots

    shape = _shape(content)
    if math.prod(shape[:-2]) > 1 or shape[-1] > _MOST_NODES_DRAWN:
        raise ValueError(f"--draw takes one graph of up to {_MOST_NODES_DRAWN} nodes, but the shape is {shape}.")
    if isinstance(content, Network):
        graph = content.graph
        a = np.asarray(tropical.Graph(graph.source, graph.target, graph.weight, n_nodes=graph.n_nodes).to_dense())
        (found,) = solve(str(file), content, means_only=False)
    else:
        (part,) = content.parts
        (found,) = solve(str(file), content._replace(parts=iter([part])), means_only=False)
        a, content = part[0], content._replace(parts=iter([part]))
    names = list(content.names)
    figure = plots.graph(a, names, [names.index(name) for name in found.cycle(0)])
    with replacing(path) as draft:
        figure.savefig(draft, format=path.suffix[1:] or "png", dpi=130, bbox_inches="tight")
    return content


def _with_progress(results: Iterable[Solved], shape: tuple[int, ...], files: int) -> Iterator[Solved]:
    from experiments.progress import track_amounts

    if files > 1:
        return track_amounts(results, lambda found: found.first == 1, "Solving files", files)
    return track_amounts(results, lambda found: len(found.means), "Solving matrices", math.prod(shape[:-2]))


def _write(out: pathlib.Path, results: Iterable[Solved], several: bool, is_batch: bool, means_only: bool) -> None:
    with replacing(out) as draft:
        if out.suffix.lower() == ".npz":
            write_npz(draft, results, several, draft.parent if draft != out else None)
            return
        is_csv = out.suffix.lower() == ".csv"
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            file.writelines(as_csv(results, several, means_only) if is_csv else as_json(results, several, is_batch))


def spectrum(
    files: Sequence[pathlib.Path],
    out: pathlib.Path | None,
    means_only: bool,
    wants_json: bool,
    drawing: pathlib.Path | None,
    options: Options,
) -> None:
    outputs, several = [path for path in (out, drawing) if path], len(files) > 1
    if out and (out.suffix.lower() not in _FORMATS or (wants_json and out.suffix.lower() != ".json")):
        raise ValueError(f"The name {out} must end in {'.json' if wants_json else '.csv, .npz or .json'}.")
    if drawing and several:
        raise ValueError("--draw takes one file.")
    for file in files:
        file.stat()  # a missing one should not come to light after hours
    refuse_to_overwrite(outputs, files)
    for path in outputs:
        check_writable(path)

    def opened(file: pathlib.Path) -> Batches | Network:
        content = read_batches(file, **options)
        say_what_was_read(file, content.remarks)
        return _draw(file, content, drawing) if drawing else content

    with jax.enable_x64(True):
        first = opened(files[0])
        shape, contents = _shape(first), itertools.chain([first], map(opened, files[1:]))
        del first  # so that it is dropped once it is solved
        pairs, is_batch = zip(files, contents, strict=True), several or len(shape) > 2
        results = (found for file, content in pairs for found in solve(str(file), content, means_only))
        if out:
            _write(out, _with_progress(results, shape, len(files)), several, is_batch, means_only)
            print(f"Written to {out}.")
        else:
            sys.stdout.writelines((as_json if wants_json else as_prose)(results, several, is_batch))
