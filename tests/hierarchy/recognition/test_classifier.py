import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import hierarchy
from tests.hierarchy.conftest import shapes, small

KEY = jax.random.key(0)


def truth(classifier, labels):
    return np.where(np.isin(labels, classifier.classes), labels, "other")


def test_classifiers_generalise_to_new_images_and_sizes(classifier):
    for side in (32, 80):
        images, labels = shapes(30, 1, side)
        right = np.array(classifier.classes)[hierarchy.predict(classifier, images)] == truth(classifier, labels)
        assert right.all()
    assert list(classifier.classes) == sorted(classifier.classes)
    assert hierarchy.score(classifier, images[0]).shape == (len(classifier.classes),)
    assert all(leaf.dtype == "float32" for leaf in jax.tree.leaves(classifier))


@pytest.mark.slow
@pytest.mark.parametrize("noise", [0.03, 0.12])
def test_pixel_noise_is_not_taken_for_edges(noise):
    images, labels = shapes(48, 0, 64)
    images = np.clip(images / 255 + np.random.default_rng(0).normal(0, noise, images.shape), 0, 1)
    classifier = hierarchy.fit(KEY, images[:18], labels[:18], small("paper"))
    assert_array_equal(np.array(classifier.classes)[hierarchy.predict(classifier, images[18:])], labels[18:])


@pytest.mark.slow
def test_a_long_batch_is_scored_like_a_short_one(classifiers):
    images = shapes(3, 1)[0]
    scores = hierarchy.score(classifiers["recognizer"], np.tile(images, (350, 1, 1)))
    assert_allclose(scores, np.tile(hierarchy.score(classifiers["recognizer"], images), (350, 1)), atol=1e-2)


@pytest.mark.slow
def test_colour_tells_equal_shapes_apart():
    images = shapes(12, 0)[0][..., None] * np.uint8([[1, 0, 0], [0, 0, 1]] * 6)[:, None, None]
    classifier = hierarchy.fit(KEY, images[:6], [5, 2] * 3, small("recognizer"))
    assert classifier.model.colour and classifier.classes == (2, 5)
    assert hierarchy.predict(classifier, images[6:]).tolist() == [1, 0] * 3
    with pytest.raises(ValueError, match="colour images"):
        hierarchy.score(classifier, images[..., 0])


@pytest.mark.slow
def test_mirror_images_stay_apart():
    left = np.tril(np.ones((32, 32), "float32"))[None] * np.linspace(0.5, 1, 6, dtype="float32")[:, None, None]
    images = np.stack([left, left[..., ::-1]], 1).reshape(12, 32, 32)
    classifier = hierarchy.fit(KEY, images, [0, 1] * 6, small("recognizer"))
    assert hierarchy.predict(classifier, np.roll(images, 1, 1)).tolist() == [0, 1] * 6


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["recognizer", "detector", "paper"])
def test_blank_training_images_give_finite_scores(preset):
    images = np.zeros((12, 32, 32), "uint8")
    assert np.isfinite(hierarchy.score(hierarchy.fit(KEY, images, np.arange(12) % 3, small(preset)), images)).all()


@pytest.mark.slow
def test_gradient_reaches_the_pixels_and_every_parameter(classifier, quick_compiles):
    gradient = jax.jit(jax.grad(lambda c, x: jax.nn.log_softmax(hierarchy.score(c, x) / 10)[:, 0].sum(), (0, 1)))
    images = shapes(3, 1, 40)[0] / np.float32(255)
    for leaf in jax.tree.leaves(gradient(classifier, images)):
        assert np.isfinite(leaf).all() and leaf.any()
    chex.assert_tree_all_finite(gradient(classifier, 0 * images))
    exact, _ = jax.jvp(lambda x: hierarchy.score(classifier, x), (images,), (images,))
    assert_allclose(exact, hierarchy.score(classifier, images), atol=1e-3)


@pytest.mark.slow
def test_smooth_mode_has_true_first_and_second_derivatives(classifier, x64, quick_compiles):
    point = jax.tree.map(lambda x: jnp.asarray(x, float), (hierarchy.smooth(classifier), shapes(1, 1, 20)[0][0] / 255))
    rng = np.random.default_rng(0)
    direction = jax.tree.map(lambda x: rng.normal(size=x.shape) * np.abs(x).mean(), point)

    def along(t):
        return hierarchy.score(*jax.tree.map(lambda x, d: x + t * d, point, direction))[0]

    value_and_slopes = jax.jit(lambda t: jax.jvp(jax.value_and_grad(along), (t,), (1.0,)))
    ((below, slope_below), _), ((_, slope), (_, curvature)), ((above, slope_above), _) = map(
        value_and_slopes, (-1e-7, 0.0, 1e-7)
    )
    assert_allclose([slope, curvature], [(above - below) / 2e-7, (slope_above - slope_below) / 2e-7], rtol=1e-4)


