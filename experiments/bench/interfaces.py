"""Benchmarks of the estimators and of the command line."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import skimage.data
from PIL import Image

from experiments.bench.cases import Case, uniform
from experiments.bench.pictures import crops
from hierarchy.estimators import HierarchyClassifier, HierarchyFeatures, NonnegativeSparseCoding
from tropical.estimators import (
    FermatWeberClassifier,
    MaxPlusFactorisation,
    MaxPlusPCA,
    MaxPlusRegression,
    TropicalKernelDensity,
    TropicalKMeans,
)


def estimators() -> Iterator[Case]:
    table, images = uniform(5000, 100), crops(300)
    for estimator, x, use in (
        (MaxPlusPCA(), table, "transform"),
        (MaxPlusFactorisation(), table, "transform"),
        (MaxPlusRegression(), table, "predict"),
        (TropicalKMeans(), table, "predict"),
        (FermatWeberClassifier(), table, "predict"),
        (TropicalKernelDensity(), table, "score_samples"),
        (NonnegativeSparseCoding(50), table, "transform"),
        (HierarchyFeatures(), images, "transform"),
        (HierarchyClassifier("paper"), images, "predict"),
    ):
        name = f"{type(estimator).__name__}.{{}}, {'×'.join(map(str, x.shape))}"
        yield Case(name.format("fit"), functools.partial(estimator.fit, x, np.arange(len(x)) % 3), (), {})
        yield Case(name.format(use), functools.partial(getattr(estimator, use), x), (), {})


class Finished(NamedTuple):
    peak_bytes: int


def _run(folder: pathlib.Path, *arguments: str) -> Finished:
    # In a process of its own, since a child's peak starts at the size of its parent.
    watcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-c", watcher, sys.executable, "-m", "experiments", *arguments]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(folder / "compiled")}
    finished = subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
    return Finished(int(finished.stdout) * (1 if sys.platform == "darwin" else 1024))


def commands() -> Iterator[Case]:
    """Whole commands, start-up and decoding included. The first run has no compiled programs to reuse."""
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        for index, image in enumerate(crops(7200)):
            for place in [folder / "many", *[folder / "few" / str(index % 4)] * (index < 40)]:
                place.mkdir(parents=True, exist_ok=True)
                Image.fromarray(image).save(place / f"{index}.png")
        Image.fromarray(skimage.data.astronaut()).save(folder / "photo.png")
        for shape in ((10, 10), (1000, 1000), (10_000, 100)):
            np.savetxt(folder / f"{shape[0]}.csv", uniform(*shape), "%.6f", ",")
        for count in (12_000, 120_000):
            np.save(folder / f"{count}.npy", uniform(count, 32, 32, dtype=np.float64))
        arcs = np.random.default_rng(0).integers(1, 200_000, (1_000_000, 3))
        np.savetxt(folder / "arcs.csv", arcs, "%d", ",", header="source,target,weight", comments="")
        for title, line in {
            "--help": "--help",
            "spectrum, CSV of n = 10": "spectrum 10.csv",
            "spectrum, CSV of n = 1000": "spectrum 1000.csv",
            "spectrum, an edge list of a million arcs": "spectrum arcs.csv",
            "schedule, an edge list of a million arcs": "schedule arcs.csv -o schedule",
            "spectrum --means, 12000 of n = 32": "spectrum 12000.npy --means -o out.csv",
            "spectrum --means, 120000 of n = 32": "spectrum 120000.npy --means -o out.csv",
            "spectrum to NPZ, 120000 of n = 32": "spectrum 120000.npy -o out.npz",
            "pca, CSV of 10000 × 100": "pca 10000.csv -o pca",
            "pca --levels 4, CSV of 10000 × 100": "pca 10000.csv --levels 4 -o pca",
            "fit, 40 files": "fit few -o model",
            "predict, 1 file": "predict model many/0.png -o out.csv",
            "predict, 7200 files": "predict model many -o out.csv",
            "predict, 72000 files": f"predict model {'many ' * 10} -o out.csv",
            "features, 7200 files": "features model many -o out.npz",
            "features, 72000 files": f"features model {'many ' * 10} -o out.npz",
            "detect faces, 512×512": "detect faces photo.png -o found",
        }.items():
            yield Case(f"tropicortex {title}", functools.partial(_run, folder, *line.split()), (), {})
