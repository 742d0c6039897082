"""A camera's counts, which fill a small part of 16 bits, are as good as the same images at full range."""

import jax
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal

import hierarchy
from hierarchy.estimators import HierarchyFeatures
from tests.hierarchy.conftest import shapes, small

pytestmark = pytest.mark.slow


def counts(images, black=300, white=700):
    return np.round(black + np.asarray(images) / 255 * (white - black)).astype("uint16")


@pytest.mark.parametrize(("preset", "white"), [("recognizer", 700), ("detector", 700), ("paper", 1023)])
def test_fit(preset, white, tmp_path):
    (taught, labels), (new, right) = shapes(12, 0), shapes(30, 1)
    dim = counts(taught, white=white)
    dim[:, 0, 0] = 65535  # a hot pixel
    hierarchy.save(tmp_path / "model", hierarchy.fit(jax.random.key(0), dim, labels, small(preset)))
    ours, full = hierarchy.load(tmp_path / "model"), hierarchy.fit(jax.random.key(0), taught, labels, small(preset))
    found = hierarchy.predict(ours, counts(new, white=white)), hierarchy.predict(full, new)
    accuracy, at_full_range = ((np.array(full.classes)[x] == right).mean() for x in found)
    assert full.levels == (0, 1) and accuracy >= at_full_range - 1 / 30 and accuracy > 0.8
    if preset == "paper":
        liked = 65535 * hierarchy.preferred_image(jax.random.key(0), ours, labels[0], 2)
        assert 300 <= liked.min() < liked.max() <= white


def test_features_for_scikit_learn():
    images = shapes(12, 0)[0]
    ours, full = (HierarchyFeatures(8).fit_transform(x) for x in (counts(images), images))
    assert np.corrcoef(ours.reshape(-1, 8).mean(1), full.reshape(-1, 8).mean(1))[0, 1] > 0.9


def test_a_detector_stretches_whole_photographs():
    photo, crops = skimage.data.astronaut()[:256, 100:356, 1], 255 * skimage.data.lfw_subset()[:20]
    fitted = hierarchy.fit_detector(jax.random.key(0), counts(crops), [counts(skimage.data.camera())], steps=2)
    assert_allclose(np.array(fitted.levels) * 65535, [300, 700], atol=15)

    faces = hierarchy.face_detector()
    dim = hierarchy.Classifier(**vars(faces) | {"levels": (300 / 65535, 810 / 65535)})
    ours, right = hierarchy.detect(dim, counts(photo, 300, 810), "face"), hierarchy.detect(faces, photo, "face")
    assert len(right.boxes) == 1
    assert_array_equal(ours.boxes, right.boxes)
    odds = hierarchy.score_windows(dim, counts(photo, 300, 810), "face").log_odds
    assert_allclose(jax.nn.sigmoid(odds.max()), right.scores[0], atol=1e-3)
