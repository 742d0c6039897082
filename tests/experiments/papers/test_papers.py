import inspect
import json
import types

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

import hierarchy
from experiments import datasets, metrics, papers, studies
from experiments import reproduce as runner
from experiments.experiment import Input
from experiments.papers import caltech, cbcl, clutter, coil100, orl, permutation, protocol, three_layers
from experiments.reports.pages import Heading, Table, write_page
from experiments.reproduce import configure, find_experiment
from experiments.studies import learners
from tests.hierarchy.conftest import shapes

KEY = jax.random.key(0)


@pytest.fixture(scope="module")
def turns():
    return shapes(3 * 72, 0, 64)[0].reshape(72, 3, 64, 64).swapaxes(0, 1) / np.float32(255)


def test_views():
    assert (5 * protocol.split_views(4)[0]).tolist() == [0, 80, 160, 240]
    assert (5 * protocol.split_views(8)[0]).tolist() == list(range(0, 360, 45))
    assert sorted(np.concatenate(protocol.split_views(18))) == list(range(72))


def test_settings():
    defaults = {"coil100": coil100.Config(), "orl": orl.Config()}
    changed = configure(defaults, ["theta2=2", "coil100.sigma1=3", "views=4,8", "grid_search=False"])
    assert changed["orl"] == orl.Config(theta2=2.0)
    assert changed["coil100"] == coil100.Config(theta2=2.0, sigma1=3.0, views=(4, 8), grid_search=False)
    for bad, message in [
        ("colour=1", "gabor_size"),
        ("splits=many", "like 20"),
        ("splits=0", "at least 1"),
        ("splits", "NAME="),
    ]:
        with pytest.raises(ValueError, match=message):
            configure(defaults, [bad])


@pytest.mark.slow
@pytest.mark.parametrize("name", papers.NAMES)
def test_cores_map_over_keys(name, turns, quick_compiles):
    keys, dictionary = jax.random.split(KEY), protocol.coil_dictionary()[:8]
    masks, labels = clutter.silhouettes(turns), (True, False, False) * 8
    descriptors, owners = np.random.default_rng(0).integers(0, 200, (600, 128), "uint8"), np.arange(600) % 20
    layers = {"principal_components": 4, "binnings": ("width3",)}
    noisy = np.clip(turns + np.random.default_rng(0).normal(0, 0.3, turns.shape), 0, 1).astype("float32")

    def jittered_weights(key):
        detectors, _ = cbcl.core(key, shapes(24, 0, 19)[0], dictionary, labels, cbcl.Config(decays=(0.1,)))
        return detectors["jittered_unit"].units.weights

    def first_objective_and_accuracy(key):
        found = coil100.core(key, turns, coil100.Config(n_features=4, n_patches=200))
        return found["learned"].history[0], found["accuracy"]

    core, tolerance = {
        "coil100": (first_objective_and_accuracy, 1),
        "clutter": (lambda key: clutter.core(key, turns, masks, dictionary, clutter.Config(objects=2, views=(4,))), 1),
        "orl": (lambda key: orl.core(key, noisy[:, :6], dictionary, orl.Config(splits=4)), 1e-3),
        "cbcl": (jittered_weights, 1e-3),
        "caltech": (
            lambda key: caltech.core(
                key, descriptors, owners, (10, 10), caltech.Config(words=8, vocabulary_sample=50, **layers)
            )[0],
            0,
        ),
        "permutation": (
            lambda key: permutation.core(
                key, turns[:, :8].reshape(24, -1), np.arange(24), 24, permutation.Config(draws=20, **layers)
            )[0],
            1,
        ),
    }[name]
    mapped, alone = jax.vmap(core)(keys), core(keys[1])
    chex.assert_trees_all_close(jax.tree.map(lambda x: x[1], mapped), alone, rtol=0, atol=tolerance)
    with pytest.raises(AssertionError):  # the key matters
        chex.assert_trees_all_close(jax.tree.map(lambda x: x[0], mapped), alone, rtol=0, atol=tolerance)


@pytest.mark.slow
def test_the_decay_is_the_one_that_validates_best(quick_compiles):
    # With the large ones the unit can only answer a constant.
    config, dictionary = cbcl.Config(decays=(1e4, 0.01, 1e3), jittered_copies=1), protocol.coil_dictionary()[:8]
    detectors, decay = cbcl.core(KEY, shapes(48, 0, 19)[0], dictionary, (True, False, False) * 16, config)
    assert decay == np.float32(0.01)
    assert hierarchy.predict(detectors["unit"], shapes(48, 0, 19)[0]).tolist() == [0, 1, 1] * 16


@pytest.mark.parametrize("name", [*papers.NAMES, *studies.NAMES])
def test_each_experiment_meets_the_protocol(name):
    experiment = find_experiment(name)
    assert len(inspect.signature(experiment.run).parameters) == 3 and hash(experiment.Config())
    assert {need.source for need in jax.tree.leaves(experiment.DATA)} <= set(datasets.SOURCES)


