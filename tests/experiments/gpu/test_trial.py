import inspect
import itertools

import numpy as np
import pytest

import hierarchy
import tropical
from experiments.gpu import jobs, trial


def test_every_public_function_has_a_job():
    public = {name for p in (tropical, hierarchy) for name in p.__all__ if inspect.isfunction(getattr(p, name))}
    every = jobs.jobs()
    assert public ^ {name for job in every for name in job.functions()} == {"register_type"}  # which does no work
    assert len({job.name for job in every}) == len(every)


@pytest.mark.parametrize(
    ("ours", "tolerance", "share"),
    [
        ([1, 0, -np.inf, 100], 0, 0),
        ([1, 1e-4, -np.inf, 100.001], 1e-5, 0),
        ([1, 1e-4, -np.inf, 100.001], 0, 0.5),
        ([1, 0, -1e30, 100], 1e-5, 0.25),
        ([np.nan, 0, np.inf, 100], 1e-5, 0.5),
        ([1, 0, -np.inf], 1e-5, 1),
    ],
)
def test_the_share_of_entries_that_differ(ours, tolerance, share):
    assert trial.share_unlike([np.array(ours)], [np.array([1, 0, -np.inf, 100])], tolerance) == share


def test_a_cpu_is_not_taken_for_a_gpu(command, monkeypatch, tmp_path):
    cpus = trial.jax.devices("cpu")
    monkeypatch.setattr(trial.jax, "devices", lambda: cpus)
    assert "JAX finds no GPU" in command("gpu", "-o", tmp_path / "page.html", fails=True)
    assert "no public function 'sum'" in command("gpu", "sum", "-o", tmp_path / "page.html", fails=True)


@pytest.mark.slow
def test_the_report_names_wrong_varying_and_broken_functions(command, monkeypatch, tmp_path):
    """The CPU's answers come from other processes, which these faults do not reach."""
    calls, load = itertools.count(), hierarchy.load

    def varying(path):
        factor = np.float32(1 + next(calls))
        return trial.jax.tree.map(lambda x: x * factor, load(path))

    monkeypatch.setattr(tropical, "add", lambda a, b: trial.jax.numpy.minimum(a, b))
    monkeypatch.setattr(tropical, "identity", lambda n: 1 / 0)
    monkeypatch.setattr(hierarchy, "load", varying)
    page = tmp_path / "page.html"
    error = command("gpu", "add", "identity", "load", "to_grey", "--shrink", 256, "-o", page, fails=True)
    assert "add" in error and "identity" in error and "load" in error and "to_grey" not in error
    for expected in ("2 of 6 pass", "differs from the CPU", "ZeroDivisionError", "from call to call"):
        assert expected in page.read_text()
