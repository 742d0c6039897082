"""The max-plus learners for scikit-learn. `import tropical` does not load this module."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Self

import jax
import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    ClassNamePrefixFeaturesOutMixin,
    ClusterMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import tropical
from tropical._learning.binning import Binning
from tropical.internal import ArrayLike, Scaling, as_count, standard_scaling

_FLOATS = [np.float64, np.float32]
Seed = int | np.random.RandomState | None


def _precision_of(table: np.ndarray) -> AbstractContextManager[object]:
    return jax.enable_x64(table.dtype != np.float32)


def _call(function: Callable[..., jax.Array], table: np.ndarray, *others: object) -> np.ndarray:
    """In the float type of the table."""
    with _precision_of(table):
        return np.array(function(table, *others))


def random_key(random_state: Seed) -> jax.Array:
    return jax.random.key(check_random_state(random_state).randint(2**31 - 1))


def _new_rows(estimator: BaseEstimator, X: ArrayLike) -> np.ndarray:
    check_is_fitted(estimator)
    finite = "allow-nan" if estimator.__sklearn_tags__().input_tags.allow_nan else True
    return validate_data(estimator, X, dtype=_FLOATS, reset=False, ensure_all_finite=finite)


def _distances_to(table: np.ndarray, centres: np.ndarray) -> np.ndarray:
    return _call(tropical.distance, table, centres.astype(table.dtype))


class FloatTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer with `components_` that computes in the float type of its input, as scikit-learn's own do."""

    components_: np.ndarray

    def _table(self, X: ArrayLike, reset: bool) -> np.ndarray:
        return validate_data(self, X, dtype=_FLOATS) if reset else _new_rows(self, X)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MaxPlusPCA(FloatTransformer):
    """`uncertainty_coefficients`, `pca` and `project`. That is not scale invariant, so it standardises by default.

    With `levels` it is `learn_pooling` instead, which has no use for `bins` and `binning`. `fit` takes
    a second view of the samples as `following`.

    Attributes:
        components_: (components, features), −∞ outside each component.
        values_: The mean affinity along each component's cycle, at the top level.
        affinities_: (features, features), without `levels`.
        groups_: For each component, its features: their names if `fit` had a frame, and otherwise their indices.
        mean_, scale_: Each feature's mean and deviation, if it standardises.
    """

    # One that 0.2.0 pickled has none of these, and goes on as it was.
    standardise = False
    levels: int | None = None
    _scaling: tuple[np.ndarray, ...] | None = None

    def __init__(
        self,
        n_components: int | None = None,
        bins: int = 10,
        binning: Binning = "width",
        standardise: bool = True,
        levels: int | None = None,
    ) -> None:
        self.n_components, self.bins, self.binning = n_components, bins, binning
        self.standardise, self.levels = standardise, levels

    @property
    def groups_(self) -> list[list[str | int]]:
        names = getattr(self, "feature_names_in_", np.arange(self.components_.shape[1]))
        return [names[np.isfinite(vector)].tolist() for vector in self.components_]

    def _numbers(self, X: ArrayLike, reset: bool) -> np.ndarray:
        table = validate_data(self, X, dtype="numeric", reset=reset)
        # Integers stay as they are, since float64 cannot tell all timestamps in nanoseconds apart.
        return table if table.dtype.kind in "iu" or table.dtype == np.float32 else table.astype(np.float64, copy=False)

    def _scaled(self, table: np.ndarray) -> np.ndarray:
        scaled = Scaling(*self._scaling).apply(table) if self._scaling else table
        return scaled.astype(np.float32 if table.dtype == np.float32 else np.float64, copy=False)

    def fit(self, X: ArrayLike, y: object = None, following: ArrayLike | None = None) -> Self:
        table = self._numbers(X, reset=True)
        second = None if following is None else self._numbers(following, reset=False)
        if table.shape[1] < 2:
            raise ValueError(f"Max-plus PCA needs two features or more, got n_features = {table.shape[1]}.")
        self._scaling = None  # plain arrays, so that a pickle names nothing internal
        if self.standardise:
            self._scaling = origin, mean, self.scale_ = tuple(standard_scaling(table))
            self.mean_ = origin + mean
        with _precision_of(table):
            if self.levels is None:
                w = tropical.uncertainty_coefficients(table, self.bins, self.binning, following=second)
                self.affinities_, found = np.array(w), tropical.pca(w, self.n_components)
            else:
                second = None if second is None else self._scaled(second)
                found = tropical.merge_levels(tropical.learn_pooling(self._scaled(table), self.levels, second))
        kept = int(found.count) if self.n_components is None else as_count(self.n_components, "n_components", 1)
        self.components_, self.values_ = (np.asarray(x)[: int(found.count)][:kept].copy() for x in found[:2])
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        table = self._scaled(self._numbers(X, reset=False))
        return _call(tropical.matmul, table, self.components_.T.astype(table.dtype))