def test_reproduce_all_hands_on_the_dictionary_that_it_learned(monkeypatch, tmp_path):
    def experiment(config, run):
        data = Input("orl", lambda path: datasets.Data(None, "", ""))
        return types.SimpleNamespace(TITLE="", DATA=data, Config=config, run=run, summary=str, report=lambda _: [])

    learner = experiment(coil100.Config, lambda *_: {"artefacts": {"dictionary": np.full((1, 100), 7.0)}})
    user = experiment(orl.Config, lambda key, data, config: {"largest": config.read_dictionary().max()})
    monkeypatch.setattr(papers, "NAMES", ("before", "learner", "after"))
    monkeypatch.setattr(runner, "find_experiment", {"before": user, "learner": learner, "after": user}.get)
    runner.reproduce("all", tmp_path, tmp_path, 0, [])
    before, after = (json.loads((tmp_path / name / "results.json").read_text()) for name in ("before", "after"))
    assert before["results"]["largest"] <= 1 and after["results"]["largest"] == 7
    assert after["settings"]["dictionary"] == str(tmp_path / "learner" / "dictionary.npy")


@pytest.mark.slow
def test_upper_layers_see_training_samples_only():
    base, train = np.random.default_rng(0).normal(size=(60, 12)).astype("float32"), np.arange(0, 60, 2)
    settings, other = three_layers.LayerSettings(6, ("width4",)), base.copy()
    other[1::2] *= 5
    grams = [np.asarray(three_layers.hierarchies(KEY, jnp.asarray(x), train, settings)[0]) for x in (base, other)]
    assert_allclose(grams[0][..., ::2, ::2], grams[1][..., ::2, ::2], atol=1e-4)
    whitened = PCA(6, whiten=True).fit(base[train]).transform(base) * np.sqrt(30 / 29)
    assert_allclose(grams[0][0, 1] - grams[0][0, 0], whitened @ whitened.T, atol=1e-3)


def test_permutation_test_matches_the_literal_protocol():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(6, 1, 3)) + 0.7 * rng.normal(size=(6, 4, 3))).reshape(24, 3)
    distances, hits = cdist(x, x), []
    for _ in range(4000):
        probe, gallery = (4 * np.arange(6)[:, None] + rng.permuted(np.tile(np.arange(4), (6, 1)), axis=1)[:, :2]).T
        hits.append(100.0 * (distances[probe][:, gallery].argmin(1) == np.arange(6)))
    rates, deviation = permutation.permutation_test(KEY, jnp.asarray(x @ x.T)[None], 4, 10_000)
    assert_allclose(rates[0], np.mean(hits, 0), atol=3)
    assert_allclose(deviation[0], np.mean(hits, 1).std(), atol=1)


def test_metrics():
    found = metrics.detection(np.arange(204) >= 200, np.r_[np.arange(200), 50.5, 197.5, 198.5, 300])
    assert found["found"] == {"0.1%": 25, "1%": 75, "5%": 75, "10%": 75}
    assert_allclose([found["auc"], np.trapezoid(*found["roc"][::-1])], (51 + 198 + 199 + 200) / 800)
    assert_allclose(metrics.mean_interval([1, 2, 3]), [2, 2 - 2.4841, 2 + 2.4841], atol=1e-4)


def test_average_precision_counts_a_second_box_as_a_false_alarm():
    truth = [np.array([[0, 0, 10, 10], [20, 0, 10, 10], [40, 0, 10, 10]]), np.zeros((0, 4)), np.array([[0, 0, 5, 5]])]
    found = [
        hierarchy.Detections(
            np.array([[1, 0, 10, 10], [0, 0, 10, 10], [24, 0, 10, 10], [46, 0, 10, 10]]), np.array([5, 4, 2, 1])
        ),
        hierarchy.Detections(np.array([[0, 0, 10, 10]]), np.array([3])),
        hierarchy.Detections(np.zeros((0, 4)), np.zeros(0)),
    ]
    result = metrics.box_precision(found, truth)
    assert (result["average_precision"], result["found"], result["false_alarms"]) == ((1 + 2 / 4) / 4, 2, 3)


def test_text_stays_text_in_pages(tmp_path):
    write_page(tmp_path / "page.html", "<i>", [Heading("<i>"), "<i>", Table(["<i>"], [["<i>"]])])
    assert (
        "<i>" not in (tmp_path / "page.html").read_text()
        and (tmp_path / "page.html").read_text().count("&lt;i&gt;") == 6
    )


@pytest.fixture
def reproduce(command, data_folder, tmp_path):
    def run(name, *settings, verb="reproduce"):
        command(verb, name, "--data", data_folder, "--out", tmp_path, *(f"--set={setting}" for setting in settings))
        assert "data:image/png" in (tmp_path / "report.html").read_text()
        record = json.loads((tmp_path / "results.json").read_text())
        assert len(record["data"][0]["sha256"]) == 64 and record["seed"] == 0 and "jax" in record["versions"]
        return record["results"]

    return run


