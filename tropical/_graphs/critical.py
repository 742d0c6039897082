"""Which arcs of a list lie on critical cycles: those without slack that close a cycle.

Rounded weights seldom tie exactly, so an arc is allowed the rounding of the detour that it starts. A generous test
comes first, and is repeated on the arcs that pass it, which frees the labels from the weights of all others.
"""

import operator
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.batches import each_graph
from tropical._graphs.classes import number_classes
from tropical._graphs.graph import Graph
from tropical._graphs.max_ratio import max_ratio
from tropical._graphs.path_tree import path_tree
from tropical._graphs.reach import class_leaders
from tropical._policies import policy
from tropical._policies.arcs import ListedArcs
from tropical.internal import anywhere, doublings, repeat, wide, with_tolerance

_OWN, _ON_DETOUR = 2, 1 / 2  # the eps of its weight and its cost that an arc is allowed, and that it passes on


class _Candidates(NamedTuple):
    arcs: Array
    leader: Array  # of each node's component
    excess: Array  # each arc's slack beyond its own allowance
    successor: Array  # in the tree of paths that gave the slack
    rounding: Array  # of each node's path in that tree


def _meeting_points(successor: Array, first: Array, second: Array) -> Array:
    """Where the paths from two nodes of a forest meet, or else the first one's root."""
    at_root = successor == jnp.arange(len(successor), dtype=jnp.int32)
    depth = policy.sums_to_root(successor, at_root, jnp.ones_like(successor), operator.add)
    _, jumps = lax.scan(lambda jump, _: (jump[jump], jump), successor, length=doublings(len(successor)) + 1)

    def level(pair: Array, jump: Array) -> tuple[Array, None]:
        return jnp.where(depth[jump[pair]] >= depth[pair[::-1]], jump[pair], pair), None

    def approach(pair: Array, jump: Array) -> tuple[Array, None]:
        return jnp.where(jump[pair[0]] != jump[pair[1]], jump[pair], pair), None

    pair = jnp.stack([first, second]) + 0 * successor[0]
    for move in (level, approach):
        pair, _ = lax.scan(move, pair, jumps, reverse=True)
    return jnp.where(pair[0] == pair[1], pair[0], successor[pair[0]])


def _critical(
    arcs: ListedArcs, price: wide.Wide, known: Array, tolerance: Array | float, implementation: str
) -> tuple[Array, Array]:
    """`known` marks one critical cycle. Also returns the lowest node of each node's component."""
    eps, start = float(jnp.finfo(price.high.dtype).eps), jnp.zeros_like(price.high, shape=arcs.n_nodes)
    last_place = eps * jnp.abs(arcs.weight) + eps * jnp.abs(price.high) * arcs.transit

    def on_cycles(tight: Array) -> tuple[Array, Array]:
        leader = class_leaders(arcs.only(tight | known), implementation)
        return (tight | known) & (arcs.at_source(leader) == arcs.at_target(leader)), leader

    def generous_test(_: Array, last: _Candidates) -> tuple[_Candidates, Array]:
        choice, slack = path_tree(arcs.only(last.arcs), start, implementation, price, with_slack=True)[1:]
        successor, excess = arcs.follow(choice)[0], slack - (_OWN * last_place + tolerance)
        rounding = policy.sums_to_root(successor, choice < 0, _ON_DETOUR * last_place[choice], operator.add)
        passed, leader = on_cycles(last.arcs & (excess <= arcs.at_source(rounding) + arcs.at_target(rounding)))
        return _Candidates(passed, leader, excess, successor, rounding), (passed != last.arcs).any()

    nodes = jnp.zeros_like(start, jnp.int32)
    first = _Candidates(arcs.weight > -jnp.inf, nodes, last_place, nodes, start)
    found = repeat(generous_test, first, price.high == price.high)

    def close_test() -> tuple[Array, Array]:
        shared = found.rounding[_meeting_points(found.successor, arcs.source, arcs.target)]
        detour = (arcs.at_source(found.rounding) - shared) + (arcs.at_target(found.rounding) - shared)
        return on_cycles(found.arcs & (found.excess <= jnp.maximum(detour, 0)))

    return lax.cond(anywhere(found.arcs & ~known & (found.excess > 0)), close_test, lambda: (found.arcs, found.leader))


@each_graph(0)
def _critical_graph(arcs: ListedArcs, tolerance: Array | None, *, implementation: str) -> tuple[Array, ...]:
    weight = with_tolerance(arcs.weight, tolerance)
    ratio, low, cycle = max_ratio(*arcs._replace(weight=weight), False, implementation)
    known = (
        jnp.zeros_like(cycle, bool, shape=len(weight))
        .at[jnp.where(cycle < 0, len(weight), cycle)]
        .set(True, mode="drop")
    )
    arcs = arcs.without_gradient().only(jnp.isfinite(ratio) | known)
    price = lax.stop_gradient(wide.Wide(jnp.where(jnp.isfinite(ratio), ratio, 0), low))
    critical, leader = _critical(arcs, price, known, 0.0 if tolerance is None else tolerance, implementation)
    # Cycles without transit count only as a deadlock.
    counts = arcs.best(critical & (known | (arcs.transit > 0)))
    counts = jax.ops.segment_max(counts, leader, arcs.n_nodes)[leader]
    return ratio, critical & arcs.at_source(counts), *number_classes(leader, counts)


@jax.jit(static_argnames="implementation")
def critical_graph_of_graph(graph: Graph, tolerance: Array | None, implementation: str) -> tuple[Array, ...]:
    """The fields of a `CriticalGraph`."""
    ratio, arcs, labels, count = _critical_graph(graph, tolerance, implementation=implementation)
    return ratio, arcs[..., : graph.weight.shape[-1]], labels, count
