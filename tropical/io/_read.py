"""Matrices, batches, tables and graphs from files. The format comes from the content."""

import csv
import os
import pathlib
import zipfile
from collections.abc import Iterator
from typing import TYPE_CHECKING, Unpack

import charset_normalizer
import jax
import numpy as np

from tropical._graphs.graph import Graph
from tropical.internal import naming
from tropical.io._arrays import npy_in_parts, part_starts, read_npy, read_npz
from tropical.io._contents import Batches, Matrix, Network, Numerals, Table, check_values
from tropical.io._edges import read_edges
from tropical.io._exchange_formats import is_matrix_market, read_dimacs, read_matrix_market
from tropical.io._limits import check_text_size
from tropical.io._options import Options, check_options, chosen_variables
from tropical.io._rows import Row, possible_delimiters, rows_of_values, split
from tropical.io._tables import read_table
from tropical.io._workbooks import WORKBOOK_PART, read_sheet

if TYPE_CHECKING:
    from pandas import DataFrame

type Source = "str | os.PathLike[str] | DataFrame"

_NPY_MAGIC = b"\x93NUMPY"


def _from_rows(rows: list[Row], delimiter: str, square: bool | None, options: Options) -> Table | Network:
    may_be_edges = square is not False or options.get("edges")
    network = read_edges(rows, delimiter, square, options) if may_be_edges else None
    return network or read_table(rows, delimiter, square, options)


def _from_text(path: pathlib.Path, square: bool | None, options: Options) -> Table | Network:
    check_text_size(path.stat().st_size)
    readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    best = max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset, default=None)
    if best is None or "\0" in (text := str(best)):
        raise ValueError("it is neither text, xlsx, NPY nor NPZ. Save the table as xlsx, or as CSV in UTF-8.")
    del readings, best
    if is_matrix_market(text):
        return read_matrix_market(text)
    if network := read_dimacs(text):
        return network
    errors = []
    for delimiter in possible_delimiters(text):
        try:
            return _from_rows(split(text, delimiter), delimiter, square, options)
        except ValueError as error:
            errors.append(str(error))
    raise ValueError(errors[0])


def _from_zip(path: pathlib.Path, square: bool | None, options: Options) -> Table | Network:
    try:
        with zipfile.ZipFile(path) as archive:
            if WORKBOOK_PART not in archive.namelist():
                return read_npz(archive, path, options.get("array"))
            values, name = read_sheet(archive, path, options.get("sheet"))
    except (LookupError, OSError, RuntimeError, zipfile.BadZipFile) as error:
        raise ValueError(f"the archive is damaged, truncated or locked: {error}") from None
    rows = rows_of_values(values, options.get("decimal"))
    del values
    found = _from_rows(rows, "\t", square, options)
    return found._replace(remarks=(f"the sheet {name!r}", *found.remarks))


def _from_frame(frame: "DataFrame", square: bool | None, options: Options) -> Table | Network:
    """pandas has NaN where a file has an empty cell."""
    has_index = not frame.index.equals(frame.reset_index(drop=True).index)
    is_labelled = has_index or frame.dtypes.iloc[0].kind not in "iufb"
    cells = frame.astype(object).where(frame.notna(), None).itertuples(index=has_index, name=None)
    rows = rows_of_values([[""] * has_index + list(frame.columns), *cells], options.get("decimal"))
    may_be_edges = square is not False or options.get("edges")
    if may_be_edges and (network := read_edges(rows, "\t", square, options)):
        return network
    labels = options.get("labels") or ("both" if is_labelled else "columns")
    return read_table(rows, "\t", square, options | {"labels": labels})._replace(
        in_order=options.get("labels") == "both"
    )


def _magic(path: pathlib.Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(len(_NPY_MAGIC))


def _read(source: Source, square: bool | None, options: Options) -> Table | Network:
    chooses = options.get("columns") or options.get("drop")
    if chooses and square:
        raise ValueError("--columns and --drop choose among the variables of samples, and not in a matrix.")
    square = False if chooses else square
    if not isinstance(source, str | os.PathLike):
        found = _from_frame(source, square, options)
    elif (magic := _magic(path := pathlib.Path(source))) == _NPY_MAGIC:
        with path.open("rb") as stream:
            found = read_npy(stream)
    else:
        try:
            found = (_from_zip if magic.startswith(b"PK\3\4") else _from_text)(path, square, options)
        except csv.Error as error:
            raise ValueError(f"{error}.") from None
    if isinstance(found, Table):
        found = found if found.lines else _chosen_from_array(found, options)
        check_values(found)
    return found


def _chosen_from_array(table: Table, options: Options) -> Table:
    if options.get("edges"):
        raise ValueError(
            "--edges is for text, workbooks and frames. Save the arcs as CSV, or as a SciPy sparse matrix."
        )
    if not (options.get("columns") or options.get("drop")) or table.values.ndim > 2:
        return table
    names = Numerals(table.values.shape[1])[:]
    return table._replace(columns=names).keeping(range(len(table.values)), chosen_variables(names, options))


def _name(source: Source, options: Options) -> str | os.PathLike[str]:
    check_options(options)
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "itertuples"):
        raise TypeError(f"Expected a path or a pandas DataFrame, got {type(source).__name__}.")
    return source if isinstance(source, str | os.PathLike) else "the frame"


