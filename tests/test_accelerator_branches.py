"""What only an accelerator would run, forced upon the CPU and compared with the CPU's own way."""

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose

import hierarchy
import tropical
from experiments.bench.gradients import gradient_of
from tests.tropical.calls import matrices

pytestmark = pytest.mark.slow


def with_gradient(function, *arguments):
    jax.clear_caches()
    return jax.tree.leaves((function(*arguments), gradient_of(function, tuple(range(len(arguments))))(*arguments)))


def test_a_spectrum_from_its_loop_alone(monkeypatch):
    a = matrices(6, "float32")
    a[1], a[2], a[3, 0, 0] = -np.inf, np.where(np.eye(13), np.arange(13) // 2, -np.inf), np.nan
    right = with_gradient(tropical.spectrum, a)
    monkeypatch.setattr(jax.lax, "platform_dependent", lambda *arguments, default, cpu: default(*arguments))
    for ours, theirs in zip(with_gradient(tropical.spectrum, a), right, strict=True):
        assert_allclose(ours, theirs, atol=1e-5)


def test_stages_in_chunks(monkeypatch):
    rng = np.random.default_rng(0)
    model, images = hierarchy.paper_model(rng.random((5, 100), "float32") / 6), rng.random((7, 16, 16), "float32")
    right = with_gradient(hierarchy.features, model, images)
    monkeypatch.setattr("tropical.internal._lowering._by_cpu_kernel", lambda *_: None)
    monkeypatch.setattr("tropical.internal._lowering._NUMBERS_AT_ONCE", 200)
    for ours, theirs in zip(with_gradient(hierarchy.features, model, images), right, strict=True):
        assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3 * np.abs(theirs).max())
