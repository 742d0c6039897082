"""Scores, and their uncertainty."""

from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import stats
from sklearn.metrics import roc_auc_score, roc_curve

import hierarchy
from experiments.experiment import Results
from tropical.internal import ArrayLike

Interval = tuple[float, float, float]  # a mean, and the ends of its 95% interval

FALSE_ALARM_RATES = (0.001, 0.01, 0.05, 0.1)


def views_recognised(train: Array, test: Array) -> Array:
    """1 for each test view whose nearest training view is of its object, or 0. Both are (objects, views, ...)."""
    objects, views = train.shape[:2]
    nearest = hierarchy.nearest_template(train.reshape(objects * views, -1), test.reshape(*test.shape[:2], -1))
    return jnp.where(nearest < 0, jnp.nan, nearest // views == jnp.arange(objects)[:, None])


def nearest_view_accuracy(train: Array, test: Array) -> Array:
    """The percentage of `views_recognised`."""
    return 100 * views_recognised(train, test).mean()


def detection(is_face: np.ndarray, scores: ArrayLike) -> Results:
    """The AUC, the percentage found at fixed rates of false alarms, and the ROC curve."""
    false_alarms, found, _ = roc_curve(is_face, np.asarray(scores), drop_intermediate=False)
    rates = {f"{100 * rate:g}%": 100 * found[false_alarms <= rate].max() for rate in FALSE_ALARM_RATES}
    corners = np.r_[True, (np.diff(found) > 0)[1:] | (np.diff(found) > 0)[:-1], True]
    return {
        "auc": roc_auc_score(is_face, np.asarray(scores)),
        "found": rates,
        "roc": (false_alarms[corners], found[corners]),
    }


def calibration_error(confidence: np.ndarray, is_right: np.ndarray, bins: int = 10) -> float:
    """The expected calibration error: the mean gap between confidence and accuracy, within bins of equal width."""
    index = np.minimum((confidence * bins).astype(int), bins - 1)
    return float(np.abs(np.bincount(index, confidence - is_right)).sum() / len(confidence))


def box_overlaps(box: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Intersection over union, for boxes of left, top, width and height."""
    sides = np.minimum(box[:2] + box[2:], others[:, :2] + others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = np.maximum(sides, 0).prod(1)
    return shared / (box[2:].prod() + others[:, 2:].prod(1) - shared)


def box_precision(found: Sequence[hierarchy.Detections], truth: Sequence[np.ndarray], overlap: float = 0.3) -> Results:
    """Pascal VOC's average precision over all points, with the counts and the curve. A second box is a false alarm."""
    scores, hits = [], []
    for (boxes, own_scores), true_boxes in zip(found, truth, strict=True):
        waiting = set(range(len(true_boxes)))
        for index in np.argsort(-own_scores, kind="stable"):
            overlaps = box_overlaps(boxes[index], true_boxes)
            nearest = int(overlaps.argmax()) if overlaps.max(initial=0) >= overlap else -1
            scores.append(own_scores[index])
            hits.append(nearest in waiting)
            waiting.discard(nearest)
    ranked, total = np.array(hits, bool)[np.argsort(-np.array(scores), kind="stable")], sum(map(len, truth))
    precision = np.maximum.accumulate((ranked.cumsum() / np.arange(1, len(ranked) + 1))[::-1])[::-1][ranked]
    return {
        "average_precision": precision.sum() / total,
        "found": int(ranked.sum()),
        "false_alarms": int((~ranked).sum()),
        "curve": (ranked.cumsum()[ranked] / total, precision),
    }


def mean_interval(values: ArrayLike, test_share: float = 0.0) -> Interval:
    """The mean of independent values, with its 95% interval.

    Values from random splits of one data set are not independent. For those, `test_share`, the ratio of test to
    training size, widens the interval as Nadeau and Bengio propose.
    """
    values = np.asarray(values, float)
    mean, n = values.mean(), len(values)
    half = stats.t.ppf(0.975, n - 1) * values.std(ddof=1) * np.sqrt(1 / n + test_share) if n > 1 else np.nan
    return mean, mean - half, mean + half


def show_interval(interval: Interval, sign: str = "+") -> str:
    mean, low, high = (round(float(x), 1) + 0.0 for x in interval)
    return f"{mean:{sign}.1f} ({low:{sign}.1f} to {high:{sign}.1f})"
