"""The shipped detector, in `detect` and in `score_windows`."""

import dataclasses
import pathlib

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy.special import expit

import hierarchy
from experiments.metrics import box_overlaps
from hierarchy._detection.overlaps import suppress_overlaps

FACE = np.array([168.0, 64, 114, 118])  # the astronaut's, model-labelled


@pytest.fixture(scope="module")
def detector():
    return hierarchy.face_detector()


def portrait():
    return np.asarray(Image.fromarray(skimage.data.astronaut()[:260, 100:380]).convert("L").reduce(3)) / np.float32(255)


def test_the_detector_is_small_and_finds_a_face_in_any_kind_of_image(detector):
    assert (pathlib.Path(hierarchy.__file__).parent / "_detection/faces.safetensors").stat().st_size < 1_000_000
    colour = skimage.data.astronaut()
    grey = np.asarray(Image.fromarray(colour).convert("L"))
    for image in (
        colour,
        grey,
        grey.astype("uint16") * 257,
        colour / 255,
        jnp.asarray(grey),
        grey // 4,
        np.asfortranarray(grey),
    ):
        boxes, scores = hierarchy.detect(detector, image, "face")
        assert len(boxes) == 1 and box_overlaps(FACE, boxes)[0] > 0.6 and scores[0] > 0.9


def test_photographs_without_faces_give_no_boxes(detector):
    for image in (
        skimage.data.brick(),
        skimage.data.text(),
        skimage.data.coffee(),
        np.zeros((300, 200)),
        np.ones((5, 900)),
    ):
        boxes, scores = hierarchy.detect(detector, image, "face")
        assert boxes.shape == (0, 4) and scores.shape == (0,)


