"""How the view-tuned units respond, and how that changes as an image is turned, scaled or moved."""

from functools import partial
from typing import Literal, NamedTuple, Protocol, cast, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from hierarchy._common.arrays import flatten
from hierarchy._common.images import to_unit_range
from hierarchy._recognition.augment import resample
from hierarchy._recognition.classifier import Classifier, check_classifier, logits_of
from hierarchy._recognition.front_end import as_input, describe_pixels, on_images
from hierarchy._recognition.lists import Images, for_images
from tropical.internal import ArrayLike, as_weights, check_choice

Change = Literal["rotation", "scale", "stretch", "shift", "brightness"]

_USUAL_AMOUNTS = {
    "rotation": np.linspace(-90, 90, 25),
    "scale": np.geomspace(0.5, 2, 25),
    "stretch": np.geomspace(0.5, 2, 25),
    "shift": np.linspace(-0.5, 0.5, 25),
    "brightness": np.geomspace(0.25, 4, 25),
}


class _Responsive(Protocol):
    def responses(self, x: Array, /) -> Array: ...


class Tuning(NamedTuple):
    """For each amount of a change, the responses of the units and the probabilities of the classes."""

    amounts: Float[Array, " steps"]
    responses: Float[Array, "steps units"]
    probabilities: Float[Array, "steps classes"]


def _check(classifier: Classifier) -> None:
    check_classifier(classifier)
    if not hasattr(classifier.units, "responses"):
        raise TypeError(f"{type(classifier.units).__name__} has no method responses. Units from fit have one.")


def _responses_to(classifier: Classifier, planes: Array) -> Array:
    return cast(_Responsive, classifier.units).responses(flatten(planes))


@jax.jit
@on_images
def _responses(classifier: Classifier, images: Array) -> Array:
    return _responses_to(classifier, describe_pixels(classifier.front_end, images))


def unit_responses(classifier: Classifier, images: Images) -> Float[Array, "*batch units"]:
    """The response of each view-tuned unit, which is near 1 for its own view. `classifier.units.owners` has its class.

    A template's width is the root mean squared distance between views. The one tanh unit gives −1 to 1.

    Args:
        classifier: From `fit`, `extend` or `load`.
        images: As for `score`.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> hierarchy.unit_responses(classifier, bars).argmax(1).tolist()
        [0, 1, 2]
    """
    _check(classifier)
    return for_images(partial(_responses, classifier), classifier, classifier.front_end, images)


def _changed(pixels: Array, change: str, amount: Array) -> Array:
    if change == "brightness":
        return jnp.minimum(pixels * amount, 1)
    cos, sin = jnp.cos(jnp.radians(amount)), jnp.sin(jnp.radians(amount))
    inverses: dict[str, list[list[Array | int]]] = {
        "rotation": [[cos, sin, 0], [-sin, cos, 0]],
        "scale": [[1 / amount, 0, 0], [0, 1 / amount, 0]],
        "stretch": [[1, 0, 0], [0, 1 / amount, 0]],
        "shift": [[1, 0, 0], [0, 1, -amount]],
    }
    return resample(pixels, jnp.array(inverses[change], pixels.dtype))


@jax.jit(static_argnums=2)
def _tuning(classifier: Classifier, image: Array, change: str, amounts: Array) -> Tuning:
    changed = jax.vmap(partial(_changed, to_unit_range(image), change))(amounts)
    planes = describe_pixels(classifier.front_end, changed)
    return Tuning(amounts, _responses_to(classifier, planes), jax.nn.softmax(logits_of(classifier, planes)))


def tuning_curves(
    classifier: Classifier, image: ArrayLike, change: Change = "rotation", amounts: ArrayLike | None = None
) -> Tuning:
    """`unit_responses` and the probabilities for changed copies of one image, whose border is repeated.

    For turns in depth, pass the views themselves to `unit_responses`.

    Args:
        classifier: From `fit`, `extend` or `load`.
        image: (H, W), or (H, W, 3) for a colour model.
        change: "rotation" in degrees anticlockwise, "shift" in widths to the right, or a factor on the "scale", on
            the width alone ("stretch") or on the "brightness".
        amounts: By default 25, around no change.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> hierarchy.tuning_curves(classifier, bars[0], "rotation", [0, 90]).responses.argmax(1).tolist()
        [0, 1]
    """
    _check(classifier)
    check_choice(change, "change", get_args(Change))
    image = as_input(classifier.front_end, image)
    amounts = as_weights(_USUAL_AMOUNTS[change] if amounts is None else amounts, "amounts", "steps")
    if image.ndim != 2 + classifier.model.colour or amounts.ndim != 1:
        raise ValueError(f"Expected one image and a row of amounts, got shapes {image.shape} and {amounts.shape}.")
    if (
        change not in ("rotation", "shift")
        and not isinstance(amounts, jax.core.Tracer)
        and not (np.asarray(amounts) > 0).all()
    ):
        raise ValueError(f"The amounts of {change} are factors, and must be above 0.")
    return _tuning(classifier, image, change, amounts)
