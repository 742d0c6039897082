"""The eigenvector and the cycle times of a list of arcs: paths to the cycles that set the pace."""

import jax
import jax.numpy as jnp
from jax import Array

from tropical._graphs.batches import each_graph
from tropical._graphs.class_ratios import ClassRatios, class_ratios
from tropical._graphs.path_tree import path_tree
from tropical._graphs.reach import best_in_reach, class_leaders
from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import with_derivative_of
from tropical.internal import nearly_equal, wide


def _solve_classes(arcs: ListedArcs, implementation: str) -> tuple[ClassRatios, Array]:
    """Also whether the answer is valid."""
    found = class_ratios(arcs, class_leaders(arcs, implementation), implementation)
    return found, arcs.are_valid() & ~jnp.isnan(found.ratio.high).any()


def _finite_part(rate: wide.Wide) -> wide.Wide:
    return rate._replace(high=jnp.where(jnp.isfinite(rate.high), rate.high, 0))


@jax.jit(static_argnames=("left", "implementation"))
@each_graph()
def eigenpair_of_graph(arcs: ListedArcs, *, left: bool, implementation: str) -> tuple[Array, Array]:
    arcs = arcs.reversed() if left else arcs
    (ratio, is_root), valid = _solve_classes(arcs, implementation)
    is_fastest = wide.is_largest(ratio)
    value = wide.take(ratio, jnp.argmax(is_fastest))
    # As the value goes to −∞ only transit counts, and just the starts of the longest paths keep a finite entry.
    has_cycle = jnp.isfinite(value.high)
    arcs = arcs._replace(weight=jnp.where(has_cycle | (arcs.weight == -jnp.inf), arcs.weight, arcs.transit))
    start = jnp.where((is_fastest & is_root) | ~has_cycle, jnp.zeros_like(ratio.high), -jnp.inf)
    label = path_tree(arcs.only(valid & (value.high < jnp.inf)), start, implementation, _finite_part(value)).label

    top = wide.take(label, jnp.argmax(wide.is_largest(label)))
    exact = jnp.where(label.high == -jnp.inf, -jnp.inf, wide.subtract(label, top).high)
    vector = with_derivative_of(label.high - top.high, jnp.where(has_cycle | (exact == 0), exact, -jnp.inf))
    return jnp.where(valid, value.high, jnp.nan), jnp.where(valid & (value.high < jnp.inf), vector, jnp.nan)


@jax.jit(static_argnames=("left", "implementation"))
@each_graph()
def cycle_time_of_graph(arcs: ListedArcs, *, left: bool, implementation: str) -> tuple[Array, Array]:
    arcs = arcs.reversed() if left else arcs
    (ratio, is_root), valid = _solve_classes(arcs, implementation)
    rate = wide.take(ratio, best_in_reach(arcs, ratio, implementation))
    known = valid & jnp.isfinite(rate.high)
    # An arc to a node that is slower only by rounding would go on winning for a long time.
    keeps_pace = arcs.at_source(known) & nearly_equal(arcs.at_source(rate.high), arcs.at_target(rate.high))
    start = jnp.where(is_root & ~wide.greater(rate, ratio), jnp.zeros_like(rate.high), -jnp.inf)
    bias = path_tree(arcs.only(keeps_pace), start, implementation, _finite_part(rate)).label.high
    rates = jnp.where(valid, rate.high, jnp.nan)
    return rates, jnp.where(known, bias, rates)
