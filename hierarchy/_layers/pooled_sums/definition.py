"""Wersing and Körner's Eq. 1 to 3, and the sums of Eq. 4, for one image in plain JAX."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from hierarchy._common.checks import nan_unless
from hierarchy._common.images import to_unit_range

_NOISE = 0.3  # in temperatures. More would change predictions, and less would leave the gradient to a few cells.


class Cells(NamedTuple):
    """How a stage's simple cells respond.

    Attributes:
        rectify: Whether they ignore the sign of a filter's response.
        border: What filters see beyond the plane: its "edge", repeated, or "zero".
        temperature: The width of the step's surrogate derivative, in units of r. The smooth forms scale with it.
        smooth: Whether the forward pass uses the smooth forms too. If not, only the step's derivative does.
        graded: Whether a cell gives its excess over the threshold, in place of 0 or 1.
        broad: Whether the smooth forms are those of version 1 model files, which stray far from the exact ones.
    """

    rectify: bool = False
    border: Literal["zero", "edge"] = "zero"
    temperature: float = 0.2
    smooth: bool = False
    graded: bool = False
    broad: bool = False


def _correlate(x: Float[Array, "h w c"], filters: Array, cells: Cells) -> Float[Array, "h w k"]:
    margins = [(size // 2, size // 2) for size in filters.shape[1:3]]
    padded = jnp.pad(x, [*margins, (0, 0)], "edge" if cells.border == "edge" else "constant")
    layout = "NHWC", "OHWI", "NHWC"
    return lax.conv_general_dilated(padded[None], filters, (1, 1), "VALID", None, None, layout, precision="highest")[0]


def filter_responses(x: Float[Array, "h w c"], filters: Array, cells: Cells) -> Float[Array, "h w k"]:
    """Eq. 1: q = |w * x|. Only the first stage takes the magnitude."""
    q = _correlate(x, filters, cells)
    return jnp.abs(q) if cells.rectify else q


def compete(q: Array, gamma: Array) -> Array:
    """Eq. 2: r = max(q − γM, 0) / (1 − γ), where M is the largest q at that place.

    The paper tests q / M < γ, which gives the same values but has no gradient on a blank region.
    """
    return jax.nn.relu(q - gamma * q.max(-1, keepdims=True)) / (1 - gamma)


def threshold(r: Array, theta: Array, cells: Cells) -> Array:
    """Eq. 3: s = H(r − θ), a step with H(0) = 1. Its derivative is that of a sigmoid.

    Graded cells give max(r − θ, 0).
    """
    if cells.graded:
        return jax.nn.relu(r - jnp.broadcast_to(theta, r.shape))
    # A cell that has lost the competition stays silent as θ falls, so it has no part in θ's derivative.
    soft = jax.nn.sigmoid((r - jnp.where(r > 0, theta, lax.stop_gradient(theta))) / cells.temperature)
    return (r >= theta).astype(r.dtype) + (soft - lax.stop_gradient(soft))


def _strongest_rival(q: Array, least: Array, width: Array) -> Array:
    """For each feature, a soft maximum of `least` and of all the other features' responses."""
    terms, least = q / width, least / width
    is_first = jnp.arange(q.shape[-1]).reshape(*[1] * (q.ndim - 1), -1) == terms.argmax(-1, keepdims=True)
    whole = jax.nn.logsumexp(terms, -1, keepdims=True)
    # Taking the largest term out of the whole would cancel, so its rivals are summed by themselves.
    others = whole + jnp.log1p(-jnp.exp(jnp.where(is_first, -jnp.inf, terms - whole)))
    of_first = jax.nn.logsumexp(jnp.where(is_first, jnp.finfo(q.dtype).min / 2, terms), -1, keepdims=True)
    return width * jnp.logaddexp(jnp.where(is_first, of_first, others), least)


def _fire_smoothly(q: Array, gamma: Array, theta: Array, cells: Cells) -> Array:
    """Eq. 1 to 3 of signed responses, with all their corners rounded."""
    noise = _NOISE * cells.temperature * (1 - gamma)
    width, theta = noise / 4, jnp.broadcast_to(theta, q.shape)
    q = q * jnp.tanh(q / width) if cells.rectify else q
    if cells.graded:
        largest = width * jax.nn.logsumexp(q / width, -1, keepdims=True)
        r = width * jax.nn.softplus((q - gamma * largest) / width) / (1 - gamma)
        return width * jax.nn.softplus((r - theta) / width)
    # A cell fires if q passes θ + γ max(M − θ, 0), where M is the strongest of its rivals. Unlike r, this margin has
    # the same slope for winners and losers, so one width suits both. Every cell passes a θ of 0 or less.
    margin = q - theta - gamma * (_strongest_rival(q, theta, width) - theta)
    return jnp.where(theta > 0, jax.scipy.special.ndtr(margin / noise), 1)


def _fire_broadly(q: Array, gamma: Array, theta: Array, cells: Cells) -> Array:
    q, width = q * jnp.tanh(q / cells.temperature) if cells.rectify else q, cells.temperature * (1 - gamma)
    largest = (q * jax.nn.softmax(q / width)).sum(-1, keepdims=True)
    return jax.nn.sigmoid(jax.nn.softplus((q - gamma * largest) / width) - theta / cells.temperature)


def fire(x: Array, filters: Array, gamma: Array, theta: Array, cells: Cells) -> Array:
    """The simple cells s."""
    x = to_unit_range(x, filters.dtype)
    if cells.smooth:
        return (_fire_broadly if cells.broad else _fire_smoothly)(_correlate(x, filters, cells), gamma, theta, cells)
    return threshold(compete(filter_responses(x, filters, cells), gamma), theta, cells)


def gaussian_sums(
    x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells
) -> tuple[Array]:
    """g * s, for a Gaussian g that is the product of the weights `down` and `across`."""
    active = fire(x, filters, gamma, theta, cells)
    sums = jnp.einsum("iy,yxk,xj->ijk", down, active, across, precision="highest")
    return (nan_unless(jnp.isfinite(x).all(), sums),)
