"""Random changes of pose, light and camera for a detector's training crops.

Objects and backgrounds get the same changes. Any trace that only one kind bore would be learned in place of the object.
"""

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from hierarchy._common.arrays import dot
from hierarchy._layers.preprocess import gaussian_resampling
from hierarchy._recognition.augment import Jitter

_SKETCHED = 0.05  # the share of crops that become line drawings
_SHARPENED = 0.35  # and of those that are sharpened. The rest are blurred.


def _sketch(crop: Array) -> Array:
    """Dark lines on paper, wherever the crop is darker than its surroundings."""
    down, across = (gaussian_resampling(length, length, 1.5) for length in crop.shape)
    lines = (crop - dot(dot(down, crop), across.T) + 0.15 * crop.std()) / (0.5 * crop.std() + 0.01)
    return 0.2 + 0.7 * jnp.clip(1 + lines, 0, 1)


def _relight(crop: Array, draws: Array) -> Array:
    """Another gamma, a shadow from one side, and now and then overexposure."""
    gamma, angle, hardness, depth, exposure = draws
    y, x = jnp.meshgrid(*(jnp.linspace(-1, 1, length, dtype=crop.dtype) for length in crop.shape), indexing="ij")
    side = jnp.tanh(3 * hardness * (x * jnp.cos(2 * jnp.pi * angle) + 0.5 * y * jnp.sin(2 * jnp.pi * angle)))
    light = jnp.log(jnp.maximum(crop, 0) + 0.01) * jnp.exp(1.2 * (gamma - 0.5)) + (side - 1) * depth**3
    return jnp.minimum(jnp.exp(light) * (1 + 0.4 * exposure**6), 1)


def _refocus(crop: Array, size: tuple[int, int], focus: Array) -> Array:
    blur, sharpening = jnp.maximum(focus - _SHARPENED, 0) / (1 - _SHARPENED), jnp.maximum(1 - focus / _SHARPENED, 0)
    down, across = (
        (1 + sharpening) * gaussian_resampling(*sides, 0.4 + blur**1.5) - sharpening * gaussian_resampling(*sides, 1.0)
        for sides in zip(size, crop.shape, strict=True)
    )
    return dot(dot(down, crop), across.T)


def _vary(key: Array, crop: Float[Array, "h w"], size: tuple[int, int], jitter: Jitter) -> Array:
    pose_key, noise_key, key = jax.random.split(key, 3)
    draws = jax.random.uniform(key, (9,), crop.dtype)
    medium, focus, fading, haze = draws[:4]
    crop, _ = jitter.distort(pose_key, crop)
    crop = _refocus(_relight(jnp.where(medium < _SKETCHED, _sketch(crop), crop), draws[4:]), size, focus)
    crop = jitter.add_noise(noise_key, crop)
    return jnp.maximum(crop * (1 - 0.85 * fading**3) + 0.5 * fading**3 * haze**2, 0)


@jax.jit(static_argnums=(3, 4))
def vary(key: Array, step: Array, crops: Float[Array, "n h w"], size: tuple[int, int], jitter: Jitter) -> Array:
    """A random copy of each grey crop, at `size`."""
    keys = jax.random.split(jax.random.fold_in(key, step), len(crops))
    return jax.vmap(lambda key, crop: _vary(key, crop, size, jitter))(keys, crops.astype(jnp.float32))
