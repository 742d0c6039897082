"""A matrix and a list of arcs as policy iteration sees them, and what an arc gains on a policy."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical._policies import policy
from tropical.internal import first_largest, wide


class MatrixArcs(NamedTuple):
    """The arcs of a matrix. A node's choice is the column of its arc."""

    weight: Array
    transit: float = 1.0

    def at_source(self, x: Array) -> Array:
        return x[:, None] if x.ndim else x

    def at_target(self, x: Array) -> Array:
        return x[None, :]

    def times_transit(self, rate: wide.Wide) -> wide.Wide:
        return rate

    def best(self, values: Array) -> Array:
        return values.max(1)

    def choose(self, values: Array, above: float = -jnp.inf) -> Array:
        return jnp.where(self.best(values) > above, first_largest(values), -1)

    def follow(self, choice: Array) -> tuple[Array, Array, Array]:
        weight = policy.chosen_weights(self.weight, choice)
        return policy.successors(choice), weight, (choice >= 0).astype(weight.dtype)


class ListedArcs(NamedTuple):
    """The arcs of a list. A node's choice is the index of its arc."""

    source: Array
    target: Array
    weight: Array
    transit: Array
    n_nodes: int

    def at_source(self, x: Array) -> Array:
        return x[self.source] if x.ndim else x

    def at_target(self, x: Array) -> Array:
        return x[self.target]

    def times_transit(self, rate: wide.Wide) -> wide.Wide:
        return wide.multiply(rate, wide.widen(self.transit))

    def best(self, values: Array) -> Array:
        return jax.ops.segment_max(values, self.source, self.n_nodes)

    def choose(self, values: Array, above: float = -jnp.inf) -> Array:
        wins = (values == self.at_source(self.best(values))) & (values > above)
        return jnp.maximum(self.best(jnp.where(wins, jnp.arange(len(values), dtype=jnp.int32), -1)), -1)

    def follow(self, choice: Array) -> tuple[Array, Array, Array]:
        target = jnp.where(choice < 0, -1, self.target[choice])
        weight, transit = (jnp.where(choice < 0, 0, x[choice]) for x in (self.weight, self.transit))
        return policy.successors(target), weight, transit

    def reversed(self) -> "ListedArcs":
        return self._replace(source=self.target, target=self.source)

    def without_gradient(self) -> "ListedArcs":
        return self._replace(weight=lax.stop_gradient(self.weight), transit=lax.stop_gradient(self.transit))

    def only(self, kept: Array) -> "ListedArcs":
        return self._replace(weight=jnp.where(kept, self.weight, -jnp.inf))

    def unweighted(self) -> "ListedArcs":
        """The same arcs, each of weight 0."""
        return self._replace(weight=jnp.where(self.weight == -jnp.inf, -jnp.inf, jnp.zeros_like(self.weight)))

    def are_in_range(self) -> Array:
        lower, higher = jnp.minimum(self.source, self.target), jnp.maximum(self.source, self.target)
        return ((lower >= 0) & (higher < self.n_nodes) & (self.transit >= 0)).all()

    def are_valid(self) -> Array:
        """For the solvers, which take neither NaN nor +∞."""
        return self.are_in_range() & ((self.weight < jnp.inf) & (self.transit < jnp.inf)).all()


Arcs = MatrixArcs | ListedArcs


def noise(magnitude: Array) -> Array:
    """A bound on the error of a wide sum whose terms have that total size."""
    return 16 * float(jnp.finfo(magnitude.dtype).eps) ** 2 * magnitude


def sizes(weight: Array, transit: Array | float, rate: Array) -> Array:
    """The size of the terms that an arc adds to a bias."""
    return jnp.where(jnp.isfinite(rate), jnp.abs(weight) + jnp.abs(rate) * transit, transit)


def sure_gains(arcs: Arcs, value: policy.Value) -> Array:
    """weight − rate × transit + bias[target] − bias[source], less its rounding error. −∞ for an absent arc.

    The rate is one for all nodes, or the source's. As it goes to −∞ only transit counts, so nodes that know no cycle
    yet lengthen their paths until one closes.
    """
    rate = wide.Wide(*map(arcs.at_source, value.rate))
    known = jnp.isfinite(rate.high)
    cost = arcs.times_transit(wide.where(known, rate, wide.widen(-jnp.ones_like(rate.high))))
    step = wide.exact_sum(jnp.where(known, arcs.weight, 0), -cost.high)
    offer = wide.exact_sum(step.high, arcs.at_target(value.bias.high))
    lows = (offer.low + step.low) + ((arcs.at_target(value.bias.low) - arcs.at_source(value.bias.low)) - cost.low)
    gains = (offer.high - arcs.at_source(value.bias.high)) + lows
    own = sizes(arcs.weight, arcs.transit, rate.high)
    error = noise(own + arcs.at_source(value.magnitude) + arcs.at_target(value.magnitude))
    return jnp.where(arcs.weight > -jnp.inf, gains - error, -jnp.inf)
