import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import tropical
from experiments import datasets
from tests.tropical import oracles
from tropical.estimators import MaxPlusFactorisation, MaxPlusRegression

KEY = jax.random.key(0)


def planted(seed, m=45, rank=4, n=70):
    rng = np.random.default_rng(seed)
    left, right = rng.normal(size=(m, rank)).astype("f"), rng.normal(size=(rank, n)).astype("f")
    return left, right, oracles.product(left, right), rng.random((m, n)) > 0.25


@pytest.mark.parametrize(("seed", "scale", "offset"), [(0, 1, 0), (1, 1e-12, 0), (2, 1e20, 0), (3, 1, 500)])
def test_planted_factors_are_recovered(seed, scale, offset):
    left, right, a, seen = planted(seed)
    found = tropical.factorise(KEY, np.where(seen, np.float32(a * scale + offset), np.nan), 4, mask=seen)
    errors = np.abs((np.asarray(tropical.matmul(*found)) - offset) / scale - a)
    assert errors[seen].max() < 5e-3 and np.median(errors[~seen]) < 1e-3 and errors[~seen].mean() < 0.03
    # Each planted term is a found one plus a constant. Entries that win only a few times are not determined.
    winners = (left[:, :, None] + right).argmax(1)
    for k in range(4):
        rows = ((winners == k) & seen).sum(1) >= 10
        assert (
            rows.sum() > 10 and np.ptp(np.asarray(found.left)[rows] / scale - left[rows, k, None], axis=0).min() < 0.01
        )


def test_gene_expression_has_half_the_error_of_faststmf(data_folder):
    a = datasets.gene_expression(data_folder).content
    assert np.abs(tropical.matmul(*tropical.factorise(KEY, a, 3)) - a).mean() < 1.33 / 2


def test_constant_matrices_and_unseen_rows_give_finite_factors():
    *_, a, seen = planted(0)
    seen[3], seen[:, 5] = False, False
    assert np.isfinite(tropical.matmul(*tropical.factorise(KEY, a, 4, seen))).all()
    assert_allclose(tropical.matmul(*tropical.factorise(KEY, 0 * a + 7, 4, seen)), 7)
    with pytest.raises(ValueError, match="marks none"):
        tropical.factorise(KEY, a, 4, 0 * seen)
    with pytest.raises(ValueError, match="mask must have the shape"):
        tropical.factorise(KEY, a, 4, seen.T)


@pytest.mark.slow
def test_the_estimator_fills_in_new_rows():
    *_, a, seen = planted(4, m=90)
    holes = np.where(seen, a, np.nan)
    fitted = MaxPlusFactorisation(4).fit(holes[:45])
    assert np.median(np.abs(fitted.inverse_transform(fitted.transform(holes[45:])) - a[45:])[~seen[45:]]) < 0.01


@pytest.mark.parametrize("noise", [0, 0.1, 1])
def test_regression_reaches_the_least_squares_that_scipy_finds_from_the_truth(noise):
    rng = np.random.default_rng(0)
    x, w = 2 * rng.normal(size=(300, 6)), rng.normal(size=(6, 3))
    y = oracles.product(x, w) + noise * rng.normal(size=(300, 3))
    found = np.asarray(tropical.regress(x, y))
    for k in range(3):
        least = 2 * least_squares(lambda v, k=k: (x + v).max(1) - y[:, k], w[:, k]).cost
        assert (((x + found[:, k]).max(1) - y[:, k]) ** 2).sum() <= 1.01 * least + 1e-8
    assert_allclose(tropical.regress(x, y[:, 0]), found[:, 0], atol=1e-3)


@pytest.mark.slow
def test_the_regressor_finds_a_floor():
    x = np.random.default_rng(0).normal(size=(200, 2))
    y = np.maximum(0.5, (x + np.array([1, -1])).max(1))
    fitted = MaxPlusRegression().fit(x, y)
    assert_allclose([*fitted.coef_, fitted.intercept_], [1, -1, 0.5], atol=1e-9)
    assert_allclose(fitted.predict(x), y, atol=1e-9)
