"""float64 input outside 64-bit mode: refused where rounding destroys the answer, and nowhere else."""

import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical import oracles
from tests.tropical.oracles import NO
from tropical import Graph
from tropical.internal import as_square

small = np.array([[1.0, 7.0, 2.0], [3.0, 2.0, 20.0], [4.0, 30.0, 5.0]])
refused = functools.partial(pytest.raises, ValueError, match="jax_enable_x64")


def differences(a):
    """An answer that any loss of differences destroys."""
    a = jax.numpy.asarray(a)
    return a - a.max((-2, -1), keepdims=True)


@pytest.mark.parametrize(
    "a",
    [
        1.7e9 + small,
        -1.7e9 + small,
        1e9 + small,
        1e15 + small,
        1 + 1e-10 * small,
        1e-60 * small,
        np.where(np.eye(3), 0, 1.7e9 + small),
        np.where(np.eye(3), NO, -1.7e9 + small),
        np.where(np.eye(3), -1e30, 1.7e9 + small),
        np.where(np.eye(3), -1e9, 1e-60 * small),
        np.stack([small, 1.7e9 + small]),
        np.stack([small, -1.7e9 + small]),
        np.stack([small, 1e-60 * small]),
    ],
)
def test_lost_differences_are_refused(a):
    with refused():
        as_square(a.tolist(), answer=differences)
    with refused():
        as_square(-a, no_arc=np.inf, answer=lambda a: differences(-a))


@pytest.mark.parametrize("n", [1, 2, 3, 8])
@pytest.mark.parametrize("density", [0, 0.1, 0.5, 1])
def test_ordinary_and_big_m_input_is_not_even_solved_twice(n, density):
    rng, shape = np.random.default_rng(n), (2000, n, n)
    present, u = rng.random(shape) < density, rng.random(shape)
    for weights in (u, 1e4 + u, -1e4 + u, 100 * u - 50, np.full(shape, 0.1), np.round(9 * u), u * 10.0 ** (-20 * u)):
        marked = [np.where(present, weights, big_m) for big_m in (NO, -1e7, -1e9, -1e30, 1e9, 1e30, -1e300)]
        for a in (*marked, weights + np.where(present, 0, -1e9), np.where(present, 1.7e9 + 128 * np.round(9 * u), NO)):
            for part in (a, *a[:5]):
                with np.errstate(over="ignore"):
                    assert_array_equal(as_square(part, answer=pytest.fail), part.astype("float32"))


def test_an_answer_that_survives_is_not_refused():
    assert_allclose(tropical.matmul(1.7e9 + small, small), oracles.product(1.7e9 + small, small), rtol=2e-7)
    assert_allclose(tropical.matmul(1e-60 * small, small), oracles.product(0 * small, small))
    assert_allclose(tropical.soft_matmul(1e-60 * small, 1e-60 * small), np.log(3), rtol=1e-6)
    assert_array_equal(as_square(1.7e9 + small, answer=jax.numpy.max), np.float32(1.7e9))
    assert_array_equal(as_square([[1e-60, 1], [1, 0]], answer=pytest.fail), [[0, 1], [1, 0]])


@pytest.mark.parametrize(
    "call",
    [
        lambda a: tropical.add(a, 0),
        lambda a: tropical.matmul(a, a),
        lambda a: tropical.matvec(tropical.identity(3), a),
        lambda a: tropical.minplus_matmul(a, a),
        lambda a: tropical.power(a, 2),
        lambda a: tropical.residuate(a, a[0]),
        lambda a: tropical.soft_matmul(a, a, 1e-60),
        lambda a: tropical.project(tropical.pca(np.ones((3, 3))), a),
    ],
)
def test_sums_that_underflow_are_refused(call):
    with refused():
        call(1e-60 * small)


def test_offsets_that_cancel_give_the_exact_answer():
    b = np.array([10.0, 25.0, 50.0])
    for offset in (1.7e9, -1.7e9, 1e6 + 0.1):
        assert_allclose(tropical.residuate(offset + small, offset + b), (b[:, None] - small).min(0), rtol=1e-7)
    found = jax.jit(lambda: tropical.matmul_with_argmax(1.7e9 + small, small))()
    assert_array_equal(found.indices, (small[:, :, None] + small).argmax(1))
    assert found.values.dtype == "float32"


@pytest.mark.slow
def test_pca_of_far_affinities_is_refused():
    with refused():
        tropical.pca(1.7e9 + small)


@pytest.mark.parametrize("big_m", [-1e300, np.finfo(float).min, -(10**30), -(10**18), -999_999_999])
def test_no_arc_may_be_beyond_float32(big_m):
    a = [[1, big_m], [big_m, 2]]
    negated = [[-x for x in row] for row in a]
    assert np.diag(tropical.matmul(a, a)).tolist() == [2, 4]
    assert np.diag(tropical.minplus_matmul(negated, negated)).tolist() == [-2, -4]
    assert tropical.residuate(a, [5, 5]).tolist() == [4, 3]
    assert tropical.residuate(a, [5, big_m])[1] < -1e8
    assert tropical.orbit(a, [0, big_m], 3)[-1, 0] == 3
    assert tropical.cycle_mean(a) == tropical.cycle_ratio(Graph.from_dense(a)) == 2
    assert tropical.min_cycle_ratio(Graph.from_dense(negated)) == -2


def test_overflow_that_would_win_is_refused():
    for call, a in [(tropical.matmul, [[1, 1e300]]), (tropical.minplus_matmul, [[1, -1e300]])]:
        with refused():
            call(a, [[0], [0]])
    with refused():
        tropical.cycle_mean(-1e300 * small)
