"""The weights of `jax.image.resize`, as constants. It would work them out again inside every program."""

import functools
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@functools.lru_cache(1024)
def resampling(length: int, size: int, method: str, dtype: np.dtype) -> "csr_array":
    """(size, length), for "linear" or "cubic" interpolation with antialiasing."""
    from scipy.sparse import csr_array

    places, width = (np.arange(size)[:, None] + 0.5) * length / size - 0.5, max(length / size, 1)
    reach = width * (2 if method == "cubic" else 1)
    sources = np.ceil(places - reach).astype(int) + np.arange(int(2 * reach) + 1)
    x = np.abs(sources - places) / width
    keys_cubic = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2) * (x < 2)
    weights = (keys_cubic if method == "cubic" else np.maximum(1 - x, 0)) * ((sources >= 0) & (sources < length))
    weights, starts = weights / weights.sum(1, keepdims=True), np.arange(size + 1) * sources.shape[1]
    return csr_array((weights.astype(dtype).ravel(), sources.clip(0, length - 1).ravel(), starts), (size, length))
