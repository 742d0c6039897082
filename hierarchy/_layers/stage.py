"""One stage of the hierarchy: filter, compete, threshold and pool (Wersing and Körner, Eq. 1 to 4)."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from hierarchy._common.arrays import static
from hierarchy._common.checks import nan_unless
from hierarchy._layers.pooled_sums import pooled_sums
from hierarchy._layers.pooled_sums.definition import Cells, fire
from tropical.internal import Implementation, batched

Network = TypeVar("Network")  # any pytree that holds stages

_NARROW_SIGMA = 0.1  # below this, only the nearest cells have any weight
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
    """

    filters: Array
    gamma: Array | float
    theta: Array | float
    sigma: Array | float
    stride: int = static(default=2)
    cells: Cells = static(default=Cells())

    def _parameters(self, x: Array) -> list[Array]:
        dtype = jnp.result_type(self.filters) if x.dtype == jnp.uint8 else x.dtype
        return [jnp.asarray(leaf, dtype) for leaf in (self.filters, self.gamma, self.theta, self.sigma)]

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
        # XLA's tanh rounds by what it is fused with. With the check alone, `features` and `activations` agree exactly.
        return jnp.tanh(nan_unless(self._is_valid(x), lax.optimization_barrier(sums)))

    def pooling_weights(self, size: int, dtype: DTypeLike = jnp.float32) -> Float[Array, "pooled size"]:
        """The Gaussian g along an axis of `size` simple cells, with a row for each complex cell."""
        return gaussian_weights(size, self.stride, jnp.asarray(self.sigma, dtype))


def gaussian_weights(size: int, stride: int, sigma: Array) -> Float[Array, "pooled size"]:
    """A Gaussian on the middle of each block of `stride` cells, of unit norm over 257 cells."""
    offsets = jnp.arange(size, dtype=sigma.dtype) - (stride - 1) / 2
    distances = offsets[None, :] - jnp.arange(0, size, stride, dtype=sigma.dtype)[:, None]
    around = jnp.arange(-_NORM_REACH, _NORM_REACH + 1, dtype=sigma.dtype) - (stride - 1) / 2 % 1
    width = jnp.maximum(jnp.abs(sigma), _NARROW_SIGMA)
    # In logarithms, so that a narrow Gaussian does not give 0 / 0.
    return jnp.exp(-((distances / width) ** 2) / 2 - jax.nn.logsumexp(-((around / width) ** 2)) / 2)


def map_stages(change: Callable[[Stage], Stage], tree: Network) -> Network:
    return jax.tree.map(
        lambda x: change(x) if isinstance(x, Stage) else x, tree, is_leaf=lambda x: isinstance(x, Stage)
    )
