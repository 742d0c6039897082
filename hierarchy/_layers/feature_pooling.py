"""A stage that pools across features, or across a whole map, with connections from max-plus PCA."""

import dataclasses
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

import tropical
from hierarchy._common.arrays import static
from tropical.internal import Implementation


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class FeaturePooling:
    """The largest `x[k] + offsets[k]` over the members k of each group.

    Attributes:
        offsets: (planes,), to pool the planes at each position. Or (height, width, planes), to pool all cells of a map
            of that size into one position.
        groups: Indices into the flattened offsets.
    """

    offsets: Array
    groups: tuple[tuple[int, ...], ...] = static()

    def simple_cells(self, x: Array) -> Array:
        wanted = self.offsets.shape
        if (given := x.shape[-len(wanted) :]) != wanted:
            raise ValueError(
                f"This stage pools {wanted[0]} planes, but the one before it gives {given[0]}."
                if len(wanted) == 1
                else f"This stage pools a map of {wanted}, but the one before it gives {given}. It takes one size of "
                "image: for fit, give the preset that one side."
            )
        return x + jnp.broadcast_to(self.offsets, x.shape).astype(x.dtype)

    def complex_cells(self, x: Array, implementation: Implementation = "auto") -> Array:
        cells = self.simple_cells(x)
        if self.offsets.ndim > 1:
            cells = cells.reshape(*x.shape[:-3], 1, 1, self.offsets.size)
        connections = np.full((len(self.groups), self.offsets.size), -np.inf, x.dtype)
        for row, group in zip(connections, self.groups, strict=True):
            row[list(group)] = 0
        return tropical.matvec(connections, cells, implementation=implementation)


def feature_pooling(
    components: tropical.Components | Sequence[tropical.Components], shape: tuple[int, int, int] | None = None
) -> FeaturePooling:
    """The stage that gives `max_k x[k] + vector[k]` for each component. Variables in no component pass alone.

    It runs on the host, since the number of groups is static.

    Args:
        components: From `tropical.pca` of one matrix, or from `tropical.learn_pooling` of one table.
        shape: Without it, the variables are the planes, which are pooled at each position. With the (height, width,
            planes) of the stage before, they are all of its cells, flattened, and the result is (1, 1, groups).

    Example:
        >>> hierarchy.feature_pooling(tropical.pca([[0, 9, 1], [7, 0, 1], [1, 1, 0]])).groups
        ((0, 1), (2,))

    References:
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007).
    """
    merged = tropical.merge_levels(components)
    vectors = np.asarray(merged.vectors)
    if vectors.ndim != 2 or np.isnan(vectors).any():
        raise ValueError(f"Expected the components of one matrix without NaN, got vectors of shape {vectors.shape}.")
    if shape is not None and (len(shape) != 3 or math.prod(shape) != vectors.shape[1]):
        raise ValueError(f"shape must be the (height, width, planes) of {vectors.shape[1]} cells, got {shape}.")
    members = np.isfinite(vectors[: int(merged.count)])
    groups = [np.flatnonzero(row) for row in members] + list(np.flatnonzero(~members.any(0))[:, None])
    offsets = np.where(np.isfinite(vectors), vectors, 0).sum(0).reshape(shape or -1)
    return FeaturePooling(jnp.asarray(offsets), tuple(tuple(group.tolist()) for group in groups))
