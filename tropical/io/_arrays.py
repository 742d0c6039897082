"""NumPy's files: NPY, whole or in parts, and NPZ."""

import math
import pathlib
import tokenize
import zipfile
from collections.abc import Iterator
from typing import IO, NamedTuple

import numpy as np
import scipy  # which loads its parts when they are first used

from tropical._graphs.graph import Graph
from tropical.internal import as_real
from tropical.io._contents import Batches, Network, Numerals, Table, check_square, check_values, in_float64
from tropical.io._limits import check_graph_size, check_shape
from tropical.io._options import some

_NUMBERS_PER_PART, _MOST_MATRICES_PER_PART, _MAPPED_BYTES = 2**21, 2**15, 2**26


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype
    offset: int


def _header(stream: IO[bytes]) -> _Header:
    npy = np.lib.format
    read = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    try:
        return _Header(*read(stream), stream.tell())
    except (tokenize.TokenError, SyntaxError):
        raise ValueError("its NPY header is damaged.") from None


def _described(shape: tuple[int, ...], dtype: np.dtype) -> str:
    return f"an array of {dtype.name}, {' × '.join(f'{size:,}' for size in shape)}"


def read_npy(stream: IO[bytes]) -> Table:
    """Integers stay as they are, since float64 cannot tell all timestamps in nanoseconds apart."""
    shape, _, dtype, _ = _header(stream)
    check_shape(shape)
    as_real(np.empty(0, dtype), "the array")
    stream.seek(0)
    values = np.lib.format.read_array(stream, allow_pickle=False)
    values = values.astype(dtype.newbyteorder("=") if dtype.kind in "iu" else float, copy=False)
    return Table(values, remarks=(_described(shape, dtype),))


def read_npz(archive: zipfile.ZipFile, path: pathlib.Path, array: str | None) -> Table | Network:
    headers = {name[:-4]: _header(archive.open(name)) for name in archive.namelist() if name.endswith(".npy")}
    if not headers:
        raise ValueError("it is a zip archive, but neither NPZ nor an xlsx workbook. Save the table as xlsx or CSV.")
    if {"format", "data", "shape"} <= set(headers):
        check_graph_size(1, max(math.prod(header.shape) for header in headers.values()))
        matrix = scipy.sparse.load_npz(path)
        check_graph_size(max(matrix.shape), matrix.nnz)
        if hasattr(matrix, "check_format"):  # or damaged pointers would be followed
            matrix.check_format(full_check=True)
        for weight in matrix.data[~(matrix.data.real < np.inf)].ravel()[:1]:
            raise ValueError(f"the weight {weight} is not allowed. For no arc, leave it out or use -Inf.")
        graph, remark = (
            Graph.from_scipy(matrix),
            f"a sparse matrix of {matrix.shape[0]:,} nodes and {matrix.nnz:,} arcs",
        )
        return Network(graph, Numerals(graph.n_nodes), (remark,))
    names = [name for name, header in headers.items() if (name == array if array else len(header.shape) >= 2)]
    if len(names) != 1:
        raise ValueError(f"it holds the arrays {some(list(headers), 20)}. Choose a matrix with --array NAME.")
    table = read_npy(archive.open(f"{names[0]}.npy"))
    return table._replace(remarks=(f"{names[0]!r} is {table.remarks[0]}",))


def part_starts(shape: tuple[int, ...]) -> range:
    """The first matrix of each part of a batch."""
    return range(0, math.prod(shape[:-2]), min(_MOST_MATRICES_PER_PART, max(1, _NUMBERS_PER_PART // shape[-1] ** 2)))


def _mapped(stream: IO[bytes], header: _Header, start: int, *shape: int) -> np.ndarray:
    """Only this part is mapped, since the pages of a mapping count as the process's memory until it is dropped."""
    return np.asarray(np.memmap(stream, header.dtype, "r", header.offset + start * header.dtype.itemsize, shape))


def _gathered(stream: IO[bytes], header: _Header, start: int, stop: int) -> np.ndarray:
    """In Fortran's order, a file has one entry of all the matrices, and then the next."""
    batch, n = header.shape[:-2] or (1,), header.shape[-1]
    count, places = (
        math.prod(batch),
        np.ravel_multi_index(np.unravel_index(range(start, stop), batch), batch, order="F"),
    )
    entries, step = (
        np.empty((n * n, stop - start), header.dtype),
        max(1, _MAPPED_BYTES // (count * header.dtype.itemsize)),
    )
    for first in range(0, n * n, step):
        entries[first : first + step] = _mapped(stream, header, first * count, min(step, n * n - first), count)[
            :, places
        ]
    return entries.reshape(n, n, -1).T


def _parts(path: pathlib.Path, header: _Header) -> Iterator[np.ndarray]:
    starts, n = part_starts(header.shape), header.shape[-1]
    with path.open("rb") as stream:
        for start in starts:
            stop = min(start + starts.step, starts.stop)
            if header.is_fortran:
                part = _gathered(stream, header, start, stop)
            else:
                part = _mapped(stream, header, start * n * n, stop - start, n, n)
            check_values(Table(part if len(header.shape) > 2 else part[0]), first_matrix=start + 1)
            yield in_float64(part)


def npy_in_parts(path: pathlib.Path) -> Batches:
    with path.open("rb") as stream:
        header = shape, _, dtype, offset = _header(stream)
    check_shape(shape if min(shape, default=0) <= 0 else shape[-2:])
    check_square(shape)
    as_real(np.empty(0, dtype), "the array")
    if (size := path.stat().st_size) < (needed := offset + math.prod(shape) * dtype.itemsize):
        raise ValueError(f"it is truncated: its shape {shape} needs {needed:,} bytes, but it has {size:,}.")
    return Batches(_parts(path, header), shape, Numerals(shape[-1])[:], (_described(shape, dtype),))
