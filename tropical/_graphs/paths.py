"""The heaviest paths to one node of a list of arcs, and which of them a positive cycle makes unbounded."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.class_ratios import class_ratios
from tropical._graphs.path_tree import path_tree
from tropical._graphs.reach import class_leaders
from tropical._policies.arcs import ListedArcs
from tropical.internal import anywhere, wide, with_tolerance

_FORGIVEN = 3  # eps of a cycle's weights. With the one that the solver forgives, that makes the 4 of the manual


def _judge_cycles(arcs: ListedArcs, tolerance: Array | None, implementation: str) -> tuple[Array, Array, Array]:
    """Which arcs are inside a class, which make a path unbounded, and each class's mean if `tolerance` forgives it."""
    leader, is_infinite = class_leaders(arcs, implementation), arcs.weight == jnp.inf
    inside, finite = arcs.at_source(leader) == arcs.at_target(leader), arcs.only(~is_infinite).weight
    if tolerance is None:  # without transit the ratio is ±∞, and far quicker to find than a mean
        lowered = finite - _FORGIVEN * float(jnp.finfo(finite.dtype).eps) * jnp.abs(finite)
        solved = arcs._replace(weight=lowered, transit=jnp.zeros_like(finite))
    else:
        solved = arcs._replace(weight=finite, transit=jnp.ones_like(finite))
    mean = class_ratios(solved, leader, implementation).ratio.high
    has_infinite_arc = jax.ops.segment_max(inside & is_infinite, arcs.at_source(leader), arcs.n_nodes)[leader]
    positive = (mean > (0 if tolerance is None else tolerance)) | has_infinite_arc
    unbounded = is_infinite | (inside & arcs.at_source(positive) & (arcs.weight > -jnp.inf))
    return inside, unbounded, jnp.where(positive, 0, jnp.maximum(mean, 0))


def paths_to(arcs: ListedArcs, end: Array, tolerance: Array | None, implementation: str) -> tuple[Array, Array]:
    """The weight of each node's heaviest path to `end`, and its first arc. That is −1 unless the weight is finite."""
    n, weight = arcs.n_nodes, with_tolerance(arcs.weight, tolerance)
    valid = arcs.are_in_range() & ~jnp.isnan(weight).any()
    fixed = arcs.only(valid).without_gradient()
    no_arcs, zeros = jnp.zeros_like(fixed.weight, bool), jnp.zeros_like(fixed.weight, shape=n)
    inside, unbounded, excess = lax.cond(
        anywhere(fixed.weight > 0),
        lambda: _judge_cycles(fixed, tolerance, implementation),
        lambda: (no_arcs, no_arcs, zeros),
    )
    bounded = arcs._replace(weight=jnp.where(unbounded, 0, weight), transit=inside.astype(weight.dtype))
    start = jnp.where(jnp.arange(n, dtype=jnp.int32) == end, zeros, -jnp.inf)
    price = None if tolerance is None else wide.widen(excess)
    (label, _), choice, _ = path_tree(bounded, start, implementation, price)

    is_passed = arcs.best(unbounded & (arcs.at_target(label) > -jnp.inf))

    def reach_those() -> Array:
        return path_tree(fixed.unweighted(), jnp.where(is_passed, zeros, -jnp.inf), implementation).label.high == 0

    label = jnp.where(lax.cond(anywhere(is_passed), reach_those, lambda: is_passed), jnp.inf, label)
    label = jnp.where(valid & (end >= 0) & (end < n), label, jnp.nan)
    return label, jnp.where(jnp.isfinite(label), choice, -1)
