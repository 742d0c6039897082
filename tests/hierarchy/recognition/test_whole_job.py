"""Lists, layers of one's own, more classes, and looking inside."""

import dataclasses

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage

import hierarchy
from tests.hierarchy.conftest import shapes, small

KEY = jax.random.key(0)


def names(classifier, images):
    return np.array(classifier.classes)[hierarchy.predict(classifier, images)]


def in_every_mode(image):
    picture, opaque = Image.fromarray(image), np.full_like(image, 255)
    arrays = [image / 255, image[..., None], image * np.uint16(257), np.dstack([image] * 3), np.dstack([image, opaque])]
    return [*arrays, Image.fromarray(image * np.uint16(257)), *map(picture.convert, ["L", "P", "RGB", "RGBA", "CMYK"])]


def test_a_list_of_any_sizes_and_modes_is_scored_like_each_array(classifiers):
    classifier, image = classifiers["recognizer"], shapes(1, 1, 70)[0][0, :, 5:]
    expected = hierarchy.score(classifier, jax.numpy.asarray(image))
    mixed = [*in_every_mode(image), shapes(2, 1, 45)[0][1]]
    scores = hierarchy.score(classifier, mixed)
    assert_allclose(scores[:-1], np.tile(expected, (11, 1)), atol=0.02)
    assert classifier.classes[scores[-1].argmax()] == "cross"
    for single in (image, Image.fromarray(image)):
        assert_allclose(hierarchy.score(classifier, single), expected, atol=0.02)


def test_new_sizes_compile_nothing(classifiers):
    hierarchy.score(classifiers["recognizer"], [np.eye(40), np.eye(50)])
    hierarchy.score(classifiers["recognizer"], np.eye(40))
    with jax.no_tracing():
        hierarchy.score(classifiers["recognizer"], [np.eye(41), np.eye(52, dtype=bool), np.zeros((9, 77, 3))])
        hierarchy.score(classifiers["recognizer"], np.eye(43))


@pytest.mark.parametrize(
    ("bad", "message"),
    [(255 * np.eye(9), "Divide 8-bit"), (np.eye(9, dtype=int), "uint8"), (np.zeros((0, 9)), "shape")],
)
def test_a_bad_image_in_a_list_is_refused(classifiers, bad, message):
    with pytest.raises((ValueError, TypeError), match=message):
        hierarchy.score(classifiers["recognizer"], [np.eye(20), bad])


@pytest.mark.slow
def test_fit_train_and_jit_take_lists(quick_compiles):
    labels = shapes(12, 0)[1]
    images = [in_every_mode(shapes(12, 0, 30 + 9 * index)[0][index])[index % 11] for index in range(12)]
    classifier = hierarchy.fit(KEY, images, labels, small("recognizer"))
    assert classifier.size == (96, 96) and not classifier.model.colour
    assert_array_equal(names(classifier, shapes(9, 1, 64)[0]), labels[:9])
    assert_array_equal(
        jax.jit(lambda c: hierarchy.predict(c, images))(classifier), hierarchy.predict(classifier, images)
    )
    assert np.isfinite(hierarchy.train(KEY, classifier, images, labels, steps=1, batch_size=4).losses).all()


def test_the_recognizers_features_are_nonnegative_and_stay_so(classifiers):
    classifier = classifiers["recognizer"]
    assert classifier.model.stages[1].filters.min() >= 0 and hierarchy.describe(classifier, np.eye(32)).min() >= 0
    assert hierarchy.constrain(jax.tree.map(lambda x: x - 0.5, classifier.model)).stages[1].filters.min() == 0


def test_whitening_and_connections_are_the_literal_sums():
    rng = np.random.default_rng(0)
    x, filters, whitening, connections = (
        rng.normal(size=s).astype("float32") for s in [(6, 6, 2), (5, 3, 3, 2), (18, 18), (5, 3)]
    )
    stage = hierarchy.Stage(filters, 0.0, 0.1, 1.0, 2, hierarchy.Cells(graded=True), 16 * whitening, connections)
    patches = np.lib.stride_tricks.sliding_window_view(np.pad(x, [(1, 1), (1, 1), (0, 0)]), (3, 3, 2)).reshape(6, 6, 18)
    simple, weights = np.maximum(patches @ whitening / 64 @ filters.reshape(5, 18).T - 0.1, 0), stage.pooling_weights(6)
    expected = np.tanh(np.einsum("iy,jx,yxk,kc->ijc", weights, weights, simple, connections))
    assert_allclose(stage.complex_cells(x), expected, atol=1e-5)


def test_blank_and_noisy_images_belong_to_no_class(classifiers):
    rng = np.random.default_rng(5)
    junk = [np.zeros((32, 32)), np.ones((32, 32)), np.full((32, 32), 0.37), rng.random((32, 32)), rng.random((50, 40))]
    assert jax.nn.softmax(hierarchy.score(classifiers["recognizer"], junk)).max() < 0.5
    assert np.median(jax.nn.softmax(hierarchy.score(classifiers["recognizer"], list(shapes(6, 1)[0]))).max(1)) > 0.9


@pytest.mark.slow
def test_a_class_of_blank_images_is_still_learned():
    images, labels = shapes(12, 0)
    images[labels == "frame"] = np.uint8([0, 10, 20, 30])[:, None, None]
    classifier = hierarchy.fit(KEY, images, labels, small("recognizer"))
    assert jax.nn.softmax(hierarchy.score(classifier, np.full((32, 32), 0.05)))[2] > 0.8


