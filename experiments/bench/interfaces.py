"""Benchmarks of the other ways in: gradients, float64, the estimators and the command line."""

import functools
import os
import pathlib
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import skimage.data
from PIL import Image

import hierarchy
import tropical
from experiments.bench.cases import Case, against_plain_jax, timed, uniform
from experiments.bench.vision import crops
from experiments.papers.protocol import coil_dictionary
from hierarchy.estimators import HierarchyClassifier, HierarchyFeatures, NonnegativeSparseCoding
from tropical.estimators import MaxPlusPCA

_OF_A_MATRIX: dict[str, Any] = {
    "power 9": functools.partial(tropical.power, k=9),
    "star": tropical.star,
    "cycle_mean": tropical.cycle_mean,
    "eig": tropical.eig,
    "spectrum": tropical.spectrum,
    "cycle_time": tropical.cycle_time,
    "pca": tropical.pca,
}


def _gradient(function: Any) -> Any:
    def total(*arguments: Any) -> jax.Array:
        floats = [x for x in jax.tree.leaves(function(*arguments)) if jnp.issubdtype(x.dtype, jnp.floating)]
        return jnp.stack([jnp.where(jnp.isfinite(x), x, 0).sum() for x in floats]).sum()

    return jax.jit(jax.grad(total))


def gradients() -> Iterator[Case]:
    """The ratio is the share of a gradient's time that the value alone takes."""

    def beside_value(name: str, function: Any, *arguments: Any) -> Case:
        peers = {"the value alone": timed(jax.jit(function), *jax.device_put(arguments))}
        return Case(
            f"gradient of {name}", _gradient(function), arguments, peers, lambda ours, _: np.isfinite(ours).all()
        )

    for batch, n in [(200, 17), (1, 301)]:
        for name, function in (_OF_A_MATRIX | {"soft_matmul": lambda a: tropical.soft_matmul(a, a)}).items():
            yield beside_value(f"{name}, {batch} of n = {n}", function, -uniform(batch, n, n))
    source, target = np.random.default_rng(0).integers(0, 10_000, (2, 50_000))
    yield beside_value(
        "cycle_ratio, 50000 arcs", lambda w: tropical.cycle_ratio(tropical.Graph(source, target, w)), uniform(50_000)
    )
    yield beside_value("encode, 1000 patches", hierarchy.encode, coil_dictionary().reshape(100, -1), uniform(1000, 100))
    model = hierarchy.paper_model(coil_dictionary())
    yield beside_value("features, 64 images", functools.partial(hierarchy.features, model), crops(64) / np.float32(255))


def float64() -> Iterator[Case]:
    with jax.enable_x64(True):
        for batch, n in [(200, 17), (1, 301)]:
            for name, function in _OF_A_MATRIX.items():
                yield against_plain_jax(
                    f"float64 {name}, {batch} of n = {n}", function, -uniform(batch, n, n, dtype=float)
                )
        model = hierarchy.paper_model(coil_dictionary().astype(float))
        yield against_plain_jax("float64 features, 200 images", hierarchy.features, model, crops(200))


def estimators() -> Iterator[Case]:
    table, images, labels = uniform(5000, 100), crops(300), np.arange(300) % 3
    for estimator, x, use in (
        (MaxPlusPCA(), table, "transform"),
        (NonnegativeSparseCoding(50), table, "transform"),
        (HierarchyFeatures(), images, "transform"),
        (HierarchyClassifier("paper"), images, "predict"),
    ):
        name = f"{type(estimator).__name__}.{{}}, {'×'.join(map(str, x.shape))}"
        yield Case(name.format("fit"), functools.partial(estimator.fit, x, labels), (), {})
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
        for title, line in {
            "--help": "--help",
            "spectrum, CSV of n = 10": "spectrum 10.csv",
            "spectrum, CSV of n = 1000": "spectrum 1000.csv",
            "pca, CSV of 10000 × 100": "pca 10000.csv -o pca",
            "fit, 40 files": "fit few -o model",
            "predict, 1 file": "predict model many/0.png -o out.csv",
            "predict, 7200 files": "predict model many -o out.csv",
            "predict, 72000 files": f"predict model {'many ' * 10} -o out.csv",
            "features, 7200 files": "features model many -o out.npz",
            "features, 72000 files": f"features model {'many ' * 10} -o out.npz",
            "detect, 512×512": "detect model photo.png --label 0 -o found",
        }.items():
            yield Case(f"tropicortex {title}", functools.partial(_run, folder, *line.split()), (), {})
