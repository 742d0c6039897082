"""Whole photographs, with a classifier from `fit`."""

import json

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierarchy
from tests.hierarchy.conftest import shapes, small
from tests.hierarchy.recognition.test_files import FIXTURES

KEY = jax.random.key(0)


@pytest.mark.slow
def test_detect_finds_figures_at_their_places_and_sizes():
    rng, (figures, labels) = np.random.default_rng(0), shapes(30, 0)
    edges = [np.roll(figure, rng.integers(12, 20, 2), (0, 1)) for figure in figures]
    near_misses = [np.roll(figure, rng.integers(-7, 8, 2), (0, 1)) for figure in figures[labels != "cross"]]
    images = np.concatenate([figures, edges, near_misses, rng.integers(20, 40, (10, 32, 32), "uint8")])
    is_cross = np.r_[labels == "cross", [False] * 60]
    detector = hierarchy.fit(KEY, images, is_cross, small("detector", examples=1500, views=300))
    scene = rng.integers(20, 40, (150, 230), "uint8")
    scene[10:42, 20:52] = shapes(2, 5)[0][1]
    scene[70:134, 150:214] = shapes(2, 6, 64)[0][1]
    scene[90:122, 30:62] = figures[0]
    boxes, scores = hierarchy.detect(detector, scene, True, threshold=0.97)
    assert (np.diff(scores) <= 0).all() and len(boxes) == 2
    assert_allclose(sorted((boxes[:, :2] + boxes[:, 2:] / 2).tolist()), [[36, 26], [182, 102]], atol=7)
    assert_allclose(np.sort(boxes[:, 2]), [32, 64], rtol=0.3)
    assert hierarchy.detect(detector, scene[:20], True).boxes.shape == (0, 4)


@pytest.mark.slow
def test_a_version_1_classifier_keeps_its_detections_and_has_their_gradient():
    classifier, figures = hierarchy.load(FIXTURES / "radial.safetensors"), shapes(6, 2, 48)[0]
    scene, released = np.block([[*figures[:3]], [*figures[3:]]]), json.loads((FIXTURES / "detections.json").read_text())
    found = hierarchy.detect(classifier, scene, "disc", threshold=0.3)
    assert_allclose(found.boxes, released["boxes"])
    assert_allclose(found.scores, released["scores"], atol=1e-3)

    def best(scene):
        boxes, odds = hierarchy.score_windows(classifier, scene, "disc", min_size=45)
        return odds.max(), boxes[odds.argmax()]

    (odds, box), gradient = jax.value_and_grad(best, has_aux=True)(scene / np.float32(255))
    found = hierarchy.detect(classifier, scene, "disc", threshold=0.3, min_size=45)
    assert_allclose([*box, jax.nn.sigmoid(odds)], [*found.boxes[0], found.scores[0]], atol=1e-3)
    left, top, side, _ = np.asarray(box, int)
    assert np.abs(gradient[top : top + side, left : left + side]).sum() > 0.8 * np.abs(gradient).sum() > 0
