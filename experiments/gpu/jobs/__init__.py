"""One or more calls of each public function, at the sizes that users bring to a GPU."""

import functools
import inspect
import types
from collections.abc import Callable, Sequence

import hierarchy
import tropical
from experiments.gpu.jobs import of_hierarchy, of_tropical
from experiments.gpu.jobs.job import Job


def _with_implementation(package: types.ModuleType, implementation: str) -> types.SimpleNamespace:
    def chosen(function: Callable[..., object]) -> Callable[..., object]:
        takes_it = "implementation" in inspect.signature(function).parameters
        return functools.partial(function, implementation=implementation) if takes_it else function

    members = {name: getattr(package, name) for name in package.__all__}
    return types.SimpleNamespace(**{name: chosen(x) for name, x in members.items() if inspect.isfunction(x)})


def jobs(implementation: str = "auto", shrink: int = 1) -> list[Job]:
    """Each job is followed by its gradient. `shrink` divides the sizes."""

    def cut(size: int) -> int:
        return max(1, size // shrink)

    t, h = (_with_implementation(package, implementation) for package in (tropical, hierarchy))
    found = [job for group in of_tropical.GROUPS for job in group(t, cut)]
    found += [job for group in of_hierarchy.GROUPS for job in group(h, cut)]
    return [each for job in found for each in ([job, job.gradient()] if job.moving else [job])]


def chosen_jobs(names: Sequence[str], implementation: str, shrink: int) -> list[Job]:
    """Those of the named functions, or else all."""
    every = jobs(implementation, shrink)
    if unknown := set(names) - {name for job in every for name in job.functions()}:
        raise ValueError(f"There is no public function {min(unknown)!r}.")
    return [job for job in every if not names or set(names) & set(job.functions())]
