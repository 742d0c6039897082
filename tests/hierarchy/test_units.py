import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import hierarchy


def test_distances_and_rbf_units():
    templates, x = np.split(np.random.default_rng(0).random((30, 40), "float32"), [10])
    squares = cdist(x, templates, "sqeuclidean")
    assert_allclose(hierarchy.rbf_units(templates, x, width=2), np.exp(-squares / 4), rtol=1e-5)
    assert_array_equal(hierarchy.nearest_template(templates, x.reshape(4, 5, 40)), squares.argmin(1).reshape(4, 5))
    assert hierarchy.nearest_template(templates, np.full(40, np.nan)) == -1


def test_near_equal_templates_are_told_apart():
    templates = np.random.default_rng(0).random((40, 6400), "float32")
    templates[1::2] = templates[::2]
    templates[1::2, 0] += 1e-4
    assert_array_equal(hierarchy.nearest_template(templates, templates), np.arange(40))


def test_tanh_unit_minimises_its_loss():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 5)) + 10
    is_target = x[:, 0] - x[:, 1] + rng.normal(size=200) > 0.5

    def response(p):
        return np.tanh((x - 10) @ p[:5] + p[5])

    best = minimize(
        lambda p: np.mean((response(p) - np.where(is_target, 0.9, -0.9)) ** 2) + 0.01 * p[:5] @ p[:5], np.zeros(6)
    )
    assert_allclose(hierarchy.tanh_unit(hierarchy.fit_tanh_unit(x, is_target), x), response(best.x), atol=5e-3)
