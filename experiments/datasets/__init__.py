"""The data sets of the experiments: where they come from, and how they are read."""

from experiments.datasets.genes import gene_expression, gene_trees
from experiments.datasets.loaders import (
    SIZE,
    Data,
    FaceScenes,
    caltech,
    caltech101,
    cbcl,
    coil20,
    coil100,
    eth80,
    face_scenes,
    faces,
    orl,
)
from experiments.datasets.sources import CALTECH_SETS, SOURCES, locate

__all__ = [
    "CALTECH_SETS",
    "SIZE",
    "SOURCES",
    "Data",
    "FaceScenes",
    "caltech",
    "caltech101",
    "cbcl",
    "coil20",
    "coil100",
    "eth80",
    "face_scenes",
    "faces",
    "gene_expression",
    "gene_trees",
    "locate",
    "orl",
]
