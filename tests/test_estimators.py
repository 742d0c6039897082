import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

import tropical
from hierarchy.estimators import HierarchyClassifier, HierarchyFeatures, NonnegativeSparseCoding
from tests.hierarchy.conftest import shapes, small
from tests.tropical.learning.test_pooling import CAUSES, GROUPS, two_views
from tropical.estimators import (
    FermatWeberClassifier,
    MaxPlusFactorisation,
    MaxPlusPCA,
    MaxPlusRegression,
    TropicalKernelDensity,
    TropicalKMeans,
)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        *(MaxPlusPCA(), MaxPlusFactorisation(), MaxPlusRegression(), TropicalKMeans(2)),
        *(FermatWeberClassifier(), TropicalKernelDensity(), NonnegativeSparseCoding(2, max_rounds=3)),
    ],
    ids=str,
)
def test_tabular_estimators_pass_scikit_learns_checks(estimator, quick_compiles):
    assert {result["status"] for result in check_estimator(estimator, on_skip=None)} <= {"passed", "skipped"}


def test_max_plus_pca_is_the_functions():
    x = np.random.default_rng(0).normal(size=(50, 7)).astype("float32")
    found = tropical.pca(tropical.uncertainty_coefficients(x))
    assert_allclose(MaxPlusPCA(standardise=False).fit_transform(x), tropical.project(found, x))
    assert_allclose(MaxPlusPCA().fit_transform(x), tropical.project(found, (x - x.mean(0)) / x.std(0)), atol=1e-6)


@pytest.mark.parametrize(
    "in_other_units",
    [
        lambda x: x * [1e-200, 1, 1e200, 1e3] + [0, 1e6, 0, -5],
        lambda x: x + 1_700_000_000_000_000_000,
        lambda x: (x + 2**62).astype("uint64") + np.uint64(2**63),
    ],
)
def test_max_plus_pca_does_not_depend_on_the_units(in_other_units):
    rng = np.random.default_rng(0)
    x = np.tile(rng.integers(0, 900, (200, 2)), 2) + rng.integers(0, 97, (200, 4))
    fitted = MaxPlusPCA(binning="frequency").fit(in_other_units(x))
    assert_allclose(fitted.transform(in_other_units(x)), MaxPlusPCA(binning="frequency").fit_transform(x), atol=1e-9)


def test_max_plus_pca_keeps_the_labels_of_a_frame():
    x = np.tile(np.random.default_rng(0).normal(size=(50, 2)), 2)
    frame = pd.DataFrame(np.c_[x, np.ones(50)], index=range(100, 150), columns=list("abcde"))
    fitted = MaxPlusPCA().set_output(transform="pandas").fit(frame)
    assert sorted(fitted.groups_) == [["a", "c"], ["b", "d"]] and fitted.transform(frame).index.equals(frame.index)
    assert_allclose([fitted.mean_, fitted.scale_], [[*x.mean(0), 1], [*x.std(0), 1]])


def test_max_plus_pca_with_levels_pools_a_frame_in_any_units():
    units = np.geomspace(1e-3, 1e3, 64, dtype="float32")
    x, following = (pd.DataFrame(view * units).add_prefix("v") for view in two_views(CAUSES["normal"]))
    fitted = MaxPlusPCA(levels=4).fit(x, following=following)
    assert sorted(fitted.groups_) == sorted([f"v{k}" for k in group] for group in GROUPS)
    assert_allclose(
        fitted.transform(x)[:, 0], ((x - x.mean()) / x.std(ddof=0))[fitted.groups_[0]].max(axis=1), atol=1e-4
    )
    with pytest.raises(ValueError, match="same order"):
        MaxPlusPCA(levels=4).fit(x, following=following.iloc[:, ::-1])


def test_a_max_plus_pca_from_before_standardising_goes_on_as_it_was():
    x = np.random.default_rng(0).normal(5, 3, size=(50, 4))
    old = MaxPlusPCA(standardise=False).fit(x)
    expected = old.transform(x)
    del old.standardise, old._scaling, old.levels
    loaded = pickle.loads(pickle.dumps(old))
    assert_allclose(loaded.transform(x), expected)
    assert not loaded.get_params()["standardise"]


@pytest.mark.slow
def test_image_estimators_work_in_pipelines_and_searches():
    (images, labels), (test, truth) = shapes(24, 0), shapes(12, 1)
    pipeline = make_pipeline(HierarchyFeatures(8, image_shape=(32, 32)), MaxPlusPCA(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"maxpluspca__bins": [3, 5]}, cv=2, error_score="raise").fit(
        images.reshape(24, -1), labels
    )
    assert search.score(test.reshape(12, -1), truth) == 1
    search = GridSearchCV(HierarchyClassifier(), {"preset": [small("paper"), small("recognizer")]}, cv=2).fit(
        images, labels
    )
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict(test), truth)
    assert_allclose(search.predict_proba(test).sum(1), 1)


@pytest.mark.slow
def test_features_have_names_for_set_output():
    images = shapes(12, 0)[0]
    pipeline = make_pipeline(HierarchyFeatures(8)).set_output(transform="default")
    width = pipeline.fit_transform(images).shape[1]
    assert pipeline.get_feature_names_out().tolist() == [f"hierarchyfeatures{index}" for index in range(width)]
