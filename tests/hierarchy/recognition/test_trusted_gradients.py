"""Training, the smooth mode and saliency on real faces, for each whole preset and for the shipped detector."""

import functools

import jax
import numpy as np
import optax
import pytest
import skimage.data
from scipy.ndimage import gaussian_filter

import hierarchy

pytestmark = pytest.mark.slow

KEY = jax.random.key(0)
IMAGES, LABELS = skimage.data.lfw_subset().astype("float32"), np.repeat(["face", "other"], 100)
TRAIN, TEST = np.s_[::2], np.s_[1::2]


@pytest.fixture(scope="module", params=["recognizer", "detector", "paper", "templates", "shipped"])
def fitted(request):
    if request.param == "shipped":
        return hierarchy.face_detector()
    preset = hierarchy.PRESETS["paper"] if request.param == "templates" else request.param
    return hierarchy.fit(KEY, IMAGES[TRAIN], LABELS[TRAIN], preset)


def accuracy(classifier):
    return (np.array(classifier.classes)[hierarchy.predict(classifier, IMAGES[TEST])] == LABELS[TEST]).mean()


@jax.jit
def own_step(classifier, state, rate, images, truth):
    """As a user would write it, without `constrain`."""
    gradient = jax.grad(
        lambda c: optax.softmax_cross_entropy_with_integer_labels(hierarchy.score(c, images), truth).mean()
    )(classifier)
    updates, state = optax.adam(rate).update(gradient, state)
    return optax.apply_updates(classifier, updates), state


def test_adam_loses_no_accuracy(fitted):
    before = accuracy(fitted)
    assert before > 0.9
    assert (
        accuracy(hierarchy.train(KEY, fitted, IMAGES[TRAIN], LABELS[TRAIN], steps=40, batch_size=20).classifier)
        > before - 0.025
    )
    for rate in (1e-4, 1e-3):
        classifier, state = fitted, optax.adam(rate).init(fitted)
        for step in range(40):
            batch = np.s_[2 * (step % 5) :: 10]
            classifier, state = own_step(classifier, state, rate, IMAGES[batch], (LABELS[batch] == "other").astype(int))
            assert step not in (0, 4, 39) or accuracy(classifier) > before - 0.025


def test_smooth_keeps_the_predictions_and_follows_the_exact_model(fitted):
    soft, faces = hierarchy.smooth(fitted), IMAGES[1:21:2]
    assert (hierarchy.predict(soft, IMAGES) == hierarchy.predict(fitted, IMAGES)).mean() >= 0.98
    odds, step = functools.partial(hierarchy.log_odds, label="face"), 1 / 255
    directions = gaussian_filter(np.random.default_rng(0).normal(size=(20, *faces.shape)), (0, 0, 1, 1)).astype(
        "float32"
    )
    directions /= directions.std()
    differences = odds(fitted, faces + step * directions) - odds(fitted, faces - step * directions)
    gradients = (jax.grad(lambda x, c: odds(c, x).sum())(faces, c) for c in (soft, fitted))
    of_smooth, of_surrogate = (
        np.corrcoef(differences.ravel(), (directions * g[None]).sum((2, 3)).ravel())[0, 1] for g in gradients
    )
    assert of_smooth > max(0.6, of_surrogate - 0.01)


def test_saliency_beats_gradient_times_detail_at_deletion(fitted):
    faces, odds = IMAGES[1:41:2], jax.jit(lambda x: hierarchy.log_odds(fitted, x, "face"))
    blurred, maps = gaussian_filter(faces, (0, 2, 2)), hierarchy.saliency(fitted, faces, "face")

    def fall(maps):
        top = maps > np.quantile(maps, 0.8, (1, 2), keepdims=True)
        return (odds(faces) - odds(np.where(top, blurred, faces))).mean()

    baseline = fall(jax.grad(lambda x: odds(x).sum())(faces) * (faces - blurred))
    assert maps.min() >= 0 and fall(maps) > max(baseline, 0)
