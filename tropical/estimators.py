"""Max-plus PCA for scikit-learn. `import tropical` does not load this module."""

import jax
import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

import tropical
from tropical._learning.binning import Binning
from tropical.internal import ArrayLike, Scaling, standard_scaling


class FloatTransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A transformer with `components_` that computes in the float type of its input, as scikit-learn's own do."""

    components_: np.ndarray

    def _table(self, X: ArrayLike, reset: bool) -> np.ndarray:
        if not reset:
            check_is_fitted(self)
        return validate_data(self, X, dtype=[np.float64, np.float32], reset=reset)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class MaxPlusPCA(FloatTransformer):
    """`uncertainty_coefficients`, `pca` and `project`. That is not scale invariant, so it standardises by default.

    Attributes:
        components_: (components, features), −∞ outside each component.
        values_: The mean affinity along each component's cycle.
        affinities_: (features, features).
        groups_: For each component, its features: their names if `fit` had a frame, and otherwise their indices.
        mean_, scale_: Each feature's mean and deviation, if it standardises.
    """

    # One that 0.2.0 pickled has neither, and goes on as it was.
    standardise = False
    _scaling: tuple[np.ndarray, ...] | None = None

    def __init__(
        self, n_components: int | None = None, bins: int = 10, binning: Binning = "width", standardise: bool = True
    ) -> None:
        self.n_components, self.bins, self.binning, self.standardise = n_components, bins, binning, standardise

    @property
    def groups_(self) -> list[list[str | int]]:
        names = getattr(self, "feature_names_in_", np.arange(self.components_.shape[1]))
        return [names[np.isfinite(vector)].tolist() for vector in self.components_]

    def fit(self, X: ArrayLike, y: object = None) -> "MaxPlusPCA":
        table = validate_data(self, X, dtype="numeric")
        # Integers stay as they are, since float64 cannot tell all timestamps in nanoseconds apart.
        if table.dtype.kind not in "iu" and table.dtype != np.float32:
            table = table.astype(np.float64, copy=False)
        if table.shape[1] < 2:
            raise ValueError(f"Max-plus PCA needs two features or more, got n_features = {table.shape[1]}.")
        with jax.enable_x64(table.dtype != np.float32):
            self.affinities_ = np.array(tropical.uncertainty_coefficients(table, self.bins, self.binning))
            found = jax.device_get(tropical.pca(self.affinities_, self.n_components))
        self.components_, self.values_ = found.vectors[: found.count].copy(), found.values[: found.count].copy()
        self._scaling = None  # plain arrays, so that a pickle names nothing internal
        if self.standardise:
            self._scaling = origin, mean, self.scale_ = tuple(standard_scaling(table))
            self.mean_ = origin + mean
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        given, X = np.asarray(X), self._table(X, reset=False)
        if self._scaling:
            X = Scaling(*self._scaling).apply(given if given.dtype.kind in "iu" else X).astype(X.dtype)
        with jax.enable_x64(X.dtype == np.float64):
            return np.array(tropical.matvec(self.components_.astype(X.dtype), X))
