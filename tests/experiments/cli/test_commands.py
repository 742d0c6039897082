import csv
import json

import numpy as np
import pytest
import skimage.data
from numpy.testing import assert_allclose
from PIL import Image
from scipy.special import softmax

import hierarchy
import tropical
from experiments.reports.spreadsheets import write_csv
from tests.hierarchy.conftest import shapes, small


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Three classes, in mixed sizes, modes and formats."""
    monkeypatch.setitem(hierarchy.PRESETS, "recognizer", small("recognizer"))
    for index, label in enumerate(shapes(12, 0)[1]):
        place = tmp_path / "my images" / {"disc": "=disc", "cross": "größer <b>"}.get(label, label)
        place.mkdir(parents=True, exist_ok=True)
        picture = Image.fromarray(shapes(12, 0, [32, 70, 90, 64][index % 4])[0][index])
        picture.convert("RGB" if index % 2 else "L").save(place / f"{index}.{'BMP' if index % 5 else 'png'}")
        (place / "Thumbs.db").touch()
    return tmp_path / "my images"


@pytest.mark.slow
def test_fit_predict_and_features_agree_with_python(command, folder, tmp_path):
    model, table, arrays = tmp_path / "new" / "model", tmp_path / "out.csv", tmp_path / "out.npz"
    assert "3 classes, from 12 grey images" in command("fit", folder, "-o", model)
    command("predict", model, folder, folder, folder, "-o", table)
    command("features", model, folder, "-o", arrays)
    classifier, rows, stored = hierarchy.load(model), rows_of(table), np.load(arrays)
    assert list(rows[0]) == ["path", "label", "score"] and len(rows) == 36
    for row, path, features in zip(rows, stored["paths"], stored["features"], strict=False):
        image = np.asarray(Image.open(path).convert("L"))
        assert row["path"] == path and row["label"] == path.split("/")[-2].replace("=", "'=")
        assert_allclose(float(row["score"]), softmax(hierarchy.score(classifier, image)).max(), rtol=1e-3)
        assert np.abs(features - hierarchy.describe(classifier, image)).mean() < 1e-3

    before = table.read_bytes()
    (folder / "frame" / "zz.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    assert "zz.png" in command("predict", model, folder, "-o", table, fails=True)
    assert table.read_bytes() == before
    assert "would replace the input" in command("predict", model, folder, "-o", model, fails=True)


@pytest.mark.slow
def test_detect_writes_boxes_and_pictures(command, folder, tmp_path):
    command("fit", folder, "-o", tmp_path / "model")
    for place in ("a", "b"):
        (tmp_path / place).mkdir()
        Image.fromarray(np.pad(shapes(3, 1, 64)[0][2], [(0, 10), (32, 0)], "edge")).save(tmp_path / place / "scene.png")
    arguments = (
        "detect",
        tmp_path / "model",
        tmp_path / "a",
        tmp_path / "b",
        "-o",
        tmp_path / "found",
        "--threshold",
        0.5,
    )
    assert "--label" in command(*arguments, fails=True)
    command(*arguments, "--label", "frame")
    assert {path.name for path in (tmp_path / "found").iterdir()} == {
        "boxes.csv",
        "scene.boxes.png",
        "scene-2.boxes.png",
    }
    assert_allclose([float(row["left"]) for row in rows_of(tmp_path / "found" / "boxes.csv")], [32, 32], atol=9)


@pytest.mark.slow
def test_detect_faces_needs_no_model_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "faces").mkdir()  # a likely name for the user's own folder
    photo = Image.fromarray(skimage.data.astronaut())
    for name, mode in {"colour.jpg": "RGB", "grey.png": "L", "clear.png": "RGBA"}.items():
        photo.convert(mode).save(tmp_path / "faces" / name)
    assert command("detect", "faces", "faces", "-o", "found").count(": 1 found") == 3
    (tmp_path / "faces").rename("photos")
    assert command("detect", "faces", "photos", "-o", "found").count(": 1 found") == 3  # over the first results
    assert_allclose([float(row["left"]) for row in rows_of(tmp_path / "found" / "boxes.csv")], 168, atol=15)
    for out in ("photos/found", "photos/found", "photos", "photos"):  # never its own pictures
        assert command("detect", "faces", "photos", "-o", out).count(" found, drawn") == 3
    assert [0, 255, 60] in np.asarray(Image.open(tmp_path / "found" / "grey.boxes.png"))[120].tolist()


def test_features_of_a_bare_model(command, folder, tmp_path):
    hierarchy.save(tmp_path / "bare", hierarchy.paper_model())
    assert "--size" in command("features", tmp_path / "bare", folder, "-o", tmp_path / "x.npz", fails=True)
    assert "(12, 5, 5, 4)" in command("features", tmp_path / "bare", folder, "-o", tmp_path / "x.npz", "--size", 20)
    assert "no classes" in command("predict", tmp_path / "bare", folder, "-o", tmp_path / "x.csv", fails=True)


def test_mistakes_get_a_message(command, folder, tmp_path):
    assert "two classes or more" in command("fit", folder / "frame", "-o", tmp_path / "m", fails=True)
    (folder / "empty").mkdir()
    assert "empty holds no images" in command("fit", folder, "-o", tmp_path / "m", fails=True)
    assert "missing" in command("spectrum", tmp_path / "missing", fails=True)
    assert "product" in command("bench", "nonsense", fails=True)
    (tmp_path / "a.csv").write_text("1,2\n3,soon\n")
    assert "a.csv: row 2, column 2" in command("spectrum", tmp_path / "a.csv", fails=True)


@pytest.mark.slow
def test_spectrum(command, tmp_path):
    (tmp_path / "a.csv").write_text(",$a$,b,c\n$a$,,16777217,\nb,2,,0\nc,,,\n")
    text = command("spectrum", tmp_path / "a.csv", "--draw", tmp_path / "a.png")
    assert (
        "Eigenvalues: 8388609.5\nCritical cycle: $a$ -> b -> $a$" in text and Image.open(tmp_path / "a.png").width > 500
    )
    found = json.loads(command("spectrum", tmp_path / "a.csv", "--json"), parse_constant=pytest.fail)
    assert found["cycle_times"] == [8388609.5, 8388609.5, "-inf"]
    np.save(tmp_path / "batch.npy", np.arange(8).reshape(2, 2, 2))
    assert [x["cycle_mean"] for x in json.loads(command("spectrum", tmp_path / "batch.npy", "--json"))] == [3, 7]
    (tmp_path / "g.d").write_text("p g 2 2\na 1 2 3 1\na 2 1 5 3\n")
    assert "Largest cycle ratio: 2\nCritical cycle: 1 -> 2 -> 1" in command("spectrum", tmp_path / "g.d")


@pytest.mark.slow
def test_pca(command, tmp_path, x64):
    rng = np.random.default_rng(0)
    x = np.tile(rng.normal(size=(200, 2)), 2) + rng.normal(0, 0.1, (200, 4))
    np.savetxt(tmp_path / "x.csv", x, delimiter=";", header="a;b;=c;d", comments="")
    command("pca", tmp_path / "x.csv", "-o", tmp_path / "out")
    found = json.loads((tmp_path / "out" / "components.json").read_text())["components"]
    assert sorted(component["variables"] for component in found) == [["a", "=c"], ["b", "d"]]
    assert "'=c" in [row["variable"] for row in rows_of(tmp_path / "out" / "components.csv")]
    expected = tropical.project(tropical.pca(tropical.uncertainty_coefficients(x)), (x - x.mean(0)) / x.std(0))
    assert_allclose(np.loadtxt(tmp_path / "out" / "projected.csv", delimiter=",", skiprows=1)[:, 1:], expected)

    (tmp_path / "w.csv").write_text(",a,b,c\na,,9,1\nb,7,,1\nc,1,1,\n")
    assert "Component 1, cycle mean 8: a, b" in command("pca", tmp_path / "w.csv", "-o", tmp_path / "w")
    assert "row 2, column 2" in command(
        "pca", tmp_path / "w.csv", "-o", tmp_path / "w", "--contents", "samples", fails=True
    )


def test_names_are_not_formulas(tmp_path):
    write_csv(tmp_path / "a.csv", ["name"], [[name] for name in ("=1+1", "@x", "-2+3", " +cmd", "-1", "a=b", -0.5)])
    assert [row["name"] for row in rows_of(tmp_path / "a.csv")] == [
        "'=1+1",
        "'@x",
        "'-2+3",
        "' +cmd",
        "-1",
        "a=b",
        "-0.5",
    ]


@pytest.mark.slow
def test_demo(command, tmp_path):
    summary = command("demo", "-o", tmp_path / "demo.html")
    assert float(summary.split("C2: ")[1].split("%")[0]) > 75 and float(summary.split("AUC ")[1].split()[0]) > 0.95
    assert (tmp_path / "demo.html").read_text().count("data:image/png") == 8
    assert (
        float(summary.split("by phase ")[1].split()[0]) < 0.3
        and float(summary.split("orientation ")[1].split()[0]) > 0.5
    )
    assert summary.startswith("Faces in the photograph: 1, and after 30 gradient steps: 0")
