"""`tropicortex spectrum` on batches and on several files, in each output format."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import tropical
from tropical.io import _arrays

pytestmark = pytest.mark.slow  # they compile the solver for float64

NO = -np.inf


@pytest.fixture
def batch(tmp_path, monkeypatch):
    """23 matrices in parts of 5. Later ones have more eigenvalues, and the last has no cycle."""
    monkeypatch.setattr(_arrays, "_MOST_MATRICES_PER_PART", 5)
    a = np.random.default_rng(0).normal(size=(23, 4, 4)) * 10.0 ** np.arange(-8, 15)[:, None, None]
    a[12:] = np.where(np.eye(4), a[12:].round(), NO)
    a[-1] = NO
    np.save(tmp_path / "a.npy", a)
    return a


def loaded(path):
    """With every digit, which pandas' own parser may not keep."""
    return pd.read_csv(path, converters={"cycle_mean": float})


def test_means_in_every_format(batch, command, tmp_path, x64):
    for suffix in ("csv", "npz", "json"):
        command("spectrum", tmp_path / "a.npy", "--means", "-o", tmp_path / f"out.{suffix}")
    means, table = tropical.cycle_mean(batch), loaded(tmp_path / "out.csv")
    listed = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    assert pd.read_csv(tmp_path / "out.csv").dtypes.tolist() == [int, float]
    assert list(table) == list(listed[0]) == ["matrix", "cycle_mean"]
    assert table.matrix.tolist() == [x["matrix"] for x in listed] == list(range(1, 24)) and table.matrix.dtype == int
    for found in (
        table.cycle_mean,
        np.load(tmp_path / "out.npz")["cycle_mean"],
        [float(x["cycle_mean"]) for x in listed],
    ):
        assert_array_equal(found, means)
    assert command("spectrum", tmp_path / "a.npy", "--means").startswith("Matrix 1\nLargest cycle mean: ")


def test_whole_spectra_in_every_format(batch, command, tmp_path, x64):
    for suffix in ("csv", "npz", "json"):
        command("spectrum", tmp_path / "a.npy", "-o", tmp_path / f"out.{suffix}")
    (values, vectors, count), cycles = tropical.spectrum(batch), tropical.critical_cycle(batch)
    times, arrays = tropical.cycle_time(batch).rates, np.load(tmp_path / "out.npz")
    assert count.max() == 4 and arrays["nodes"].tolist() == ["1", "2", "3", "4"]
    nodes = cycles.nodes[:, : cycles.length.max()] + 1
    expected = {"eigenvalues": values, "eigenvectors": vectors, "count": count, "cycle_times": times}
    for name, right in (expected | {"cycle_mean": cycles.mean, "critical_cycle": nodes}).items():
        assert_array_equal(arrays[name], right)
    listed = json.loads((tmp_path / "out.json").read_text(), parse_constant=pytest.fail)
    for i, (row, entry) in enumerate(zip(loaded(tmp_path / "out.csv").fillna("").itertuples(), listed, strict=True)):
        cycle = [str(node) for node in nodes[i].tolist() if node]
        assert (row.matrix, row.cycle_mean, row.critical_cycle) == (
            i + 1,
            cycles.mean[i],
            " -> ".join(cycle + cycle[:1]),
        )
        assert (entry["matrix"], entry["critical_cycle"]) == (i + 1, cycle)
        assert json.loads(row.eigenvalues) == values[i, : count[i]].tolist()
        assert json.loads(row.cycle_times) == list(map(float, entry["cycle_times"])) == times[i].tolist()
        assert_array_equal(np.array(entry["eigenvectors"], float), vectors[i, : count[i]])


@pytest.mark.parametrize("options", [[], ["--means"]])
def test_several_files_of_several_kinds(options, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = ["=line, 1.0,.csv", "b.npy", "null.csv"]
    (tmp_path / files[0]).write_text("from,to,minutes,tokens\n=a,null,3,1\nnull,=a,5,3")
    np.save(files[1], np.arange(8).reshape(2, 2, 2))
    (tmp_path / files[2]).write_text("source,target,weight\n1,2,5\n2,3,4\n3,1,6")
    for suffix in ("csv", "npz", "json"):
        command("spectrum", *files, "-o", f"out.{suffix}", *options)
    table, arrays, listed = loaded("out.csv"), np.load("out.npz"), json.loads((tmp_path / "out.json").read_text())
    origins = [files[0], files[1], files[1], files[2]]
    assert arrays["file"].tolist() == [x["file"] for x in listed] == origins
    assert table.file.tolist() == [f"'{files[0]}", *origins[1:]]
    assert table.matrix.tolist() == arrays["matrix"].tolist() == [x["matrix"] for x in listed] == [1, 1, 2, 1]
    assert table.cycle_mean.tolist() == arrays["cycle_mean"].tolist() == [2, 3, 7, 5] and listed[0]["cycle_ratio"] == 2
    if not options:
        assert table.critical_cycle.tolist() == ["'=a -> null -> =a", "2 -> 2", "2 -> 2", "1 -> 2 -> 3 -> 1"]
        assert arrays["critical_cycle"].tolist() == [[1, 2, 0], [2, 0, 0], [2, 0, 0], [1, 2, 3]]
        assert arrays["nodes"][0].tolist() == ["=a", "null", ""] and arrays["count"].tolist() == [0, 1, 1, 1]
        assert arrays["cycle_times"].tolist() == [[NO] * 3, [3, 3, NO], [7, 7, NO], [5] * 3]


@pytest.mark.parametrize("suffix", ["csv", "npz", "json"])
def test_a_late_failure_leaves_the_old_output(suffix, batch, command, tmp_path):
    batch[17, 1, 2] = np.nan
    np.save(tmp_path / "a.npy", batch)
    (out := tmp_path / f"out.{suffix}").write_text("old")
    error = command("spectrum", tmp_path / "a.npy", "--means", "-o", out, fails=True)
    assert "a.npy: matrix 18, row 2, column 3: nan" in error
    assert out.read_text() == "old" and sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", out.name]


def test_refusals_come_before_the_work(batch, command, tmp_path):
    (tmp_path / "cut.npy").write_bytes((tmp_path / "a.npy").read_bytes()[:-8])
    (tmp_path / "a.csv").write_text("1")
    for arguments, message in [
        (["cut.npy", "-o", tmp_path / "out.csv"], "truncated"),
        (["a.npy", "-o", tmp_path / "out.txt"], "must end in .csv, .npz or .json"),
        (["a.npy", tmp_path / "absent.npy", "-o", tmp_path / "out.csv"], "absent.npy"),
        (["a.csv", "-o", tmp_path / "a.csv"], "would replace the input"),
    ]:
        assert message in command("spectrum", tmp_path / arguments[0], *arguments[1:], fails=True)
    assert not list(tmp_path.glob("out*"))