def read(source: Source, square: bool | None = None, **options: Unpack[Options]) -> Table | Network:
    """The numbers of a file: a `Network` for edge lists and the sparse formats, and otherwise a `Table`.

    The format comes from the content: NPY, NPZ, xlsx, Matrix Market, DIMACS or text. NaN and +∞ are refused. So is an
    ambiguous file, and the message then names an option of the commands, which is the keyword of the same name here.

    Args:
        source: A path, or a pandas frame, whose index and columns are the labels.
        square: Whether a table is a matrix, in which an empty row is a node without arcs, or else holds samples. With
            None, it is read as a matrix if it may be one.
        options: See `Options`.

    Example:
        >>> _ = pathlib.Path("samples.csv").write_text("id;x;y\\n1;1,5;2\\n2;3;4\\n4;5;6")
        >>> table = tropical.io.read("samples.csv", drop="id")
        >>> table.rows, table.columns, table.values[0].tolist()
        (['1', '2', '4'], ['x', 'y'], [1.5, 2.0])
    """
    with naming(_name(source, options)):
        return _read(source, square, options)


def read_matrix(source: Source, **options: Unpack[Options]) -> Matrix:
    """A square matrix, or a batch of them, from any file that `read` takes, with every digit that float64 holds.

    Args:
        source: A path, or a pandas frame.
        options: See `Options`.

    Example:
        >>> _ = pathlib.Path("times.csv").write_text(",a,b\\na,,7\\nb,2,")
        >>> a, names = tropical.io.read_matrix("times.csv")
        >>> float(tropical.cycle_mean(a)), names
        (4.5, ['a', 'b'])
    """
    with jax.enable_x64(True), naming(_name(source, options)):
        return _read(source, True, options).as_matrix()


def read_graph(source: Source, **options: Unpack[Options]) -> Network:
    """A graph and the names of its nodes, from an edge list or any other file that `read` takes.

    Args:
        source: A path, or a pandas frame.
        options: See `Options`.

    Example:
        >>> _ = pathlib.Path("line.csv").write_text("from,to,minutes,tokens\\nBern,Thun,20,1\\nThun,Bern,25,2")
        >>> graph, names, _ = tropical.io.read_graph("line.csv")
        >>> float(tropical.cycle_ratio(graph)), names
        (15.0, ['Bern', 'Thun'])
    """
    with naming(_name(source, options)):
        found = _read(source, True, options)
        if isinstance(found, Network):
            return found
        values, names = found.as_matrix()
        return Network(Graph.from_dense(values), names, found.remarks)


def read_batches(source: Source, **options: Unpack[Options]) -> Batches | Network:
    """Matrices in float64, a few at a time. An NPY batch may have any length, since it is never held whole.

    An edge list or a sparse format gives a `Network`, as in `read`.

    Args:
        source: A path, or a pandas frame.
        options: See `Options`.

    Example:
        >>> np.save("batch.npy", np.arange(8).reshape(2, 2, 2))
        >>> [tropical.cycle_mean(part).tolist() for part in tropical.io.read_batches("batch.npy").parts]
        [[3.0, 7.0]]
    """
    name = _name(source, options)

    def named(parts: Iterator[np.ndarray]) -> Iterator[np.ndarray]:
        with naming(name):
            yield from parts

    with naming(name):
        is_plain = not any(options.get(key) for key in ("edges", "columns", "drop"))
        if is_plain and isinstance(source, str | os.PathLike) and _magic(pathlib.Path(source)) == _NPY_MAGIC:
            batches = npy_in_parts(pathlib.Path(source))
            return batches._replace(parts=named(batches.parts))
        if isinstance(found := _read(source, True, options), Network):
            return found
        values, names = found.as_matrix()
    flat, starts = values.reshape(-1, len(names), len(names)), part_starts(values.shape)
    return Batches((flat[start : start + starts.step] for start in starts), values.shape, names, found.remarks)
