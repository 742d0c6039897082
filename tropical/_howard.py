"""Howard's policy iteration, for matrices and for lists of arcs, with any number of classes."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical import _policy as policy
from tropical import _wide as wide


class MatrixArcs(NamedTuple):
    """A choice is a column."""

    weight: Array
    transit: float = 1.0

    def at_source(self, x: Array) -> Array:
        return x[:, None]

    def at_target(self, x: Array) -> Array:
        return x[None, :]

    def best(self, values: Array) -> Array:
        return values.max(1)

    def choose(self, values: Array) -> Array:
        return jnp.where(self.best(values) > -jnp.inf, lax.argmax(values, 1, jnp.int32), -1)

    def follow(self, choice: Array) -> tuple[Array, Array, Array]:
        weight = policy.chosen_weights(self.weight, choice)
        return policy.successors(choice), weight, (choice >= 0).astype(weight.dtype)


class ListedArcs(NamedTuple):
    """A choice is an arc's index."""

    source: Array
    target: Array
    weight: Array
    transit: Array
    n_nodes: int

    def at_source(self, x: Array) -> Array:
        return x[self.source]

    def at_target(self, x: Array) -> Array:
        return x[self.target]

    def best(self, values: Array) -> Array:
        return jax.ops.segment_max(values, self.source, self.n_nodes)

    def choose(self, values: Array) -> Array:
        wins = (values == self.at_source(self.best(values))) & (values > -jnp.inf)
        return jnp.maximum(self.best(jnp.where(wins, jnp.arange(len(values), dtype=jnp.int32), -1)), -1)

    def follow(self, choice: Array) -> tuple[Array, Array, Array]:
        target = jnp.where(choice < 0, -1, self.target[choice])
        weight, transit = (jnp.where(choice < 0, 0, x[choice]) for x in (self.weight, self.transit))
        return policy.successors(target), weight, transit


Arcs = MatrixArcs | ListedArcs


def round_limit(n_nodes: int) -> int:
    """A round moves news at least one arc, and real inputs take about ten rounds."""
    return min(100 + 20 * n_nodes, 2**31 - 1)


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
    faster = (best.high > value.rate.high) | ((best.high == value.rate.high) & (best.low > value.rate.low))

    # As the rate goes to −∞ only transit counts. So nodes that know no cycle yet lengthen their paths until one closes.
    known = jnp.isfinite(best.high)
    rate = wide.where(known, best, wide.widen(-jnp.ones_like(best.high)))
    counted = jnp.where(arcs.at_source(known), arcs.weight, 0)

    def gains(weight: Array | float, rate: Array, bias: Array) -> Array:
        return (weight - arcs.at_source(rate) * arcs.transit) + (arcs.at_target(bias) - arcs.at_source(bias))

    offers = gains(counted, rate.high, value.bias.high) + gains(0.0, rate.low, value.bias.low)
    candidate = arcs.choose(jnp.where(allowed, offers, -jnp.inf))

    successor, weight, transit = arcs.follow(candidate)
    weight = jnp.where(known, weight, 0)
    step = wide.subtract(wide.widen(weight), wide.multiply(rate, wide.widen(transit)))
    gain = wide.subtract(wide.add(step, wide.take(value.bias, successor)), value.bias).high
    magnitude = value.magnitude + value.magnitude[successor] + jnp.abs(weight)
    noise = 16 * float(jnp.finfo(gain.dtype).eps) ** 2 * magnitude
    return jnp.where(faster | (gain > noise), candidate, choice)


def iterate(arcs: Arcs, choice: Array) -> tuple[Array, policy.Value, Array]:
    """Improves `choice` until no node can gain. Returns it, its value and whether it converged."""

    def unfinished(state: Any) -> Array:
        rounds, _, _, settled = state
        return ~settled & (rounds < round_limit(len(choice)))

    def improve(state: Any) -> Any:
        rounds, current, _, _ = state
        value = policy.evaluate(*arcs.follow(current))
        unbounded = (value.rate.high == jnp.inf).any()
        improved = jnp.where(unbounded, current, _improve(arcs, current, value))
        return rounds + 1, improved, value, (improved == current).all()

    zeros = jnp.zeros_like(choice, arcs.weight.dtype)
    blank = policy.Value(wide.widen(zeros), wide.widen(zeros), zeros)
    return lax.while_loop(unfinished, improve, (0, choice, blank, jnp.zeros_like(choice[0], bool)))[1:]


def fastest(rate: wide.Wide) -> Array:
    """Which nodes have the largest rate."""
    top = rate.high == rate.high.max()
    return top & (rate.low == jnp.where(top, rate.low, -jnp.inf).max())
