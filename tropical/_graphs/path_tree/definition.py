"""The heaviest paths to a set of nodes, for one list of arcs, in plain JAX.

It is policy iteration. In a round each node picks its most promising arc, and switches to it if following those
picks, however far, surely gains. The choices then close a cycle only if that is positive. Rounded weights may make it
so, and we then start again with each weight lowered by a few of its last places.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from tropical._policies import policy
from tropical._policies.arcs import ListedArcs, noise
from tropical._policies.howard import round_limit
from tropical.internal import doublings, repeat, safe_scale, wide

DISCOUNTS = 0, 2, 8  # in eps of each weight, for one attempt after another
NO_SLACK = 1 / 2  # in eps of an arc's own terms. Less slack than this is their rounding


class _Gains(NamedTuple):
    """By arc. `size` is that of the weight and the cost together."""

    gain: wide.Wide
    size: Array


class _Paths(NamedTuple):
    """By node. `ends` is False where the choices lead into a cycle."""

    label: wide.Wide
    size: Array
    ends: Array

    def plus(self, other: "_Paths") -> "_Paths":
        return _Paths(wide.add(self.label, other.label), self.size + other.size, self.ends | other.ends)


class _Search(NamedTuple):
    choice: Array
    attempt: Array
    settled: Array


def _follow(arcs: ListedArcs, gains: _Gains, start: Array, choice: Array) -> _Paths:
    """A node without a path gets the label 0."""
    successor, at_root, start = arcs.follow(choice)[0], choice < 0, jnp.where(start > -jnp.inf, start, 0)
    last = jnp.where(at_root[successor], start[successor], 0)
    gain = wide.add(wide.take(gains.gain, choice), wide.widen(last))
    step = _Paths(gain, gains.size[choice] + jnp.abs(last), at_root[successor])
    label, size, ends = policy.sums_to_root(successor, at_root, step, _Paths.plus)
    return _Paths(
        wide.where(at_root, wide.widen(start), label), jnp.where(at_root, jnp.abs(start), size), ends | at_root
    )


def _advantages(arcs: ListedArcs, gains: _Gains, paths: _Paths) -> Array:
    """How far each arc's offer is above its source's label."""
    offer = wide.add(gains.gain, wide.take(paths.label, arcs.target))
    return jnp.where(arcs.weight > -jnp.inf, wide.subtract(offer, wide.take(paths.label, arcs.source)).high, -jnp.inf)


def _stop_or_go_on(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    """A stretch of a path has its best gain with a stop inside it, and its gain from end to end."""
    return jnp.fmax(first[0], first[1] + second[0]), first[1] + second[1]


def _improve(arcs: ListedArcs, gains: _Gains, paths: _Paths, choice: Array, has_path: Array) -> Array:
    sure = _advantages(arcs, gains, paths) - noise(gains.size + arcs.at_source(paths.size) + arcs.at_target(paths.size))
    sure -= (doublings(len(choice)) + 2) * float(jnp.finfo(sure.dtype).eps) * jnp.abs(sure)  # for the sums below
    pick = arcs.choose(jnp.where(arcs.at_target(has_path), sure, -jnp.inf))
    pick = jnp.where(pick >= 0, pick, arcs.choose(sure))
    staying, step = (
        jnp.where(has_path, jnp.zeros_like(paths.size), -jnp.inf),
        jnp.where(pick >= 0, sure[pick], -jnp.inf),
    )
    _, (best, _) = policy.fold_ahead(arcs.follow(pick)[0], (staying, step), _stop_or_go_on)
    return jnp.where(best > staying, pick, choice)


def heaviest_paths_to(
    source: Array,
    target: Array,
    weight: Array,
    transit: Array,
    price: Array,
    price_low: Array,
    start: Array,
    with_slack: bool,
) -> tuple[Array, Array, Array, Array]:
    """The two parts of the labels, the choices, and the slack or else an empty array."""
    n, eps = len(start), float(jnp.finfo(weight.dtype).eps)
    rate = wide.Wide(*(jnp.broadcast_to(part, n)[source] for part in (price, price_low)))
    cost = wide.multiply(rate, wide.widen(transit))
    arcs = ListedArcs(source, target, weight, transit, n).only(jnp.isfinite(weight) & jnp.isfinite(cost.high))
    scale = safe_scale(jnp.concatenate([weight, cost.high, start]), n + 1)
    weight, *parts = (jnp.where(arcs.weight > -jnp.inf, x * scale, 0) for x in (weight, *cost))
    gains = _Gains(wide.subtract(wide.widen(weight), wide.Wide(*parts)), jnp.abs(weight) + jnp.abs(parts[0]))
    start = start * scale

    def improve(_: Array, last: _Search) -> tuple[_Search, Array]:
        discount = (eps * jnp.array(DISCOUNTS, weight.dtype))[last.attempt] * jnp.abs(weight)
        lowered = gains._replace(gain=wide.subtract(gains.gain, wide.widen(discount)))
        paths = _follow(arcs, lowered, start, last.choice)
        choice = _improve(arcs, lowered, paths, last.choice, (last.choice >= 0) | (start > -jnp.inf))
        is_tree = paths.ends.all()
        attempt, settled = last.attempt + (~is_tree).astype(jnp.int32), is_tree & (choice == last.choice).all()
        return _Search(jnp.where(is_tree, choice, -1), attempt, settled), ~settled & (attempt < len(DISCOUNTS))

    zero = jnp.zeros_like(gains.size[0], jnp.int32)
    search = repeat(improve, _Search(zero + jnp.full(n, -1, jnp.int32), zero, zero != 0), zero == 0, round_limit(n))

    paths, has_path = _follow(arcs, gains, start, search.choice), (search.choice >= 0) | (start > -jnp.inf)
    high, low = jnp.where(has_path, paths.label.high / scale, -jnp.inf), paths.label.low / scale
    slack = jnp.where(arcs.at_target(has_path), -_advantages(arcs, gains, paths), jnp.inf)
    slack = jnp.where(slack > NO_SLACK * eps * gains.size + noise(arcs.at_source(jnp.abs(paths.label.high))), slack, 0)
    low = jnp.where(jnp.isfinite(high), low, 0)
    return jnp.where(search.settled, high, jnp.nan), low, search.choice, slack / scale if with_slack else slack[:0]
