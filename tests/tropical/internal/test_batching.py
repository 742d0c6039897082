import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tropical
from tropical.internal import SHARED, Operation, batched, in_chunks, repeat


def test_batch_axes_broadcast_around_shared_and_absent_arguments():
    @batched(1, SHARED, 0, 0)
    def affine(x, parts, offset, absent, *, power):
        chex.assert_shape([x, parts["weights"], offset], [(3,), (3,), ()])
        return (x @ parts["weights"] + offset) ** power

    x, weights, offsets = np.arange(6.0).reshape(2, 1, 3), np.arange(3.0), np.arange(4.0)
    assert_array_equal(affine(x, {"weights": weights}, offsets, None, power=2), (x @ weights + offsets) ** 2)


def test_each_matrix_may_have_its_own_tolerance():
    loops = np.full((3, 1, 1), 0.5)
    assert tropical.star(loops, tolerance=[0.1, 1, 0.4]).ravel().tolist() == [np.inf, 0, np.inf]
    with pytest.raises(ValueError, match=r"\(3,\) for a and \(2,\) for tolerance"):
        tropical.star(loops, tolerance=[0.1, 1])


@pytest.mark.parametrize("count", [0, 3, 8, 11])
@pytest.mark.parametrize("limit", [{"most": 4}, {"numbers_per_row": 2**16, "most": 4}, {"numbers_per_row": 2**30}])
def test_chunks_give_what_the_whole_gives(count, limit):
    sizes = []

    def pairs(rows):
        sizes.append(len(rows["x"]))
        return rows["x"] * 2, rows["x"].sum(1)

    rows = {"x": jnp.arange(2.0 * count).reshape(count, 2)}
    found = jax.jit(lambda rows: in_chunks(pairs, rows, **limit))(rows)
    assert min(sizes) <= 4 and ("most" not in limit or max(sizes) <= 4)
    chex.assert_trees_all_equal(found, pairs(rows))


def test_a_loop_ends_when_it_settles_or_at_its_limit():
    def halve(rounds, x):
        return x // 2, x // 2 > 1

    found = jax.vmap(lambda x: repeat(halve, x, x > 1, most_rounds=3))(jnp.array([0, 5, 1000]))
    assert found.tolist() == [0, 1, 125]


def test_a_definition_with_large_temporaries_runs_in_chunks(monkeypatch):
    def scaled_rows(x, shared):
        return (jnp.outer(x, shared).max(1),)

    monkeypatch.setattr("tropical.internal._lowering._NUMBERS_AT_ONCE", 40)
    operation = Operation(scaled_rows, (1, 1), largest_temporary=lambda x, shared: x[1] * shared[1])
    x, shared = np.arange(42, dtype="float32").reshape(2, 7, 3), np.array([1, 2, 5, 3], "float32")
    run = jax.jit(lambda *operands: operation(*operands, implementation="auto")[0])
    np.testing.assert_array_equal(run(x, shared), 5 * x)
    text = run.lower(x, shared).as_text()
    assert "3x3x4xf32" in text and "7x3x4xf32" not in text and "14x3x4xf32" not in text
