"""The data sets of numbers, which come as NPZ files."""

import hashlib
import pathlib
import zipfile

import numpy as np

from experiments.datasets.loaders import Data
from experiments.datasets.sources import SOURCES, locate


def _arrays(name: str, path: pathlib.Path | None, rank: int) -> Data:
    path, source = locate(name, path), SOURCES[name]
    arrays = dict(np.load(path)) if zipfile.is_zipfile(path) else {}
    if not arrays or any(np.ndim(x) != rank for x in arrays.values()):
        raise ValueError(f"{path} does not hold {source.title}: expected an NPZ file of arrays with {rank} axes.")
    return Data(arrays, hashlib.sha256(path.read_bytes()).hexdigest(), f"{source.title}, from {source.credit}")


def gene_trees(path: pathlib.Path | None) -> Data:
    """For each ratio of depths, the distances between leaves as (2 species trees, gene trees, pairs of leaves)."""
    return _arrays("gene_trees", path, 3)


def gene_expression(path: pathlib.Path | None) -> Data:
    """A matrix of genes by tumours."""
    data = _arrays("gene_expression", path, 2)
    return data._replace(content=next(iter(data.content.values())))
