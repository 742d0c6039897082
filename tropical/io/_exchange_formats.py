"""Matrix Market and DIMACS. NumPy parses their lines of numbers, since it takes each number whole or not at all."""

import array
import io
import itertools
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tropical._graphs.graph import Graph
from tropical.io._contents import Network, Numerals, Table
from tropical.io._edges import check_amounts
from tropical.io._limits import check_graph_size, check_shape

_Lines = Iterator[tuple[int, list[str]]]  # each one's number, and its words

_FOR_NUMPY = str.maketrans("dD−", "ee-")  # Fortran writes 2.5D+02
_MIRRORED = {"general": 0, "symmetric": 1, "hermitian": 1, "skew-symmetric": -1}


def _lines(text: str) -> _Lines:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8")
    return ((number, words) for number, line in enumerate(lines, 1) if (words := line.split()))


def _numbers(lines: Iterable[tuple[int, list[str]]], form: str) -> tuple[np.ndarray, Sequence[int]]:
    """A row for each line, which has as many numbers as `form` has words in capitals; and the lines' own numbers."""
    numbers, width, words = array.array("i"), sum(word.strip("[]").isupper() for word in form.split()), [""]

    def checked() -> Iterator[str]:
        nonlocal words
        yield "0 " * width  # which tells NumPy the width, also if there are no lines
        for number, words in lines:
            numbers.append(number)
            line = " ".join(words)
            yield line.translate(_FOR_NUMPY) if "d" in line or "D" in line or not line.isascii() else line

    try:
        return np.loadtxt(checked(), comments=None, ndmin=2)[1:], numbers
    except ValueError:
        raise ValueError(f"row {numbers[-1]}: expected '{form}', got {' '.join(words)[:60]!r}.") from None


def _ends(entries: np.ndarray, nodes: int, lines: Sequence[int]) -> np.ndarray:
    """The first two columns, as nodes from 0."""
    for given in entries.T[:2]:
        for arc in np.flatnonzero(~((given >= 1) & (given <= nodes) & (given == given.round())))[:1]:
            raise ValueError(f"row {lines[arc]}: nodes are numbered from 1 to {nodes}, got {given[arc]:g}.")
    return entries.T[:2].astype(np.int32) - 1


def _check_count(announced: int, found: int, what: str) -> None:
    if announced != found:
        raise ValueError(f"it announces {announced} {what}, but has {found}. It may be truncated.")


def is_matrix_market(text: str) -> bool:
    return text[:999].lstrip().lstrip("%").lstrip()[:12].lower() == "matrixmarket"


def _dense(values: np.ndarray, height: int, width: int, mirrored: int) -> np.ndarray:
    """The values run down the columns: of a symmetric matrix from the diagonal, and of a skew one from below it."""
    _check_count(height * (height + mirrored) // 2 if mirrored else height * width, len(values), "entries")
    if not mirrored:
        return values.reshape(width, height).T
    matrix, above = np.zeros((height, height)), ~np.tri(height, k=-(mirrored > 0), dtype=bool)
    matrix[above], matrix.T[above] = mirrored * values, values
    return matrix


def read_matrix_market(text: str) -> Table | Network:
    lines = _lines(text)
    kind = " ".join(next(lines)[1]).lower().lstrip("% ").split()[1:]
    _, layout, field, symmetry = (*kind, "general")[:4] if len(kind) in (3, 4) else [""] * 4
    is_known = layout in ("array", "coordinate") and symmetry in _MIRRORED and kind[0] == "matrix"
    if not is_known or field not in ("real", "double", "integer", *["pattern"] * (layout == "coordinate")):
        raise ValueError(
            f"expected a Matrix Market matrix of real numbers, but its banner says {' '.join(kind)[:60]!r}."
        )
    lines = (
        (number, " ".join(words).partition("%")[0].split() if "%" in "".join(words) else words)
        for number, words in lines
        if not words[0].startswith("%")
    )
    number, sizes = next(lines, (2, []))
    if len(sizes) != 2 + (layout == "coordinate") or not all(size.isdecimal() and len(size) < 20 for size in sizes):
        raise ValueError(f"row {number}: expected the sizes, got {' '.join(sizes)[:60]!r}.")
    (height, width, *count), mirrored = map(int, sizes), _MIRRORED[symmetry]
    if height != width and (count or mirrored):
        raise ValueError(f"a matrix must be square, but this one has {height} rows and {width} columns.")
    remark = f"a {symmetry} Matrix Market matrix of {height:,} × {width:,}"
    if not count:
        check_shape((height, width))
        values, _ = _numbers(((number, [word]) for number, words in lines for word in words), "VALUE")
        return Table(_dense(values[:, 0], height, width, mirrored), remarks=(remark,))

    check_graph_size(height, count[0] * (1 + abs(mirrored)))
    entries, numbers = _numbers(itertools.islice(lines, count[0]), "ROW COLUMN" + " VALUE" * (field != "pattern"))
    _check_count(count[0], len(entries) + sum(1 for _ in lines), "entries")
    ends, weight = (
        _ends(entries, height, numbers),
        entries[:, 2].copy() if field != "pattern" else np.ones(len(entries)),
    )
    check_amounts(weight, None, numbers)
    if mirrored:
        check_amounts(mirrored * weight, None, numbers)
        apart = ends[0] != ends[1]
        ends, weight = np.hstack([ends, ends[::-1, apart]]), np.append(weight, mirrored * weight[apart])
    remarks = remark, f"{len(weight):,} arcs{', each of weight 1' * (field == 'pattern')}"
    return Network(Graph(ends[0], ends[1], weight, n_nodes=height), Numerals(height), remarks)


def read_dimacs(text: str) -> Network | None:
    """None unless its first line that is no comment is `p NAME NODES ARCS`, and arcs follow."""
    lines = ((number, words) for number, words in _lines(text) if not words[0].startswith("c"))
    _, problem = next(lines, (0, []))
    if len(problem) != 4 or problem[0] != "p" or not all(size.isdecimal() and len(size) < 20 for size in problem[2:]):
        return None
    following = list(itertools.islice(lines, 1))
    if following and following[0][1][0] not in ("a", "n", "e"):
        return None
    nodes, count = map(int, problem[2:])
    check_graph_size(nodes, count)
    arcs = (
        (number, [*words[1:], "1"] if len(words) == 4 else words[1:] or words) if words[0] == "a" else (number, words)
        for number, words in itertools.chain(following, lines)
        if words[0] != "n"
    )
    entries, numbers = _numbers(itertools.islice(arcs, count), "a SOURCE TARGET WEIGHT [TRANSIT]")
    ends = _ends(entries, nodes, numbers)
    _check_count(count, len(entries) + sum(1 for _ in arcs), "arcs")
    check_amounts(entries[:, 2], entries[:, 3], numbers)
    graph = Graph(ends[0], ends[1], entries[:, 2], entries[:, 3], nodes)
    return Network(graph, Numerals(nodes), (f"a DIMACS graph of {nodes:,} nodes and {count:,} arcs",))
