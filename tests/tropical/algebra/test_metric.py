import jax
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical.oracles import NO


def test_distance_is_the_range_of_the_differences(implementation, dtype):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 1, 33, 17)).astype(dtype), rng.normal(size=(3, 40, 17)).astype(dtype)
    expected = np.ptp(x[..., None, :] - y[:, None], axis=-1)
    assert_array_equal(tropical.distance(x, y, implementation=implementation), expected)


def test_distance_between_points_with_absent_coordinates():
    points = [[0, 1, NO], [5, 3, NO], [0, 0, 0], [NO, NO, NO]]
    far = np.inf
    expected = [[0, 3, far, far], [3, 0, far, far], [far, far, 0, far], [far, far, far, 0]]
    assert_array_equal(tropical.distance(points), expected)
    assert np.isnan(tropical.distance([[np.nan, 0]], [[NO, 1], [0, 1]])).all()


def test_distance_keeps_the_differences_of_timestamps():
    x = np.random.default_rng(0).random((5, 4))
    assert_allclose(tropical.distance(1.7e9 + x), np.ptp(x[:, None] - x, axis=-1), atol=1e-6)


def test_neither_distance_nor_its_gradient_holds_all_differences(implementation):
    x = jax.ShapeDtypeStruct((4, 512, 256), "float32")
    loss = jax.value_and_grad(lambda x, y: (tropical.distance(x, y, implementation=implementation) ** 2).sum(), (0, 1))
    differences = 4 * 512 * 512 * 256 * x.dtype.itemsize
    assert jax.jit(loss).lower(x, x).compile().memory_analysis().temp_size_in_bytes < differences / 8
