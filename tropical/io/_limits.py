"""How much is read at once. Within these limits, the commands fit in 4 GiB."""

import math

MAX_DENSE_NODES, MAX_NUMBERS = 10_000, 100_000_000
MAX_NODES, MAX_ARCS = 10_000_000, 25_000_000
MAX_TEXT_BYTES, MAX_ROWS = 2**28, 5_000_000


def check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) < 2 or min(shape) <= 0:
        raise ValueError(f"expected a matrix or a batch of matrices, but the array has shape {shape}.")
    if shape[-1] > MAX_DENSE_NODES or math.prod(shape) > MAX_NUMBERS:
        raise ValueError(
            f"shape {shape} is above the limit of {MAX_DENSE_NODES:,} columns and {MAX_NUMBERS:,} numbers."
        )


def check_graph_size(nodes: int, arcs: int) -> None:
    if not 0 < nodes <= MAX_NODES or arcs > MAX_ARCS:
        raise ValueError(
            f"{nodes:,} nodes and {arcs:,} arcs are outside the limits of 1 to {MAX_NODES:,} and {MAX_ARCS:,}."
        )


def check_text_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise ValueError(f"it is above the limit of {MAX_TEXT_BYTES:,} bytes of text. Save it as NPY.")


def check_table_size(rows: int, cells: int) -> None:
    """Labels and titles may come on top of the numbers."""
    if rows > MAX_ROWS or cells > 1.01 * MAX_NUMBERS:
        raise ValueError(f"it is above the limit of {MAX_ROWS:,} rows and {MAX_NUMBERS:,} numbers for a table.")
