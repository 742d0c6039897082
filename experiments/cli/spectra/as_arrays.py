"""Results as an NPZ file. Its arrays follow one another, so their parts wait in temporary files until all are known."""

import contextlib
import pathlib
import tempfile
import zipfile
from collections.abc import Iterable
from typing import IO

import numpy as np

from experiments.cli.spectra.solving import Solved

_PADDING = {"critical_cycle": 0, "count": 0, "eigenvalues": -np.inf, "eigenvectors": -np.inf, "cycle_times": -np.inf}
_NUMBERS_AT_ONCE = 2**21


class _Column:
    """An array that grows by rows. Parts of other shapes are padded to the largest."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.spool, self.parts = spool, list[tuple[int, tuple[int, ...], np.dtype]]()

    def append(self, first_row: int, part: np.ndarray) -> None:
        self.parts.append((first_row, part.shape, part.dtype))
        self.spool.write(np.ascontiguousarray(part).tobytes())

    def write(self, stream: IO[bytes], rows: int, padding: float | str) -> None:
        """Rows that no part has are all padding."""
        inner = tuple(np.max([shape for _, shape, _ in self.parts], 0)[1:].tolist())
        dtype, step = (
            np.result_type(*{dtype for *_, dtype in self.parts}),
            max(1, _NUMBERS_AT_ONCE // max(1, np.prod(inner))),
        )
        np.lib.format.write_array_header_1_0(
            stream, {"descr": dtype.str, "fortran_order": False, "shape": (rows, *inner)}
        )
        self.spool.seek(0)
        done = 0
        for first, shape, own in [*self.parts, (rows, (0, *inner), dtype)]:
            for start in range(done, first, step):
                stream.write(np.full((min(step, first - start), *inner), padding, dtype).tobytes())
            part = np.frombuffer(self.spool.read(own.itemsize * int(np.prod(shape))), own).reshape(shape)
            for start in range(0, len(part), step):
                piece = part[start : start + step].astype(dtype, copy=False)
                if shape[1:] != inner:
                    widths = [(0, 0), *((0, whole - size) for whole, size in zip(inner, shape[1:], strict=True))]
                    piece = np.pad(piece, widths, constant_values=padding)
                stream.write(piece.tobytes())
            done = first + len(part)


def _arrays(found: Solved, names_files: bool) -> dict[str, np.ndarray | None]:
    count = len(found.means)
    origins = {"file": np.full(count, found.file), "matrix": found.first + np.arange(count)} if names_files else {}
    if names_files and found.cycles is not None:
        origins["nodes"] = np.broadcast_to(np.array(found.names[:]), (count, len(found.names)))
    return origins | {
        "cycle_mean": found.means,
        "critical_cycle": None if found.cycles is None else found.cycles + 1,
        "cycle_times": found.times,
        "count": found.counts,
        "eigenvalues": found.values,
        "eigenvectors": found.vectors,
    }


def write_npz(path: pathlib.Path, results: Iterable[Solved], names_files: bool, spools: pathlib.Path | None) -> None:
    """`spools` is the folder for the temporary files."""
    columns, rows = dict[str, _Column](), 0
    with contextlib.ExitStack() as stack:
        for found in results:
            for name, part in _arrays(found, names_files).items():
                if part is not None:
                    if name not in columns:
                        columns[name] = _Column(stack.enter_context(tempfile.TemporaryFile(dir=spools)))
                    columns[name].append(rows, part)
            rows += len(found.means)
        archive = stack.enter_context(zipfile.ZipFile(path, "w"))
        for name, column in columns.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as stream:
                column.write(stream, rows, _PADDING.get(name, ""))
        if not names_files and found.cycles is not None:
            with archive.open("nodes.npy", "w", force_zip64=True) as stream:
                np.lib.format.write_array(stream, np.array(found.names[:]))
