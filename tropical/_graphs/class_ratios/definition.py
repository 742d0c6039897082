"""The largest cycle ratio of each class, by Howard's method on the arcs within the classes, in plain JAX."""

import jax
import jax.numpy as jnp
from jax import Array

from tropical._graphs.max_ratio.definition import lowered, scaled, unscaled
from tropical._policies import policy
from tropical._policies.arcs import ListedArcs
from tropical._policies.howard import optimal_policy
from tropical.internal import wide


def ratios_of_classes(
    source: Array, target: Array, weight: Array, transit: Array, leader: Array
) -> tuple[Array, Array, Array]:
    """The two parts of each node's ratio, and its arc on the one cycle that attains it, or −1."""
    n = len(leader)
    arcs, exponent = scaled(ListedArcs(source, target, weight, transit, n).only(leader[source] == leader[target]))
    # A class without transit has the ratio +∞ or −∞, and its cycle mean tells which.
    is_timed = jax.ops.segment_max((arcs.weight > -jnp.inf) & (transit > 0), leader[source], n)[leader]
    solved = lowered(arcs)._replace(transit=jnp.where(is_timed[source], arcs.transit, 1))
    choice, value, converged = optimal_policy(solved, jnp.full_like(solved.weight, -1, jnp.int32, shape=n))
    found = jnp.where(is_timed, value.rate.high, jnp.where(value.rate.high > 0, jnp.inf, -jnp.inf))

    chosen = arcs.follow(choice)
    own_root = policy.roots(chosen[0])
    root = jax.ops.segment_min(own_root, leader, n)[leader]
    ratio, low = unscaled(wide.take(policy.cycle_rates(*chosen), root), exponent, found[root])
    ratio = jnp.where(converged, ratio, jnp.nan)
    return ratio, low, jnp.where(policy.on_cycles(chosen[0]) & (own_root == root) & (ratio > -jnp.inf), choice, -1)
