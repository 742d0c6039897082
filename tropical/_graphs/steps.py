"""One step of x ← a ⊗ x along a list of arcs."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.batches import each_graph
from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import with_derivative_of
from tropical.internal import promote, wide


def best_offers(arcs: ListedArcs, offers: Array) -> Array:
    """The largest offer of each node's arcs. The derivative follows one winner."""
    fixed = lax.stop_gradient(offers)
    return with_derivative_of(offers[arcs.choose(fixed)], arcs.best(fixed))


@jax.jit
@each_graph(1)
def step(arcs: ListedArcs, x: Array) -> Array:
    """NaN unless all transit times are 1."""
    weight, x = promote(arcs.weight, x)
    is_absent, ahead = weight == -jnp.inf, arcs.at_target(x)
    offers = jnp.where(is_absent | ((ahead == -jnp.inf) & ~jnp.isnan(weight)), -jnp.inf, weight + ahead)
    valid = arcs.are_in_range() & (is_absent | (arcs.transit == 1)).all()
    return jnp.where(valid, best_offers(arcs, offers), jnp.nan)


@each_graph(1, 1)
def step_in_pairs(arcs: ListedArcs, high: Array, low: Array) -> wide.Wide:
    """`step`, for states that are pairs of floats."""
    offers = wide.plus(wide.take(wide.Wide(high, low), arcs.target), arcs.weight.astype(high.dtype))
    high = arcs.best(jnp.where(jnp.isnan(offers.high), -jnp.inf, offers.high))
    low = arcs.best(jnp.where(offers.high == arcs.at_source(high), offers.low, -jnp.inf))
    return wide.Wide(high, jnp.where(jnp.isfinite(high), low, 0))
