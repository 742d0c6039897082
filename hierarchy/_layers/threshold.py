"""A stage's threshold, from data."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array

from hierarchy._common.checks import nan_unless
from hierarchy._layers.pooled_sums.definition import compete, filter_responses
from hierarchy._layers.stage import Stage
from tropical.internal import ArrayLike, as_weights, check_scalar

_MOST_CELLS = 2**21  # that are sorted


@jax.jit
def _threshold(stage: Stage, planes: Array, active: Array) -> Array:
    filters, planes = jnp.asarray(stage.net_filters(), planes.dtype), planes.reshape(-1, *planes.shape[-3:])
    sample = planes[:: -(-planes[..., 0].size * len(filters) // _MOST_CELLS)]
    r = compete(jax.vmap(lambda x: filter_responses(x, filters, stage.cells))(sample), jnp.asarray(stage.gamma))
    theta = jnp.quantile(r.reshape(-1, len(filters) if stage.cells.graded else 1), 1 - active, 0).astype(r.dtype)
    # Every step cell passes a threshold of 0, also one that has lost the competition.
    theta = theta if stage.cells.graded else jnp.maximum(theta[0], jnp.where(r > 0, r, r.max() + 1).min())
    return nan_unless((active > 0) & (active < 1) & jnp.isfinite(planes).all(), theta)


def set_threshold(stage: Stage, planes: ArrayLike, active: float = 0.2) -> Stage:
    """The stage with the θ at which a share `active` of its simple cells fire, or all that respond if those are fewer.

    Graded cells get a θ for each feature. Of many planes, an evenly spaced sample is used.

    Args:
        stage: Its own θ does not matter.
        planes: What it will see, (..., height, width, channels), such as `features` of the stages below it.
        active: Between 0 and 1.

    Example:
        >>> stage = hierarchy.Stage(np.ones((1, 1, 1, 1)), gamma=0, theta=0, sigma=1)
        >>> float(hierarchy.set_threshold(stage, np.arange(5.0).reshape(1, 5, 1), active=0.25).theta)
        3.0
    """
    if not isinstance(stage, Stage):
        raise TypeError(f"Expected a Stage, got {type(stage).__name__}.")
    planes, shape = as_weights(planes, "planes", "height, width, channels"), jnp.shape(stage.filters)
    if len(shape) != 4 or shape[3] != planes.shape[-1] or planes.size == 0:
        raise ValueError(f"Filters of shape {shape} cannot see planes of shape {planes.shape}.")
    check_scalar(active, "active")
    if not isinstance(active, jax.core.Tracer) and not 0 < active < 1:
        raise ValueError(f"active is a share between 0 and 1, got {active}.")
    return dataclasses.replace(stage, theta=_threshold(stage, planes, active))
