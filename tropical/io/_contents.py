"""What the readers return. `remarks` say what was taken for labels, headers and data, and what was left out."""

import collections
import dataclasses
from collections.abc import Iterator, Sequence
from typing import NamedTuple, overload

import jax
import numpy as np

from tropical._graphs.graph import Graph
from tropical.internal import as_operand
from tropical.io._labels import match_columns, name_the_same
from tropical.io._limits import check_shape


@dataclasses.dataclass(frozen=True)
class Numerals(Sequence[str]):
    """The names "1", "2" and so on, of nodes that have no others. Millions of them take no memory."""

    length: int

    def __len__(self) -> int:
        return self.length

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        numbers = range(1, self.length + 1)
        return list(map(str, numbers[index])) if isinstance(index, slice) else str(numbers[index])


class Matrix(NamedTuple):
    """float64 `values` (..., n, n), in which rows are sources and −∞ is no arc, and the `names` of the n nodes."""

    values: np.ndarray
    names: list[str]


class Network(NamedTuple):
    """A `graph` whose node i is called `names[i]`."""

    graph: Graph
    names: Sequence[str]
    remarks: tuple[str, ...] = ()

    def as_matrix(self) -> Matrix:
        """The heaviest arc between each two nodes. Transit times other than 1 are refused."""
        check_shape((len(self.names),) * 2)
        return Matrix(np.asarray(self.graph.to_dense()), list(self.names))


class Batches(NamedTuple):
    """Matrices in `parts`: arrays (k, n, n) of a few megabytes, which are read on demand. `shape` is the whole's."""

    parts: Iterator[np.ndarray]
    shape: tuple[int, ...]
    names: list[str]
    remarks: tuple[str, ...] = ()


class Table(NamedTuple):
    """Numbers, with −∞ for empty cells, and the labels of their `rows` and `columns` if they have any.

    Attributes:
        lines: Each row's number in the file.
        places: Each column's number in the file.
        in_order: Whether the user has said that the columns follow the rows, whatever their labels.
    """

    values: np.ndarray
    rows: list[str] | None = None
    columns: list[str] | None = None
    lines: Sequence[int] | None = None
    places: Sequence[int] | None = None
    in_order: bool = False
    remarks: tuple[str, ...] = ()

    def may_be_matrix(self) -> bool:
        """Whether the rows and the columns can be the same things. If not, the rows are samples."""
        return self.values.shape[-2] == self.values.shape[-1] and name_the_same(self.rows, self.columns)

    def as_matrix(self) -> Matrix:
        """A square table's values, with the columns in the order of the rows, and the nodes' names."""
        check_square(self.values.shape, from_text=self.lines is not None)
        for names in filter(None, (self.rows, self.columns)):
            if len(set(names)) < len(names):
                raise ValueError(f"the label {collections.Counter(names).most_common(1)[0][0]!r} is used twice.")
        values = in_float64(self.values)
        if self.rows and self.columns:
            order, names = match_columns(self.rows, self.columns, self.in_order)
            return Matrix(values if order == sorted(order) else values[:, order], names)
        return Matrix(values, self.rows or self.columns or Numerals(values.shape[-1])[:])

    def place(self, row: int, column: int) -> str:
        """Where an entry of `values` stands in the file, for a message."""
        line, place = self.lines[row] if self.lines else row + 1, self.places[column] if self.places else column + 1
        return f"row {line}, column {place}"

    def keeping(self, rows: Sequence[int], columns: Sequence[int]) -> "Table":
        """Only those rows and columns."""
        (height, width), values = self.values.shape, self.values
        return self._replace(
            values=values[np.ix_(rows, columns)],
            rows=self.rows and [self.rows[i] for i in rows],
            columns=self.columns and [self.columns[j] for j in columns],
            lines=np.array(self.lines or range(1, height + 1))[rows].tolist(),
            places=np.array(self.places or range(1, width + 1))[columns].tolist(),
        )


def check_square(shape: tuple[int, ...], from_text: bool = False) -> None:
    height, width = shape[-2:]
    if height != width:
        hint = " If numbers are labels, pass --labels rows, columns or both." * (from_text and abs(height - width) == 1)
        hint += " If it is an edge list, name its columns, as in --edges 1,2,3." * (from_text and 3 <= width <= 6)
        raise ValueError(
            f"a matrix must be square, but this one has {height} rows and {width} columns of numbers.{hint}"
        )


def in_float64(values: np.ndarray) -> np.ndarray:
    """Integers that would be rounded are refused."""
    with jax.enable_x64(True):
        return np.asarray(values if values.dtype.kind == "f" else as_operand(values, "the matrix").weights, np.float64)


def check_values(table: Table, first_matrix: int | None = None) -> None:
    """Refuses NaN and +∞. Matrices of a batch are counted from 1, in the order of their storage in C."""
    if table.values.dtype.kind != "f" or table.values.max() < np.inf:
        return
    height, width = table.values.shape[-2:]
    index = int(np.argmin(table.values < np.inf))
    matrix, row, column = np.unravel_index(index, (table.values.size // (height * width), height, width))
    place = f"matrix {(first_matrix or 1) + matrix}, " * (table.values.ndim > 2) + table.place(int(row), int(column))
    raise ValueError(f"{place}: {table.values.flat[index]} is not allowed. For no arc, use an empty cell or -Inf.")
