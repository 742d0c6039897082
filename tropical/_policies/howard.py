"""Howard's policy iteration: for each node, the best rate that it can reach and the best path there.

A bias that passes a huge weight is too coarse to show a slightly better cycle of ordinary weights. Where that may have
happened, we solve again without the largest arcs, and so on down the scales. Each node keeps its best rate from any
scale, and a last pass over all arcs starts from those choices. Rates never fall, so that pass loses none of them.

The method is that of J. Cochet-Terrasson, G. Cohen, S. Gaubert, M. McGettrick and J.-P. Quadrat, "Numerical computation
of spectral elements in max-plus algebra" (1998).
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from tropical._policies import policy
from tropical._policies.arcs import Arcs, noise, sizes, sure_gains
from tropical._policies.spread import Changes, net_weights, spread_if_slow
from tropical.internal import repeat, select, smallest_magnitude, wide

# Each pass leaves out the arcs that are within this factor of the largest one that the last policy used.
SCALE_STEP = 64
# An error below this share of a rate's last place does not matter.
NEGLIGIBLE = 1 / 16


class Outcome(NamedTuple):
    choice: Array
    value: policy.Value
    converged: Array


def round_limit(n_nodes: int) -> int:
    """At worst, a better value reaches only one more node of a path in each round. Most inputs take about ten."""
    return min(100 + 20 * n_nodes, 2**31 - 1)


def is_too_coarse(magnitude: Array, finest: Array) -> Array:
    """Whether sums of that magnitude may hide a difference in the last place of `finest`."""
    return noise(magnitude) > NEGLIGIBLE * float(jnp.finfo(magnitude.dtype).eps) * finest


def without_cycle(choice: Array, weight: Array) -> Outcome:
    zeros = jnp.zeros_like(weight, shape=choice.shape)
    value = policy.Value(wide.widen(zeros - jnp.inf), wide.widen(zeros), zeros)
    return Outcome(choice, value, zeros[0] != 0)


def _best_rates(arcs: Arcs, rate: wide.Wide) -> tuple[wide.Wide, Array]:
    """The best rate among each node's successors, and the arcs that lead to it."""
    allowed, best = arcs.weight > -jnp.inf, []
    for part in rate:
        best.append(arcs.best(jnp.where(allowed, arcs.at_target(part), -jnp.inf)))
        allowed &= arcs.at_target(part) == arcs.at_source(best[-1])
    return wide.Wide(*best), allowed


def _improve(arcs: Arcs, choice: Array, value: policy.Value) -> Array:
    """Each node takes the arc to the best rate, and among those the best bias, if that is really better."""
    best, allowed = _best_rates(arcs, value.rate)
    gains = jnp.where(allowed, sure_gains(arcs, value._replace(rate=best)), -jnp.inf)
    is_better = wide.greater(best, value.rate) | ((arcs.best(gains) > 0) & (value.rate.high < jnp.inf))
    return jnp.where(is_better, arcs.choose(gains), choice)


def _changes(arcs: Arcs, choice: Array, value: policy.Value, switched: Array) -> Changes:
    """What the safeguard passes on: the highest rate that a node has just switched to or, if none, the new biases."""
    ahead = value.rate.high[arcs.follow(choice)[0]]
    faster = jnp.where(ahead > value.rate.high, ahead, -jnp.inf)
    of_rates = Changes(jnp.where(arcs.weight > -jnp.inf, 0, arcs.weight), value.rate.high, faster == faster.max())
    same = jnp.stack([arcs.at_source(part) == arcs.at_target(part) for part in value.rate]).all(0)
    of_biases = Changes(jnp.where(same, net_weights(arcs, value), -jnp.inf), value.bias.high, switched)
    return select(faster.max() > -jnp.inf, of_rates, of_biases)


def _iterate(arcs: Arcs, choice: Array) -> Outcome:
    """Improves `choice` until no node can gain."""

    def improve(rounds: Array, last: Outcome) -> tuple[Outcome, Array]:
        value = policy.evaluate(*arcs.follow(last.choice))
        improved = _improve(arcs, last.choice, value)
        switched = improved != last.choice
        improved = spread_if_slow(rounds, arcs, improved, lambda: _changes(arcs, improved, value, switched))
        return Outcome(improved, value, ~switched.any()), switched.any()

    start = without_cycle(choice, arcs.weight)
    return repeat(improve, start, ~start.converged, round_limit(len(choice)))


class _Descent(NamedTuple):
    """The passes so far. `kept` has each node's best rate and its choice there, and at the end the result."""

    limit: Array  # the next pass leaves out the arcs of larger |weight|
    start: Array
    kept: Outcome
    is_first: Array
    unfinished: Array


def optimal_policy(arcs: Arcs, start: Array) -> Outcome:
    """Nodes whose choice in `start` is −1 begin with their heaviest arc.

    A positive cycle without transit is found only by the nodes that also reach a cycle with some.
    """
    finest = smallest_magnitude(arcs.weight)

    def solve_at_one_scale(state: _Descent) -> _Descent:
        small = arcs._replace(weight=jnp.where(jnp.abs(arcs.weight) <= state.limit, arcs.weight, -jnp.inf))
        usable = (state.start >= 0) & (small.follow(state.start)[1] > -jnp.inf)
        choice, value, converged = _iterate(small, jnp.where(usable, state.start, small.choose(small.weight)))

        is_whole = state.limit == jnp.inf
        better = is_whole | wide.greater(value.rate, state.kept.value.rate)
        kept_choice, kept_value = select(better, (choice, value), (state.kept.choice, state.kept.value))
        finest_term = sizes(finest, 1.0, kept_value.rate.high)
        coarse = is_too_coarse(value.magnitude, finest_term) & jnp.isfinite(value.rate.high)
        limit = jnp.abs(small.follow(choice)[1]).max() / SCALE_STEP
        descend = (state.is_first | ~is_whole) & coarse.any() & (finest <= limit)
        return _Descent(
            jnp.where(descend, limit, jnp.inf),
            jnp.where(descend, choice, kept_choice),
            Outcome(kept_choice, kept_value, converged),
            jnp.zeros_like(descend),
            converged & (descend | ~is_whole),
        )

    yes = jnp.ones_like(finest, bool)
    first = _Descent(jnp.full_like(finest, jnp.inf), start, without_cycle(start, arcs.weight), yes, yes)
    return lax.while_loop(lambda state: state.unfinished, solve_at_one_scale, first).kept
