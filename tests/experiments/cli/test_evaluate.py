import shutil

import numpy as np
import pytest
from PIL import Image

import hierarchy
from tests.experiments.cli.test_commands import rows_of
from tests.hierarchy.conftest import shapes, small

pytestmark = pytest.mark.slow

NAMES = {"disc": "=disc", "cross": "größer <b>", "frame": "frame"}


def write_shapes(folder, count, seed):
    for index, (image, label) in enumerate(zip(*shapes(count, seed), strict=True)):
        (folder / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / NAMES[label] / f"{index}.png")
    return folder


def test_from_fit_to_evaluate_and_one_more_class(command, tmp_path, monkeypatch, quick_compiles):
    monkeypatch.setitem(hierarchy.PRESETS, "recognizer", small("recognizer"))
    model, out, test = tmp_path / "model", tmp_path / "out", write_shapes(tmp_path / "test", 12, 1)
    assert "held-out images: 100.0%" in command("fit", write_shapes(tmp_path / "train", 12, 0), "-o", model)

    command("predict", model, test, "-o", tmp_path / "top.csv", "--top", 9)
    for row in rows_of(tmp_path / "top.csv"):
        assert list(row) == ["path", "label", "score", "label_2", "score_2", "label_3", "score_3"]
        scores = [float(row[name]) for name in ("score", "score_2", "score_3")]
        assert scores == sorted(scores, reverse=True) and sum(scores) == pytest.approx(1)

    shutil.move(test / "=disc" / "0.png", test / "frame" / "<i>misfiled.png")
    shutil.move(test / "größer <b>", test / "gro\u0308ßer <b>")  # as macOS spells it
    (test / "stripes").mkdir()
    for shift in range(4):
        Image.fromarray((np.indices((32, 32)).sum(0) + shift) // 5 % 2 == 0).save(test / "stripes" / f"{shift}.png")
    printed = command("evaluate", model, test, "-o", out)
    assert "91.7% of 12 images are right, and 93.3%" in printed and "4 images of classes that the model" in printed
    assert [list(row.values()) for row in rows_of(out / "classes.csv")] == [
        ["'=disc", "3", "3", "1.0"],
        ["frame", "5", "4", "0.8"],
        ["größer <b>", "4", "4", "1.0"],
    ]
    confusion = rows_of(out / "confusion.csv")
    assert confusion[1] == {"class": "frame", "'=disc": "1", "frame": "4", "größer <b>": "0"} and len(confusion) == 4
    page = (out / "report.html").read_text("utf-8")
    assert "frame, taken for =disc" in page and "&lt;i&gt;misfiled.png" in page and "<b>" not in page
    assert len(rows_of(out / "predictions.csv")) == 16

    shutil.move(test / "stripes", tmp_path / "more" / "stripes")
    assert "is named as a class" in command("evaluate", model, tmp_path / "more", "-o", out, fails=True)
    assert "would replace the input" in command("extend", model, tmp_path / "more", "-o", model, fails=True)
    assert "4 classes, of which 1 are new" in command("extend", model, tmp_path / "more", "-o", tmp_path / "larger")
    assert "100.0% of 4 images" in command("evaluate", tmp_path / "larger", tmp_path / "more", "-o", out)
