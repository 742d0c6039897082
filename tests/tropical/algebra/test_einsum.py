import itertools

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

import tropical
from tests.tropical.oracles import NO

pytestmark = pytest.mark.usefixtures("quick_compiles")


def by_listing(inputs, result, operands, reduce):
    letters = result + "".join(sorted(set("".join(inputs)) - set(result)))
    sizes = dict.fromkeys(letters, 1)
    for axes, x in zip(inputs, operands, strict=True):
        sizes |= {letter: size for letter, size in zip(axes, x.shape, strict=True) if size != 1}
    sums = np.zeros([sizes[letter] for letter in letters])
    for index in itertools.product(*map(range, sums.shape)):
        at = dict(zip(letters, index, strict=True))
        for axes, x in zip(inputs, operands, strict=True):
            sums[index] += x[tuple(at[letter] % size for letter, size in zip(axes, x.shape, strict=True))]
    return reduce(sums.reshape(*sums.shape[: len(result)], -1), axis=-1)


@settings(max_examples=25)
@given(st.lists(st.text("abcd", max_size=3), min_size=1, max_size=4), st.randoms(use_true_random=False))
def test_every_contraction_is_the_reduction_of_all_sums(inputs, random):
    rng, letters = np.random.default_rng(random.getrandbits(32)), sorted(set("".join(inputs)))
    result = "".join(random.sample(letters, random.randint(0, len(letters))))
    sizes = [{letter: 1 if rng.random() < 0.15 else 2 + "abcd".index(letter) for letter in axes} for axes in inputs]
    shapes = [[own[letter] for letter in axes] for axes, own in zip(inputs, sizes, strict=True)]
    operands = [np.where(rng.random(shape) < 0.2, NO, rng.integers(-9, 9, shape)) for shape in shapes]
    subscripts = f"{','.join(inputs)}->{result}"
    assert_array_equal(tropical.einsum(subscripts, *operands), by_listing(inputs, result, operands, np.max))
    soft = tropical.einsum(subscripts, *(-x for x in operands), semiring="min-plus", temperature=2.0)
    assert_allclose(soft, -2 * by_listing(inputs, result, [x / 2 for x in operands], logsumexp), atol=2e-5)


def test_ellipses_and_implicit_results_follow_numpy():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 1, 4, 5)), rng.normal(size=(3, 5, 6))
    for subscripts in ("...ij,...jk->...ik", "...kj, ...ji", "...ij,...jk->k..."):
        expected = np.log(np.einsum(subscripts, np.exp(a), np.exp(b)))
        assert_allclose(tropical.einsum(subscripts, a, b, temperature=1), expected, atol=1e-5)


def test_special_values_and_empty_sums_follow_the_product():
    assert_array_equal(tropical.einsum("i,i->i", [NO, np.nan, 1], [np.inf, NO, np.inf]), [NO, np.nan, np.inf])
    assert tropical.einsum("i,i", [np.inf, 1], [NO, 2], semiring="min-plus") == 3
    assert_array_equal(tropical.einsum("ij->i", np.zeros((2, 0))), [NO, NO])


@pytest.mark.slow
def test_a_chain_of_matrices_never_holds_all_their_sums():
    a = jax.ShapeDtypeStruct((512, 512), "float32")
    program = jax.jit(jax.grad(lambda *x: tropical.einsum("ij,kl,jk,li->", *x))).lower(a, a, a, a).compile()
    assert program.memory_analysis().temp_size_in_bytes < 32 * 2**20


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ij->i", "ij,ij->k", "ijk,ij", "ij,ij->ii", "ij,i-j"])
def test_subscripts_that_do_not_fit_are_refused(subscripts):
    with pytest.raises(ValueError, match="does not fit"):
        tropical.einsum(subscripts, np.ones((2, 3)), np.ones((2, 3)))
