"""One stage of the hierarchy: filter, compete, threshold and pool (Wersing and Körner, Eq. 1 to 4)."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from hierarchy._common.arrays import dot, static
from hierarchy._common.checks import nan_unless
from hierarchy._layers.pooled_sums import pooled_sums
from hierarchy._layers.pooled_sums.definition import Cells, fire
from tropical.internal import Implementation, batched

_NARROW_SIGMA = 0.1  # below this, only the nearest cells have any weight
WHITENING_SCALE = 2.0**-10  # so that an optimiser's step in `whitening` does as much as one in the filters
_NORM_REACH = 128  # the Gaussian's norm is taken over this many cells to either side. Stored models depend on it.


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Stage:
    """A layer of simple cells and the layer of complex cells that pools it.

    Attributes:
        filters: (features, height, width, input planes), with odd height and width.
        gamma: The strength of the competition between features, 0 ≤ γ < 1.
        theta: The threshold. Graded cells may have one for each feature.
        sigma: The width of the pooling Gaussian, in cells of the plane that it pools.
        stride: How many cells lie between two complex cells.
        whitening: (d, d), for filters of d weights each. A cell then compares its filter with the patch times this
            matrix over 1,024, which stands for inhibition between the inputs.
        connections: (features, complex planes). A complex cell then sums several features, with these weights.
    """

    filters: Array
    gamma: Array | float
    theta: Array | float
    sigma: Array | float
    stride: int = static(default=2)
    cells: Cells = static(default=Cells())
    whitening: Array | None = None
    connections: Array | None = None

    def net_filters(self) -> Array:
        """The filters as they act on the input, after any whitening."""
        if self.whitening is None:
            return self.filters
        rows = self.filters.reshape(len(self.filters), -1)
        return (dot(rows, self.whitening.T) * WHITENING_SCALE).reshape(self.filters.shape)

    def _parameters(self, x: Array) -> list[Array]:
        dtype = jnp.result_type(self.filters) if x.dtype == jnp.uint8 else x.dtype
        return [jnp.asarray(leaf, dtype) for leaf in (self.net_filters(), self.gamma, self.theta, self.sigma)]

    def _is_valid(self, x: Array) -> Array:
        filters, gamma, theta, sigma = self._parameters(x)
        return jnp.isfinite(filters).all() & (gamma < 1) & jnp.isfinite(gamma + theta + sigma).all() & (sigma != 0)

    def simple_cells(self, x: Array) -> Array:
        """Eq. 1 to 3, of planes (..., height, width, channels), as floats or as uint8 pixels."""
        filters, gamma, theta, _ = self._parameters(x)
        valid = self._is_valid(x)

        @batched(3)
        def respond(x: Array) -> Array:
            return nan_unless(valid & jnp.isfinite(x).all(), fire(x, filters, gamma, theta, self.cells))

        return respond(x)

    def complex_cells(self, x: Array, implementation: Implementation = "auto") -> Array:
        """The whole stage. Invalid parameters, and an image with a pixel that is not finite, give NaN."""
        shape = jnp.shape(self.filters)
        if len(shape) != 4 or shape[3] != x.shape[-1] or shape[1] * shape[2] % 2 == 0:
            raise ValueError(f"This stage needs filters (K, odd, odd, {x.shape[-1]}), got shape {shape}.")
        return self._pool(x, implementation)

    def _pool(self, x: Array, implementation: Implementation) -> Array:
        """Eq. 4: c = tanh(g * s), for the simple cells s of x."""
        filters, gamma, theta, _ = self._parameters(x)
        down, across = (self.pooling_weights(size, filters.dtype) for size in x.shape[-3:-1])
        sums = pooled_sums(x, filters, gamma, theta, down, across.T, self.cells, implementation)
        sums = sums if self.connections is None else dot(sums, jnp.asarray(self.connections, sums.dtype))
        # XLA's tanh rounds by what it is fused with. With the check alone, `features` and `activations` agree exactly.
        return jnp.tanh(nan_unless(self._is_valid(x), lax.optimization_barrier(sums)))

    def pooling_weights(self, size: int, dtype: DTypeLike = jnp.float32) -> Float[Array, "pooled size"]:
        """The Gaussian g along an axis of `size` simple cells, with a row for each complex cell."""
        return gaussian_weights(size, self.stride, jnp.asarray(self.sigma, dtype))


def _squared_distances(size: int, stride: int) -> np.ndarray:
    """From the middle of each block of `stride` cells to every cell."""
    return (np.arange(size) - (stride - 1) / 2 - np.arange(0, size, stride)[:, None]) ** 2


def gaussian_weights(size: int, stride: int, sigma: Array) -> Float[Array, "pooled size"]:
    """A Gaussian on the middle of each block of `stride` cells, of unit norm over 257 cells."""
    around = (np.arange(-_NORM_REACH, _NORM_REACH + 1) - (stride - 1) / 2 % 1) ** 2
    # Relative to the nearest cell, so that a narrow Gaussian does not give 0 / 0.
    of_norm, of_cells = ((around.min() - x).astype(sigma.dtype) for x in (around, _squared_distances(size, stride)))
    precision = jnp.maximum(jnp.abs(sigma), _NARROW_SIGMA) ** -2
    return jnp.exp(of_cells * precision / 2) * lax.rsqrt(jnp.exp(of_norm * precision).sum())


def map_stages[Network](change: Callable[[Stage], Stage], tree: Network) -> Network:
    return jax.tree.map(
        lambda x: change(x) if isinstance(x, Stage) else x, tree, is_leaf=lambda x: isinstance(x, Stage)
    )
