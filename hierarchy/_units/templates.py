"""RBF units, each tuned to one stored view."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from hierarchy._common.arrays import static, unit_scale
from hierarchy._common.checks import as_scalar
from hierarchy._common.rounding import check_rounding, loses_digits, unrounded
from hierarchy._units.distances import nearest, pair_squares
from tropical.internal import ArrayLike, as_weights

_SAFE_GAP = 2**-10  # rounding to float32 changes a distance of this share of the norm by 1e-4 of itself


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Templates:
    """One RBF unit for each training view. `owners` holds each view's class, and the most active unit decides.

    Attributes:
        handicaps: A factor on each class's distances, since a class with more views has a nearer one by chance.
    """

    views: Array
    sharpness: Array
    owners: tuple[int, ...] = static()
    handicaps: tuple[float, ...] | None = static(default=None)

    @property
    def scales(self) -> tuple[float, float]:
        return 1.0, 1.0

    def responses(self, x: Array) -> Array:
        return jnp.exp(-pair_squares(self.views, x) / (2 * self.views.var(0).sum() + 1e-6))

    def logits(self, x: Array) -> Array:
        distances = jnp.moveaxis(pair_squares(self.views, x), -1, 0)
        nearest = jax.ops.segment_min(distances, np.array(self.owners), max(self.owners) + 1)
        if self.handicaps:
            nearest *= np.array(self.handicaps, nearest.dtype).reshape(-1, *[1] * (x.ndim - 1))
        return -self.sharpness * self.scales[1] * jnp.moveaxis(nearest, 0, -1)


def _compare(function: Callable[..., tuple[Array, Array]], templates: ArrayLike, x: ArrayLike) -> Array:
    """Checks the vectors, and runs `function`, which gives a result and each x's least squared distance.

    That distance tells whether rounding float64 input mattered. If so, the work is done again without rounding.
    """
    views, rows = as_weights(templates, "templates", "views, d"), as_weights(x, "x", "d")
    if views.ndim != 2 or len(views) == 0 or views.shape[1] != rows.shape[-1]:
        raise ValueError(f"Expected templates (views, d) and x (..., d), got {views.shape} and {rows.shape}.")
    result, least = function(views, rows)
    if isinstance(result, jax.core.Tracer):
        check_rounding(templates, "templates", each_column=False)
        check_rounding(x, "x", each_column=False)
    elif (loses_digits(templates) or loses_digits(x)) and not _are_far_apart(views, rows, least):
        return unrounded(lambda *vectors: function(*vectors)[0], templates, x)
    return result


@jax.jit
def _are_far_apart(templates: Array, x: Array, least: Array) -> Array:
    """Whether each x is far from the templates, and they are spread out, beside the size of their entries."""
    spread_out = jnp.ptp(templates, 0).max(initial=0) > _SAFE_GAP * jnp.abs(templates).max(initial=0)
    return spread_out & ((least > _SAFE_GAP**2 * (x**2).sum(-1)) & (least < jnp.inf)).all()


def _least(squares: Array) -> Array:
    return jnp.nanmin(squares, -1)


@jax.jit
def _squared_distances(templates: Array, x: Array) -> tuple[Array, Array]:
    squares = pair_squares(templates, x)
    return squares, _least(squares)


def squared_distances(templates: ArrayLike, x: ArrayLike) -> Float[Array, "*batch views"]:
    """‖template − x‖² for templates (views, d) and x (..., d). It is exactly 0 for equal vectors.

    One matrix product gives them all, and pairs whose digits cancel in it are worked out term by term.

    Args:
        templates: The stored views, (views, d).
        x: Feature vectors, (..., d).

    Example:
        >>> hierarchy.squared_distances([[0, 0], [3, 4]], [0, 0]).tolist()
        [0.0, 25.0]
    """
    return _compare(_squared_distances, templates, x)


def nearest_template(templates: ArrayLike, x: ArrayLike) -> Int[Array, "*batch"]:
    """The index of the most active RBF unit, and the first of equals. Close calls are decided term by term.

    A template that is not finite is never the nearest, and an x that is not finite gets −1.

    Args:
        templates: The stored views, (views, d).
        x: Feature vectors, (..., d).

    Example:
        >>> hierarchy.nearest_template([[0, 0], [3, 4]], [[1, 1], [3, 3]]).tolist()
        [0, 1]
    """
    return _compare(nearest, templates, x)


def _is_usual(width: Array | np.ndarray) -> Array | np.bool_:
    return (width.max() > 1e-9) & (width.max() < 1e9)


@jax.jit(static_argnums=3)
def _rbf_units(templates: Array, x: Array, width: Array, rescale: bool) -> tuple[Array, Array]:
    width = jnp.asarray(width, jnp.result_type(templates, x))
    scale = jnp.ones((), width.dtype)
    if rescale:  # exactly, so that the squares of huge or tiny vectors, with a width to match, fit a float
        scale = jnp.where(_is_usual(width), scale, unit_scale(width.max()))
        templates, x = scale * templates, scale * x
    squares = pair_squares(templates, x)
    # A distance that has overflowed stays out of the division, whose gradient in the width it would make NaN.
    silent = jnp.isinf(squares)
    responses = jnp.exp(-jnp.where(silent, 0, squares) / (scale * width) ** 2) * jnp.where(silent, 0, 1)
    return responses, _least(squares) / scale / scale


def rbf_units(templates: ArrayLike, x: ArrayLike, width: ArrayLike = 1.0) -> Float[Array, "*batch views"]:
    """`exp(−‖template − x‖² / width²)`. At the paper's width of 1 this underflows on C2: decide by `nearest_template`.

    Args:
        templates: The stored views, (views, d).
        x: Feature vectors, (..., d).
        width: Above 0.

    Example:
        >>> hierarchy.rbf_units([[0, 0], [3, 4]], [0, 0], width=5).round(2).tolist() == [1, np.float32(0.37)]
        True

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002).
    """
    width = as_scalar(width, "width", positive=True)
    rescale = isinstance(width, jax.core.Tracer) or not _is_usual(np.asarray(width))
    return _compare(lambda templates, x: _rbf_units(templates, x, width, rescale), templates, x)
