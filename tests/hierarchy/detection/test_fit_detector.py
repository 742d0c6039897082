import chex
import jax
import numpy as np
import pytest
import skimage.data
from PIL import Image, ImageDraw

import hierarchy
from experiments.metrics import box_overlaps

KEY = jax.random.key(0)


def with_wagon(rng, ground, box):
    """A body on two wheels, twice as wide as high."""
    picture, (x, y, width, height) = Image.fromarray(ground), box
    pen = ImageDraw.Draw(picture)
    pen.rectangle(
        (x + 0.12 * width, y + 0.15 * height, x + 0.88 * width, y + 0.6 * height), int(rng.integers(170, 255))
    )
    for left in (0.2, 0.62):
        pen.ellipse(
            (x + left * width, y + 0.5 * height, x + (left + 0.18) * width, y + 0.86 * height), int(rng.integers(40))
        )
    return np.asarray(picture)


def wagons(count):
    rng, ground = np.random.default_rng(0), skimage.data.gravel()
    places = rng.integers([0, 0, 24], [400, 400, 50], (count, 3))
    return [with_wagon(rng, ground[y : y + side, x : x + 2 * side], (0, 0, 2 * side, side)) for y, x, side in places]


@pytest.mark.slow
def test_the_command_learns_a_wide_object_from_two_folders(command, tmp_path):
    backgrounds = [skimage.data.gravel(), skimage.data.coffee(), skimage.data.brick(), skimage.data.coins()[:9, :300]]
    for name, images in {"wagon": wagons(40), "scenes": backgrounds}.items():
        (tmp_path / name).mkdir()
        for index, image in enumerate(images):
            Image.fromarray(image).save(tmp_path / name / f"{index}.png")
    assert "among both" in command("fit-detector", tmp_path / "wagon", tmp_path, "-o", tmp_path / "m", fails=True)
    command("fit-detector", tmp_path / "wagon", tmp_path / "scenes", "-o", tmp_path / "m", "--steps", 400)
    detector, scene, truth = (
        hierarchy.load(tmp_path / "m"),
        skimage.data.grass(),
        np.array([[30, 40, 70, 35], [250, 300, 180, 90]]),
    )
    assert detector.classes == ("wagon", "other") and detector.size == (24, 44)
    for box in truth:
        scene = with_wagon(np.random.default_rng(1), scene, box)
    boxes, _ = hierarchy.detect(detector, scene, "wagon")
    assert len(boxes) == 2 and all(box_overlaps(box, boxes).max() > 0.5 for box in truth)


@pytest.mark.slow
def test_the_same_key_gives_the_same_detector():
    first, second = (hierarchy.fit_detector(KEY, wagons(3), [skimage.data.brick()], steps=10) for _ in range(2))
    chex.assert_trees_all_equal(first, second)
    chex.assert_tree_all_finite(first)


@pytest.mark.parametrize(
    ("crops", "backgrounds", "label", "message"),
    [
        ([], [np.eye(9)], "a", "crops holds no images"),
        ("crops/", [np.eye(9)], "a", "crops must be images"),
        ([np.eye(9)], np.eye(9), "a", r"backgrounds\[0\] is no image"),
        ([np.eye(9), 255 * np.eye(9)], [np.eye(9)], "a", r"crops\[1\].*Divide"),
        ([np.eye(9)], [np.eye(9)], "other", "label must be"),
    ],
)
def test_mistakes_name_their_cause(crops, backgrounds, label, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hierarchy.fit_detector(KEY, crops, backgrounds, label)
