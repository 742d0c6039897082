import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tropical
from tropical._learning import blockwise

GROUPS = [list(range(start, start + 10)) for start in range(0, 60, 10)] + [[60], [61], [62], [63]]


def groups(stack):
    return sorted(np.flatnonzero(row == 0).tolist() for row in np.asarray(tropical.merge_levels(stack).vectors))


def two_views(causes, noise=0.5, samples=1500):
    """Six groups of ten, three variables that are alone, and a constant."""
    rng = np.random.default_rng(0)
    shared = causes(rng, (samples, 6)).repeat(10, 1)
    planted = (shared + noise * rng.normal(size=shared.shape) for _ in range(2))
    return [np.c_[x, rng.random((samples, 3)), np.ones(samples)].astype("float32") for x in planted]


CAUSES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "heavy tails": lambda rng, shape: rng.standard_cauchy(shape),
    "rare": lambda rng, shape: 5 * (rng.random(shape) < 0.05),
    "related groups": lambda rng, shape: rng.normal(size=shape) + 0.6 * rng.normal(size=(shape[0], 1)),
}


@pytest.mark.parametrize("causes", CAUSES)
@pytest.mark.parametrize("views", [1, 2])
def test_planted_groups_of_ten_come_out_whole_and_stay_apart(causes, views):
    x, following = two_views(CAUSES[causes])
    stack = tropical.learn_pooling(x, 7, following if views == 2 else None)
    assert groups(stack[:4]) == groups(stack) == GROUPS


def test_a_second_view_closes_the_cycles_along_which_activity_moves():
    x = np.random.default_rng(0).random((1500, 64), "float32")
    following = np.c_[np.roll(x[:, :60].reshape(-1, 6, 10), 1, 2).reshape(-1, 60), x[:, 60:]]
    assert groups(tropical.learn_pooling(x, 1, following)) == GROUPS
    assert len(groups(tropical.learn_pooling(x, 4))) == 64


def test_each_feature_is_the_maximum_of_its_group_in_any_units():
    x, following = two_views(CAUSES["normal"])
    stack = tropical.learn_pooling(x, 2, following)
    merged = jax.device_get(tropical.merge_levels(stack))
    expected = np.stack([x[:, row == 0].max(1) for row in merged.vectors], 1)
    assert_array_equal(tropical.project(stack, x), expected)
    assert_array_equal(tropical.project(stack, x[0]), expected[0])
    assert (merged.vectors[np.arange(merged.count), merged.heads] == 0).all()
    assert groups(tropical.learn_pooling(x * 2**-40, 2, following * 2**-40)) == groups(stack)


@pytest.mark.slow
def test_timestamps_are_pooled_by_their_differences():
    assert groups(tropical.learn_pooling(1.7e9 + np.float64(two_views(CAUSES["normal"])[0]))) == GROUPS


@pytest.mark.slow
def test_a_traced_batch_gives_the_same_with_padding_and_flags_bad_samples(quick_compiles):
    x, following = two_views(CAUSES["normal"])
    batch = np.stack([x, np.where(x == x[7, 7], np.nan, x)])
    stacks = jax.jit(lambda x: tropical.learn_pooling(x, 4, np.stack([following] * 2)))(batch)
    pooled = tropical.project(stacks, x[None], fill=-7)
    assert_array_equal(pooled[0, :, :10], tropical.project(tropical.learn_pooling(x, 4, following), x))
    assert (pooled[0, :, 10:] == -7).all() and np.isnan(pooled[1]).all() and stacks[-1].count.tolist() == [10, 0]
    with pytest.raises(ValueError, match="x holds NaN"):
        tropical.learn_pooling(batch)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["random", "rank one", "twins"])
def test_blocks_take_the_pairs_that_the_whole_matrix_would(kind, monkeypatch):
    rng, n = np.random.default_rng(0), 90
    w = {
        "random": np.where(rng.random((n, n)) < 0.9, -np.inf, rng.random((n, n))),
        "rank one": np.outer(*[rng.random(n)] * 2),
        "twins": np.eye(n, k=45) + 0.0,
    }[kind]
    w = jax.numpy.asarray(np.where(np.eye(n), -np.inf, np.maximum(w, w.T)))
    whole = blockwise.take_cycles(w, "auto")
    monkeypatch.setattr(blockwise, "BLOCK", 16)
    chex.assert_trees_all_equal(blockwise.take_cycles(w, "auto"), whole)
    assert (whole.value > -np.inf).sum() > 70


@pytest.mark.slow
def test_many_variables_are_pooled_in_blocks_and_in_little_memory():
    rng = np.random.default_rng(0)
    owner = rng.permutation(700) // 10
    x = (rng.normal(size=(600, 70))[:, owner] + 0.3 * rng.normal(size=(600, 700))).astype("float32")
    assert groups(tropical.learn_pooling(x)) == sorted(np.flatnonzero(owner == k).tolist() for k in range(70))
    large = jax.ShapeDtypeStruct((10_000, 4096), "float32")
    program = jax.jit(lambda *views: tropical.learn_pooling(views[0], 1, views[1])).lower(large, large).compile()
    assert program.memory_analysis().temp_size_in_bytes < 2**29
