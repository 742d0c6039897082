"""The operation that finds the largest cycle ratio of each class of a list of arcs, and its derivative."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.class_ratios.definition import ratios_of_classes
from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import with_derivative_of
from tropical.internal import Operation, Shaped, wide


def _results(
    source: Shaped, target: Shaped, weight: Shaped, transit: Shaped, leader: Shaped
) -> list[jax.ShapeDtypeStruct]:
    return [jax.ShapeDtypeStruct(leader.shape, dtype) for dtype in (weight.dtype, weight.dtype, jnp.int32)]


_CLASS_RATIOS = Operation(ratios_of_classes, (1, 1, 1, 1, 1), f"{__name__}.cpu", results=_results)


class ClassRatios(NamedTuple):
    """For each node.

    Attributes:
        ratio: That of its class, in the two parts that `max_ratio` gives.
        is_root: Whether it is the lowest node of the one cycle that stands for that ratio.
    """

    ratio: wide.Wide
    is_root: Array


def class_ratios(arcs: ListedArcs, leader: Array, implementation: str) -> ClassRatios:
    """For valid arcs, and the lowest node of each node's class."""
    n = arcs.n_nodes
    high, low, choice = _CLASS_RATIOS(*lax.stop_gradient(arcs[:4]), leader, implementation=implementation)
    _, weight, transit = arcs.follow(choice)
    gain = jax.ops.segment_sum(weight - jnp.where(jnp.isfinite(high), high, 0) * transit, leader, n)
    time = jax.ops.segment_sum(lax.stop_gradient(transit), leader, n)
    ratio = with_derivative_of((gain / jnp.where(time > 0, time, 1))[leader], high)
    nodes = jnp.arange(n, dtype=jnp.int32)
    root = jax.ops.segment_min(jnp.where(choice >= 0, nodes, n), leader, n)[leader]
    return ClassRatios(wide.Wide(ratio, low), root == nodes)
