"""The eigenvector and the cycle times of a list of arcs: paths to the cycles that set the pace."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._graphs.batches import each_graph
from tropical._graphs.class_ratios import ClassRatios, class_ratios
from tropical._graphs.path_tree import along_choices, path_tree
from tropical._graphs.reach import best_in_reach, class_leaders
from tropical._policies.arcs import ListedArcs, sizes
from tropical._policies.howard import is_too_coarse
from tropical._policies.policy import with_derivative_of
from tropical.internal import nearly_equal, repeat, smallest_magnitude, wide

_SMALL = 2.0**-10  # of the largest label


def _solve_classes(arcs: ListedArcs, implementation: str) -> tuple[ClassRatios, Array]:
    """Also whether the answer is valid."""
    found = class_ratios(arcs, class_leaders(arcs, implementation), implementation)
    return found, arcs.are_valid() & ~jnp.isnan(found.ratio.high).any()


def _finite_part(rate: wide.Wide) -> wide.Wide:
    return rate._replace(high=jnp.where(jnp.isfinite(rate.high), rate.high, 0))


class _Pass(NamedTuple):
    vector: Array
    choice: Array
    free: Array  # the nodes that the next pass solves for
    start: Array


def _below_top(arcs: ListedArcs, start: Array, price: wide.Wide, implementation: str) -> tuple[Array, Array]:
    """The labels less the largest, and their choices.

    Behind a huge weight, the small entries are differences of huge labels. So we solve again for those alone, and hold
    the ones fixed whose paths lead away from them.
    """
    size_of_arc = sizes(arcs.weight, arcs.transit, price.high)

    def among(nodes: Array) -> Array:
        return arcs.at_source(nodes) & arcs.at_target(nodes)

    def solve_free(_: Array, last: _Pass) -> tuple[_Pass, Array]:
        tree = path_tree(arcs.only(among(last.free)), last.start, implementation, price)
        top = wide.take(tree.label, jnp.argmax(wide.is_largest(tree.label)))
        below = jnp.where(tree.label.high == -jnp.inf, -jnp.inf, wide.subtract(tree.label, top).high)
        vector = jnp.where(last.free, below, last.vector - top.high)
        choice = jnp.where(tree.choice >= 0, tree.choice, last.choice)
        free = last.free & (jnp.abs(vector) < _SMALL * jnp.abs(top.high))
        is_held = free & ((choice < 0) | ~free[arcs.follow(choice)[0]])
        finest = smallest_magnitude(jnp.where(among(free), size_of_arc, 0))
        unfinished = is_too_coarse(jnp.abs(top.high), finest) & (free != last.free).any()
        return _Pass(vector, choice, free, jnp.where(is_held, vector, -jnp.inf)), unfinished

    everyone = jnp.ones_like(start, bool)
    return repeat(solve_free, _Pass(start, jnp.full_like(start, -1, jnp.int32), everyone, start), everyone[0])[:2]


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
    arcs, price = arcs.only(valid & (value.high < jnp.inf)), _finite_part(value)
    exact, choice = _below_top(arcs.without_gradient(), start, lax.stop_gradient(price), implementation)
    label = along_choices(arcs, start, price.high, choice, exact)
    vector = with_derivative_of(label - label[jnp.argmax(exact)], jnp.where(has_cycle | (exact == 0), exact, -jnp.inf))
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
