"""From held-out outputs to honest probabilities. It runs on the host."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from scipy.special import log_softmax, logsumexp

from hierarchy._units.views import PLATEAU, Doubt

_GAINS = np.geomspace(1, 48, 40)  # for outputs whose range is about 1
_USUAL_GAIN, _USUAL_ACCURACY = 12.0, 0.8  # where no image can be held out
_GAIN_OF_ONE_MORE = 0.9  # the finished units have seen one more image of the class, and are right more often
# The highest leads of strangers are too few to measure, so they are taken as this far above this quantile.
_ALLOWANCE, _STRANGERS_BELOW = 0.25, 0.9
_HIGHEST_LEAD = 0.72
_POWERS, _USUAL_POWER = np.linspace(0, 1, 21), 0.35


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
        is_right = self.outputs.argmax(1) == self.classes
        return float(np.average(is_right, weights=self.weights())) if len(is_right) else np.nan

    def loss(self) -> float:
        """The cross-entropy at the best of a few gains. Unlike the accuracy, it tells close rivals apart."""
        right = np.arange(len(self.classes)), self.classes
        return min(-self.weights() @ log_softmax(gain * self.outputs, 1)[right] for gain in _GAINS[7::3])


class Balance(NamedTuple):
    """A factor and then an offset for each class's output."""

    factors: np.ndarray
    offsets: np.ndarray


def _balance(sizes: np.ndarray, power: float) -> Balance:
    # The outputs are centred over the classes, and it is their excess over silence that is scaled.
    factors = sizes**-power / (sizes**-power).mean(-1, keepdims=True)
    return Balance(factors, (factors - 1) / sizes.shape[-1])


def fit_balance(known: HeldOut, counts: np.ndarray) -> tuple[Balance, HeldOut]:
    """Favours classes of few images, whose outputs are weaker, by the power of their size that does best on `known`.

    The second result is `known` with that favour. Classes of one size are left as they are.
    """
    if not np.ptp(counts):
        return _balance(counts, 0.0), known
    sizes = counts - (known.classes[:, None] == np.arange(len(counts)))  # without the image that is held out
    balances = (_balance(sizes, power) for power in _POWERS)
    trials = [known._replace(outputs=known.outputs * factors + offsets) for factors, offsets in balances]
    # A class of one image cannot be held out, so `known` would show only the harm to the others.
    errors = np.array([1 - trial.accuracy() + trial.loss() / 4 if counts.min() > 1 else 0 for trial in trials])
    best = (errors + 0.3 * (_POWERS - _USUAL_POWER) ** 2).argmin()
    return _balance(counts, _POWERS[best]), trials[best]


def _leads(logits: np.ndarray) -> np.ndarray:
    ordered = np.sort(logits, 1)
    return ordered[:, -1] - logsumexp(ordered[:, :-1], 1)


def fit_gain(known: HeldOut) -> float:
    """The factor on the outputs at which the best class is right as often as its probability says."""
    count = len(known.classes)
    if not count:
        return _USUAL_GAIN
    # However many answers were right, the next may be wrong.
    is_right = ((known.outputs.argmax(1) == known.classes) * count + 0.5) / (count + 1)
    leads = np.array([_leads(gain * known.outputs) for gain in _GAINS])
    gain = _GAINS[((np.logaddexp(0, leads) - is_right * leads) @ known.weights()).argmin()]
    return float(gain * (1 + _GAIN_OF_ONE_MORE * len(set(known.classes)) / count))


def fit_doubt(known: HeldOut, strangers: np.ndarray, gain: float) -> Doubt:
    """From the outputs for images whose whole class was held out."""
    threshold = np.quantile(_leads(gain * strangers), _STRANGERS_BELOW) + gain * _ALLOWANCE
    # Where the known classes are hard to tell apart, a high threshold would hold back most of the right answers.
    accuracy = known.accuracy() if len(known.classes) else _USUAL_ACCURACY
    highest = gain * _HIGHEST_LEAD * accuracy**3 - np.log(strangers.shape[1] - 1) / 2
    return Doubt(jnp.asarray(np.float32(max(min(threshold, highest), PLATEAU[1] + 0.5))))
