"""Shift-invariant sparse coding: the same solver, on a dictionary of every filter at every position."""

import dataclasses
import math

import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hierarchy._coding import dictionary as learning
from hierarchy._coding.encode import MAX_STEPS, SPARSITY, TOLERANCE, Encoding, encode
from hierarchy._common.checks import as_finite, as_scalar
from tropical.internal import ArrayLike, Implementation, Numbers, as_count

_MOST_ATOMS = 8192  # their Gram matrix then takes 256 MiB


@dataclasses.dataclass(frozen=True)
class Shifts:
    """Filters of one (height, width, channels) at each position at which they fit in a window of another."""

    filter: tuple[int, ...]
    window: tuple[int, ...]

    @property
    def positions(self) -> tuple[int, int]:
        return self.window[0] - self.filter[0] + 1, self.window[1] - self.filter[1] + 1

    def atoms(self, features: Array) -> Array:
        filters, (down, across) = features.reshape(-1, *self.filter), self.positions
        margins = [((0, 0), (y, down - 1 - y), (x, across - 1 - x), (0, 0)) for y, x in np.ndindex(down, across)]
        return jnp.stack([jnp.pad(filters, margin) for margin in margins], 1).reshape(len(filters) * len(margins), -1)

    def crop(self, patches: Array) -> Array:
        top, left = (count // 2 for count in self.positions)
        middle = patches.reshape(-1, *self.window)[:, top : top + self.filter[0], left : left + self.filter[1]]
        return middle.reshape(len(patches), math.prod(self.filter))


def _layout(count: int, filter_shape: tuple[int, ...], windows: Numbers) -> Shifts:
    layout = Shifts(filter_shape, windows.shape[1:])
    if windows.ndim != 4 or len(windows) == 0 or filter_shape[2] != windows.shape[3] or min(layout.positions) < 1:
        raise ValueError(
            f"Expected windows (P, H, W, C) that can hold filters of shape {filter_shape}, got {windows.shape}."
        )
    if count * np.prod(layout.positions) > _MOST_ATOMS:
        raise ValueError(f"Filters × positions must be at most {_MOST_ATOMS}. Use fewer filters, or smaller windows.")
    return layout


def encode_convolutional(
    filters: ArrayLike,
    windows: ArrayLike,
    sparsity: ArrayLike = SPARSITY,
    *,
    tolerance: ArrayLike = TOLERANCE,
    max_steps: int = MAX_STEPS,
    implementation: Implementation = "auto",
) -> Encoding:
    """Codes s ≥ 0 that minimise `‖window − Σ s[y, x, k] × filter k at (y, x)‖² + sparsity × Σ s`.

    They have shape (P, H − h + 1, W − w + 1, K).

    Args:
        filters: (K, h, w, C).
        windows: (P, H, W, C).
        sparsity: λ, the penalty on the sum of the codes.
        tolerance: As for `encode`.
        max_steps: The most coordinate steps for one patch.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> hierarchy.encode_convolutional(np.ones((1, 1, 1, 1)), np.ones((1, 1, 2, 1)), 0.5).codes.ravel().tolist()
        [0.75, 0.75]
    """
    filters, windows = as_finite(filters, "filters", "K, h, w, C"), as_finite(windows, "windows", "P, H, W, C")
    layout = _layout(len(filters), filters.shape[1:], windows)
    atoms, patches = layout.atoms(jnp.asarray(filters)), windows.reshape(len(windows), -1)
    found = encode(atoms, patches, sparsity, tolerance=tolerance, max_steps=max_steps, implementation=implementation)
    return found._replace(codes=jnp.moveaxis(found.codes.reshape(len(windows), len(filters), *layout.positions), 1, -1))


def learn_convolutional_dictionary(
    key: Array,
    windows: ArrayLike,
    n_features: int = 16,
    sparsity: ArrayLike = SPARSITY,
    *,
    size: int = 5,
    optimizer: optax.GradientTransformation = learning.DEFAULT_OPTIMIZER,
    tolerance: ArrayLike = 2e-4,
    max_rounds: int = 200,
    implementation: Implementation = "auto",
) -> learning.Learned:
    """`learn_dictionary` with filters that may shift within windows (P, H, W, C), so that none is a shifted copy.

    Each row of the dictionary is a flattened (size, size, C) filter.

    Args:
        key: A JAX random key.
        windows: (P, H, W, C).
        n_features: The number of features, K.
        sparsity: λ, the penalty on the sum of the codes.
        size: The side of a filter.
        optimizer: An optax optimiser.
        tolerance: It stops when ten rounds gain less than this share of the objective.
        max_rounds: The most rounds, and the length of the history.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> windows = np.ones((2, 4, 4, 1))
        >>> hierarchy.learn_convolutional_dictionary(jax.random.key(0), windows, 2, size=3).dictionary.shape
        (2, 9)
    """
    windows, size = as_finite(windows, "windows", "P, H, W, C"), as_count(size, "size", 1)
    layout = _layout(as_count(n_features, "n_features", 1), (size, size, windows.shape[-1]), windows)
    problem = learning.as_problem(layout, optimizer, implementation)
    sparsity, tolerance = as_scalar(sparsity, "sparsity"), as_scalar(tolerance, "tolerance")
    patches, max_rounds = windows.reshape(len(windows), -1), as_count(max_rounds, "max_rounds", 1)
    return learning.learn_in_layout(key, patches, None, sparsity, tolerance, n_features, problem, max_rounds)
