"""The operation behind schedules, paths and eigenvectors of a list of arcs, and its derivative.

An arc gains weight − price × transit. Each node gets the label `max(start, gain + the label of an arc's target)`:
that of its heaviest path to any node, plus the start there.
"""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.path_tree.definition import heaviest_paths_to
from tropical._policies import policy
from tropical._policies.arcs import ListedArcs
from tropical.internal import Operation, Shaped, wide


def _results(*operands: Shaped, with_slack: bool) -> list[jax.ShapeDtypeStruct]:
    weight, start = operands[2], operands[-1]
    part, slack = (
        jax.ShapeDtypeStruct(shape, weight.dtype) for shape in (start.shape, (weight.shape[0] * with_slack,))
    )
    return [part, part, jax.ShapeDtypeStruct(start.shape, jnp.int32), slack]


_PATH_TREE = Operation(heaviest_paths_to, (1,) * 7, f"{__name__}.cpu", results=_results)


class PathTree(NamedTuple):
    """The labels are NaN if a cycle gains more than the rounding of its weights.

    Attributes:
        label: −∞ at the nodes that reach no start.
        choice: Each node's first arc, or −1 where its path ends.
        slack: For each arc, if asked for, how far its offer is below its source's label. +∞ without an offer.
    """

    label: wide.Wide
    choice: Array
    slack: Array


def _change_of_labels(changes: tuple[Array, Array], successor: Array, label: Array) -> Array:
    of_first_arc, of_start = changes
    at_root = successor == jnp.arange(len(successor), dtype=successor.dtype)
    of_step = of_first_arc + jnp.where(at_root[successor], of_start[successor], 0)
    of_path = jnp.where(at_root, of_start, policy.sums_to_root(successor, at_root, of_step, operator.add))
    return jnp.where(jnp.isfinite(label), of_path, 0)


def along_choices(arcs: ListedArcs, start: Array, price: Array, choice: Array, label: Array) -> Array:
    """`label`, with the derivative of the paths that `choice` gives."""
    successor, weight, transit = arcs.follow(choice)
    return policy.at_fixed_choices(_change_of_labels, (weight - price * transit, start), successor, label)


def path_tree(
    arcs: ListedArcs, start: Array, implementation: str, price: wide.Wide | None = None, with_slack: bool = False
) -> PathTree:
    """`price` is finite: a scalar, or one for each source. `start` is −∞ where no path may end."""
    price = wide.widen(jnp.zeros((), start.dtype)) if price is None else price
    operands = lax.stop_gradient((*arcs[:4], *(part.reshape(-1) for part in price), start))
    high, low, choice, slack = _PATH_TREE(*operands, with_slack=with_slack, implementation=implementation)

    high = along_choices(arcs, start, price.high, choice, high)
    if with_slack:
        gain = arcs.weight - arcs.at_source(price.high) * arcs.transit
        slack = policy.with_derivative_of(arcs.at_source(high) - arcs.at_target(high) - gain, slack)
    return PathTree(wide.Wide(high, low), choice, slack)