def test_a_crowd_is_found_at_any_size_without_compiling_again(detector):
    jax.clear_caches()
    events = []
    jax.monitoring.register_event_duration_secs_listener(listen := lambda name, *_, **__: events.append(name))
    hierarchy.detect(detector, np.zeros((40, 40)), "face")
    compiled = sum("backend_compile" in name for name in events)
    for rows, columns, side in [(1, 1, 61), (3, 7, 90), (9, 2, 75), (1, 2, 700)]:
        tile = np.asarray(Image.fromarray(skimage.data.astronaut()[20:230, 120:330]).resize((side, side)))
        boxes, _ = hierarchy.detect(detector, np.tile(tile, (rows, columns, 1)), "face", min_size=28, threshold=0.9)
        assert sorted(((boxes[:, 1::-1] + boxes[:, :1:-1] / 2) // side).tolist()) == list(
            map(list, np.ndindex(rows, columns))
        )
    jax.monitoring.unregister_event_duration_listener(listen)
    assert sum("backend_compile" in name for name in events) == compiled > 0


@pytest.mark.parametrize(
    ("shape", "min_size"), [((87, 93), None), pytest.param((301, 533), 23.5, marks=pytest.mark.slow)]
)
def test_detect_reports_the_scores_of_score_windows(detector, shape, min_size):
    image = np.asarray(Image.fromarray(portrait()).resize(shape[::-1], Image.Resampling.BILINEAR))
    boxes, odds = jax.device_get(hierarchy.score_windows(detector, image, "face", min_size=min_size))
    found = hierarchy.detect(detector, image, "face", threshold=1e-6, min_size=min_size)
    rows = np.abs(found.boxes[:, None] - boxes[None]).max(2).argmin(1)
    assert_allclose(found.boxes, boxes[rows], atol=1e-3)
    assert_allclose(found.scores, expit(odds[rows].astype(float)), rtol=2e-3)
    passing = np.flatnonzero(expit(odds) >= 1e-6)
    assert len(rows) > 2 and rows.tolist() == passing[suppress_overlaps(boxes[passing], odds[passing], 0.22)].tolist()


@pytest.mark.slow
def test_a_window_sees_only_its_surroundings_and_scores_like_its_crop(detector):
    image = np.asarray(hierarchy.to_grey(skimage.data.astronaut()))[:330, 50:400]
    boxes, odds = hierarchy.score_windows(detector, image, "face")
    slope = jax.jit(jax.grad(lambda x, index: hierarchy.score_windows(detector, x, "face").log_odds[index]))
    for index in [int(odds.argmax()), *range(0, len(boxes), len(boxes) // 30)]:
        (left, top, width, height), gradient = np.asarray(boxes[index]), np.abs(slope(image, index))
        y, x = np.indices(image.shape)
        outside = (np.abs(x - left - width / 2) > 0.75 * width) | (np.abs(y - top - height / 2) > 0.75 * height)
        assert gradient[outside].sum() < 0.01 * gradient.sum()
    corners = np.asarray(boxes[(boxes[:, 2:] == 32).all(1)][::20, :2], int)
    crops = np.array([image[y : y + 32, x : x + 32] for x, y in corners])
    assert (
        np.corrcoef(hierarchy.log_odds(detector, crops, "face"), odds[(boxes[:, 2:] == 32).all(1)][::20])[0, 1] > 0.97
    )


@pytest.mark.slow
def test_windows_compose_with_jit_vmap_and_export(detector, quick_compiles):
    images = np.stack([portrait(), portrait()[:, ::-1], 255 * portrait()])
    odds = jax.jit(jax.vmap(lambda x: hierarchy.score_windows(detector, x, "face").log_odds))(images)
    assert np.isnan(odds[2]).all()
    assert_allclose(
        hierarchy.score_windows(detector, np.stack([images[:2]] * 3, -1), "other").log_odds, -odds[:2], atol=1e-3
    )
    function = jax.jit(lambda detector, x: hierarchy.score_windows(detector, x, "face"))
    program = jax.export.export(function, platforms=("cpu", "cuda", "tpu"))(detector, images[0])
    assert_allclose(jax.export.deserialize(program.serialize()).call(detector, images[0]).log_odds, odds[0], atol=1e-3)
    assert hierarchy.score_windows(detector, images[:2, :9], "face").log_odds.shape == (2, 0)


@pytest.mark.slow
def test_gradients_of_windows_match_finite_differences(detector, x64, quick_compiles):
    point = jax.tree.map(lambda x: jnp.asarray(x, float), (detector, portrait()[10:70, 10:75]))
    total = jax.jit(lambda point: jax.nn.logsumexp(hierarchy.score_windows(*point, "face").log_odds / 5))
    (leaves, structure), rng = jax.tree.flatten(point), np.random.default_rng(0)
    for index, gradient in enumerate(jax.tree.leaves(jax.grad(total)(point))):
        direction = rng.normal(size=gradient.shape)
        below, above = (
            total(structure.unflatten([x + step * direction if i == index else x for i, x in enumerate(leaves)]))
            for step in (-1e-8, 1e-8)
        )
        assert gradient.any()
        assert_allclose((gradient * direction).sum(), (above - below) / 2e-8, rtol=1e-3, atol=1e-6)


def test_mistakes_name_their_cause(detector):
    image = portrait()
    for call, error, message in [
        (lambda: hierarchy.detect(detector, np.stack([image] * 2), "face"), ValueError, "one image"),
        (lambda: hierarchy.detect(detector, np.stack([image] * 4, -1), "face"), ValueError, "transparency"),
        (lambda: hierarchy.detect(detector, 255 * image, "face"), ValueError, "Divide"),
        (lambda: hierarchy.detect(detector, image, "other"), ValueError, "finds 'face'"),
        (lambda: hierarchy.detect(detector, image, "face", min_size=0.2), ValueError, "in pixels"),
        (lambda: jax.jit(lambda x: hierarchy.detect(detector, x, "face"))(image), TypeError, "use score_windows"),
        (
            lambda: jax.jit(lambda n: hierarchy.score_windows(detector, image, "face", min_size=n))(30),
            TypeError,
            "static",
        ),
    ]:
        with pytest.raises(error, match=message):
            call()
    for field in ("bias", "offset"):
        broken = dataclasses.replace(detector, units=detector.units._replace(**{field: jnp.float32(np.nan)}))
        with pytest.raises(ValueError, match="NaN"):
            hierarchy.detect(broken, image, "face")


def test_a_saved_detector_is_the_same(detector, tmp_path):
    hierarchy.save(tmp_path / "faces", detector)
    chex.assert_trees_all_equal(hierarchy.load(tmp_path / "faces"), detector)
    assert_array_equal(hierarchy.constrain(detector).model.stages[2].filters, detector.model.stages[2].filters)
