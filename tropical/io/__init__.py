"""Reads matrices, batches, tables and graphs from files, as the commands do. `import tropical` does not load this."""

from tropical.io._contents import Batches, Matrix, Network, Table
from tropical.io._limits import MAX_DENSE_NODES
from tropical.io._options import Options
from tropical.io._read import read, read_batches, read_graph, read_matrix

__all__ = [
    "MAX_DENSE_NODES",
    "Batches",
    "Matrix",
    "Network",
    "Options",
    "Table",
    "read",
    "read_batches",
    "read_graph",
    "read_matrix",
]
