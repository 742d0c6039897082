"""Runs every job on the default device, times it, and compares its answers with a CPU's.

Most of the time goes to compiling. So other processes work out the CPU's answers, while threads compile for the device.
Nothing is timed until both have finished.
"""

import concurrent.futures
import multiprocessing
import pathlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from experiments.bench.cases import timed
from experiments.gpu.jobs import Job, chosen_jobs
from experiments.gpu.report import Row, publish
from experiments.progress import track
from tropical.internal import thread_count

_MOST_ENTRIES = 2**20  # of one array, that are compared
_MOST_PROCESSES, _MOST_THREADS = 4, 12
_SECONDS_PER_JOB, _MOST_REPEATS = 0.2, 21
_COLUMNS = "First call, s", "Median, ms", "Entries unlike the CPU's", "Repeats exactly"


def _entries(answer: object) -> list[np.ndarray]:
    leaves = map(np.ravel, jax.device_get(jax.tree.leaves(answer)))
    # An odd stride does not keep to one column of a power of two.
    return [leaf[:: len(leaf) // _MOST_ENTRIES | 1].astype(np.float64) for leaf in leaves]


def share_unlike(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray], tolerance: float) -> float:
    """The largest share of one array's entries that are beyond a job's tolerance."""
    if [x.shape for x in ours] != [x.shape for x in theirs]:
        return 1.0
    shares = [0.0]
    for x, y in zip(ours, theirs, strict=True):
        sizes = np.abs(y[np.isfinite(y) & (y != 0)])
        typical = np.sqrt(np.mean(sizes**2)) if len(sizes) else 0.0
        shares += [np.mean(~np.isclose(x, y, tolerance, tolerance * typical))] if len(y) else []
    return float(max(shares))


def _use_cpu() -> None:
    jax.config.update("jax_platforms", "cpu")


def _answer_of_cpu(shrink: int, name: str) -> list[np.ndarray]:
    job = next(job for job in chosen_jobs([], "auto", shrink) if job.name == name)
    return _entries((job.function if job.on_host else jax.jit(job.function))(*job.arguments()))


def _prepare(job: Job) -> tuple[Callable[..., object], float]:
    """The job, compiled, and the seconds for that."""
    arguments, start = job.arguments(), time.perf_counter()
    if job.on_host:
        jax.block_until_ready(job.function(*arguments))
    function = job.function if job.on_host else jax.jit(job.function).lower(*arguments).compile()
    return function, time.perf_counter() - start


def _measure(job: Job, function: Callable[..., object], first: float, right: Sequence[np.ndarray]) -> Row:
    run = timed(function, *(job.arguments() if job.on_host else jax.device_put(job.arguments())))
    found, times = _entries(run()[0]), list[float]()
    while not times or (len(times) < _MOST_REPEATS and sum(times) < _SECONDS_PER_JOB):
        again, seconds = run()
        times.append(seconds)
    unlike, repeats = share_unlike(found, right, job.tolerance), share_unlike(_entries(again), found, 0) == 0
    faults = ["its answer differs from the CPU's"] * (unlike > job.strays)
    faults += ["its answer differs from call to call"] * (not repeats and not job.is_gradient())
    figures = f"{first:.1f}", f"{statistics.median(times) * 1e3:.3f}", f"{unlike:.3%}", "yes" if repeats else "no"
    return Row(job.name, figures, faults)


def _rows(jobs: Sequence[Job], shrink: int) -> Iterator[Row]:
    workers, spawn = max(1, thread_count() // 2), multiprocessing.get_context("spawn")
    with (
        concurrent.futures.ProcessPoolExecutor(min(workers, _MOST_PROCESSES), spawn, _use_cpu) as processes,
        concurrent.futures.ThreadPoolExecutor(min(workers, _MOST_THREADS)) as threads,
    ):
        # The last jobs take longest, so they start first.
        answers = [processes.submit(_answer_of_cpu, shrink, job.name) for job in reversed(jobs)][::-1]
        prepared = [threads.submit(_prepare, job) for job in reversed(jobs)][::-1]
        pending: list[concurrent.futures.Future] = [*answers, *prepared]
        for _ in track(concurrent.futures.as_completed(pending), "Compiling, and asking the CPU", len(pending)):
            pass
    for job, ready, right in zip(jobs, prepared, answers, strict=True):
        try:
            yield _measure(job, *ready.result(), right.result())
        except Exception as error:  # one failure should not cost the rest of the report
            yield Row(job.name, [""] * len(_COLUMNS), [f"{type(error).__name__}: {str(error)[:300]}"])


def run_trial(names: Sequence[str], out: pathlib.Path, implementation: str, shrink: int) -> None:
    jobs, device = chosen_jobs(names, implementation, shrink), jax.devices()[0]
    if device.platform == "cpu" and shrink == 1:
        raise ValueError("JAX finds no GPU. Install the extra `cuda`, or rehearse on the CPU with --shrink 256.")
    remark = "First calls were compiled side by side, so each alone would be quicker."
    publish(out, f"tropicortex on {device.device_kind}", remark, _COLUMNS, _rows(jobs, shrink))
