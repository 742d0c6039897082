"""The recognizer's second stage: nonnegative features, which graded cells find in whitened patches of C1."""

from collections.abc import Sequence

import jax
import numpy as np

from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.stage import WHITENING_SCALE, Stage

_SIZE, _STRIDE = 3, 3
_ROUNDS = 8
_FLOOR = 0.1  # added to each variance, relative to their mean, so that whitening does not magnify noise
_THRESHOLD = 0.25  # in deviations above a cell's mean response
_DEVIATION = 0.04  # of a cell's response. Then the tanh of the complex cells is nearly linear.


def _patches(rng: np.random.Generator, planes: Sequence[np.ndarray], count: int) -> np.ndarray:
    """Drawn evenly from all places of several batches (n, h, w, channels)."""
    windows = [np.lib.stride_tricks.sliding_window_view(x, (_SIZE, _SIZE, x.shape[-1]), (1, 2, 3)) for x in planes]
    places = np.array([np.prod(x.shape[:4]) for x in windows])
    counts = rng.multinomial(count, places / places.sum())
    drawn = [x[tuple(rng.integers(x.shape[:4], size=(n, 4)).T)] for x, n in zip(windows, counts, strict=True)]
    return rng.permutation(np.concatenate(drawn).reshape(count, -1))


def _power(moments: np.ndarray, floor: float, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(moments)
    return ((vectors * (values + floor) ** exponent) @ vectors.T).astype(np.float32)


def _winning_codes(white: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Sparse coding with one nonnegative code for each patch: which feature has it, and its size."""
    features = np.resize(white, (count, white.shape[1]))
    for _ in range(_ROUNDS):
        matches = white @ (features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-20)).T
        winners = matches.argmax(1)
        codes = np.maximum(matches[np.arange(len(white)), winners], 0)
        features = _weighted_means(white, winners, codes, features)
    return winners, codes


def _weighted_means(rows: np.ndarray, winners: np.ndarray, codes: np.ndarray, unused: np.ndarray) -> np.ndarray:
    sums = np.stack([np.bincount(winners, codes * column, len(unused)) for column in rows.T], 1)
    totals = np.bincount(winners, codes, len(unused))[:, None]
    return np.where(totals > 0, sums / np.where(totals > 0, totals, 1), unused).astype(np.float32)


def learn_whitened_stage(rng: np.random.Generator, planes: Sequence[np.ndarray], count: int, n_patches: int) -> Stage:
    """Each feature is the mean of the patches that it wins, and so as nonnegative as they are. It runs on the host."""
    patches = _patches(rng, planes, n_patches)
    centred = patches - patches.mean(0)
    covariance = (centred.T @ centred / n_patches).astype(float)
    floor = _FLOOR * covariance.diagonal().mean() + 1e-6
    winners, codes = _winning_codes(centred @ _power(covariance, floor, -0.5), count)
    features = _weighted_means(patches, winners, codes, np.resize(patches, (count, patches.shape[1])))
    # Moments about zero, so that the mean patch is inhibited too.
    whitening = _power((patches.T @ patches / n_patches).astype(float), floor, -1)
    responses = patches @ (whitening @ features.T)
    deviations = np.maximum(responses.std(0), 0.1)
    typical = np.median(deviations)
    theta = _DEVIATION * (responses.mean(0) / deviations + _THRESHOLD)
    filters = (features * (typical / deviations)[:, None]).reshape(count, _SIZE, _SIZE, -1)
    leaves = filters, 0, theta, _STRIDE / 2, whitening * _DEVIATION / typical / WHITENING_SCALE
    weights, gamma, thresholds, sigma, inhibition = (jax.device_put(np.asarray(x, np.float32)) for x in leaves)
    return Stage(weights, gamma, thresholds, sigma, _STRIDE, Cells(temperature=0.02, graded=True), inhibition)