@pytest.mark.parametrize("graded", [False, True])
def test_a_threshold_from_data_makes_that_share_fire(graded):
    rng = np.random.default_rng(0)
    planes, filters = rng.random((20, 8, 8, 3), "float32"), rng.random((4, 3, 3, 3), "float32")
    stage = hierarchy.set_threshold(
        hierarchy.Stage(filters, 0.3, 0.0, 1.0, cells=hierarchy.Cells(graded=graded)), planes, 0.1
    )
    assert_allclose((stage.simple_cells(planes) > 0).mean((0, 1, 2) if graded else None), 0.1, atol=2e-3)
    with pytest.raises(ValueError, match="between 0 and 1"):
        hierarchy.set_threshold(stage, planes, 10)
    with pytest.raises(ValueError, match="cannot see planes"):
        hierarchy.set_threshold(stage, planes[..., :2])


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["recognizer", "paper"])
def test_fit_keeps_layers_of_ones_own_and_a_third_stage(classifiers, preset, quick_compiles):
    (images, labels), below = shapes(12, 0, 64), classifiers["templates"].model
    c2 = hierarchy.features(below, images)
    filters = hierarchy.sample_patches(KEY, c2, 10, 3).reshape(10, 3, 3, -1)
    model = below.then(hierarchy.set_threshold(hierarchy.Stage(filters / 20, 0.0, 0.0, 1.0), c2))
    classifier = hierarchy.fit(KEY, images, labels, small(preset), model=model)
    chex.assert_trees_all_equal(classifier.model, model)
    assert (names(classifier, shapes(12, 1, 64)[0]) == labels).mean() > 0.8
    assert hierarchy.draw_features(model).shape == (10, 80, 80)
    with pytest.raises(TypeError, match=r"classifier\.model"):
        hierarchy.fit(KEY, images, labels, model=classifier)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["recognizer", "templates"])
def test_a_stored_classifier_learns_a_new_class_and_keeps_the_old_ones(classifiers, kind, tmp_path, quick_compiles):
    hierarchy.save(tmp_path / "model", classifiers[kind])
    (images, labels), stripes = shapes(9, 1), [np.float32((np.indices((32, 32)).sum(0) + i) // 5 % 2) for i in range(6)]
    extended, estimate = hierarchy.extend(
        KEY, hierarchy.load(tmp_path / "model"), stripes[:4], ["diagonal"] * 4, small("recognizer")
    )
    assert extended.classes == ("cross", "diagonal", "disc", "frame") and estimate > 0.9
    chex.assert_trees_all_equal(extended.front_end, classifiers[kind].front_end)
    assert names(extended, [*images, *stripes[4:]]).tolist() == [*labels, "diagonal", "diagonal"]
    again = hierarchy.extend(KEY, extended, images[:2], labels[:2], small("recognizer")).classifier
    assert again.classes == extended.classes and names(again, [*images, stripes[5]]).tolist() == [*labels, "diagonal"]


def test_extend_says_why_it_cannot(classifiers):
    with pytest.raises(ValueError, match=r"model=classifier\.model"):
        hierarchy.extend(KEY, classifiers["tanh"], [np.eye(9)], ["new"])
    with pytest.raises(TypeError, match="same kind"):
        hierarchy.extend(KEY, classifiers["recognizer"], [np.eye(9)], [7])


@pytest.mark.slow
def test_tuning_curves_are_the_responses_to_moved_images(classifiers, quick_compiles):
    classifier, image = classifiers["recognizer"], np.float32(shapes(3, 0)[0][1] / 255)
    image[4:12, 18:28] = 1
    moved = {
        ("rotation", 90): np.rot90(image),
        ("shift", 0.125): ndimage.shift(image, (0, 4), order=1, mode="nearest"),
        ("brightness", 0.5): image / 2,
        ("scale", 2): ndimage.affine_transform(image, [0.5, 0.5], 7.75, order=1),
        ("stretch", 2): ndimage.affine_transform(image, [1, 0.5], (0, 7.75), order=1),
    }
    for (change, amount), expected in moved.items():
        tuning = hierarchy.tuning_curves(classifier, image, change, [amount])
        assert_allclose(tuning.responses[0], hierarchy.unit_responses(classifier, expected), atol=1e-3)
    images, labels = shapes(12, 0)
    best = np.array(classifier.units.owners)[hierarchy.unit_responses(classifier, images).argmax(1)]
    assert_array_equal(np.array(classifier.classes)[best], labels)
    with pytest.raises(ValueError, match="above 0"):
        hierarchy.tuning_curves(classifier, image, "scale", [0])


def test_a_feature_is_drawn_as_its_edges_in_their_places():
    dictionary = np.zeros((2, 5, 5, 4))
    dictionary[0, :, 1, 0] = dictionary[1, 4, :, 2] = 1  # an upright line on the left, and a level one at the bottom
    model = hierarchy.paper_model(dictionary)
    upright, level = hierarchy.draw_features(model) < 0.5
    assert set(np.nonzero(upright)[1]) == {15, 16} and upright[8:40, 15].all()
    assert set(np.nonzero(level)[0]) == {39, 40} and level[39, 8:40].all()
    with pytest.raises(TypeError, match="every stage is a Stage"):
        hierarchy.draw_features(dataclasses.replace(model, stages=(hierarchy.Retina(),)))
