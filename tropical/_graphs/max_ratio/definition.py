"""The largest cycle ratio of one list of arcs, in plain JAX."""

import jax.numpy as jnp
from jax import Array, lax

from tropical._policies import policy
from tropical._policies.arcs import ListedArcs
from tropical._policies.best_cycle import best_cycle
from tropical.internal import (
    binary_exponent,
    doublings,
    exponent_to_reach,
    largest_magnitude,
    list_by_position,
    power_of_two,
    smallest_magnitude,
    wide,
)


def scaled(arcs: ListedArcs) -> tuple[ListedArcs, Array]:
    """The arcs, scaled so that no ratio times a path's transit overflows, and the exponent of 2 that undoes it."""
    weight, transit, longest = arcs.weight, arcs.transit, largest_magnitude(arcs.transit)
    spread = binary_exponent(longest) - binary_exponent(jnp.minimum(smallest_magnitude(transit), longest))
    bits = jnp.finfo(weight.dtype).maxexp - 8 - 2 * doublings(arcs.n_nodes) - spread
    of_weight, of_transit = exponent_to_reach(largest_magnitude(weight), bits), exponent_to_reach(longest, 1)
    weight, transit = weight * power_of_two(of_weight, weight), transit * power_of_two(of_transit, transit)
    return arcs._replace(weight=weight, transit=transit), of_transit - of_weight


def lowered(arcs: ListedArcs) -> ListedArcs:
    """A cycle without transit counts as positive only beyond the rounding of its weights."""
    less = arcs.weight - jnp.finfo(arcs.weight.dtype).eps * jnp.abs(arcs.weight)
    return arcs._replace(weight=jnp.where(arcs.transit == 0, less, arcs.weight))


def unscaled(rate: wide.Wide, exponent: Array, found: Array) -> wide.Wide:
    """`rate` × 2 ** exponent, as the operation gives it. Where the solver `found` an infinite rate, that stands."""
    high, coarse = wide.round_up(rate), wide.coarsen(rate)
    # In two halves, since the whole factor may not be a float.
    first, second = power_of_two(exponent // 2, high), power_of_two(-(-exponent // 2), high)
    high, low = (lax.optimization_barrier(x * first) * second for x in (high, (coarse.high - high) + coarse.low))
    high = jnp.where(jnp.isfinite(found), high, found)
    return wide.Wide(high, jnp.where(jnp.isfinite(high), low, 0))


def largest_ratio(
    source: Array, target: Array, weight: Array, transit: Array, n_nodes: int, ratio_only: bool
) -> tuple[Array, Array, Array]:
    """The two parts of the ratio and, unless `ratio_only`, the arcs of its cycle."""
    given = ListedArcs(source, target, weight, transit, n_nodes)
    valid = given.are_valid()
    arcs, exponent = scaled(given.only(valid))
    choice, value, converged = best_cycle(lowered(arcs), jnp.full_like(weight, -1, jnp.int32, shape=n_nodes))
    node, chosen = jnp.argmax(wide.is_largest(value.rate)), arcs.follow(choice)

    ratio, low = unscaled(wide.take(policy.cycle_rates(*chosen), node), exponent, value.rate.high[node])
    ratio = jnp.where(valid & converged, ratio, jnp.nan)
    position = jnp.where(ratio > -jnp.inf, policy.cycle_positions(chosen[0], node), -1)
    return ratio, low, choice[:0] if ratio_only else list_by_position(choice, position)
