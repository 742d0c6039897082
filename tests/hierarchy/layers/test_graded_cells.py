"""Graded cells and the retina: the literal equations, and the kernels against the definition."""

import dataclasses

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import correlate

import hierarchy
from tests.hierarchy.layers.test_gradients import assert_agreement

pytestmark = pytest.mark.usefixtures("quick_compiles")


def stage_and_planes(shape, filters, stride, dtype, sigma=0.8, **cells):
    rng = np.random.default_rng(0)
    weights, theta = rng.normal(0, 0.2, (*filters, shape[-1])), rng.normal(0, 0.1, filters[0])
    leaves = (np.asarray(x, dtype) for x in (weights, 0.3, theta, sigma))
    return hierarchy.Stage(*leaves, stride, hierarchy.Cells(graded=True, **cells)), rng.normal(size=shape).astype(dtype)


CASES = [
    ((2, 13, 17, 3), (16, 3, 3), 2, {"border": "edge"}),
    ((1, 9, 6, 1), (29, 5, 3), 1, {"rectify": True, "sigma": 3}),
    ((1, 2, 1, 2), (13, 3, 7), 4, {"border": "edge", "sigma": 0.2}),
]


@pytest.mark.parametrize(("shape", "filters", "stride", "settings"), CASES)
def test_graded_cells_are_the_literal_equations(shape, filters, stride, settings, implementation, dtype):
    stage, x = stage_and_planes(shape, filters, stride, dtype, **settings)
    mode, image = "nearest" if stage.cells.border == "edge" else "constant", x[0].astype(float)
    q = np.stack(
        [sum(correlate(image[..., c], w[..., c], mode=mode) for c in range(shape[-1])) for w in stage.filters], -1
    )
    q = np.abs(q) if stage.cells.rectify else q
    s = np.maximum(np.maximum(q - stage.gamma * q.max(-1, keepdims=True), 0) / (1 - stage.gamma) - stage.theta, 0)
    down, across = (stage.pooling_weights(side, dtype) for side in shape[1:3])
    found = jax.jit(lambda x: stage.complex_cells(x, implementation))(x)[0]
    assert_allclose(found, np.tanh(np.einsum("iy,yxk,jx->ijk", down, s, across)), atol=50 * np.finfo(dtype).eps)
    assert 0 < (s > 0).mean() < 1


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "filters", "stride", "settings"), CASES)
def test_the_gradient_kernel_matches_the_definition(shape, filters, stride, settings, dtype):
    stage, x = stage_and_planes(shape, filters, stride, dtype, **settings | {"sigma": settings.get("sigma", 0.4) + 0.4})
    stage = dataclasses.replace(stage, filters=stage.filters[np.arange(filters[0]) % 7])  # so that winners tie

    def loss(stage, x, name):
        found = stage.complex_cells(x, name)
        return (found * np.cos(np.arange(found.size, dtype=dtype)).reshape(found.shape)).sum()

    assert_agreement(lambda name: jax.grad(loss, (0, 1))(stage, x, name), 1e-4 if dtype == "float32" else 1e-11)


def test_nan_stays_in_its_image():
    stage, x = stage_and_planes(*CASES[0][:3], "float32")
    x[0, 4, 4, 1] = np.inf
    found = jax.jit(stage.complex_cells)(x)
    assert np.isnan(found[0]).all() and np.isfinite(found[1]).all()


def test_the_retina_compresses_and_groups():
    x = np.random.default_rng(0).uniform(-1, 2, (7, 9, 1)).astype("float32")
    cells, blocks = hierarchy.Retina().simple_cells(x), hierarchy.Retina().complex_cells(x)
    assert_allclose(cells, 2 * (np.arcsinh(x / 0.08) + np.log(0.08)), atol=1e-3)
    assert blocks.shape == (3, 4, 4) and blocks[1, 2].tolist() == cells[2:4, 4:6].ravel().tolist()
