"""Cells tuned to grey levels or colours, which the edge filters of S1 cannot see."""

import dataclasses
from typing import cast

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import dot, static
from hierarchy._common.images import OPPONENTS
from hierarchy._layers.stage import gaussian_weights

STRIDE = 8  # pixels between two cells, as in C2
_SELECTIVITY = 3.0
_CHROMA_REACH = 0.25


def _tuning(levels: Array, bins: int) -> Array:
    """(..., H, W) to (..., H, bins, W). With the positions last, the vector units work along rows of the image."""
    centres = jnp.arange(bins, dtype=levels.dtype).reshape((1,) * (levels.ndim - 1) + (-1, 1))
    return jnp.exp(-_SELECTIVITY * (levels[..., None, :] * (bins - 1) - centres) ** 2)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class LevelCells:
    """The square roots of local histograms with `bins` soft bins per channel, pooled over `sigma` pixels.

    Attributes:
        stride: The pixels between two cells, an even number.
        chroma_bins: If given, colours are binned by luma, with `bins`, and on two opponent axes, with this many each.
    """

    sigma: Array | float
    gain: Array | float
    bins: int = static()
    stride: int = static(default=STRIDE)
    chroma_bins: int | None = static(default=None)

    def _channels(self, pixels: Array) -> list[tuple[Array, int]]:
        """Each with its number of bins."""
        channels = [pixels[..., index] for index in range(pixels.shape[-1])]
        if self.chroma_bins is None or len(channels) != 3:
            return [(jnp.clip(channel, -0.5, 1.5), self.bins) for channel in channels]
        light, *chroma = (r * channels[0] + g * channels[1] + b * channels[2] for r, g, b in OPPONENTS.tolist())
        # Few surfaces are vivid, so the bins are spent on the pale ones.
        squeezed = [(0.5 + 0.5 * jnp.tanh(x / _CHROMA_REACH), self.chroma_bins) for x in chroma]
        return [(jnp.clip(light, -0.5, 1.5), self.bins), *squeezed]

    def respond(self, pixels: Array) -> Array:
        """(..., H, W, channels), with even H and W, to (..., H / stride, W / stride, all combinations of bins)."""
        halved = sum(pixels[..., y::2, x::2, :] for x in (0, 1) for y in (0, 1)) / 4
        # Without the barrier, XLA works out every exponential again for each combination.
        first, *others = lax.optimization_barrier([_tuning(*x) for x in self._channels(cast(Array, halved))])
        sigma = jnp.asarray(self.sigma, pixels.dtype) / 2
        down, across = (gaussian_weights(n, self.stride // 2, sigma) for n in first.shape[-3::2])
        down, across = (weights / weights.sum(1, keepdims=True) for weights in (down, across))
        if not others:
            rows = jnp.einsum("...ykx,jx->...yjk", first, across, precision="highest")
        else:  # a product combines the first channel with the others, so the whole histogram is never stored
            rest = lax.collapse(others[0][..., None, :] * others[1][..., None, :, :], first.ndim - 2, first.ndim)
            weighted = first[..., None, :, :] * lax.expand_dims(across[:, None], range(first.ndim - 2))
            rows = dot(lax.collapse(weighted, first.ndim - 2, first.ndim), rest.mT)
            rows = rows.reshape(*rows.shape[:-2], len(across), first.shape[-2] * rest.shape[-2])
        return self.gain * jnp.sqrt(jnp.einsum("iy,...yjk->...ijk", down, rows, precision="highest") + 1e-4)
