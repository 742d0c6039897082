"""Benchmarks of the face detector, beside OpenCV's Haar cascade on the same photographs and from the same size."""

import functools
from collections.abc import Iterator

import jax
import numpy as np
import skimage.data
from PIL import Image

import hierarchy
from experiments import face_peers
from experiments.bench.cases import Case, timed
from experiments.bench.gradients import gradient_of
from experiments.bench.pictures import crops
from experiments.metrics import box_overlaps

_SURE_NEIGHBOURS = 15


def _photograph(height: int, width: int, copies: int) -> np.ndarray:
    """The astronaut, `copies` times down and across."""
    tiled = Image.fromarray(np.tile(skimage.data.astronaut(), (copies, copies, 1))).convert("L")
    return np.asarray(tiled.resize((width, height), Image.Resampling.BICUBIC))


def _haar(photo: np.ndarray, min_size: int) -> tuple[hierarchy.Detections, float]:
    return timed(face_peers.haar_cascade(min_size), photo)()


def _finds_their_faces(ours: hierarchy.Detections, theirs: hierarchy.Detections) -> bool:
    sure = theirs.boxes[theirs.scores >= _SURE_NEIGHBOURS]
    return len(sure) > 0 and all(box_overlaps(box, ours.boxes).max(initial=0) > 0.3 for box in sure)


def detection() -> Iterator[Case]:
    detector = hierarchy.face_detector()
    for height, width, copies, min_size in [
        (240, 260, 1, 28),
        (512, 512, 1, 28),
        (1500, 1700, 4, 28),
        (4000, 4400, 5, 100),
    ]:
        photo = _photograph(height, width, copies)
        detect = functools.partial(hierarchy.detect, detector, photo, "face", min_size=min_size)
        peers = {"OpenCV's Haar cascade": functools.partial(_haar, photo, min_size)}
        yield Case(f"detect faces, {height}×{width}, from {min_size} pixels", detect, (), peers, _finds_their_faces)
    windows, photo = (
        functools.partial(hierarchy.score_windows, label="face"),
        _photograph(512, 512, 1) / np.float32(255),
    )
    yield Case("score_windows, 512×512", windows, (detector, photo), {})
    yield Case("its gradient in the pixels", gradient_of(functools.partial(windows, detector)), (photo,), {})
    odds = functools.partial(hierarchy.log_odds, label="face")
    yield Case("log_odds of faces, 5000 of 36×36", odds, (detector, crops(5000, 36, 36)), {})
    yield Case("face_detector", hierarchy.face_detector, (), {})
    fit = functools.partial(hierarchy.fit_detector, jax.random.key(0), crops(50, 36, 36), crops(8, 300, 300), steps=100)
    yield Case("fit_detector, 100 steps", fit, (), {})
