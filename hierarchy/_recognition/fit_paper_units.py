"""The paper's units, with all classes weighing alike, and calibrated on images that are held out."""

import jax.numpy as jnp
import numpy as np

from hierarchy._recognition.examples import in_turns, ranks_within
from hierarchy._units.calibration import HeldOut, fit_balance, fit_gain
from hierarchy._units.distances import pair_squares
from hierarchy._units.tanh import TanhUnit, fit_weighted_unit
from hierarchy._units.templates import Templates

_TANH_PRIOR, _TANH_STEPS = 7.0, 200  # the weight decay is relative to the summed squared error
_FOLDS, _ENOUGH_HELD_OUT = 5, 200
_IMAGES_HELD_OUT = 1000
_HANDICAP_POWERS = np.linspace(0, 0.5, 26)
_USUAL_POWER = 0.1
_USUAL_LEAD = 0.3  # of the outputs that `fit_gain` expects


def fit_templates(views: np.ndarray, classes: np.ndarray) -> tuple[Templates, float]:
    """A template for each view, and their held-out accuracy."""
    counts, sample = np.bincount(classes), in_turns(classes)
    sample = sample[counts[classes[sample]] > 1][:_IMAGES_HELD_OUT]
    squares = np.array(pair_squares(views, views[sample]))
    squares[np.arange(len(sample)), sample] = np.inf
    nearest = np.minimum.reduceat(squares[:, np.argsort(classes)], np.cumsum(counts) - counts, 1)
    # The right class has one view fewer than it will have.
    sizes = (counts - (classes[sample, None] == np.arange(len(counts)))) / counts.mean()
    power = 0.0
    if np.ptp(counts):
        trials = [HeldOut(-nearest * sizes**power, classes[sample]).accuracy() for power in _HANDICAP_POWERS]
        power = _HANDICAP_POWERS[np.argmax(trials - 0.01 * np.abs(_HANDICAP_POWERS - _USUAL_POWER))]
    distances, spread = nearest * sizes**power, 2 * views.var(0).sum() + 1e-6
    lead = np.diff(np.sort(distances, 1)[:, :2]).mean() if len(sample) else spread / 3
    scale = _USUAL_LEAD / max(lead, 1e-3 * spread)
    known = HeldOut(-scale * distances, classes[sample])
    sharpness = jnp.asarray(np.float32(scale * fit_gain(known)))
    handicaps = tuple(((counts / counts.mean()) ** power).tolist()) if power else None
    return Templates(jnp.asarray(views), sharpness, tuple(classes.tolist()), handicaps), known.accuracy()


def fit_balanced_unit(rng: np.random.Generator, views: np.ndarray, classes: np.ndarray) -> tuple[TanhUnit, float]:
    """One tanh unit, and its accuracy by cross-validation."""
    rows, shuffled = jnp.asarray(views), rng.permutation(len(views))

    def unit_from(is_used: np.ndarray) -> TanhUnit:
        importance = is_used * is_used.sum() / 2 / np.bincount(classes[is_used])[classes]
        return fit_weighted_unit(rows, classes, _TANH_PRIOR / len(views), _TANH_STEPS, importance.astype(np.float32))

    folds = ranks_within(classes[shuffled])[shuffled.argsort()] % _FOLDS
    folds[np.bincount(classes)[classes] == 1] = -1
    outputs, is_tried = np.zeros((len(views), 2)), np.zeros(len(views), bool)
    for fold in range(folds.max() + 1):
        if is_tried.sum() < _ENOUGH_HELD_OUT:
            outputs[folds == fold] = _USUAL_LEAD / 2 * np.asarray(unit_from(folds != fold).logits(rows))[folds == fold]
            is_tried |= folds == fold
    (factors, offsets), known = fit_balance(HeldOut(outputs[is_tried], classes[is_tried]), np.bincount(classes))
    (weights, bias), gain = unit_from(np.ones(len(views), bool)), fit_gain(known)
    slope, shift = float(gain * _USUAL_LEAD / 2 * factors.mean()), float(gain * (offsets[1] - offsets[0]) / 2)
    return TanhUnit(slope * weights, slope * bias + shift), known.accuracy()