class MaxPlusFactorisation(FloatTransformer):
    """`factorise`, with NaN for missing entries. `inverse_transform(transform(X))` fills them in.

    Attributes:
        components_: The right factor, (components, features).
        left_: The left factor of the table that was fitted. `transform` finds one by `regress`.
    """

    def __init__(self, n_components: int = 3, restarts: int = 2, random_state: Seed = 0) -> None:
        self.n_components, self.restarts, self.random_state = n_components, restarts, random_state

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        table, key = validate_data(self, X, dtype=_FLOATS, ensure_all_finite="allow-nan"), random_key(self.random_state)
        with _precision_of(table):
            found = tropical.factorise(key, table, self.n_components, ~np.isnan(table), restarts=self.restarts)
        self.left_, self.components_ = np.array(found.left), np.array(found.right)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        table = _new_rows(self, X).T
        return _call(tropical.regress, self.components_.T.astype(table.dtype), table, ~np.isnan(table)).T

    def inverse_transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        left = check_array(X, dtype=_FLOATS, ensure_all_finite="allow-nan")
        return _call(tropical.matmul, left, self.components_.astype(left.dtype))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class MaxPlusRegression(RegressorMixin, BaseEstimator):
    """`regress`: it predicts `max(intercept_, max_j x[j] + coef_[j])`.

    Attributes:
        coef_: (features,), or (outputs, features).
        intercept_: −∞ without `fit_intercept`.
    """

    def __init__(self, fit_intercept: bool = True) -> None:
        self.fit_intercept = fit_intercept

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        table, targets = validate_data(self, X, y, dtype=_FLOATS, multi_output=True, y_numeric=True)
        columns = np.pad(table, ((0, 0), (0, int(self.fit_intercept))))
        weights = _call(tropical.regress, columns, targets.astype(table.dtype)).T
        self.coef_ = weights[..., : table.shape[1]]
        self.intercept_ = weights[..., table.shape[1] :].max(-1, initial=-np.inf)
        return self

    def predict(self, X: ArrayLike) -> np.ndarray:
        table = _new_rows(self, X)
        sums = _call(tropical.matmul, table, np.atleast_2d(self.coef_).T.astype(table.dtype))
        return np.maximum(sums.reshape(len(table), *self.coef_.shape[:-1]), self.intercept_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.regressor_tags.poor_score = True  # on their linear data
        return tags


class TropicalKMeans(ClusterMixin, FloatTransformer):
    """`kmeans`. `transform` gives the distances to the centres.

    Attributes:
        cluster_centers_: (clusters, features).
        labels_: Of the points that were fitted.
        inertia_: The sum of their distances, not squared.
    """

    def __init__(self, n_clusters: int = 8, restarts: int = 8, random_state: Seed = 0) -> None:
        self.n_clusters, self.restarts, self.random_state = n_clusters, restarts, random_state

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        table = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=self.n_clusters, ensure_min_features=2)
        with _precision_of(table):
            centres, labels, cost = tropical.kmeans(
                random_key(self.random_state), table, self.n_clusters, restarts=self.restarts
            )
        self.cluster_centers_, self.labels_, self.inertia_ = np.array(centres), np.array(labels), float(cost)
        return self

    def _distances(self, X: ArrayLike) -> np.ndarray:
        return _distances_to(_new_rows(self, X), self.cluster_centers_)

    def transform(self, X: ArrayLike) -> np.ndarray:
        return self._distances(X)

    def predict(self, X: ArrayLike) -> np.ndarray:
        return self._distances(X).argmin(1).astype(np.int32)

    def score(self, X: ArrayLike, y: object = None) -> float:
        return -float(self._distances(X).min(1).sum())


class FermatWeberClassifier(ClassifierMixin, BaseEstimator):
    """The class of the nearest of the `class_centres`, which are its `centres_`."""

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        table, labels = validate_data(self, X, y, dtype=_FLOATS, ensure_min_features=2)
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
        self.centres_ = _call(tropical.class_centres, table, numbers, len(self.classes_))
        return self

    def _distances(self, X: ArrayLike) -> np.ndarray:
        return _distances_to(_new_rows(self, X), self.centres_)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """The negated distances or, for two classes, how much nearer the second is."""
        distances = self._distances(X)
        return distances[:, 0] - distances[:, 1] if len(self.classes_) == 2 else -distances

    def predict(self, X: ArrayLike) -> np.ndarray:
        nearest = self._distances(X).argmin(1)
        return self.classes_[nearest]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # their points in the plane have only one tropical dimension
        return tags


class TropicalKernelDensity(BaseEstimator):
    """`log_density`, which `score_samples` gives. `predict` gives −1 for an outlier, and otherwise 1.

    `fit_predict` judges the points that are fitted, each without itself. `predict` is for new ones.

    Attributes:
        bandwidth_: The given one, or `density_bandwidth`.
        training_scores_: The log density of each fitted point, without itself.
        offset_: The score that the share `contamination` of those lie below.
    """

    def __init__(self, bandwidth: float | None = None, contamination: float = 0.05) -> None:
        self.bandwidth, self.contamination = bandwidth, contamination

    def fit(self, X: ArrayLike, y: object = None) -> Self:
        if not 0 <= self.contamination <= 0.5:
            raise ValueError(f"contamination must be a share from 0 to 0.5, got {self.contamination}.")
        self.samples_ = validate_data(self, X, dtype=_FLOATS, copy=True, ensure_min_samples=2, ensure_min_features=2)
        self.bandwidth_ = float(
            _call(tropical.density_bandwidth, self.samples_) if self.bandwidth is None else self.bandwidth
        )
        self.training_scores_ = _call(tropical.log_density, self.samples_, None, self.bandwidth_)
        self.offset_ = float(np.quantile(self.training_scores_, self.contamination))
        return self

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        table = _new_rows(self, X)
        return _call(tropical.log_density, self.samples_, table, self.bandwidth_)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The log likelihood, so that a search can choose the bandwidth."""
        return float(self.score_samples(X).sum())

    def predict(self, X: ArrayLike) -> np.ndarray:
        return np.where(self.score_samples(X) < self.offset_, -1, 1)

    def fit_predict(self, X: ArrayLike, y: object = None) -> np.ndarray:
        return np.where(self.fit(X).training_scores_ < self.offset_, -1, 1)
