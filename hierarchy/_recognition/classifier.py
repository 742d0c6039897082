"""A classifier: preprocessing, layers and view-tuned units in one pytree."""

import dataclasses
from collections.abc import Sequence
from functools import partial

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from hierarchy._common.arrays import flatten, static
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Model
from hierarchy._recognition.front_end import FrontEnd, Normalisation, describe_pixels, in_bounded_memory, on_images
from hierarchy._recognition.lists import Images, for_images
from hierarchy._units.interface import UnitsLike
from hierarchy._units.scaled import on_one_scale
from tropical.internal import Implementation, check_implementation

Label = str | int | float | bool


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Classifier:
    """What `fit` returns: the fields of a `FrontEnd`, units and classes. All its leaves are floats.

    Attributes:
        units: View-tuned units, or any other `UnitsLike`.
        classes: The sorted labels, one for each column of `score`.
    """

    model: Model
    level_cells: LevelCells | None
    units: UnitsLike
    classes: tuple[Label, ...] = static()
    size: tuple[int, int] = static(default=FrontEnd.size)
    normalisation: Normalisation = static(default=FrontEnd.normalisation)
    enlarged: bool = static(default=FrontEnd.enlarged)
    levels: tuple[float, float] = static(default=FrontEnd.levels)
    sides: tuple[int, ...] = static(default=FrontEnd.sides)
    grid: int | None = static(default=FrontEnd.grid)

    @classmethod
    def from_parts(cls, front_end: FrontEnd, units: UnitsLike, classes: Sequence[Label]) -> "Classifier":
        """For units that have learned from `describe(front_end, images)`, flattened. Built-in ones get one scale."""
        labels = tuple(np.asarray(classes).tolist())  # Python's own types, which a model file can hold
        shared = {field.name: getattr(front_end, field.name) for field in dataclasses.fields(FrontEnd)}
        return cls(units=on_one_scale(units), classes=labels, **shared)

    @property
    def front_end(self) -> FrontEnd:
        return FrontEnd(**{field.name: getattr(self, field.name) for field in dataclasses.fields(FrontEnd)})


def logits_of(classifier: Classifier, planes: Array) -> Array:
    logits, count = classifier.units.logits(flatten(planes)), len(classifier.classes)
    hint = f"{type(classifier.units).__name__}.logits must give (..., {count}): one logit for each class."
    chex.assert_shape(logits, (*planes.shape[:-3], count), custom_message=hint, exception_type=ValueError)
    return logits


@jax.jit(static_argnames="implementation")
@on_images
def score_pixels(classifier: Classifier, images: Array, *, implementation: Implementation = "auto") -> Array:
    """`score` without its checks, for pixels that have passed them or that the library made itself."""

    def run(images: Array) -> Array:
        return logits_of(classifier, describe_pixels(classifier.front_end, images, implementation=implementation))

    return in_bounded_memory(run, classifier.model, images)


@jax.jit(static_argnames="implementation")
def _predict(classifier: Classifier, images: Array, *, implementation: Implementation) -> Array:
    logits = score_pixels(classifier, images, implementation=implementation)
    return jnp.where(jnp.isnan(logits).any(-1), -1, logits.argmax(-1))


def check_classifier(classifier: object) -> None:
    if not isinstance(classifier, Classifier):
        raise TypeError(f"Expected a Classifier from hierarchy.fit, got {type(classifier).__name__}.")
    if not hasattr(classifier.units, "logits"):
        raise TypeError(f"A classifier's units need a method logits, but these are {type(classifier.units).__name__}.")


def describe(
    classifier: Classifier | FrontEnd, images: Images, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch h w k"]:
    """What the classifier's units see of images of any size: C2 after preprocessing, and then any level cells.

    Args:
        classifier: A classifier, or a `FrontEnd`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1]. Or a list of
            arrays or Pillow images, of any sizes and modes.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> front_end = hierarchy.FrontEnd(hierarchy.paper_model(np.full((7, 100), 0.1)))
        >>> hierarchy.describe(front_end, np.zeros((2, 112, 92))).shape
        (2, 8, 8, 7)
    """
    check_implementation(implementation)
    front_end = classifier.front_end if isinstance(classifier, Classifier) else classifier
    if not isinstance(front_end, FrontEnd):
        raise TypeError(f"Expected a Classifier from hierarchy.fit, or a FrontEnd; got {type(classifier).__name__}.")
    return for_images(partial(describe_pixels, front_end, implementation=implementation), front_end, front_end, images)


def score(
    classifier: Classifier, images: Images, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch classes"]:
    """Logits for `classifier.classes`: `units.logits` of the flattened `describe`. Their softmax is the probability.

    Images may have any size. It is differentiable in both arguments, preprocessing included. Steps have surrogate
    derivatives; see `smooth`.

    Args:
        classifier: From `fit` or `load`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1]. Or a list of
            arrays or Pillow images, of any sizes and modes.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> hierarchy.score(classifier, bars).shape
        (3, 3)
    """
    check_implementation(implementation)
    check_classifier(classifier)
    return for_images(
        partial(score_pixels, classifier, implementation=implementation), classifier, classifier.front_end, images
    )


def predict(classifier: Classifier, images: Images, *, implementation: Implementation = "auto") -> Int[Array, "*batch"]:
    """The argmax of `score`, as indices into `classifier.classes`. A traced image out of range, or a NaN, gives −1.

    Args:
        classifier: From `fit` or `load`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1]. Or a list of
            arrays or Pillow images, of any sizes and modes.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> classifier.classes[hierarchy.predict(classifier, np.eye(16))]
        'down'
    """
    check_implementation(implementation)
    check_classifier(classifier)
    return for_images(
        partial(_predict, classifier, implementation=implementation), classifier, classifier.front_end, images
    )


def log_odds(classifier: Classifier, images: Images, label: Label) -> Float[Array, "*batch"]:
    """`log(p / (1 − p))` for the probability p of one class, from `score`.

    Args:
        classifier: From `fit`, `fit_detector`, `face_detector` or `load`.
        images: As for `score`.
        label: One of `classifier.classes`.

    Example:
        >>> bool(hierarchy.log_odds(hierarchy.face_detector(), np.zeros((36, 36)), "face") < 0)
        True
    """
    return margin(score(classifier, images), class_index(classifier, label))


def class_index(classifier: Classifier, label: Label) -> int:
    if label not in classifier.classes:
        raise ValueError(f"{label!r} is not one of the classes: {', '.join(map(repr, classifier.classes))}.")
    return classifier.classes.index(label)


def margin(logits: Array, index: int) -> Array:
    """The log odds of one class."""
    return logits[..., index] - jax.nn.logsumexp(jnp.delete(logits, index, -1), -1)