def test_coil100(reproduce):
    accuracy = reproduce("coil100", "views=4", "grid_search=false")["accuracy"]["4"]
    assert accuracy["c2"] >= 78 and accuracy["c1"] >= 72
    assert_allclose(accuracy["pixels"], 73.25, atol=0.05)


def test_clutter(reproduce):
    accuracy = reproduce("clutter", "views=36", "repeats=2")["accuracy"]["36"]
    assert accuracy["c2"][0] > accuracy["pixels"][0] + 20


def test_orl_is_repeatable(reproduce):
    results = reproduce("orl")
    assert results == reproduce("orl") and results["accuracy"]["c2"][0] > 93
    assert results["spread"]["c2"]["lowest"] == min(results["splits"]["c2"])


def test_orl_from_the_first_five_images(data_folder):
    images = datasets.orl(data_folder).content
    pixels = np.asarray(hierarchy.resize(images, (64, 64))).reshape(40, 10, -1)
    nearest = cdist(pixels[:, 5:].reshape(200, -1), pixels[:, :5].reshape(200, -1)).argmin(1)
    first = orl.from_first_images(images, protocol.coil_dictionary(), orl.Config())
    assert_allclose(first["pixels"], 100 * (nearest // 5 == np.arange(200) // 5).mean(), atol=1e-3)


def test_the_recognizer_on_photographs(command, data_folder, tmp_path):
    settings = "--set=part=validation", "--set=splits=1", "--set=tasks=COIL grey,ETH-80,Caltech-101"
    command("study", "recognition", "--data", data_folder, "--out", tmp_path, *settings)
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    for task, least in {"COIL grey": 97, "ETH-80": 80, "Caltech-101": 72}.items():
        found = results["tasks"][task]["The recognizer"]
        assert found["accuracy"] > least and found["calibration"] < 7
    strangers = results["strangers"]["COIL grey"]
    assert strangers["auc"] > 0.94 and strangers["confident"] < 6 and strangers["blank"] < 0.2


def test_cbcl_saves_its_detector(reproduce, tmp_path):
    assert reproduce("cbcl", "decays=0.01", "degrees=2", "costs=1")["detection"]["jittered_unit"]["auc"] >= 0.93
    import skimage.data

    detector = hierarchy.load(tmp_path / "detector.safetensors")
    boxes = hierarchy.detect(
        detector, hierarchy.to_grey(skimage.data.astronaut()), "face", threshold=0.5, min_size=50
    ).boxes
    assert_allclose(boxes[0, :2] + boxes[0, 2:] / 2, [224, 122], atol=15)


def test_caltech(reproduce):
    errors = reproduce(
        "caltech", "splits=2", "words=60", "vocabulary_sample=2000", "principal_components=10", "binnings=width10"
    )["error"]
    assert len(errors) == 5 and all(5 < result["mean"]["literal"]["base"] < 30 for result in errors.values())


def test_permutation(reproduce):
    rates = reproduce("permutation", "draws=500", "binnings=width10")["recognised"]
    assert_array_equal([50 < result["mean"]["literal"]["base"] < 90 for result in rates.values()], [True] * 3)


def test_learned_pooling_helps_on_objects_that_it_has_not_seen(reproduce):
    for rows in reproduce("invariance", "repeats=1", "part=validation", verb="study").values():
        gains = {name: row["gain"]["Test views shifted"][0] for name, row in rows.items()}
        assert gains["No pooling"] > 10 and gains["Random groups"] > 10 and gains["Designed with the map"] > 0
        assert rows["Learned, two views"]["features"] < 80


def test_learners_on_gene_trees(data_folder):
    trees, expression = datasets.gene_trees(data_folder).content, datasets.gene_expression(data_folder).content
    results = learners.run(KEY, ({"ratio_5": trees["ratio_5"]}, expression), learners.Config(repeats=2))
    assert [row["tropical"] > 90 for row in results["trees"]["ratio_5"].values()] == [True] * 3 + [False] * 2
    assert results["expression"]["hidden"]["Max-plus"] < results["expression"]["hidden"]["Row and column means"]
    assert len(learners.report(results)) == 6 and "100% to 100%" in learners.summary(results)


def test_the_shipped_detector_beats_the_haar_cascade(reproduce):
    results = reproduce("detection", verb="study")
    ours, haar = (results["detectors"][name]["average_precision"] for name in ("tropicortex", "OpenCV's Haar cascade"))
    assert (results["photographs"], results["faces"]) == (65, 202)
    assert haar == pytest.approx(0.878, abs=0.01) and ours > 0.95


def test_a_short_retraining_finds_most_faces(reproduce, tmp_path):
    results = reproduce("detection", "retrain=true", "steps=500", "decoys=10", verb="study")
    assert results["detectors"]["tropicortex"]["average_precision"] > 0.75
    assert hierarchy.load(tmp_path / "detector.safetensors").units.bias != hierarchy.face_detector().units.bias
