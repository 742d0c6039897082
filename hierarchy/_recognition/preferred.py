"""What a classifier would most like to see."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hierarchy._layers.preprocess import resize_pixels
from hierarchy._recognition.classifier import Classifier, Label, check_classifier, class_index, margin, score_pixels
from hierarchy._recognition.front_end import FULL_RANGE
from tropical.internal import as_count

_COARSE_SIDE = 20  # finer images exploit single pixels, and show nothing


class _Ascent(NamedTuple):
    image: Array
    optimizer_state: optax.OptState


@jax.jit(static_argnums=(2, 3))
def _preferred_image(key: Array, classifier: Classifier, index: int, steps: int) -> Array:
    colour, optimizer = classifier.model.colour, optax.adam(optax.cosine_decay_schedule(0.03, steps))
    (black, white), classifier = classifier.levels, dataclasses.replace(classifier, levels=FULL_RANGE)
    shape = tuple(min(side, _COARSE_SIDE) for side in classifier.size) + ((3,) if colour else ())

    def step(last: _Ascent, key: Array) -> tuple[_Ascent, None]:
        # Averaging over noisy copies lets the gradient feel the cells that are far from their thresholds.
        image, state = last
        noise = 0.04 * jax.random.normal(key, (8, *shape), image.dtype)
        gradient = jax.grad(lambda image: -margin(score_pixels(classifier, image[None] + noise), index).mean())(image)
        updates, state = optimizer.update(gradient, state)
        return _Ascent(jnp.clip(image + updates, 0, 1), state), None

    grey = jnp.full(shape, 0.5, jnp.float32)
    last, _ = jax.lax.scan(step, _Ascent(grey, optimizer.init(grey)), jax.random.split(key, steps))
    return black + (white - black) * resize_pixels(last.image, classifier.size, colour)


def preferred_image(key: Array, classifier: Classifier, label: Label, steps: int = 200) -> Array:
    """An image of `classifier.size` that gradient ascent, from plain grey, finds for the log odds of `label`.

    Args:
        key: A JAX random key.
        classifier: From `fit` or `load`.
        label: One of `classifier.classes`.
        steps: The number of steps of Adam.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> hierarchy.preferred_image(jax.random.key(1), classifier, "up", steps=2).shape
        (16, 16)
    """
    check_classifier(classifier)
    return _preferred_image(key, classifier, class_index(classifier, label), as_count(steps, "steps", 1))
