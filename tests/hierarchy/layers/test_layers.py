import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import correlate
from scipy.stats import rankdata

import hierarchy
import tropical
from hierarchy._common.resampling import resampling
from tests.hierarchy.conftest import shapes


def literal_stage(x, stage, first):
    """Eq. 1 to 4 as printed, one cell at a time."""
    filters, gamma, theta, sigma = (np.asarray(leaf, float) for leaf in jax.tree.leaves(stage))
    mode = "nearest" if first else "constant"
    q = np.stack([sum(correlate(x[..., c], w[..., c], mode=mode) for c in range(x.shape[2])) for w in filters], -1)
    q = np.abs(q) if first else q
    largest = q.max(-1, keepdims=True)
    with np.errstate(invalid="ignore"):
        r = np.where((largest == 0) | (q / largest < gamma), 0, (q - largest * gamma) / (1 - gamma))
    s = (r - theta >= 0).astype(float)
    c = np.zeros((-(-s.shape[0] // stage.stride), -(-s.shape[1] // stage.stride), s.shape[2]))
    for i, j in np.ndindex(c.shape[:2]):
        y, x = np.indices((s.shape[0] + 60, s.shape[1] + 60)) - 30 - (stage.stride - 1) / 2
        g = np.exp(-((y - i * stage.stride) ** 2 + (x - j * stage.stride) ** 2) / (2 * sigma**2))
        c[i, j] = np.tanh(np.tensordot(g[30:-30, 30:-30] / np.linalg.norm(g), s, 2))
    return s, c


def photo(height, width):
    return skimage.data.camera()[100 : 100 + 2 * height : 2, 180 : 180 + 2 * width : 2]


@pytest.mark.parametrize(
    ("size", "settings"),
    [
        ((64, 64), {}),
        ((112, 92), {"gabor_size": 7}),
        ((65, 63), {"gamma2": 0.5, "sigma1": 3}),
        ((19, 19), {}),
        ((1, 2), {"gabor_size": 5}),
    ],
)
def test_layers_are_the_literal_equations(size, settings, dictionary, implementation, x64):
    model, image = hierarchy.paper_model(dictionary.astype(float), **settings), photo(*size) / 255
    s1, c1 = literal_stage(3 * image[..., None], model.stages[0], first=True)
    s2, c2 = literal_stage(c1, model.stages[1], first=False)
    found = hierarchy.activations(model, image, implementation=implementation)
    for ours, literal in zip((found.s1, found.c1, found.s2, found.c2), (s1, c1, s2, c2), strict=True):
        assert_allclose(ours, literal, atol=1e-12, strict=True)
    assert_array_equal(hierarchy.features(model, image, implementation=implementation), found.c2)
    assert size == (1, 2) or 0 < s2.mean() < 1


@pytest.mark.parametrize("settings", [{}, {"theta1": 0, "theta2": 0}, {"sigma1": 0.01, "sigma2": 9}])
def test_kernel_matches_the_definition_in_float32(settings, dictionary):
    model, images = hierarchy.paper_model(dictionary, **settings), np.stack([photo(45, 150), photo(45, 150)[::-1]])
    assert_allclose(
        hierarchy.features(model, images), hierarchy.features(model, images, implementation="xla"), atol=1e-5
    )


def test_gabor_filters_are_odd_and_of_unit_norm():
    filters = np.asarray(hierarchy.gabor_filters(5))[..., 0]
    assert_allclose(np.linalg.norm(filters, axis=(1, 2)), 1, rtol=1e-6)
    assert_allclose(filters[:, ::-1, ::-1], -filters, atol=1e-7)
    step = np.tile(np.arange(32) > 15, (32, 1))
    assert hierarchy.features(hierarchy.paper_model(), step).sum((0, 1)).argmax() == 0
    assert (hierarchy.features(hierarchy.paper_model(), np.ones((32, 32))) == 0).all()  # the border draws no frame


def test_dtypes_and_batch_sizes_give_the_same_features(dictionary):
    model, images = hierarchy.paper_model(dictionary), np.random.default_rng(0).integers(0, 256, (257, 19, 19), "uint8")
    whole = hierarchy.features(model, images)
    assert_array_equal(hierarchy.features(model, images / np.float32(255)), whole)
    assert_array_equal(hierarchy.features(model, images.astype("uint16") * 257), whole)
    assert hierarchy.features(model, images[:0]).shape == (0, 3, 3, 7)
    for size in (256, 7, 1):
        padded = np.resize(images, (-(-257 // size), size, 19, 19))
        hierarchy.features(model, padded[0])
        with jax.no_tracing():
            assert_array_equal(np.concatenate([hierarchy.features(model, batch) for batch in padded])[:257], whole)


def test_a_parameter_search_is_a_vmap(dictionary):
    images, settings = np.stack([photo(32, 32), photo(32, 32).T]), jnp.array([[0.5, 1.0, 1.2], [0.9, 2.0, 1.7]])

    def run(setting):
        return hierarchy.features(
            hierarchy.paper_model(dictionary, gamma1=setting[0], sigma1=setting[1], theta2=setting[2]), images
        )

    assert_allclose(jax.vmap(run)(settings), [run(setting) for setting in settings], atol=1e-6)


def test_failure_under_jit_is_nan(dictionary, implementation):
    images = np.stack([photo(16, 16), photo(16, 16)]) / np.float32(255)
    images[0, 3, 3] = np.nan

    @jax.jit
    def run(images, gamma):
        return hierarchy.features(
            hierarchy.paper_model(dictionary, gamma1=gamma), images, implementation=implementation
        )

    assert np.isnan(run(images, 0.9)[0]).all() and np.isfinite(run(images, 0.9)[1]).all()
    assert np.isnan(run(images, 1.0)).all()


@pytest.mark.slow
@pytest.mark.slow
def test_pooling_learned_on_a_whole_map_is_a_stage_that_files_and_fit_take(tmp_path):
    images, labels = shapes(300, 0)
    first = hierarchy.paper_model()
    cells = np.asarray(hierarchy.features(first, images))
    stack = tropical.learn_pooling(cells.reshape(300, -1), 2)
    hierarchy.save(tmp_path / "model", first.then(hierarchy.feature_pooling(stack, cells.shape[1:])))
    model = hierarchy.load(tmp_path / "model")
    pooled = hierarchy.features(model, images)
    assert_allclose(pooled[:, 0, 0], tropical.project(stack, cells.reshape(300, -1)), atol=1e-6)
    assert pooled.shape[1:] == (1, 1, stack[1].count) and stack[1].count < stack[0].count < cells[0].size
    preset = hierarchy.Preset(units="templates", level_share=0.0, sides=(32,))
    classifier = hierarchy.fit(jax.random.key(0), images[:60], labels[:60], preset, model=model)
    nearest = hierarchy.nearest_template(pooled[:60, 0, 0], pooled[60:, 0, 0])
    assert_array_equal(np.array(classifier.classes)[hierarchy.predict(classifier, images[60:])], labels[nearest])
    with pytest.raises(ValueError, match="one size of image"):
        hierarchy.fit(jax.random.key(0), images[:60], labels[:60], model=model)


def test_feature_pooling_is_the_max_plus_projection(dictionary):
    model, image = hierarchy.paper_model(dictionary), photo(64, 64)
    found = tropical.pca(np.random.default_rng(1).random((7, 7)), 1)
    c2, deeper = hierarchy.features(model, image), model.then(hierarchy.feature_pooling(found))
    pooled = hierarchy.activations(deeper, image).complex[2]
    assert_allclose(pooled[..., :1], tropical.project(found, c2), atol=1e-6)
    assert_array_equal(pooled[..., 1:], np.asarray(c2)[..., np.isinf(found.vectors[0])])
    third = hierarchy.Stage(jnp.full((2, 3, 3, pooled.shape[-1]), 0.2), 0.0, 1.0, 1.0)
    gradient = jax.grad(lambda model: hierarchy.features(model, image).sum())(deeper.then(third))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient)) and gradient.stages[2].offsets.any()


def test_patches_come_from_everywhere():
    planes = np.arange(2 * 6 * 7 * 3, dtype="float32").reshape(2, 6, 7, 3)
    windows = {planes[n, y : y + 5, x : x + 5].tobytes() for n, y, x in np.ndindex(2, 2, 3)}
    assert {
        np.asarray(patch).tobytes() for patch in np.asarray(hierarchy.sample_patches(jax.random.key(0), planes, 300))
    } == windows


def test_equalisation_gives_midranks_inside_the_mask():
    image, mask = photo(20, 30), np.indices((20, 30)).sum(0) < 30
    assert_allclose(hierarchy.equalise(image).ravel(), (rankdata(image) - 0.5) / image.size, atol=1e-5)
    masked = np.asarray(hierarchy.equalise(image, mask))
    assert_allclose(masked[mask], (rankdata(image[mask]) - 0.5) / mask.sum(), atol=1e-5)
    assert (masked[~mask] == 0).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: hierarchy.features(m, np.zeros((8, 8, 3))), "grey images.*to_grey"),
        (lambda m: hierarchy.features(m, np.zeros((8, 8, 1))), "channel axis"),
        (lambda m: hierarchy.features(m, np.zeros(8)), "height, width"),
        (lambda m: hierarchy.features(m, np.zeros((0, 8))), "at least one pixel"),
        (lambda m: hierarchy.features(m, np.full((8, 8), 200.0)), "Divide 8-bit levels"),
        (lambda m: hierarchy.features(m, jnp.full((8, 8), np.nan)), r"must lie in \[0, 1\]"),
        (lambda m: hierarchy.features(m, np.zeros((8, 8), int)), "uint8"),
        (lambda m: hierarchy.features(m, [np.zeros((8, 8)), np.zeros((9, 9))]), "one size"),
        (lambda m: hierarchy.features(m, [np.zeros((8, 8), "uint8"), np.zeros((8, 8), "uint16")]), "one dtype"),
        (lambda m: hierarchy.features(np.zeros((8, 8)), m), "Expected a Model"),
        (lambda m: hierarchy.paper_model(np.zeros((3, 5, 5))), r"\(K, 5, 5, 4\)"),
        (lambda m: hierarchy.paper_model(gamma1=1), "below 1"),
        (lambda m: hierarchy.paper_model(sigma1=0), "above 0"),
        (lambda m: hierarchy.paper_model(gabor_size=4), "odd"),
        (lambda m: hierarchy.sample_patches(jax.random.key(0), np.zeros((4, 4, 4)), 1), "no 5×5 patch"),
        (lambda m: hierarchy.encode(np.eye(2), [[1, np.nan]]), r"entry \(0, 1\)"),
        (lambda m: hierarchy.encode(np.eye(2), np.eye(3)), "Flatten filters"),
        (lambda m: hierarchy.encode(np.eye(2), np.eye(2), -1), "sparsity"),
        (lambda m: hierarchy.learn_dictionary(jax.random.key(0), np.eye(2), optimizer="adam"), "optax"),
        (lambda m: hierarchy.learn_dictionary(jax.random.key(0), np.eye(2), 3, initial=np.eye(2)), r"\(3, 2\)"),
        (lambda m: hierarchy.learn_dictionary_online(jax.random.key(0), []), "empty"),
        (lambda m: hierarchy.fit(jax.random.key(0), np.zeros((2, 8, 8)), [1, 1]), "two classes"),
        (lambda m: hierarchy.fit(jax.random.key(0), np.zeros((2, 8, 8)), [1]), "one entry for each"),
        (lambda m: hierarchy.fit(jax.random.key(0), np.zeros((2, 64)), [0, 1]), "n, height, width"),
        (lambda m: hierarchy.fit(jax.random.key(0), np.zeros((2, 8, 8)), [0, 1], "best"), "'recognizer'"),
        (lambda m: hierarchy.score(m, np.zeros((8, 8))), "Expected a Classifier"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(hierarchy.paper_model())


def test_pixels_a_little_out_of_range_are_accepted():
    assert np.isfinite(hierarchy.features(hierarchy.paper_model(), np.linspace(-0.2, 1.2, 64).reshape(8, 8))).all()


@pytest.mark.slow
def test_long_batches_are_preprocessed_like_single_images():
    images = np.random.default_rng(0).integers(0, 256, (70, 64, 70), "uint8")
    expected = (rankdata(images.reshape(70, -1), axis=1) - 0.5).reshape(images.shape) / images[0].size
    assert_allclose(hierarchy.equalise(images), expected, atol=1e-5)
    assert_allclose(hierarchy.equalise(images / np.float32(255)), expected, atol=1e-5)
    assert_allclose(hierarchy.resize(images, (9, 11)), [hierarchy.resize(x, (9, 11)) for x in images], atol=1e-6)
    pull = jax.jit(jax.grad(lambda x: (hierarchy.equalise(x) ** 2).sum()))
    assert_allclose(pull(images / 255)[-1], pull(images[-1] / 255), atol=1e-4)


def test_equalisation_gives_midranks_at_any_contrast_and_depth():
    counts = np.random.default_rng(0).integers(300, 700, (20, 30))
    counts[0, 0] = 65535  # a hot pixel
    expected, mask = (rankdata(counts).reshape(20, 30) - 0.5) / counts.size, np.indices((20, 30)).sum(0) < 30
    assert_allclose(hierarchy.equalise(counts.astype("uint16")), expected, atol=1e-6)
    faint = np.stack([0.5 + counts * 2e-6, counts * 1e-20, 1 + counts / 1e5, photo(20, 30) / 255]).astype("float32")
    found = hierarchy.equalise(faint)
    assert_allclose(found[:3], [expected] * 3, atol=1e-6)
    assert_allclose(found[3], hierarchy.equalise(photo(20, 30)), atol=1e-5)
    masked = np.asarray(hierarchy.equalise(faint, mask))
    assert_allclose(masked[0, mask], (rankdata(counts[mask]) - 0.5) / mask.sum(), atol=1e-6)
    assert_array_equal(hierarchy.equalise(faint, 255 * mask.astype("uint8")), masked)
    assert_array_equal(hierarchy.equalise(faint, mask & False), 0)


def test_equalisation_does_not_magnify_the_rounding_of_a_flat_image():
    flat = hierarchy.resize(np.full((47, 53), 0.7, "float32"), (20, 30))
    assert np.ptp(flat) > 0
    assert_allclose(hierarchy.equalise(flat), 0.5, atol=0.02)


@pytest.mark.parametrize("sigma", [1e-30, 1e-4, 0.3, 3.9, 30])
def test_pooling_has_unit_norm_also_when_very_narrow(sigma):
    for stride in (1, 4):
        weights = hierarchy.Stage(None, 0, 0, sigma, stride).pooling_weights(4000)[2000 // stride]
        assert_allclose(np.sum(np.asarray(weights, float) ** 2), 1, rtol=1e-5)


def test_constrain_keeps_the_direction_of_huge_and_tiny_filters(dictionary):
    model = hierarchy.paper_model(dictionary)
    for scale in (1e-25, 1e25):
        scaled = [dataclasses.replace(stage, filters=scale * stage.filters) for stage in model.stages]
        for ours, stage in zip(hierarchy.constrain(scaled), model.stages, strict=True):
            assert_allclose(ours.filters, stage.filters, atol=1e-6)


@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize(("length", "size"), [(1, 5), (5, 1), (19, 96), (128, 96), (96, 48), (301, 7), (63, 64)])
def test_resampling_weights_are_those_of_jax(length, size, method):
    expected = jax.image.resize(np.eye(length, dtype="float32"), (size, length), method)
    assert_allclose(resampling(length, size, method, np.dtype("float32")).toarray(), expected, atol=2e-5)
