"""The layers as bodies of `lax.scan` and `lax.associative_scan`, also in 16 bits."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import tropical

pytestmark = pytest.mark.usefixtures("quick_compiles")

ASSOCIATIVE = {
    "add": tropical.add,
    "matmul": tropical.matmul,
    "minplus_matmul": tropical.minplus_matmul,
    "soft_matmul": functools.partial(tropical.soft_matmul, temperature=1e-3),
    "einsum": functools.partial(tropical.einsum, "...ij,...jk->...ik"),
}
OTHERS = {
    "matvec": lambda x, a: tropical.matvec(a, x),
    "matmul_with_argmax": lambda x, a: tropical.matmul_with_argmax(x, a).values,
    "soft_matmul, at its own temperature": lambda x, a: tropical.soft_matmul(x, a, np.ones((), x.dtype)),
    "convolve": tropical.convolve,
    "dilate": lambda x, a: tropical.dilate(x, a[None]),
    "erode": tropical.erode,
    "distance": tropical.distance,
    "viterbi": lambda x, a: x + tropical.viterbi(x, a).score,
    "soft_viterbi": lambda x, a: tropical.soft_viterbi(x, a).marginals,
}
STEPS = np.random.default_rng(0).integers(1, 9, (5, 4, 4))


def folded(body, steps):
    return jax.lax.scan(lambda carry, step: (body(carry, step), None), steps[0], steps[1:])[0]


@pytest.mark.parametrize("name", ASSOCIATIVE | OTHERS)
def test_a_scan_carries_bfloat16(name):
    body, steps = (ASSOCIATIVE | OTHERS)[name], jnp.asarray(STEPS, "bfloat16")
    found = folded(body, steps)
    assert found.dtype == "bfloat16"
    expected = folded(lambda x, a: body(x, a).astype("bfloat16").astype("float32"), steps.astype("float32"))
    assert_allclose(np.float32(found), expected, rtol=2**-7)


@pytest.mark.parametrize("name", ASSOCIATIVE)
@pytest.mark.parametrize("half", ["bfloat16", pytest.param("float16", marks=pytest.mark.slow)])
def test_an_associative_scan_carries_16_bits_and_has_a_gradient(name, half):
    def last(steps):
        found = jax.lax.associative_scan(ASSOCIATIVE[name], steps)[-1]
        return found[0, 0], found

    gradient, found = jax.jit(jax.grad(last, has_aux=True))(jnp.asarray(STEPS, half))
    assert found.dtype == gradient.dtype == half
    assert_array_equal(np.float32(found), folded(ASSOCIATIVE[name], np.float32(STEPS)).round())
    assert_allclose(np.float32(gradient).sum(), 1 if name == "add" else 5, rtol=0.02)


@pytest.mark.parametrize("n", [3, 16, 30])
@pytest.mark.parametrize("temperature", [1, 1e-3])
def test_the_soft_product_is_the_same_at_every_size(n, temperature):
    rng = np.random.default_rng(0)
    a, b = np.where(rng.random((2, 2, n, n)) < 0.5, -np.inf, rng.normal(size=(2, 2, n, n))).astype("f")
    a[0, 0], a[1, 1, 1] = -np.inf, np.nan
    expected = temperature * logsumexp((np.float64(a[..., None]) + b[:, None]) / temperature, -2)
    assert_allclose(tropical.soft_matmul(a, b, temperature), expected, atol=1e-5)
