"""The face detector beside OpenCV's and dlib's on the MIT+CMU photographs, and the recipe that made it."""

import dataclasses
import functools
import time
from collections.abc import Callable

import numpy as np
from jax import Array

import hierarchy
from experiments import datasets, face_peers
from experiments.experiment import Input, Results
from experiments.metrics import box_precision
from experiments.progress import step, track
from experiments.reports import plots
from experiments.reports.boxes import annotate
from experiments.reports.pages import Block, Plot, Table
from experiments.studies.decoys import drawn_page, spoiled_faces

TITLE = "Finding faces in whole photographs"
DATA = Input("face_scenes", datasets.face_scenes)


@dataclasses.dataclass(frozen=True)
class Config:
    """With `retrain`, it learns a detector as the shipped one was learned, and measures that."""

    retrain: bool = False
    steps: int = 32_000
    decoys: int = 150
    min_size: int = 28
    threshold: float = 0.05


def _retrain(key: Array, data: datasets.FaceScenes, config: Config) -> hierarchy.Classifier:
    rng = np.random.default_rng(0)
    with step("Drawing decoys"):
        decoys = [x for _ in range(config.decoys) for x in (drawn_page(rng), spoiled_faces(rng, data.faces))]
    scenes = [np.rot90(scene, turns) for scene in data.scenes for turns in range(4)]
    return hierarchy.fit_detector(key, data.faces, scenes + decoys, "face", steps=config.steps, progress=track)


def _measure(name: str, find: face_peers.Finder, data: datasets.FaceScenes) -> Results:
    find(data.photographs[0])  # compiling is not timed
    start = time.perf_counter()
    found = [find(photo) for photo in track(data.photographs, f"Searching with {name}")]
    return {"seconds": time.perf_counter() - start, **box_precision(found, data.boxes)}


def run(key: Array, data: datasets.FaceScenes, config: Config) -> Results:
    detector = _retrain(key, data, config) if config.retrain else hierarchy.face_detector()
    by_default = functools.partial(hierarchy.detect, detector, label="face")
    ours = functools.partial(by_default, threshold=config.threshold, min_size=config.min_size)
    makers: dict[str, Callable[[], face_peers.Finder]] = {
        "tropicortex": lambda: ours,
        "tropicortex by default": lambda: by_default,
        "OpenCV's Haar cascade": face_peers.haar_cascade,
        f"Haar from {config.min_size} pixels": lambda: face_peers.haar_cascade(config.min_size),
        "dlib's HOG": face_peers.dlib_hog,
    }
    rows, missing = {}, []
    for name, make in makers.items():
        try:
            rows[name] = _measure(name, make(), data)
        except ImportError as error:
            missing.append(str(error.name))
    crowded = np.argsort([-len(boxes) for boxes in data.boxes], kind="stable")[:4]
    pictures = [np.asarray(annotate(data.photographs[i], by_default(data.photographs[i]))) / 255 for i in crowded]
    return {
        "photographs": len(data.photographs),
        "faces": sum(map(len, data.boxes)),
        "detectors": rows,
        "not_installed": sorted(set(missing)),
        "artefacts": {"detector": detector, "pictures": pictures},
    }


def summary(results: Results) -> str:
    rows = results["detectors"].items()
    return "; ".join(f"{name}: AP {row['average_precision']:.3f} in {row['seconds']:.2f} s" for name, row in rows)


def report(results: Results) -> list[Block]:
    detectors, missing = results["detectors"], results["not_installed"]
    rows = [
        [name, f"{row['average_precision']:.3f}", row["found"], row["false_alarms"], f"{row['seconds']:.2f}"]
        for name, row in detectors.items()
    ]
    return [
        f"Against the published boxes of {results['photographs']} photographs. Average precision is Pascal VOC's over "
        "all points, at an overlap of 0.3. The detector's settings were chosen on these photographs.",
        Table(["Detector", "Average precision", f"Found of {results['faces']}", "False alarms", "Seconds"], rows),
        *([f"Peers that are not installed: {', '.join(missing)}."] if missing else []),
        Plot(plots.precision_curves({name: row["curve"] for name, row in detectors.items()}), "Precision and recall."),
        Plot(plots.picture_rows({"": results["artefacts"]["pictures"]}, side=2.6), "The most crowded, by default."),
    ]
