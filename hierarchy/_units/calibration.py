"""From held-out outputs to honest probabilities. It runs on the host."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.special import log_softmax

from hierarchy._units.views import Doubt, lead

_GAINS = np.geomspace(1, 64, 31, dtype=np.float32)  # for outputs whose range is about 1
_USUAL_GAIN = 12.0
_SLOPES = np.array([0.03, 0.06, 0.12, 0.25, 0.5], np.float32)
_UNKNOWN_SHARE = 0.03  # of what a classifier is expected to see
_UNKNOWN_PASSING = 0.01  # the share of those that may pass the threshold
_HIGHEST_THRESHOLD = 0.55  # with very few classes a stranger often has a clear nearest one, and no threshold helps


class HeldOut(NamedTuple):
    """Outputs (images, classes), each from units that have not learned from that image, and the right classes."""

    outputs: np.ndarray
    classes: np.ndarray

    def weights(self) -> np.ndarray:
        """They sum to 1, and each class has the same share."""
        weights = 1 / np.bincount(self.classes)[self.classes]
        return weights / weights.sum()

    def accuracy(self) -> float:
        """The mean over the classes, or NaN if no image could be held out."""
        return float(self.weights() @ (self.outputs.argmax(1) == self.classes)) if len(self.classes) else np.nan

    def loss(self) -> float:
        """The cross-entropy at the best of a few gains. Unlike the accuracy, it tells close rivals apart."""
        right = np.arange(len(self.classes)), self.classes
        return min(-self.weights() @ log_softmax(gain * self.outputs, 1)[right] for gain in _GAINS[5:26:2])


@jax.jit
def _losses(outputs: Array, is_right: Array, weights: Array, boundary: Array | None) -> tuple[Array, Array]:
    """The log loss of the best class's probability, for each gain and slope, and the threshold for each gain."""

    def at_gain(gain: Array) -> tuple[Array, Array]:
        threshold = gain if boundary is None else jnp.minimum(lead(gain * boundary), gain * _HIGHEST_THRESHOLD)

        def loss(slope: Array) -> Array:
            odds = lead(gain * outputs if boundary is None else Doubt(threshold, slope).temper(gain * outputs))
            return (weights * (jax.nn.softplus(odds) - is_right * odds)).sum()

        return jax.vmap(loss)(_SLOPES), threshold

    return jax.lax.map(at_gain, _GAINS)


def calibrate(known: HeldOut, unknown: np.ndarray | None = None) -> tuple[float, Doubt | None]:
    """A factor for the outputs. With `unknown`, the outputs for things of no class, also the doubt."""
    count, boundary = len(known.classes), None
    # However many answers were right, the next may be wrong.
    is_right = ((known.outputs.argmax(1) == known.classes) * count + 0.5) / (count + 1)
    outputs, weights = known.outputs, known.weights() if count else np.zeros(0)
    if unknown is not None:
        gaps = np.diff(np.sort(unknown, 1)[:, -2:], axis=1)[:, 0]
        boundary = unknown[gaps.argsort()[int((1 - _UNKNOWN_PASSING) * len(gaps))]].astype(np.float32)
        outputs, is_right = np.concatenate([outputs, unknown]), np.append(is_right, np.zeros(len(unknown)))
        weights = np.append(weights, np.full(len(unknown), _UNKNOWN_SHARE / len(unknown)))
    losses, thresholds = jax.device_get(
        _losses(*(x.astype(np.float32) for x in (outputs, is_right, weights)), boundary)
    )
    if not count:
        losses = np.abs(_GAINS - _USUAL_GAIN)[:, None] + np.abs(_SLOPES - np.median(_SLOPES))
    gain, slope = np.unravel_index(losses.argmin(), losses.shape)
    doubt = None if unknown is None else Doubt(jnp.asarray(thresholds[gain]), jnp.asarray(_SLOPES[slope]))
    return float(_GAINS[gain]), doubt
