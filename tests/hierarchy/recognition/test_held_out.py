"""Validation and calibration inside `fit`, against refitting and against known probabilities."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.special import softmax

import hierarchy
from hierarchy._recognition import fit_views, validation
from hierarchy._recognition.examples import arrange, copies_of
from hierarchy._recognition.fit_paper_units import fit_balanced_unit, fit_templates
from hierarchy._units import radial
from hierarchy._units.calibration import HeldOut, fit_balance, fit_gain
from hierarchy._units.views import discount_blanks

PRESET = hierarchy.Preset(jitter=hierarchy.Jitter(shift=0.1, mirror=0.5), most_copies=3)


def clusters(classes, seed=0, gap=1.0, dimensions=30):
    centres = np.random.default_rng(99).normal(size=(classes.max() + 1, dimensions)) * gap
    return np.float32(centres[classes] + np.random.default_rng(seed).normal(size=(len(classes), dimensions)))


def refitted(kernel, penalties, goals, is_out):
    weights = np.linalg.solve(kernel[~is_out][:, ~is_out] + np.diag(penalties[~is_out]), goals[~is_out])
    return discount_blanks(kernel[is_out][:, ~is_out] @ weights)


def test_held_out_outputs_are_those_of_fitting_again_without_the_image_or_its_class():
    examples, _ = arrange(copies_of(np.repeat([0, 1, 2], [3, 5, 4]), 2, PRESET, 12), 100)
    views, importance = clusters(examples.owners + 1, dimensions=60), examples.importance(PRESET.jitter)
    start, _ = radial.place_units(views, 60, 2.0)
    places, goals, firsts = np.asarray(start.centres), examples.goals(), examples.firsts()
    kernel, penalties = np.exp(-cdist(places, places, "sqeuclidean")), 0.1 / importance
    _, known = fit_views._regress(
        start, examples, places, np.ones(len(places), "float32"), importance, 0.1, lambda x, _: x
    )
    expected = [refitted(kernel, penalties, goals, examples.sources == examples.sources[row])[0] for row in firsts]
    assert_array_equal(known.classes, examples.owners[firsts])
    assert_allclose(known.outputs, expected, atol=3e-3)
    strangers = validation.outputs_for_strangers(kernel, examples, goals, penalties)
    for owner in range(3):
        is_out = examples.owners == owner
        expected = refitted(kernel, penalties, goals, is_out)[examples.copies[is_out] == 0]
        assert_allclose(strangers[examples.owners[firsts] == owner], expected, atol=1e-6)


@given(st.lists(st.integers(1, 9), min_size=2, max_size=6), st.integers(0, 3), st.integers(10, 200), st.randoms())
def test_every_image_gets_a_unit_before_any_gets_two(counts, blanks, views, random):
    classes = np.repeat(np.arange(len(counts)), counts)
    unordered = copies_of(classes, blanks, PRESET, len(classes))
    examples, order = arrange(unordered, views)
    assert sorted(order) == list(range(3 * len(classes) + blanks))
    assert len(set(zip(examples.sources, unordered.sources[order], strict=True))) == len(classes) + blanks
    own = examples.take(slice(views))
    assert (own.owners == -1).sum() == blanks and len(own.firsts()) == min(len(classes), views - blanks)
    shuffled, _ = arrange(
        copies_of(np.array(random.sample(list(classes), len(classes))), blanks, PRESET, len(classes)), views
    )
    assert_array_equal(shuffled, examples)


@pytest.mark.parametrize("informative", [0, 1])
def test_the_share_goes_to_the_part_that_tells_the_classes_apart(informative):
    classes = np.arange(40) % 4
    parts = tuple(clusters(classes, seed, gap=0.6 * (seed == informative)) for seed in (0, 1))
    share, _ = validation.choose_settings(parts, classes, [0.01, 1.0, 100.0], [0.03], 0.5)
    assert share == [0.01, 100.0][informative]


@pytest.mark.parametrize("gain", [3.0, 10.0, 30.0])
def test_the_gain_is_that_of_the_true_probabilities(gain):
    rng = np.random.default_rng(0)
    outputs = rng.normal(size=(8000, 5)) * 2 / gain
    assert_allclose(
        fit_gain(HeldOut(outputs, (gain * outputs + rng.gumbel(size=outputs.shape)).argmax(1))), gain, rtol=0.12
    )


def test_doubt_keeps_the_order_and_passes_nine_tenths_at_its_threshold():
    leads = np.linspace(0.01, 15, 300, dtype="float32")
    logits = np.log([0.5, 1, 0.3, 0.2], dtype="float32")[None] + np.outer(leads, np.float32([0, 1, 0, 0]))
    tempered = np.asarray(hierarchy.Doubt(np.float32(8)).temper(logits), float)
    best = softmax(tempered, 1)[:, 1]
    assert_array_equal(tempered.argsort(1), logits.argsort(1))
    assert (np.diff(best) > 0).all() and best[leads < 7.7].max() < 0.9 and best[leads > 9].min() > 0.99
    assert_allclose(tempered[leads < 1], logits[leads < 1], atol=1e-4)


def test_classes_of_one_size_get_no_favour():
    known = HeldOut(np.eye(3), np.arange(3))
    (factors, offsets), same = fit_balance(known, np.array([5, 5, 5]))
    assert (factors == 1).all() and not offsets.any() and same is known
    assert fit_templates(clusters(np.arange(12) % 3), np.arange(12) % 3)[0].handicaps is None


@pytest.mark.slow
@pytest.mark.parametrize("fit_units", [fit_templates, lambda *data: fit_balanced_unit(np.random.default_rng(0), *data)])
def test_the_papers_units_find_a_small_class_as_often_as_a_large_one(fit_units):
    classes, truth = np.repeat([0, 1], [400, 20]), np.arange(2000) % 2
    units, estimate = fit_units(clusters(classes, gap=0.45), classes)
    probabilities = np.asarray(jax.nn.softmax(units.logits(clusters(truth, 1, 0.45))))
    is_right = probabilities.argmax(1) == truth
    large, small = is_right.reshape(-1, 2).mean(0)
    assert min(large, small) > 0.7 and abs(large - small) < 0.2
    assert abs(estimate - is_right.mean()) < 0.1 and abs(probabilities.max(1).mean() - is_right.mean()) < 0.1
