import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import tropical
from experiments import datasets
from experiments.bench.learning import least_summed_distance
from tropical.estimators import FermatWeberClassifier, TropicalKernelDensity, TropicalKMeans

KEY = jax.random.key(0)
DRAWS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "ties": lambda rng, shape: rng.integers(0, 3, shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "walks": lambda rng, shape: rng.normal(size=shape).cumsum(1),
    "two clumps": lambda rng, shape: rng.normal(size=(2, shape[1]))[rng.integers(2, size=shape[0])],
    "unequal scales": lambda rng, shape: rng.normal(size=shape) * np.geomspace(1e-2, 1e2, shape[1]),
}


def summed_distance(x, centre):
    return np.ptp(x - np.asarray(centre, float), axis=1).sum()


@settings(max_examples=40)
@given(st.sampled_from(list(DRAWS)), st.sampled_from([(4, 9), (60, 12)]), st.integers(0, 999), st.integers(-20, 20))
def test_fermat_weber_is_within_a_thousandth_of_the_linear_program(kind, shape, seed, exponent):
    x = np.float64(DRAWS[kind](np.random.default_rng(seed), shape))
    centre = tropical.fermat_weber(np.float32(x * 10.0**exponent)) / 10.0**exponent
    assert summed_distance(x, centre) <= 1.001 * least_summed_distance(x) + 1e-4


def test_fermat_weber_of_gene_trees(data_folder):
    for trees in datasets.gene_trees(data_folder).content.values():
        x = np.float64(trees[1, -300:])
        assert summed_distance(x, tropical.fermat_weber(x)) <= 1.001 * least_summed_distance(x)


def test_an_outlier_moves_the_centre_no_more_for_being_huge():
    x = np.random.default_rng(0).normal(size=(60, 12))
    x[0, 0] = 100
    least = least_summed_distance(x)
    assert summed_distance(x, tropical.fermat_weber(np.where(x == 100, 1e12, x))) <= 1.001 * least


def clumps(count=30):
    """Three, each point moved along the direction that the metric ignores."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(3 * count) % 3
    return np.float32(
        4 * np.eye(3, 5)[labels] + rng.normal(0, 0.3, (3 * count, 5)) + rng.normal(0, 50, (3 * count, 1))
    ), labels


def test_class_centres_are_those_of_each_class_alone():
    x, labels = clumps()
    centres = tropical.class_centres(x, labels, 4)
    for k in range(3):
        assert summed_distance(x[labels == k], centres[k]) <= 1.001 * least_summed_distance(np.float64(x[labels == k]))
    assert np.isnan(centres[3]).all()
    names = np.array(["b", "c", "a"])[labels]
    assert_array_equal(FermatWeberClassifier().fit(x, names).predict(x), names)
    assert np.isnan(jax.jit(tropical.class_centres, static_argnums=2)(x, labels - 1, 4)).all()


@pytest.mark.slow
def test_kmeans_finds_planted_clumps():
    x, labels = clumps()
    found = TropicalKMeans(3).fit(x)
    assert len(set(zip(found.labels_, labels, strict=True))) == len(set(found.labels_)) == 3
    assert_allclose(found.inertia_, sum(least_summed_distance(np.float64(x[labels == k])) for k in range(3)), rtol=1e-3)
    assert_array_equal(found.predict(x), found.labels_)
    copies = tropical.kmeans(KEY, np.eye(2, 5, dtype="float32")[labels % 2], 3)
    assert copies.cost < 1e-5 and np.isfinite(copies.centres).all()


def test_the_density_is_its_formula_and_integrates_to_one():
    samples = np.random.default_rng(0).normal(size=(20, 3))
    grid = np.c_[np.zeros(300**2), np.mgrid[-15:15:0.1, -15:15:0.1].reshape(2, -1).T]
    assert_allclose(np.exp(tropical.log_density(samples, grid, 0.7)).sum() * 0.1**2, 1, rtol=2e-3)
    distances = np.ptp(samples[:, None] - samples, axis=2) + np.diag([np.inf] * 20)
    h = float(tropical.density_bandwidth(samples))
    assert 3 < (distances <= h).sum(1).mean() < 6
    assert_allclose(tropical.log_density(samples), logsumexp(-distances / h, 1) - np.log(19 * 6 * h**2), rtol=1e-5)


def test_the_density_finds_planted_outliers():
    x = clumps()[0]
    x[[5, 50], 4] += 9
    density = TropicalKernelDensity(contamination=0.02)
    assert np.flatnonzero(density.fit_predict(x) < 0).tolist() == [5, 50]
    assert density.predict([[4, 0, 0, 0, 0], [0, 0, 0, 20, 0]]).tolist() == [1, -1]


@pytest.mark.parametrize(
    "learn",
    [
        tropical.fermat_weber,
        tropical.log_density,
        pytest.param(lambda x: tropical.kmeans(KEY, x, 2).centres, marks=pytest.mark.slow),
        lambda x: tropical.regress(x, np.ones(4)),
        lambda x: tropical.factorise(KEY, x, 2).left,
    ],
)
def test_points_that_are_not_finite_are_refused_or_flagged(learn, quick_compiles):
    batch = np.where(np.eye(4, 3, 2), np.float32([np.nan, np.inf, -np.inf])[:, None, None], np.eye(4, 3, dtype="f"))
    with pytest.raises(ValueError, match="holds NaN or ±∞"):
        learn(batch[2])
    assert np.isnan(jax.jit(jax.vmap(learn))(batch)).all()
