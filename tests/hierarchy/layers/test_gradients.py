"""The gradient kernel of a stage, against JAX's own derivative of the definition."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierarchy

pytestmark = pytest.mark.usefixtures("quick_compiles")


def loss(model, images, implementation):
    found = hierarchy.features(model, images, implementation=implementation)
    return (found * np.cos(np.arange(found.size, dtype=found.dtype)).reshape(found.shape)).sum()


def assert_agreement(derivative, tolerance):
    compiled = jax.jit(derivative, static_argnums=0)
    for ours, plain in zip(*(jax.tree.leaves(compiled(name)) for name in ("auto", "xla")), strict=True):
        assert np.abs(plain).max() > 0
        assert_allclose(ours, plain, rtol=0, atol=tolerance * np.abs(plain).max(), strict=True)


def images_of(shape, dtype):
    return np.random.default_rng(0).random(shape).astype(dtype) / 4


@pytest.mark.parametrize(("shape", "settings"), [((2, 37, 70), {"gamma2": 0.4}), ((9, 6), {"gabor_size": 7})])
def test_gradient_in_every_parameter_and_pixel(shape, settings, dictionary, dtype):
    model, images = hierarchy.paper_model(dictionary.astype(dtype), theta2=0.6, **settings), images_of(shape, dtype)
    assert_agreement(lambda name: jax.grad(loss, (0, 1))(model, images, name), 1e-4 if dtype == "float32" else 1e-11)


def test_tied_winners_share_the_gradient(dictionary):
    model = hierarchy.paper_model(np.concatenate([dictionary] * 2), gamma2=0.5, theta2=0.6)
    assert_agreement(lambda name: jax.grad(loss)(model, images_of((2, 24, 24), "float32"), name), 1e-4)


@pytest.mark.slow
def test_gradient_composes_with_other_transformations(dictionary, x64):
    images = images_of((2, 16, 16), float)

    def derivatives(name):
        def of_sigma(sigma, images):
            return loss(hierarchy.paper_model(dictionary.astype(float), sigma1=sigma, theta2=0.6), images, name)

        return (
            jax.vmap(jax.grad(of_sigma), (0, None))(jnp.array([1.0, 2.0]), images),
            jax.jvp(jax.grad(of_sigma, 1), (1.5, images), (1.0, images)),
        )

    assert_agreement(derivatives, 1e-10)


def test_gradient_uses_the_kernel_and_keeps_nan_in_its_image(dictionary):
    model, images = hierarchy.paper_model(dictionary), images_of((2, 16, 16), "float32")
    gradient = jax.jit(jax.grad(lambda images: loss(model, images, "auto")))
    assert "tropicortex_stage_gradient" in gradient.trace(images).lower(lowering_platforms=("cpu",)).as_text()
    images[0, 3, 3] = np.nan
    assert np.isnan(gradient(images)[0]).any() and np.isfinite(gradient(images)[1]).all()


def test_cells_that_cannot_fire_give_the_threshold_no_gradient():
    def total(theta, image):
        return hierarchy.features(hierarchy.paper_model(theta1=theta), image).sum()

    blank, slope = np.zeros((16, 16), "float32"), jax.jit(jax.grad(total))
    assert slope(0.1, blank) == 0 > slope(0.1, images_of((16, 16), "float32"))
