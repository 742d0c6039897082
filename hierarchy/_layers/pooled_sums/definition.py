"""Wersing and Körner's Eq. 1 to 3, and the sums of Eq. 4, for one image in plain JAX."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from hierarchy._common.checks import nan_unless
from hierarchy._common.images import to_unit_range


class Cells(NamedTuple):
    """How a stage's simple cells respond.

    Attributes:
        rectify: Whether they ignore the sign of a filter's response.
        border: What filters see beyond the plane: its "edge", repeated, or "zero".
        temperature: The width of the smooth threshold, in units of the response.
        smooth: Whether the forward pass uses the smooth forms too. If not, only the step's derivative does.
        graded: Whether a cell gives its excess over the threshold, in place of 0 or 1.
    """

    rectify: bool = False
    border: Literal["zero", "edge"] = "zero"
    temperature: float = 0.2
    smooth: bool = False
    graded: bool = False


def filter_responses(x: Float[Array, "h w c"], filters: Array, cells: Cells) -> Float[Array, "h w k"]:
    """Eq. 1: q = |w * x|. Only the first stage takes the magnitude."""
    margins = [(size // 2, size // 2) for size in filters.shape[1:3]]
    padded = jnp.pad(x, [*margins, (0, 0)], "edge" if cells.border == "edge" else "constant")
    layout = "NHWC", "OHWI", "NHWC"
    (q,) = lax.conv_general_dilated(padded[None], filters, (1, 1), "VALID", None, None, layout, precision="highest")
    if not cells.rectify:
        return q
    return q * jnp.tanh(q / cells.temperature) if cells.smooth else jnp.abs(q)


def compete(q: Array, gamma: Array, cells: Cells) -> Array:
    """Eq. 2: r = max(q − γM, 0) / (1 − γ), where M is the largest q at that place.

    The paper tests q / M < γ, which gives the same values but has no gradient on a blank region.
    """
    if cells.smooth:
        # The competition magnifies differences by 1 / (1 − γ), so its own corners are rounded more tightly.
        width = cells.temperature * (1 - gamma)
        largest = (q * jax.nn.softmax(q / width)).sum(-1, keepdims=True)
        return cells.temperature * jax.nn.softplus((q - gamma * largest) / width)
    return jax.nn.relu(q - gamma * q.max(-1, keepdims=True)) / (1 - gamma)


def threshold(r: Array, theta: Array, cells: Cells) -> Array:
    """Eq. 3: s = H(r − θ), a step with H(0) = 1. Its derivative is that of a sigmoid.

    Graded cells give max(r − θ, 0).
    """
    if cells.graded:
        excess = r - theta
        return cells.temperature * jax.nn.softplus(excess / cells.temperature) if cells.smooth else jax.nn.relu(excess)
    soft = jax.nn.sigmoid((r - theta) / cells.temperature)
    return soft if cells.smooth else (r >= theta).astype(r.dtype) + (soft - lax.stop_gradient(soft))


def fire(x: Array, filters: Array, gamma: Array, theta: Array, cells: Cells) -> Array:
    """The simple cells s."""
    q = filter_responses(to_unit_range(x, filters.dtype), filters, cells)
    return threshold(compete(q, gamma, cells), theta, cells)


def gaussian_sums(
    x: Array, filters: Array, gamma: Array, theta: Array, down: Array, across: Array, cells: Cells
) -> tuple[Array]:
    """g * s, for a Gaussian g that is the product of the weights `down` and `across`."""
    active = fire(x, filters, gamma, theta, cells)
    sums = jnp.einsum("iy,yxk,xj->ijk", down, active, across, precision="highest")
    return (nan_unless(jnp.isfinite(x).all(), sums),)
