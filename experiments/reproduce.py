"""Runs the papers' experiments and writes their results and reports."""

import dataclasses
import importlib
import math
import pathlib
import time
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

import hierarchy
from experiments import datasets, papers
from experiments.experiment import Experiment, Input, Results
from experiments.reports.pages import Block, Heading, Link, environment, write_json, write_page
from tropical.internal import check_writable, replacing

_MAY_BE_ZERO = ("shift", "distractors", "lloyd_steps", "jittered_copies", "offset")


def _parse(name: str, text: str, example: Any) -> object:
    if isinstance(example, tuple):
        return tuple(_parse(name, part.strip(), example[0]) for part in text.strip("()[]").split(","))
    try:
        value = {"true": True, "false": False}[text.lower()] if isinstance(example, bool) else type(example)(text)
    except (KeyError, ValueError):
        raise ValueError(f"--set {name} takes a value like {example}, got {text!r}.") from None
    least = 1 if type(value) is int and name not in _MAY_BE_ZERO else 0
    if type(value) in (int, float) and not least <= value < math.inf:
        raise ValueError(f"--set {name} must be at least {least}, got {text}.")
    return value


def configure(defaults: dict[str, Any], assignments: Sequence[str]) -> dict[str, Any]:
    """Applies NAME=VALUE to every configuration that has that setting, and EXPERIMENT.NAME=VALUE to one."""
    configs = dict(defaults)
    for assignment in assignments:
        target, equals, text = assignment.partition("=")
        experiment, _, name = target.strip().rpartition(".")
        owners = [key for key, config in configs.items() if name in vars(config) and experiment in ("", key)]
        if not equals or not owners:
            known = ", ".join(dict.fromkeys(name for config in configs.values() for name in vars(config)))
            raise ValueError(f"--set takes NAME=VALUE, with one of these names: {known}. Got {assignment!r}.")
        for key in owners:
            configs[key] = dataclasses.replace(configs[key], **{name: _parse(name, text, getattr(configs[key], name))})
    return configs


def _write(experiment: Experiment, results: Results, record: Results, out: pathlib.Path) -> None:
    artefacts = results.get("artefacts", {})
    write_json(out / "results.json", record | {"results": {k: v for k, v in results.items() if k != "artefacts"}})
    if "dictionary" in artefacts:
        with replacing(out / "dictionary.npy") as draft:
            np.save(draft, artefacts["dictionary"])
    if "detector" in artefacts:
        hierarchy.save(out / "detector.safetensors", artefacts["detector"])
    about: list[Block] = [
        Heading("This run"),
        *(f"Data: {data['credit']}. SHA-256: {data['sha256']}." for data in record["data"]),
        f"{record['experiment']}, seed {record['seed']}, {record['seconds']} s on {record['hardware']['device']}.",
        *(", ".join(f"{key} = {value}" for key, value in record[part].items()) for part in ("settings", "versions")),
    ]
    write_page(out / "report.html", experiment.TITLE, [*experiment.report(results), *about])


def find_experiment(name: str) -> Experiment:
    module = importlib.import_module(f"experiments.{'papers' if name in papers.NAMES else 'studies'}.{name}")
    if not isinstance(module, Experiment):
        raise TypeError(f"{module.__name__} lacks part of experiments.experiment.Experiment.")
    return module


def _run(name: str, config: Any, paths: dict[str, pathlib.Path], seed: int, folder: pathlib.Path) -> tuple[str, bool]:
    """Writes one experiment's files. Returns its summary, and whether it has saved a dictionary."""
    experiment, started = find_experiment(name), time.perf_counter()
    data = [need.load(paths[need.source]) for need in jax.tree.leaves(experiment.DATA)]
    contents = jax.tree.unflatten(jax.tree.structure(experiment.DATA), [loaded.content for loaded in data])
    results = experiment.run(jax.random.key(seed), contents, config)
    record = {"experiment": name, "seed": seed, "settings": dataclasses.asdict(config), **environment()}
    record["data"] = [{"credit": loaded.credit, "sha256": loaded.checksum} for loaded in data]
    record["seconds"] = round(time.perf_counter() - started)
    _write(experiment, results, record, folder)
    return experiment.summary(results), "dictionary" in results.get("artefacts", {})


def reproduce(name: str, path: pathlib.Path | None, out: pathlib.Path, seed: int, assignments: Sequence[str]) -> None:
    """One experiment, one study, or "all" the papers' experiments. Prints a line about each."""
    chosen = {key: find_experiment(key) for key in (papers.NAMES if name == "all" else [name])}
    configs = configure({key: experiment.Config() for key, experiment in chosen.items()}, assignments)
    # Whatever is missing should show now, and not ten minutes in.
    needs: list[Input] = jax.tree.leaves([experiment.DATA for experiment in chosen.values()])
    sources = dict.fromkeys(need.source for need in needs)
    paths = {source: datasets.locate(source, path, must_be_inside=len(sources) > 1) for source in sources}
    for need in needs:
        need.check()
    check_writable(out / "results.json")

    dictionary, index = "", list[Block]()
    for key, config in configs.items():
        folder = out / key if name == "all" else out
        if getattr(config, "dictionary", None) == "":
            config = dataclasses.replace(config, dictionary=dictionary)
        summary, has_dictionary = _run(key, config, paths, seed, folder)
        dictionary = str(folder / "dictionary.npy") if has_dictionary else dictionary
        print(f"{key}: {summary}\n  {folder / 'report.html'}", flush=True)
        index += [Heading(chosen[key].TITLE), summary, Link("The report", f"{key}/report.html")]
        jax.clear_caches()
    if name == "all":
        write_page(out / "index.html", "Both papers, reproduced", index)
        print(out / "index.html")
