import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import entropy
from sklearn.metrics import mutual_info_score

import tropical
from tropical import uncertainty_coefficients
from tropical._learning.binning import bin_numbers
from tropical.estimators import MaxPlusPCA

both_binnings = pytest.mark.parametrize("binning", ["width", "frequency"])
seconds = np.random.default_rng(0).uniform(0, 60, 40)
ticks = (seconds * 4).astype(np.int64)


def equation_16(cause, effect):
    return mutual_info_score(cause, effect) / entropy(np.bincount(effect))


@both_binnings
def test_offsets_and_scales_do_not_change_an_affinity(binning):
    copies = [1.7e9 + seconds, -1e12 + seconds, 1e300 * seconds, 5e306 * (seconds - 30), 1e-60 * seconds]
    x = np.stack([np.column_stack([seconds, copy]) for copy in [*copies, 1e-315 * seconds, 1 + 1e-10 * seconds]])
    w = uncertainty_coefficients(x, binning=binning)
    assert_array_equal(w, np.ones((7, 2, 2), "float32"), strict=True)
    assert_array_equal(uncertainty_coefficients(x.tolist(), binning=binning), 1)
    assert_array_equal(uncertainty_coefficients(x.astype(">f8"), binning=binning, following=x[..., ::-1]), 1)
    beside_traced = jax.jit(lambda y: uncertainty_coefficients(y, binning=binning, following=x))
    assert_array_equal(beside_traced(x[..., [0, 0]]), 1)


@both_binnings
@pytest.mark.parametrize(
    "x",
    [
        np.column_stack([ticks, 1_700_000_000_000_000_000 + ticks, (ticks - 120) * 2**56]),
        np.int32(np.column_stack([ticks, 1_700_000_000 + ticks, (ticks - 120) * 2**24])),
        np.float32(np.column_stack([ticks, (ticks - 120) * 2.0**121, (ticks - 120) * 2.0**-149])),
    ],
    ids=["int64", "int32", "float32"],
)
def test_each_type_keeps_its_whole_range(x, binning):
    assert_array_equal(uncertainty_coefficients(x, binning=binning), 1)


@both_binnings
def test_the_estimator_keeps_timestamps_in_nanoseconds(binning):
    x = np.column_stack([ticks, 1_700_000_000_000_000_000 + ticks])
    assert_array_equal(MaxPlusPCA(binning=binning).fit(x).affinities_, np.ones((2, 2)), strict=True)


def test_an_outlier_does_not_merge_the_ranks_of_timestamps():
    x = np.column_stack([seconds, 1.7e9 + seconds])
    x[seconds.argmin(), 1] = -1e30
    assert_array_equal(uncertainty_coefficients(x, binning="frequency"), 1)


@pytest.mark.parametrize("bins", [2, 10, 50])
def test_ties_never_put_a_varying_variable_into_one_bin(bins):
    steps = np.float32(np.arange(40)[:, None] >= np.arange(1, 40))
    assert_array_equal(np.diag(uncertainty_coefficients(steps, bins, "frequency")), 1)


def test_a_cut_among_ties_moves_to_their_nearer_end():
    x = np.column_stack([np.repeat([0, 1, 2], counts) for counts in [(19, 20, 1), (1, 20, 19), (18, 22, 0)]])
    assert bin_numbers(np.float32(x), 2, "frequency").sum(0).tolist() == [21, 19, 22]


@pytest.mark.parametrize("samples", [10**6, 2**24 + 3])
def test_a_rare_event_is_as_accurate_as_in_float64(samples):
    x = np.zeros((samples, 3), np.int8)
    x[0, 0], x[:3, 1], x[::2, 2] = 1, 1, 1
    # Rows of equal values, and how often each occurs, are all that the reference needs.
    kinds, counts = x[:5], [1, 1, 1, (samples - 3) // 2 + (samples - 3) % 2, (samples - 3) // 2]
    expected = np.zeros((3, 3))
    for j, i in np.ndindex(3, 3):
        table = np.zeros((2, 2), np.longdouble)
        np.add.at(table, (kinds[:, j], kinds[:, i]), counts)
        ratio = table * samples / np.outer(table.sum(1), table.sum(0))
        shared = (table * np.log(np.where(table > 0, ratio, 1))).sum()
        expected[j, i] = shared / (table.sum(0) * np.log(samples / table.sum(0))).sum()
    assert_allclose(uncertainty_coefficients(x, 2), expected, rtol=1e-5)


def test_tiles_fit_together():
    x, following = np.random.default_rng(0).integers(0, 300, (2, 200, 15))
    x[:2], following[:2] = [[0], [299]], [[0], [299]]  # so that each value has a bin of its own
    expected = [[equation_16(cause, effect) for effect in following.T] for cause in x.T]
    assert_allclose(uncertainty_coefficients(x, 300, following=following), expected, rtol=1e-5)


def total_of_components(w):
    found = tropical.pca(w)
    return sum(jnp.where(jnp.isfinite(x), x, 0).sum() for x in (found.values, found.vectors, found.clique_means))


@pytest.mark.usefixtures("quick_compiles")
@pytest.mark.parametrize(
    ("function", "rows"), [(uncertainty_coefficients, 50), (jax.value_and_grad(total_of_components), 2000)]
)
def test_memory_is_a_few_matrices(function, rows):
    program = jax.jit(function).lower(jax.ShapeDtypeStruct((rows, 2000), "float32")).compile()
    assert program.memory_analysis().temp_size_in_bytes < 8 * 4 * 2000**2


@pytest.mark.parametrize("method", ["width", "frequency"])
def test_large_tables_are_binned_a_few_columns_at_a_time(method, monkeypatch):
    x = np.random.default_rng(0).normal(size=(2, 40, 7))
    whole = tropical.uncertainty_coefficients(x, 4, method)
    monkeypatch.setattr("tropical._learning.binning._NUMBERS_AT_ONCE", 250)
    assert_array_equal(tropical.uncertainty_coefficients(x, 4, method), whole)
