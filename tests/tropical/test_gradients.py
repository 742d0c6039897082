import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.test_util import check_grads
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical.calls import CALLS, matrices
from tests.tropical.oracles import NO


@pytest.mark.parametrize("name", sorted(set(CALLS) - {"classes", "cyclicity"}))
def test_derivatives_match_finite_differences(name, x64):
    def loss(a):
        floats = [x.ravel() for x in jax.tree.leaves(CALLS[name](a)) if x.dtype == a.dtype]
        values = jnp.concatenate(floats)
        return jnp.where(jnp.isfinite(values), values, 0) @ np.cos(np.arange(len(values)))

    @jax.jit
    def derivatives(a, direction):
        return jax.jvp(loss, (a,), (direction,))[1], jax.grad(loss)(a)

    a = matrices(1, "float64")[0]
    direction = np.random.default_rng(1).normal(size=a.shape)
    forward, gradient = derivatives(a, direction)
    loss = jax.jit(loss)
    expected = (loss(a + 1e-7 * direction) - loss(a - 1e-7 * direction)) / 2e-7
    assert_allclose([forward, (gradient * direction).sum()], expected, rtol=1e-5, atol=1e-6)
    assert (np.asarray(gradient)[a == NO] == 0).all()


@pytest.mark.parametrize("method", ["karp", "howard"])
def test_gradient_at_a_tie_is_that_of_the_critical_cycle(method, implementation):
    a = np.where(np.eye(5), NO, 1).astype("float32")
    _, nodes, length = map(np.asarray, tropical.critical_cycle(a, implementation=implementation))
    expected = np.zeros((5, 5))
    expected[nodes[:length], np.roll(nodes[:length], -1)] = 1 / length
    assert_allclose(jax.grad(lambda a: tropical.cycle_mean(a, method, implementation=implementation))(a), expected)


def test_gradient_of_a_tied_product_goes_to_the_winner():
    a, b = jnp.zeros((1, 3)), jnp.zeros((3, 1))
    gradients = jax.grad(lambda a, b: tropical.matmul(a, b).sum(), (0, 1))(a, b)
    assert [g.ravel().tolist() for g in gradients] == [[1, 0, 0]] * 2


@pytest.mark.parametrize("name", ["add", "matmul", "soft_matmul", "star", "cycle_mean", "eig", "cycle_ratio", "pca"])
def test_gradient_without_arcs_is_zero(name):
    gradient = jax.grad(lambda a: jax.tree.leaves(CALLS[name](a))[0].sum())(jnp.full((4, 4), NO))
    assert_array_equal(gradient, 0)


@pytest.mark.parametrize("temperature", [1.0, 1e-3])
def test_soft_product_has_second_derivatives(temperature, x64):
    a, b = np.random.default_rng(0).normal(size=(2, 4, 4))
    check_grads(jax.jit(tropical.soft_matmul), (a, b, temperature), order=2, eps=1e-7, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("product", [tropical.matmul, tropical.soft_matmul])
def test_gradient_of_a_large_product_needs_little_memory(product, implementation):
    a = jax.ShapeDtypeStruct((1024, 1024), "float32")
    gradient = jax.jit(jax.grad(lambda a, b: (product(a, b, implementation=implementation) ** 2).sum(), (0, 1)))
    assert gradient.lower(a, a).compile().memory_analysis().temp_size_in_bytes < 128 * 2**20
