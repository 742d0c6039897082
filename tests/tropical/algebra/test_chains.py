import itertools

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp, softmax

import tropical
from tests.tropical.oracles import NO

pytestmark = pytest.mark.usefixtures("quick_compiles")


def all_sequences(scores, transitions):
    steps, n = scores.shape
    paths, t = np.array(list(itertools.product(range(n), repeat=steps))), np.arange(steps)
    return paths, scores[t, paths].sum(1) + transitions[t[:-1], paths[:, :-1], paths[:, 1:]].sum(1)


@pytest.mark.parametrize(
    ("shape", "per_step"),
    [
        ((), False),
        pytest.param((6,), False, marks=pytest.mark.slow),
        pytest.param((4,), True, marks=pytest.mark.slow),
        ((6, 4), True),
    ],
)
def test_chains_agree_with_a_list_of_all_sequences(shape, per_step):
    rng = np.random.default_rng(0)
    scores, lengths = rng.normal(size=(6, 5, 3)), np.array([5, 1, 2, 3, 4, 5])
    transitions = np.where(
        (rng.random((*shape, 3, 3)) < 0.3) & ~np.eye(3, dtype=bool), NO, rng.normal(size=(*shape, 3, 3))
    )
    scores[np.arange(5) >= lengths[:, None]] = np.nan
    best = tropical.viterbi(scores, transitions, lengths=lengths, per_step=per_step)
    soft = tropical.soft_viterbi(scores, transitions, 0.7, lengths=lengths, per_step=per_step)
    each = np.broadcast_to(transitions if per_step else transitions[..., None, :, :], (6, 4, 3, 3))
    for z, length in enumerate(lengths):
        paths, totals = all_sequences(scores[z, :length], each[z])
        assert best.path[z].tolist() == [*paths[totals.argmax()], *[-1] * (5 - length)]
        assert_allclose([best.score[z], soft.score[z]], [totals.max(), 0.7 * logsumexp(totals / 0.7)], atol=1e-5)
        marginals = np.tensordot(softmax(totals / 0.7), np.eye(3)[paths], 1)
        assert_allclose(soft.marginals[z], np.pad(marginals, ((0, 5 - length), (0, 0))), atol=1e-6)


@pytest.mark.slow
def test_the_gradients_are_the_path_and_the_marginals():
    rng = np.random.default_rng(0)
    scores, transitions = rng.normal(size=(4, 30, 50)).astype("f"), rng.normal(size=(50, 50)).astype("f")
    path = np.asarray(tropical.viterbi(scores, transitions).path)
    used, taken = jax.grad(lambda *x: tropical.viterbi(*x).score.sum(), (0, 1))(scores, transitions)
    assert_array_equal(used, np.eye(50)[path])
    assert_array_equal(taken.ravel(), np.bincount((50 * path[:, :-1] + path[:, 1:]).ravel(), minlength=2500))
    gradient = jax.grad(lambda x: tropical.soft_viterbi(x, transitions).score.sum())(scores)
    assert_allclose(gradient, tropical.soft_viterbi(scores, transitions).marginals, atol=1e-5)


@pytest.mark.slow
def test_a_long_chain_keeps_its_digits():
    rng = np.random.default_rng(0)
    scores, transitions = (rng.normal(size=(20_000, 4)) - 500).astype("f"), rng.normal(size=(4, 4)).astype("f")
    best, soft = tropical.viterbi(scores, transitions), tropical.soft_viterbi(scores, transitions)
    with jax.enable_x64(True):
        exact = [f(np.float64(scores), np.float64(transitions)) for f in (tropical.viterbi, tropical.soft_viterbi)]
    assert np.mean(np.asarray(best.path) != np.asarray(exact[0].path)) < 1e-3
    assert_allclose([best.score, soft.score], [x.score for x in exact], rtol=2e-6)
    assert_allclose(soft.marginals, exact[1].marginals, atol=1e-4)


def test_impossible_and_invalid_chains():
    scores = np.float32([[[0, NO], [NO, 0]], [[0, 0], [0, np.nan]], [[0, 1], [0, 0]], [[0, 1], [0, 0]]])
    stay, lengths = tropical.identity(2), np.array([2, 2, 3, 2])
    best, soft = (jax.jit(f)(scores, stay, lengths=lengths) for f in (tropical.viterbi, tropical.soft_viterbi))
    assert_array_equal(best.score, [NO, np.nan, np.nan, 1])
    assert best.path.tolist() == [[-1, -1]] * 3 + [[1, 1]]
    assert_allclose(soft.score, [NO, np.nan, np.nan, np.log(1 + np.e)], rtol=1e-6)
    assert_allclose(soft.marginals.sum((1, 2)), [0, np.nan, np.nan, 2], rtol=1e-6)
    assert tropical.viterbi([[1, 2]], np.zeros((0, 2, 2)), per_step=True).path.tolist() == [1]
    with pytest.raises(ValueError, match="between 1 and 2"):
        tropical.viterbi(scores, stay, lengths=lengths)
    with pytest.raises(ValueError, match=r"must end in \(1, 2, 2\)"):
        tropical.viterbi(scores, np.zeros((2, 2, 2)), per_step=True)
