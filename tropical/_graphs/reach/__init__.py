"""The two operations on what a list of arcs connects, whatever its weights."""

import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.reach.definition import highest_in_reach, lowest_of_classes
from tropical._policies.arcs import ListedArcs
from tropical.internal import Operation, wide

_LEADERS = Operation(lowest_of_classes, (1, 1, 1), f"{__name__}.cpu")
_HIGHEST = Operation(highest_in_reach, (1, 1, 1, 1, 1), f"{__name__}.cpu")


def _operands(arcs: ListedArcs) -> tuple[Array, Array, Array]:
    return arcs.source, arcs.target, arcs.unweighted().weight.astype(jnp.float32)


def class_leaders(arcs: ListedArcs, implementation: str) -> Array:
    """The lowest node of each node's strongly connected class."""
    return _LEADERS(*_operands(arcs), n_nodes=arcs.n_nodes, implementation=implementation)[0]


def best_in_reach(arcs: ListedArcs, value: wide.Wide, implementation: str) -> Array:
    """For each node, the one of the largest value that it reaches, itself included. At a tie, the lowest."""
    value = lax.stop_gradient(value)
    return _HIGHEST(*_operands(arcs), *value, n_nodes=arcs.n_nodes, implementation=implementation)[0]
