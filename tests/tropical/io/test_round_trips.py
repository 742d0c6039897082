"""Whatever is written comes back, or else the reader asks, and the answer to its question brings it back."""

import csv
import io

import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import tropical
from tropical.io import _arrays

NAMES = ["Köln", "New York", "a,b", 'the "hub"', "c", "p", "x;y", "Ünter", "S1", "7b", "Zürich HB"]
NUMBERS = (
    st.integers(-9, 120)
    | st.floats(-1e30, 1e30, allow_subnormal=False)
    | st.integers(0, 99_999).map(lambda x: x / 1000)
)


@st.composite
def styles(draw):
    delimiter = draw(st.sampled_from(",;\t"))
    return {
        "delimiter": delimiter,
        "decimal": draw(st.sampled_from(["point", "comma"])) if delimiter != "," else "point",
        "lineterminator": draw(st.sampled_from(["\n", "\r\n", "\r"])),
        "quoting": draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])),
        "encoding": draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])),
        "title": draw(st.sampled_from([[], [["Travel times"]], [["Table 3"], []]])),
        "absent": draw(st.sampled_from(["", "-Inf", "-inf"])),
    }


def written(rows, decimal, encoding, title, absent, **dialect):
    def cell(x):
        return x if isinstance(x, str) else absent if x == -np.inf else repr(x).replace(".", ",."[decimal == "point"])

    csv.writer(text := io.StringIO(), **dialect).writerows(title + [list(map(cell, row)) for row in rows])
    return text.getvalue().encode(encoding)


def answering(read, path, **answers):
    """`read(path)`, with only those options that it asks for."""
    options = {}
    while True:
        try:
            return read(path, **options)
        except ValueError as error:
            asked = [name for name in answers if f"--{name}" in str(error) and name not in options]
            assert asked, (str(error), path.read_bytes())
            options[asked[0]] = answers[asked[0]]


@settings(max_examples=300)
@given(st.data(), st.integers(2, 5), styles(), st.sampled_from(["none", "rows", "columns", "both"]), st.booleans())
def test_matrices(file, data, n, style, labels, numbered):
    a = np.array(data.draw(st.lists(NUMBERS | st.just(-np.inf), min_size=n * n, max_size=n * n)), float).reshape(n, n)
    a[-1, -1] = a[0, 1] = 1  # so that the table shows its size
    names = data.draw(st.permutations(["101", "7", "32", "104", "55"] if numbered else NAMES))[:n]
    order = data.draw(st.permutations(range(n))) if labels == "both" else range(n)
    side = labels in ("rows", "both")
    rows = [[name] * side + row[order].tolist() for name, row in zip(names, a, strict=True)]
    rows = [[""] * side + [names[j] for j in order]] * (labels in ("columns", "both")) + rows
    path = file(written(rows, **style))
    found = answering(tropical.io.read_matrix, path, labels=labels, decimal=style["decimal"], totals="keep")
    assert_array_equal(found.values, a)
    assert found.names == (names if labels != "none" else [str(i + 1) for i in range(n)])


@settings(max_examples=200)
@given(st.data(), st.integers(1, 6), styles(), st.booleans(), st.booleans())
def test_edge_lists(file, data, count, style, numbered, timed):
    node = st.sampled_from(["1", "2", "3", "40"] if numbered else NAMES)
    arcs = data.draw(st.lists(st.tuples(node, node, NUMBERS, st.integers(0, 3)), min_size=count, max_size=count))
    order = data.draw(st.permutations(range(3 + timed)))
    rows = [[row[j] for j in order] for row in [("source", "target", "weight", "transit"), *arcs]]
    with jax.enable_x64(True):
        graph, names, _ = answering(tropical.io.read_graph, file(written(rows, **style)), decimal=style["decimal"])
    found = zip(
        *(np.asarray(x).tolist() for x in (graph.source, graph.target, graph.weight, graph.transit)), strict=True
    )
    assert [(names[i], names[j], w, t) for i, j, w, t in found] == [(*arc[:3], arc[3] if timed else 1) for arc in arcs]


@settings(max_examples=200)
@given(st.data(), st.integers(5, 8), st.integers(2, 4), styles(), st.booleans())
def test_samples(file, data, count, n, style, labelled):
    x = np.array(data.draw(st.lists(NUMBERS, min_size=count * n, max_size=count * n)), float).reshape(count, n)
    names, side = data.draw(st.permutations(NAMES))[:n], [f"sample {i}" for i in range(count)]
    rows = [[label] * labelled + row for label, row in zip(["who", *side], [names, *x.tolist()], strict=True)]
    path = file(written(rows, **style))
    found = answering(tropical.io.read, path, columns=names, decimal=style["decimal"], totals="keep", labels="columns")
    assert (found.values.tolist(), found.columns, found.rows) == (x.tolist(), names, side if labelled else None)


@pytest.mark.parametrize("shape", [(3, 3), (23, 3, 3), (4, 5, 2, 2)])
@pytest.mark.parametrize("dtype", ["<f8", ">f4", "<f2", "<i2", ">u8"])
@pytest.mark.parametrize("order", "CF")
def test_batches_come_in_parts(shape, dtype, order, tmp_path, monkeypatch):
    monkeypatch.setattr(_arrays, "_NUMBERS_PER_PART", 50)
    monkeypatch.setattr(_arrays, "_MAPPED_BYTES", 200)
    a = np.random.default_rng(0).integers(0, 99, shape).astype(dtype, order=order)
    np.save(tmp_path / "a.npy", a)
    np.savez_compressed(tmp_path / "a.npz", a)
    for name in ("a.npy", "a.npz"):
        batches = tropical.io.read_batches(tmp_path / name)
        parts = list(batches.parts)
        assert_array_equal(np.concatenate(parts), a.reshape(-1, *shape[-2:]).astype(float), strict=True)
        assert batches.shape == shape and max(part.size for part in parts) <= 50
