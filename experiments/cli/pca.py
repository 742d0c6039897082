"""pca: max-plus components of a table of samples, or of an affinity matrix."""

import pathlib
from collections.abc import Iterator
from typing import Literal, NamedTuple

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


class Method(NamedTuple):
    """With `levels` it is `learn_pooling`, and otherwise one `pca`. The first `components` are kept."""

    components: int | None
    levels: int | None
    bins: int
    binning: Literal["width", "frequency"]
    standardise: bool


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


def _read_table(path: pathlib.Path, contents: str | None, options: Options) -> tuple[Table, bool]:
    content = read(path, None if contents is None else contents == "affinities", **options)
    say_what_was_read(path, content.remarks)
    with naming(path):
        table, holds_affinities = _as_table(content, contents, bool(options.get("columns") or options.get("drop")))
        if not holds_affinities:
            _check_samples(table)
    return table, holds_affinities


def _names(samples: Table) -> list[str]:
    return samples.columns or [str(j + 1) for j in range(samples.values.shape[1])]


def _check_samples(table: Table) -> None:
    if table.values.min() == -np.inf:
        row, column = divmod(int(table.values.argmin()), table.values.shape[1])
        raise ValueError(
            f"{table.place(row, column)} has no finite value, which a table of samples needs everywhere. To leave that "
            f"variable out, pass --drop {_names(table)[column]}."
        )
    if len(table.values) < 2:
        raise ValueError(f"expected 2 samples or more, got {len(table.values)}.")


def _order(wanted: list[str] | None, given: list[str] | None, what: str) -> list[int] | slice:
    """Where the second view has each of the first's labels."""
    if not wanted or not given or wanted == given:
        return slice(None)
    places = {label: place for place, label in enumerate(given)}
    if len(places) < len(given) or places.keys() != set(wanted):
        raise ValueError(f"its {what} have other labels than those of the first view. Give both the same, or one none.")
    return [places[label] for label in wanted]


def _second_view(path: pathlib.Path, first: Table, options: Options) -> np.ndarray:
    table = _read_table(path, "samples", options)[0]
    with naming(path):
        if table.values.shape != first.values.shape:
            raise ValueError(
                f"a second view needs the shape of the first, {first.values.shape}; got {table.values.shape}."
            )
        return table.values[_order(first.rows, table.rows, "rows")][:, _order(first.columns, table.columns, "columns")]


def _group_samples(
    x: np.ndarray, following: np.ndarray | None, scaling: Scaling | None, method: Method
) -> tropical.Components:
    if method.levels is None:
        return _group(tropical.uncertainty_coefficients(x, method.bins, method.binning, following=following), method)
    if scaling:
        x, following = scaling.apply(x), None if following is None else scaling.apply(following)
    found = tropical.merge_levels(tropical.learn_pooling(x, method.levels, following))
    return jax.tree.map(lambda x: x[: method.components] if x.ndim else x.clip(max=method.components), found)


def _group(w: Numbers, method: Method) -> tropical.Components:
    return tropical.pca(w, min(method.components or len(w), len(w) // 2))


def _projected(found: tropical.Components, table: Table, scaling: Scaling | None) -> Iterator[list[object]]:
    step = max(1, _NUMBERS_AT_ONCE // table.values.shape[1])
    for start in range(0, len(table.values), step):
        part = table.values[start : start + step]
        with jax.enable_x64(True):
            pooled = np.asarray(tropical.project(found, scaling.apply(part) if scaling else part.astype(float)))
        for index, row in enumerate(pooled[:, : int(found.count)].tolist(), start):
            yield [table.rows[index] if table.rows else index + 1, *row]


def pca(
    path: pathlib.Path,
    out: pathlib.Path,
    contents: str | None,
    following: pathlib.Path | None,
    method: Method,
    options: Options,
) -> None:
    if method.bins > _MOST_BINS:
        raise ValueError(f"Expected at most {_MOST_BINS:,} bins, got {method.bins}.")
    if method.levels or following:
        if contents == "affinities":
            raise ValueError("--levels and --following need samples, not affinities.")
        contents = "samples"
    files = {name: out / name for name in ("components.json", "components.csv", "projected.csv")}
    with jax.enable_x64(True):
        table, holds_affinities = _read_table(path, contents, options)
        samples = None if holds_affinities else table
        scaling = standard_scaling(samples.values) if samples and method.standardise else None
        if samples:
            second = _second_view(following, samples, options) if following else None
            found, names = _group_samples(samples.values, second, scaling, method), _names(samples)
        else:
            with naming(path):
                w, names = table.as_matrix()
            w = jax.block_until_ready(jax.device_put(w))
            del table  # a large matrix has room only on the device
            found = _group(w, method)
        vectors, values, total, heads, dominants, clique_means = jax.device_get(found)
    refuse_to_overwrite(files.values(), [path, following or path])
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
        mean = "" if method.levels else f", cycle mean {component['value']:.6g}"
        print(f"Component {k + 1}{mean}: {', '.join(component['variables'])}")
