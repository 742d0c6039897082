import functools
import inspect

import numpy as np
import pytest

import hierarchy
import tropical
from experiments.bench import accelerator, recognition, runner
from experiments.bench.cases import Case, timed
from tests.named_axes import ROOT


class Reached(Exception):
    pass


@pytest.mark.slow
def test_the_benchmarks_time_every_public_function(monkeypatch):
    """Each case is called, and stopped at the first public function that it reaches."""
    reached, is_timing = set(), False

    def watched(name, function):
        @functools.wraps(function)
        def call(*arguments, **options):
            if not is_timing:
                return function(*arguments, **options)
            inspect.signature(function).bind(*arguments, **options)
            raise Reached(name)

        return call

    members = [(package, name) for package in (tropical, hierarchy) for name in package.__all__]
    functions = [(package, name) for package, name in members if inspect.isfunction(getattr(package, name))]
    for package, name in functions:
        monkeypatch.setattr(package, name, watched(name, getattr(package, name)))
    classifier = hierarchy.load(ROOT / "tests/hierarchy/version-1/radial.safetensors")
    monkeypatch.setattr(recognition, "small_classifier", lambda: classifier)
    for group in runner.GROUPS.keys() - {"accelerator", "gradients", "compiling", "estimators", "commands"}:
        for case in runner.GROUPS[group]():
            is_timing = True
            with pytest.raises(Reached) as stop:
                case.function(*case.arguments)
            reached, is_timing = reached | set(stop.value.args), False
    assert {name for _, name in functions} - reached == {"register_type"}  # which does no work


@pytest.mark.slow
def test_the_accelerator_benchmark_runs_at_small_sizes():
    rows = [runner.measure(case, set()) for case in accelerator.accelerator(shrink=256)]
    assert len(rows) == 12 and not any(row["disagreeing"] for row in rows)


def test_bench_fails_when_a_peer_disagrees(command, monkeypatch):
    def absent():
        raise ImportError(name="some peer")

    def cases(answer):
        yield Case(
            "sum", tropical.add, (np.ones(2), np.zeros(2)), {"NumPy": timed(np.full, 2, answer), "other": absent}
        )

    monkeypatch.setattr(runner, "GROUPS", {"right": lambda: cases(1.0), "wrong": lambda: cases(2.0)})
    assert "NumPy; agrees\nPeers that are not installed: some peer" in command("bench", "right")
    assert "Answers differ" in command("bench", "wrong", fails=True)