def test_smooth_mode_approaches_the_exact_one(dictionary):
    model, images = hierarchy.paper_model(dictionary), shapes(2, 0)[0]
    gaps = [
        np.abs(hierarchy.features(hierarchy.smooth(model, t), images) - hierarchy.features(model, images)).mean()
        for t in (1, 1e-4)
    ]
    assert gaps[1] < 1e-3 < gaps[0]


def test_training_lowers_the_loss_within_the_constraints(classifiers):
    images, labels = shapes(12, 2)
    start = classifiers["tanh"]
    trained, losses = hierarchy.train(
        KEY, start, images, np.where(labels == "cross", "disc", "other"), optax.adam(0.01), 25
    )
    assert losses[-1] < losses[0] / 3
    for before, stage in zip(start.model.stages, trained.model.stages, strict=True):
        assert_allclose((stage.filters**2).sum((1, 2, 3)), 1, rtol=1e-5)
        assert 0 <= stage.gamma < 1 and np.abs(stage.filters - before.filters).max() > 1e-3
    assert trained.model.stages[1].filters.min() >= 0


@pytest.mark.slow
def test_training_takes_optimisers_that_need_axes_or_two_copies(classifiers, quick_compiles):
    images, labels = shapes(6, 2)
    arguments = KEY, classifiers["tanh"], images, np.where(labels == "cross", "disc", "other")
    trained, losses = hierarchy.train(*arguments, optax.lookahead(optax.sm3(0.01), 3, 0.5), 15)
    assert losses[-1] < losses[0] / 2
    chex.assert_trees_all_equal_shapes(trained, classifiers["tanh"])


@pytest.mark.parametrize("optimizer", [optax.contrib.sophia(0.1), optax.contrib.dpsgd(0.1, 1.0, 1.0, 0)])
def test_optimisers_that_need_more_than_a_gradient_are_refused(optimizer):
    with pytest.raises(TypeError, match="optimizer cannot be used"):
        hierarchy.learn_dictionary(KEY, np.eye(2), 2, optimizer=optimizer)


@pytest.mark.slow
def test_preferred_images_belong_to_their_classes(classifiers):
    detector = classifiers["detector"]
    preferred = np.stack([hierarchy.preferred_image(KEY, detector, label, steps=40) for label in detector.classes])
    assert hierarchy.predict(detector, preferred).tolist() == [0, 1]


def exported(function, *arguments):
    program = jax.export.export(jax.jit(function), platforms=("cpu", "cuda", "tpu"))(*arguments)
    return jax.export.deserialize(program.serialize())


@pytest.mark.slow
def test_score_exports_for_every_platform(classifier, quick_compiles):
    images = shapes(2, 1)[0]
    scores = exported(hierarchy.score, classifier, images).call(classifier, images)
    assert_allclose(scores, hierarchy.score(classifier, images), atol=1e-3)


@pytest.mark.slow
def test_everything_that_can_be_jitted_exports(classifiers):
    def everything(key, classifier, images):
        layers = hierarchy.activations(
            hierarchy.smooth(classifier.model), hierarchy.equalise(hierarchy.resize(images, (40, 40)))
        )
        patches, filters = hierarchy.sample_patches(key, layers.c1, 20), classifier.model.stages[1].filters
        unit = hierarchy.fit_tanh_unit(patches, patches[:, 0] > 0.5)
        return (
            layers,
            hierarchy.features(hierarchy.paper_model(filters), hierarchy.to_grey(jnp.stack([images] * 3, -1))),
            hierarchy.encode(filters.reshape(-1, 100), patches),
            hierarchy.encode_convolutional(filters, layers.c1),
            hierarchy.learn_dictionary(key, patches, 3),
            hierarchy.learn_convolutional_dictionary(key, layers.c1, 2),
            hierarchy.nearest_template(patches, patches),
            hierarchy.rbf_units(patches, patches),
            hierarchy.tanh_unit(unit, patches),
            hierarchy.predict(classifier, images),
            hierarchy.train(key, classifier, images, ["disc", "other"], optax.adam(0.1)),
            hierarchy.saliency(classifier, images, "disc"),
            hierarchy.preferred_image(key, classifier, "disc"),
        )

    arguments = jax.random.PRNGKey(0), classifiers["detector"], shapes(2, 1)[0]
    program, traced = exported(everything, *arguments), jax.jit(everything).trace(*arguments)
    chex.assert_trees_all_equal_shapes_and_dtypes(program.out_tree.unflatten(program.out_avals), traced.out_info)
    # The program for a CPU calls kernels, which no other platform has.
    texts = [traced.lower(lowering_platforms=(name,)).as_text() for name in ("cpu", "cuda", "tpu")]
    assert ["custom_call @tropicortex_" in text for text in texts] == [True, False, False]
    assert "custom_call @tropicortex_" not in program.mlir_module()
