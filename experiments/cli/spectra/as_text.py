"""Results as prose, JSON or CSV, in pieces of text. Matrices and unnamed nodes count from 1 in all of them."""

import csv
import io
import json
from collections.abc import Iterable, Iterator

import numpy as np
import orjson

from experiments.cli.spectra.solving import Solved
from experiments.reports.spreadsheets import as_text


def _numbers(x: np.ndarray, minus_infinity: str) -> str:
    """As a JSON list, with every digit. orjson is ten times as fast as Python at that, and writes null for −∞."""
    text = orjson.dumps(np.ascontiguousarray(x), option=orjson.OPT_SERIALIZE_NUMPY).decode()
    return text.replace("null", minus_infinity) if np.isinf(x).any() else text


def _arrows(cycle: list[str]) -> str:
    return " -> ".join(cycle + cycle[:1])


def _prose(found: Solved, row: int) -> Iterator[str]:
    yield f"Largest cycle {'ratio' if found.is_ratio else 'mean'}: {found.means[row]:.12g}"
    if found.values is not None and found.counts is not None:
        yield "Eigenvalues: " + ", ".join(f"{value:.12g}" for value in found.values[row, : found.counts[row]])
    if found.cycles is not None:
        yield f"Critical cycle: {_arrows(found.cycle(row)) or 'none'}"
    if found.times is not None:
        width = max(map(len, found.names))
        yield "Cycle times:"
        yield from (f"  {name:<{width}}  {time:.12g}" for name, time in zip(found.names, found.times[row], strict=True))
    if found.note:
        yield found.note


def as_prose(results: Iterable[Solved], names_files: bool, is_batch: bool) -> Iterator[str]:
    gap = ""
    for found in results:
        for row in range(len(found.means)):
            title = f"{found.file}, matrix" if names_files else "Matrix"
            yield gap + "\n".join([*[f"{title} {found.first + row}"] * is_batch, *_prose(found, row)]) + "\n"
            gap = "\n"


def _json_objects(found: Solved, names_files: bool, is_batch: bool) -> Iterator[str]:
    file = f'"file": {json.dumps(found.file)}, ' * names_files
    nodes = f'"nodes": {json.dumps(list(found.names))}, ' if found.times is not None else ""
    for row, mean in enumerate(found.means.tolist()):
        fields = {"cycle_ratio" if found.is_ratio else "cycle_mean": repr(mean) if np.isfinite(mean) else f'"{mean}"'}
        for name, x in (("eigenvalues", found.values), ("eigenvectors", found.vectors)):
            if x is not None and found.counts is not None:
                fields[name] = _numbers(x[row, : found.counts[row]], '"-inf"')
        if found.cycles is not None:
            fields["critical_cycle"] = json.dumps(found.cycle(row))
        if found.times is not None:
            fields["cycle_times"] = _numbers(found.times[row], '"-inf"')
        if found.note:
            fields["note"] = json.dumps(found.note)
        number = f'"matrix": {found.first + row}, ' * is_batch
        yield "{" + file + number + nodes + ", ".join(f'"{name}": {text}' for name, text in fields.items()) + "}"


def _numbered_means(found: Solved, before: str, between: str, after: str, minus_infinity: str) -> str:
    """Each matrix's number and mean, amid that text. A loop in Python would take longer than the solver."""
    pairs = np.stack([found.first + np.arange(len(found.means)), found.means], 1)
    text = _numbers(pairs, minus_infinity)[2:-2]
    return before + text.replace(".0,", between).replace("],[", after + before) + after


def _has_only_means(found: Solved) -> bool:
    return found.cycles is None and not found.is_ratio


def as_json(results: Iterable[Solved], names_files: bool, is_batch: bool) -> Iterator[str]:
    """A list for a batch or several files, and otherwise one object."""
    gap = "[" * is_batch
    for found in results:
        if is_batch and _has_only_means(found):
            before = ",\n{" + f'"file": {json.dumps(found.file)}, ' * names_files + '"matrix": '
            yield gap + _numbered_means(found, before, ', "cycle_mean": ', "}", '"-inf"')[2:]
        else:
            yield gap + ",\n".join(_json_objects(found, names_files, is_batch))
        gap = ",\n"
    yield "]" * is_batch + "\n"


def _csv_lines(rows: Iterable[Iterable[object]]) -> str:
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


def _csv_details(found: Solved, row: int) -> list[object]:
    """Lists are JSON, with the -Infinity that Python's `json` reads."""
    cycle = as_text(_arrows(found.cycle(row)))
    if found.values is None or found.counts is None or found.times is None:
        return ["", cycle, ""]
    values, times = (_numbers(x, "-Infinity") for x in (found.values[row, : found.counts[row]], found.times[row]))
    return [values, cycle, times]


def as_csv(results: Iterable[Solved], names_files: bool, means_only: bool) -> Iterator[str]:
    details = [] if means_only else ["eigenvalues", "critical_cycle", "cycle_times"]
    yield _csv_lines([["file"] * names_files + ["matrix", "cycle_mean", *details]])
    for found in results:
        file = [as_text(found.file)] * names_files
        if _has_only_means(found):
            yield _numbered_means(found, _csv_lines([[*file, ""]])[:-2] * names_files, ",", "\r\n", "-inf")
        else:
            rows = enumerate(found.means.tolist())
            yield _csv_lines([*file, found.first + i, x, *(_csv_details(found, i) if details else ())] for i, x in rows)
