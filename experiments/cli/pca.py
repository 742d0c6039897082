"""pca: max-plus components of a table of samples, or of an affinity matrix."""

import pathlib
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np

import tropical
from experiments.cli.remarks import say_what_was_read
from experiments.reports.pages import write_json
from experiments.reports.spreadsheets import refuse_to_overwrite, write_csv
from tropical.internal import Numbers, Scaling, naming, standard_scaling
from tropical.io import MAX_DENSE_NODES, Network, Options, Table, read

_MOST_BINS = 10_000  # the contingency table of two variables holds the square of this
_NUMBERS_AT_ONCE = 2**20


def _as_table(table: Table | Network, contents: str | None, chooses: bool) -> tuple[Table, bool]:
    """The table, and whether it holds affinities. `chooses` says that the user has chosen variables."""
    if isinstance(table, Network):
        if len(table.names) > MAX_DENSE_NODES or contents == "samples" or chooses:
            raise ValueError(f"a graph is read as affinities, between at most {MAX_DENSE_NODES:,} variables.")
        if table.graph.has_transit_times():
            raise ValueError("its arcs have transit times, which affinities cannot hold. Remove that column.")
        table = Table(*table.as_matrix())
    if table.values.ndim > 2:
        raise ValueError(f"expected one table, but the array has shape {table.values.shape}.")
    if table.values.shape[1] < 2:
        raise ValueError("max-plus PCA needs two variables or more, one to a column.")
    return table, contents == "affinities" if contents else table.may_be_matrix() and not chooses


def _read_affinities(
    path: pathlib.Path, contents: str | None, bins: int, binning: str, options: Options
) -> tuple[jax.Array, list[str], Table | None]:
    """Also the variables' names, and any samples. A large matrix has room only on the device."""
    content = read(path, None if contents is None else contents == "affinities", **options)
    say_what_was_read(path, content.remarks)
    with naming(path):
        table, holds_affinities = _as_table(content, contents, bool(options.get("columns") or options.get("drop")))
        w, names = table.as_matrix() if holds_affinities else _affinities(table, bins, binning)
    return jax.block_until_ready(jax.device_put(w)), names, None if holds_affinities else table


def _projected(found: tropical.Components, table: Table, scaling: Scaling | None) -> Iterator[list[object]]:
    step = max(1, _NUMBERS_AT_ONCE // table.values.shape[1])
    for start in range(0, len(table.values), step):
        part = table.values[start : start + step]
        with jax.enable_x64(True):
            pooled = np.asarray(tropical.project(found, scaling.apply(part) if scaling else part.astype(float)))
        for index, row in enumerate(pooled[:, : int(found.count)].tolist(), start):
            yield [table.rows[index] if table.rows else index + 1, *row]


def _affinities(table: Table, bins: int, binning: Any) -> tuple[Numbers, list[str]]:
    samples, n = table.values.shape
    names = table.columns or [str(j + 1) for j in range(n)]
    if table.values.min() == -np.inf:
        row, column = divmod(int(table.values.argmin()), n)
        raise ValueError(
            f"{table.place(row, column)} has no finite value, which a table of samples needs everywhere. To leave that "
            f"variable out, pass --drop {names[column]}."
        )
    if samples < 2 or bins > _MOST_BINS:
        raise ValueError(f"expected 2 samples or more and at most {_MOST_BINS:,} bins; got {samples} and {bins}.")
    return tropical.uncertainty_coefficients(table.values, bins, binning), names


def pca(
    path: pathlib.Path,
    out: pathlib.Path,
    contents: str | None,
    count: int | None,
    bins: int,
    binning: str,
    standardise: bool,
    options: Options,
) -> None:
    files = {name: out / name for name in ("components.json", "components.csv", "projected.csv")}
    with jax.enable_x64(True):
        w, names, samples = _read_affinities(path, contents, bins, binning, options)
        found = tropical.pca(w, min(count or len(names), len(names) // 2))
        vectors, values, total, heads, dominants, clique_means = jax.device_get(found)
    holds_affinities, scaling = samples is None, standard_scaling(samples.values) if samples and standardise else None
    refuse_to_overwrite(files.values(), [path])
    if holds_affinities and files["projected.csv"].exists():
        raise ValueError(f"{files['projected.csv']} belongs to other components. Remove it, or choose another folder.")

    components = [
        {
            "value": values[k],
            "clique_mean": clique_means[k],
            "head": names[heads[k]],
            "dominant": names[dominants[k]],
            "variables": [names[j] for j in np.flatnonzero(np.isfinite(vectors[k]))],
            "offsets": vectors[k][np.isfinite(vectors[k])].tolist(),
        }
        for k in range(total)
    ]
    unused = [name for name, used in zip(names, np.isfinite(vectors).any(0), strict=True) if not used]
    read_as = "affinities" if holds_affinities else "samples"
    summary: dict[str, object] = {"read_as": read_as, "components": components, "in_no_component": unused}
    if scaling:
        rows = zip(names, scaling.origin + scaling.mean, scaling.deviation, strict=True)
        summary["standardised"] = [{"variable": name, "mean": mean, "deviation": x} for name, mean, x in rows]
    write_json(files["components.json"], summary)
    members = (
        (k + 1, float(c["value"]), *pair)
        for k, c in enumerate(components)
        for pair in zip(c["variables"], c["offsets"], strict=True)
    )
    write_csv(files["components.csv"], ["component", "value", "variable", "offset"], members)
    if samples:
        header = ["sample", *(f"component {k + 1}" for k in range(total))]
        write_csv(files["projected.csv"], header, _projected(found, samples, scaling))
    guess = " (it is square; for samples, pass --contents samples)" if holds_affinities and not contents else ""
    print(f"Read as {read_as} of {len(names)} {'standardised ' * bool(scaling)}variables{guess}. Written to {out}.")
    for k, component in enumerate(components):
        print(f"Component {k + 1}, cycle mean {component['value']:.6g}: {', '.join(component['variables'])}")
