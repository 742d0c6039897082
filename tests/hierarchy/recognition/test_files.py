import json
import pathlib

import chex
import jax
import numpy as np
import pytest
import safetensors.numpy
from numpy.testing import assert_allclose, assert_array_equal

import hierarchy
import tropical
from tests.hierarchy.conftest import shapes
from tropical.internal import replacing

FIXTURES = pathlib.Path(__file__).parents[1] / "version-1"


def test_a_loaded_classifier_gives_the_same_scores(classifier, tmp_path):
    hierarchy.save(tmp_path / "a model ü", classifier)
    loaded, images = hierarchy.load(tmp_path / "a model ü"), shapes(3, 1)[0]
    assert jax.tree.structure(loaded) == jax.tree.structure(classifier)
    assert_array_equal(hierarchy.score(loaded, images), hierarchy.score(classifier, images))


def test_a_bare_model_keeps_its_stages_and_codes(dictionary, tmp_path):
    pooling = hierarchy.feature_pooling(tropical.pca(np.eye(7)[::-1]))
    model, patches = hierarchy.smooth(hierarchy.paper_model(dictionary).then(pooling)), np.ones((2, 100))
    hierarchy.save(tmp_path / "model", model)
    loaded = hierarchy.load(tmp_path / "model")
    chex.assert_trees_all_equal(loaded, model)
    codes = [hierarchy.encode(x.reshape(7, 100), patches).codes for x in (loaded.stages[1].filters, dictionary)]
    assert_array_equal(*codes)


@pytest.mark.parametrize("name", ["radial", "templates", "tanh", pytest.param("smooth", marks=pytest.mark.slow)])
def test_version_1_files_still_open(name):
    expected = json.loads((FIXTURES / "scores.json").read_text())[name]
    assert_allclose(
        hierarchy.score(hierarchy.load(FIXTURES / f"{name}.safetensors"), shapes(3, 1)[0]), expected, atol=0.05
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["radial", "templates", "tanh", "views"])
def test_version_2_files_still_open(name):
    folder = FIXTURES.with_name("version-2")
    found = hierarchy.score(hierarchy.load(folder / f"{name}.safetensors"), shapes(3, 1)[0])
    assert_allclose(found, json.loads((folder / "scores.json").read_text())[name], atol=0.05)


@pytest.mark.parametrize("name", ["radial", "templates", "tanh", "smooth"])
def test_version_1_files_get_one_scale_and_are_migrated_once(name, tmp_path):
    migrated = hierarchy.load(FIXTURES / f"{name}.safetensors")
    assert type(migrated.units).__name__.startswith("Scaled")
    hierarchy.save(tmp_path / "again", migrated)
    chex.assert_trees_all_equal(hierarchy.load(tmp_path / "again"), migrated)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-10], "damaged"),
        (lambda data: b"", "damaged"),
        (lambda data: data[:-3] + bytes([data[-3] ^ 1]) + data[-2:], "checksum"),
        (lambda data: data.replace(b"disc", b"dish"), "checksum"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "newer format version 9"),
        (lambda data: b"\x80\x04a pickle, perhaps", "not a tropicortex model"),
        (lambda data: safetensors.numpy.save({"weight": np.ones(2)}), "not a tropicortex model"),
    ],
)
def test_bad_files_get_a_clear_error(spoil, message, tmp_path):
    (tmp_path / "bad").write_bytes(spoil((FIXTURES / "tanh.safetensors").read_bytes()))
    with pytest.raises(ValueError, match=f"bad .*{message}"):
        hierarchy.load(tmp_path / "bad")


def test_a_float64_file_is_refused_only_if_float32_cannot_hold_it(tmp_path):
    for name, contrast in {"usual": 0.1, "huge": 1e60}.items():
        hierarchy.save(tmp_path / name, hierarchy.Model((), np.array(contrast)))
    assert hierarchy.load(tmp_path / "usual").contrast == np.float32(0.1)
    with pytest.raises(ValueError, match="jax_enable_x64"):
        hierarchy.load(tmp_path / "huge")


def test_an_interrupted_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "out") as draft:
        draft.write_text("half of the new")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_replacing_keeps_permissions_and_links(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to(tmp_path / "private")
    with replacing(tmp_path / "link") as draft:
        draft.write_text("new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "private").read_text() == "new"
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600


def test_the_scales_that_stored_units_depend_on_stay():
    radial = hierarchy.ScaledRadialUnits(np.empty((6912, 512)), np.empty((3000, 512)), None)
    assert np.log2(radial.scales).tolist() == [-15, -13, -4]
    assert hierarchy.ScaledTanhUnit(np.empty(6400), 0).scales == (2**-5, 1)
    assert hierarchy.ScaledTemplates(np.empty((3, 6400)), 1, (0, 1, 2)).scales == (1, 2**-6)
