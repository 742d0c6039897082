"""Sparse coding, features and the classifier for scikit-learn. `import hierarchy` does not load this."""

import dataclasses
import functools

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

import hierarchy
from hierarchy._coding.dictionary import N_FEATURES
from hierarchy._coding.encode import SPARSITY
from hierarchy._common.images import as_images
from hierarchy._common.streams import map_array
from hierarchy._recognition.fit_layers import IMAGES_FOR_DICTIONARY, black_and_white, learn_model
from tropical.estimators import FloatTransformer, Seed, random_key
from tropical.internal import ArrayLike


def _images(X: ArrayLike, shape: tuple[int, ...] | None) -> np.ndarray:
    X = np.asarray(X)
    if X.ndim == 2 and (shape is None or np.prod(shape) != X.shape[1]):
        raise ValueError(f"X has shape {X.shape}. Pass images (n, height, width), or rows with a matching image_shape.")
    return X.reshape(len(X), *shape) if X.ndim == 2 and shape else X


def _features(model: hierarchy.Model, images: np.ndarray) -> np.ndarray:
    return map_array(functools.partial(hierarchy.features, model), images)


class NonnegativeSparseCoding(FloatTransformer):
    """`learn_dictionary` and `encode`.

    Attributes:
        components_: The dictionary, (components, features).
        history_: Eq. 5 after each round.
    """

    def __init__(
        self, n_components: int = N_FEATURES, sparsity: float = SPARSITY, max_rounds: int = 200, random_state: Seed = 0
    ) -> None:
        self.n_components = n_components
        self.sparsity = sparsity
        self.max_rounds = max_rounds
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> "NonnegativeSparseCoding":
        X = self._table(X, reset=True)
        with jax.enable_x64(X.dtype == np.float64):
            learned = hierarchy.learn_dictionary(
                random_key(self.random_state), X, self.n_components, self.sparsity, max_rounds=self.max_rounds
            )
            self.components_ = np.array(learned.dictionary)
            self.history_ = np.array(learned.history)[: int(learned.rounds)]
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        X = self._table(X, reset=False)
        with jax.enable_x64(X.dtype == np.float64):
            return np.array(hierarchy.encode(self.components_.astype(X.dtype), X, self.sparsity).codes)


class HierarchyFeatures(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learns combination features from images, and turns each image into its flattened C2.

    X is (n, H, W) or (n, H, W, 3), or has flattened rows of `image_shape`. The result is `model_`.
    """

    def __init__(
        self,
        n_features: int = N_FEATURES,
        sparsity: float = SPARSITY,
        image_shape: tuple[int, ...] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_features = n_features
        self.sparsity = sparsity
        self.image_shape = image_shape
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: object = None) -> "HierarchyFeatures":
        images, keys = _images(X, self.image_shape), list(jax.random.split(random_key(self.random_state)))
        preset, colour = hierarchy.Preset(n_features=self.n_features, sparsity=self.sparsity), images.ndim == 4
        sample = as_images(images[:: 1 + len(images) // IMAGES_FOR_DICTIONARY], colour)
        grey = jnp.asarray(hierarchy.to_grey(sample) if colour else sample)
        black, white = black_and_white(sample)  # the first filters do not see an offset, so contrast is all it takes
        preset = dataclasses.replace(preset, contrast=preset.contrast / (white - black))
        self.model_ = learn_model(keys, grey, functools.partial(_features, images=images), preset, colour)
        self._n_features_out = jax.eval_shape(hierarchy.features, self.model_, sample[0]).size
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        images = _images(X, self.image_shape)
        return _features(self.model_, images).reshape(len(images), -1)


class HierarchyClassifier(ClassifierMixin, BaseEstimator):
    """`fit`, `score` and `predict`, on X as for `HierarchyFeatures`. The pytree is `classifier_`."""

    def __init__(
        self,
        preset: str | hierarchy.Preset = "recognizer",
        image_shape: tuple[int, ...] | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.preset, self.image_shape, self.random_state = preset, image_shape, random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> "HierarchyClassifier":
        check_classification_targets(y)
        self.classifier_ = hierarchy.fit(random_key(self.random_state), _images(X, self.image_shape), y, self.preset)
        self.classes_ = np.array(self.classifier_.classes)
        return self

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        logits = np.asarray(hierarchy.score(self.classifier_, _images(X, self.image_shape)), float)
        if not np.isfinite(logits.max(1)).all():
            raise ValueError("classifier_ gives no finite score for some images. Its parameters may hold NaN.")
        return softmax(logits, 1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]
