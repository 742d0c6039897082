"""Graphs in which every node has one successor. Each node leads to a cycle, whose lowest node is its root.

All walks here use pointer doubling: O(n log n) work in O(log n) steps.
"""

import functools
import operator
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical.internal import doublings, wide


class Value(NamedTuple):
    """What a policy is worth, node by node.

    Attributes:
        rate: Weight over transit of the cycle ahead. Without transit, +∞ for a positive weight and −∞ otherwise.
        bias: Weight minus rate × transit up to the root. Where the rate is infinite, the transit up to the root.
        magnitude: The size of the terms behind the two, which sets the size of their rounding errors.
    """

    rate: wide.Wide
    bias: wide.Wide
    magnitude: Array


def successors(choice: Array) -> Array:
    """A node without a choice stays where it is."""
    return jnp.where(choice < 0, jnp.arange(len(choice), dtype=choice.dtype), choice)


def chosen_weights(a: Array, choice: Array) -> Array:
    return jnp.where(choice < 0, 0, jnp.take_along_axis(a, successors(choice)[:, None], 1)[:, 0])


def fold_ahead[T](successor: Array, values: T, combine: Callable[[T, T], T]) -> tuple[Array, T]:
    """Combines the values of at least n nodes ahead. Also returns the node that follows them, which is on a cycle."""

    def double(state: tuple[Array, T], _: None) -> tuple[tuple[Array, T], None]:
        ahead, total = state
        return (ahead[ahead], combine(total, jax.tree.map(lambda x: x[ahead], total))), None

    return lax.scan(double, (successor, values), length=doublings(len(successor)))[0]


def roots(successor: Array) -> Array:
    far, lowest = fold_ahead(successor, jnp.arange(len(successor), dtype=jnp.int32) + 0 * successor, jnp.minimum)
    return lowest[far]


def is_root(successor: Array) -> Array:
    return roots(successor) == jnp.arange(len(successor), dtype=jnp.int32)


def sums_to_root[T](successor: Array, at_root: Array, values: T, add: Callable[[T, T], T]) -> T:
    """The sums of `values`, which have a row for each node, from each node up to its root and without it."""
    off_root = jax.tree.map(
        lambda x: jnp.where(jnp.expand_dims(at_root, range(1, x.ndim)), jnp.zeros_like(x), x), values
    )
    return fold_ahead(successors(jnp.where(at_root, -1, successor)), off_root, add)[1]


def _sums[T](successor: Array, root: Array, values: T, add: Callable[[T, T], T]) -> tuple[T, T]:
    """The sums of `values` from each node up to its root, and once around its cycle."""
    path = sums_to_root(successor, root == jnp.arange(len(root), dtype=root.dtype), values, add)
    return path, add(jax.tree.map(lambda x: x[root], values), jax.tree.map(lambda x: x[successor[root]], path))


class Totals(NamedTuple):
    """Sums over the arcs of a path or a cycle. `size` is that of |weight|."""

    weight: wide.Wide
    transit: wide.Wide
    size: Array

    def plus(self, other: "Totals") -> "Totals":
        return Totals(
            wide.add(self.weight, other.weight), wide.add(self.transit, other.transit), self.size + other.size
        )

    def rate(self) -> wide.Wide:
        """Weight over transit. For a cycle at unit transit this is its mean, Wolf and Guttmann's Eq. 3."""
        timed = self.transit.high > 0
        rate = wide.divide(self.weight, wide.where(timed, self.transit, wide.widen(jnp.ones_like(self.size))))
        return wide.where(
            timed, rate, wide.widen(jnp.where(self.weight.high > 0, jnp.inf, -jnp.inf).astype(self.size.dtype))
        )

    def value(self, rate: wide.Wide) -> Value:
        known = jnp.isfinite(rate.high)
        bias = wide.subtract(self.weight, wide.multiply(rate, self.transit))
        magnitude = jnp.where(known, self.size + jnp.abs(rate.high) * self.transit.high, self.transit.high)
        return Value(rate, wide.where(known, bias, self.transit), magnitude)


def totals(successor: Array, root: Array, weight: Array, transit: Array) -> tuple[Totals, Totals]:
    """Of each node's path to its root, and of its cycle, in twice the working precision."""
    info = jnp.finfo(weight.dtype)
    underflow = float(info.tiny) / float(info.eps) ** 2  # the low parts of smaller numbers are lost
    return _sums(
        successor, root, Totals(wide.widen(weight), wide.widen(transit), jnp.abs(weight) + underflow), Totals.plus
    )


def cycle_rates(successor: Array, weight: Array, transit: Array) -> wide.Wide:
    """The rate of the cycle that each node leads to."""
    return totals(successor, roots(successor), weight, transit)[1].rate()


def evaluate(successor: Array, weight: Array, transit: Array) -> Value:
    """Rates are coarsened, so that a `Solution` can tell apart all those that the solver did."""
    path, cycle = totals(successor, roots(successor), weight, transit)
    value = path.value(wide.coarsen(cycle.rate()))
    return value._replace(magnitude=value.magnitude + jnp.where(cycle.transit.high > 0, cycle.size, 0))


def evaluate_linearly(a: Array, choice: Array) -> tuple[Array, Array]:
    """A policy's rates and biases as a linear function of the matrix: the form that derivatives need."""
    successor, weight = successors(choice), chosen_weights(a, choice)
    root = roots(successor)
    steps, length = _sums(successor, root, jnp.ones_like(successor, weight.dtype), operator.add)
    path, cycle = _sums(successor, root, weight, operator.add)
    return cycle / length, path - cycle / length * steps


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def at_fixed_choices[T](change: Callable[[Array, Array, T], T], a: Array, choice: Array, found: T) -> T:
    """What a solver `found` for `a`, with the derivative `change(a's tangent, choice, found)`."""
    return found


@at_fixed_choices.defjvp
def _at_fixed_choices_jvp[T](
    change: Callable[[Array, Array, T], T], primals: tuple[Array, Array, T], tangents: tuple[Array, Array, T]
) -> tuple[T, T]:
    (a, choice, found), (change_of_a, _, _) = primals, tangents
    found = at_fixed_choices(change, a, choice, found)
    return found, change(change_of_a, choice, lax.stop_gradient(found))


def with_derivative_of(formula: Array, value: Array) -> Array:
    """`value`, with the derivative of a rougher `formula` for it. That is 0 where the value is not finite."""

    def where_finite(change: Array, _: Array, value: Array) -> Array:
        return jnp.where(jnp.isfinite(value), change, 0)

    return at_fixed_choices(where_finite, formula, jnp.int32(0), lax.stop_gradient(value))


def on_cycles(successor: Array) -> Array:
    far, _ = fold_ahead(successor, (), lambda x, y: ())
    return jnp.zeros_like(successor, bool).at[far].set(True)


def cycle_positions(successor: Array, node: Array) -> Array:
    """For the cycle that `node` leads to, the steps from its root to each of its nodes. Other nodes get −1."""
    root = roots(successor)
    on_cycle = on_cycles(successor) & (root == root[node])
    steps, length = _sums(successor, root, jnp.ones_like(root), operator.add)
    return jnp.where(on_cycle, (length - steps) % length, -1)
