"""Times the cases, checks their answers and prints the ratios."""

import pathlib
import time
from collections.abc import Sequence
from typing import Any

import jax

from experiments.bench import (
    accelerator,
    algebra,
    detection,
    gradients,
    interfaces,
    kernels,
    layers,
    learning,
    networks,
    recognition,
    spectral,
    vision,
)
from experiments.bench.cases import Case, Peer, timed
from experiments.reports.pages import environment, write_json

_MAIN = (
    *(algebra.product, algebra.closure, algebra.algebra),
    *(spectral.cycles, spectral.spectra, spectral.graphs, spectral.pca),
    *(networks.schedules, networks.weightings, networks.paths),
    *(layers.convolutions, layers.layers, learning.learners),
    *(vision.coding, vision.features, detection.detection, accelerator.accelerator),
)
_ON_REQUEST = (
    *(spectral.hard, spectral.huge, spectral.structured, kernels.kernels, kernels.float64, gradients.gradients),
    *(recognition.preprocessing, recognition.units, recognition.classifiers),
    *(layers.compiling, learning.pooling),
    *(interfaces.estimators, interfaces.commands),
)
GROUPS = {group.__name__: group for group in (*_MAIN, *_ON_REQUEST)}
_SECONDS_PER_SIDE, _MOST_REPEATS = 0.7, 500


def _best(run: Peer) -> tuple[Any, float, float]:
    """The answer, the first time and the best time."""
    answer, first = run()
    times, start = [first], time.perf_counter()
    while len(times) < 2 or (len(times) < _MOST_REPEATS and time.perf_counter() - start < _SECONDS_PER_SIDE):
        times.append(run()[1])
    return answer, first, min(times)


def _memory(case: Case, answer: Any) -> int | None:
    """A command's peak resident size, or the results and temporaries that XLA plans for a function."""
    if not case.arguments:
        return answer.peak_bytes if isinstance(answer, interfaces.Finished) else None
    plan = jax.jit(case.function).lower(*case.arguments).compile().memory_analysis()
    return plan and plan.temp_size_in_bytes + plan.output_size_in_bytes


def measure(case: Case, missing: set[str]) -> dict[str, Any]:
    """One row of figures. Peers that are not installed are added to `missing`."""
    answer, first, best = _best(timed(case.function, *jax.device_put(case.arguments)))
    peers, disagreeing = {}, []
    for name, peer in case.peers.items():
        try:
            theirs, _, peers[name] = _best(peer)
        except ImportError as error:
            missing.add(str(error.name))
            continue
        if not case.agree(answer, theirs):
            disagreeing.append(name)
    figures = {"name": case.name, "first": first, "seconds": best, "bytes": _memory(case, answer)}
    return figures | {"peers": peers, "disagreeing": disagreeing}


def _line(row: dict[str, Any]) -> str:
    line = f"{row['name']:<60}{row['first'] * 1e3:>9.0f}{row['seconds'] * 1e3:>11.3f}"
    line += f"{row['bytes'] / 2**20:>8.1f}" if row["bytes"] is not None else " " * 8
    if not row["peers"]:
        return line
    peer, seconds = min(row["peers"].items(), key=lambda item: item[1])
    verdict = f"DIFFERS from {', '.join(row['disagreeing'])}" if row["disagreeing"] else "agrees"
    return f"{line}{seconds * 1e3:>11.3f}{seconds / row['seconds']:>8.2f}×  {peer}; {verdict}"


def run_benchmarks(names: Sequence[str], out: pathlib.Path | None) -> None:
    names = list(GROUPS) if "all" in names else names or [group.__name__ for group in _MAIN]
    if unknown := [name for name in names if name not in GROUPS]:
        raise ValueError(f"There is no benchmark {unknown[0]!r}. Choose from: all, {', '.join(GROUPS)}.")
    about, rows, missing = environment(), [], set[str]()
    print("{device}, {machine}, {cores} cores".format(**about["hardware"]), f"JAX {jax.__version__}", sep=", ")
    print(f"{'Times in ms':<60}{'First':>9}{'Best':>11}{'MiB':>8}{'Peer':>11}{'Ratio':>9}  Best peer")
    for name in names:
        for case in GROUPS[name]():
            rows.append(measure(case, missing))
            print(_line(rows[-1]), flush=True)
    if missing:
        print(f"Peers that are not installed: {', '.join(sorted(missing))}. See docs/performance.md.")
    if out:
        write_json(out, about | {"cases": rows})
    if wrong := [row["name"] for row in rows if row["disagreeing"]]:
        raise ValueError(f"Answers differ from a peer's in: {'; '.join(wrong)}.")
