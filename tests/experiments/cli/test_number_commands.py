import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from tests.tropical.learning.test_pooling import CAUSES, GROUPS, two_views


@pytest.mark.slow
def test_a_graph_with_transit_times_is_drawn_but_is_no_affinity(command, tmp_path):
    (tmp_path / "g.d").write_text("p g 2 2\na 1 2 3 1\na 2 1 5 3\n")
    assert "Largest cycle ratio: 2" in command("spectrum", tmp_path / "g.d", "--draw", tmp_path / "g.png")
    assert (tmp_path / "g.png").stat().st_size > 1000
    assert "transit times" in command("pca", tmp_path / "g.d", "-o", tmp_path / "out", fails=True)


def test_padded_blocks_are_refused(command, tmp_path):
    scipy.sparse.save_npz(tmp_path / "a.npz", scipy.sparse.bsr_array([[0, -3.0], [-5, 0]], blocksize=(2, 2)))
    assert "CSR" in command("spectrum", tmp_path / "a.npz", fails=True)


@pytest.mark.slow
def test_pca_of_timestamps_with_many_bins(command, tmp_path):
    ticks = np.random.default_rng(0).integers(0, 60, (50, 1))
    np.save(tmp_path / "x.npy", np.hstack([ticks, 1_700_000_000_000_000_000 + ticks, np.zeros((50, 199), int)]))
    command("pca", tmp_path / "x.npy", "-o", tmp_path, "--bins", "100", "--components", "1")
    (found,) = json.loads((tmp_path / "components.json").read_text())["components"]
    assert (found["variables"], found["value"]) == (["1", "2"], 1)


@pytest.mark.slow
def test_pca_stacks_levels_on_two_views_whose_labels_are_in_another_order(command, tmp_path):
    x, following = (
        pd.DataFrame(view).add_prefix("v").add_prefix("row ", axis=0) for view in two_views(CAUSES["normal"])
    )
    x.to_csv(tmp_path / "x.csv")
    following.iloc[::-1, ::-1].to_csv(tmp_path / "next.csv")
    arguments = "pca", tmp_path / "x.csv", "-o", tmp_path / "out", "--levels", "4", "--following", tmp_path / "next.csv"
    command(*arguments)
    found = json.loads((tmp_path / "out" / "components.json").read_text())["components"]
    assert sorted(each["variables"] for each in found) == sorted([f"v{k}" for k in group] for group in GROUPS)
    pooled = pd.read_csv(tmp_path / "out" / "projected.csv", index_col=0)
    expected = ((x - x.mean()) / x.std(ddof=0))[found[0]["variables"]].max(axis=1)
    assert pooled.shape == (1500, 10) and np.allclose(pooled["component 1"], expected, atol=1e-4)

    following.add_prefix("other ").to_csv(tmp_path / "next.csv")
    assert "columns have other labels" in command(*arguments, fails=True)
    following[1:].to_csv(tmp_path / "next.csv")
    assert "needs the shape of the first" in command(*arguments, fails=True)
