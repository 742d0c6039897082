"""What ridge regression would predict for images or classes that it had not seen, without fitting it again."""

from collections.abc import Callable, Sequence

import numpy as np

from hierarchy._recognition.examples import Examples
from hierarchy._units.calibration import HeldOut
from hierarchy._units.views import discount_blanks

_PULL_TO_MIDDLE = 0.002  # in nats for each step along a list of candidates, which settles ties


def squares_within(rows: np.ndarray) -> np.ndarray:
    """Between all pairs."""
    centred = rows - rows.mean(0)
    products = (centred @ centred.T).astype(float)
    return np.maximum(products.diagonal()[:, None] + products.diagonal() - 2 * products, 0)


def leave_out(slack: Callable[[np.ndarray], np.ndarray], residuals: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The residuals if each group of rows in turn were left out. `slack(rows)` is that block of 1 − the leverage."""
    errors = np.empty(residuals.shape)
    for rows in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.unique(groups, return_counts=True)[1])[:-1]):
        errors[rows] = np.linalg.solve(slack(rows), residuals[rows])
    return errors


def held_out(outputs: np.ndarray, examples: Examples, images_of_class: np.ndarray) -> HeldOut:
    """For the first copy of each image whose class has another."""
    rows = examples.firsts()
    rows = rows[images_of_class[examples.owners[rows]] > 1]
    return HeldOut(discount_blanks(outputs[rows]), examples.owners[rows])


def _outputs_without(groups: np.ndarray, kernel: np.ndarray, penalties: np.ndarray, goals: np.ndarray) -> np.ndarray:
    inverse = np.linalg.inv(kernel + np.diag(penalties))
    return goals - leave_out(lambda rows: inverse[np.ix_(rows, rows)], inverse @ goals, groups)


def choose_settings(
    parts: tuple[np.ndarray, np.ndarray],
    classes: np.ndarray,
    shares: Sequence[float],
    ridges: Sequence[float],
    sharpness: float,
) -> tuple[float, float]:
    """The share of the second part of the images' vectors, and the ridge, that best predict each from the others."""
    if len(shares) == len(ridges) == 1:
        return shares[0], ridges[0]
    classes = np.unique(classes, return_inverse=True)[1]
    sample, counts = Examples(classes, np.arange(len(classes)), np.zeros_like(classes)), np.bincount(classes)
    first, second = (squares / (squares.mean() + 1e-9) for squares in map(squares_within, parts))
    losses = np.zeros((len(shares), len(ridges)))
    for i, j in np.ndindex(losses.shape):
        losses[i, j] = _PULL_TO_MIDDLE * (abs(i - len(shares) // 2) + abs(j - len(ridges) // 2))
        if counts.max() > 1:
            kernel = np.exp(-sharpness * (first + shares[i] * second) / (1 + shares[i]))
            outputs = _outputs_without(
                sample.sources, kernel, ridges[j] * counts[classes] / counts.mean(), sample.goals()
            )
            losses[i, j] += held_out(outputs, sample, counts).loss()
    share, ridge = divmod(int(losses.argmin()), len(ridges))
    return shares[share], ridges[ridge]


def outputs_for_strangers(
    kernel: np.ndarray, examples: Examples, goals: np.ndarray, penalties: np.ndarray
) -> np.ndarray:
    """For the first copy of each image, from units that have not seen its class."""
    outputs = _outputs_without(examples.owners, kernel, penalties, goals)
    return discount_blanks(outputs[examples.firsts()])
