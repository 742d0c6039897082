"""A detector's view-tuned units: one that proposes a window, and a second rank that can only lower its score."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from hierarchy._common.arrays import dot, flatten

RIM = 1  # the units leave out a window's outermost cells, whose filters see beyond it


class CascadeUnits(NamedTuple):
    """The log odds of a window's inner cells x are `first − softplus(silu(x · views − thresholds) · weights + offset)`.

    `first = x · template + bias` bounds them from above, so a search can skip the second rank on most windows.

    Attributes:
        template: (rows, columns, features).
        views: (rows, columns, features, units).
    """

    template: Array
    bias: Array
    views: Array
    thresholds: Array
    weights: Array
    offset: Array

    @property
    def window(self) -> tuple[int, int]:
        """In cells, with the rim."""
        return self.template.shape[0] + 2 * RIM, self.template.shape[1] + 2 * RIM

    def first(self, planes: Float[Array, "*batch h w k"]) -> Float[Array, "*batch rows columns"]:
        """The first unit's response to every window of the planes."""
        return _correlate(planes, self.template[..., None])[..., 0] + self.bias

    def log_odds(self, planes: Float[Array, "*batch h w k"]) -> Float[Array, "*batch rows columns"]:
        """Those of every window of the planes."""
        drives = _correlate(planes, self.views)
        responses = jax.nn.silu(drives - jnp.broadcast_to(self.thresholds, drives.shape))
        return self.first(planes) - jax.nn.softplus(dot(responses, self.weights) + self.offset)

    def logits(self, x: Array) -> Array:
        """Two columns, for the object and for everything else, of one flattened window."""
        odds = self.log_odds(x.reshape(*x.shape[:-1], *self.window, self.template.shape[2]))[..., 0, 0]
        return jnp.stack([odds, -odds], -1) / 2


def _correlate(planes: Array, weights: Array) -> Array:
    """(..., h, w, k) and (rows, columns, k, n) to (..., windows down, windows across, n). XLA needs three ways."""
    inner, (rows, columns, _, n) = planes[..., RIM:-RIM, RIM:-RIM, :], weights.shape
    (height, width), weights = inner.shape[-3:-1], weights.astype(planes.dtype)
    down, across = height - rows + 1, width - columns + 1
    if down == across == 1:
        return dot(flatten(inner), weights.reshape(-1, n))[..., None, None, :]
    if n == 1:
        terms = jnp.einsum("yxk,...hwk->...yxhw", weights[..., 0], inner, precision="highest")
        parts = (terms[..., y, x, y : y + down, x : x + across] for y in range(rows) for x in range(columns))
        return sum(parts, jnp.zeros((), planes.dtype))[..., None]
    # A product for each row of the window is up to twice as fast as XLA's convolution.
    runs = jnp.concatenate([inner[..., x : x + across, :] for x in range(columns)], -1)
    products = (dot(runs[..., y : y + down, :, :], weights[y].reshape(-1, n)) for y in range(rows))
    return sum(products, jnp.zeros((), planes.dtype))
