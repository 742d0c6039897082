"""Periodic schedules. Here a target waits for its source."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._graphs.batches import checked_call, each_graph
from tropical._graphs.graph import Graph, batch_shape, check_graph
from tropical._graphs.max_ratio import max_ratio
from tropical._graphs.path_tree import path_tree
from tropical._graphs.ratios import critical_arcs
from tropical._policies.arcs import ListedArcs
from tropical._policies.policy import with_derivative_of
from tropical.internal import ArrayLike, Implementation, Numbers, as_real, check_batches, is_traced, wide

_FORGIVEN = 4  # eps of a critical cycle's weights, by which a period may be too short
_NODES_IN_A_MESSAGE = 30


class Schedule(NamedTuple):
    """In period k, node i takes place at `times[i] + k × period`. An absent arc has infinite slack."""

    period: Float[Array, "*batch"]
    times: Float[Array, "*batch n"]
    slack: Float[Array, "*batch arcs"]


def schedule_of(arcs: ListedArcs, period: Array | None, implementation: str) -> Schedule:
    """NaN for all that `schedule` refuses."""
    ratio, low, cycle = max_ratio(*arcs, period is None, implementation)
    shortest, possible = wide.Wide(ratio, low), ratio < jnp.inf
    if period is None:
        period = jnp.where(ratio == -jnp.inf, 0, ratio)
    else:
        period, (_, weight, transit) = period.astype(ratio.dtype), arcs.follow(cycle)
        rounding = float(jnp.finfo(ratio.dtype).eps) * (jnp.abs(weight) / transit.sum()).sum()
        possible &= jnp.isfinite(period) & ((ratio == -jnp.inf) | (period >= ratio - _FORGIVEN * rounding))
    # With all the digits of the shortest period, no slack builds up around a critical cycle.
    high, low = wide.where(period > ratio, wide.widen(period), shortest)
    price = wide.Wide(with_derivative_of(period, jnp.where(possible, high, 0)), lax.stop_gradient(low))
    start = jnp.zeros(arcs.n_nodes, ratio.dtype)
    (times, _), _, slack = path_tree(arcs.reversed(), start, implementation, price, with_slack=True)
    possible &= ~jnp.isnan(times[0])
    return Schedule(*(jnp.where(possible, x, jnp.nan) for x in (period, times, slack)))


@jax.jit(static_argnames="implementation")
def solve_schedule(graph: Graph, period: Array | None, implementation: str) -> Schedule:
    found = each_graph(0)(schedule_of)(graph, period, implementation=implementation)
    return found._replace(slack=found.slack[..., : graph.weight.shape[-1]])


def as_period(period: ArrayLike | None, graph: Graph, **batches: tuple[int, ...]) -> Numbers | None:
    """Also checks the graph, and that the `batches` of further arguments broadcast."""
    check_graph(graph)
    period = None if period is None else as_real(period, "period")
    check_batches(graph=batch_shape(graph), **batches, **({} if period is None else {"period": period.shape}))
    if period is None:
        return None
    if not is_traced(period) and not np.isfinite(period).all():
        raise ValueError(f"period must be finite, got {period}.")
    return period.astype(jax.dtypes.canonicalize_dtype(float))


def refuse_if_impossible(
    answer: Array, rank: int, graph: Graph, period: Numbers | None, implementation: Implementation
) -> None:
    """Says why the first problem whose `answer`, of that rank, is NaN has no schedule."""
    if is_traced(answer):
        return
    failed = np.isnan(answer).all(tuple(range(-rank, 0)))
    if not failed.any():
        return
    index = tuple(np.argwhere(failed)[0].tolist())
    one = jax.tree.map(lambda x: jnp.broadcast_to(x, (*failed.shape, x.shape[-1]))[index], graph)
    ratio, arcs, length = jax.device_get(critical_arcs(one, implementation=implementation))
    nodes = np.asarray(one.source)[arcs[:length]].tolist()
    shown = [*nodes[:_NODES_IN_A_MESSAGE], *["…"] * (length > _NODES_IN_A_MESSAGE).item(), *nodes[:1]]
    cycle, subject = " → ".join(map(str, shown)), f"Graph {list(index)} of the batch" if index else "The graph"
    if ratio == np.inf:
        raise ValueError(
            f"{subject} deadlocks: the cycle {cycle} has a positive weight and no transit, so its nodes wait for "
            "themselves. critical_arcs(graph) gives its arcs."
        )
    if period is not None and (wanted := np.broadcast_to(period, failed.shape)[index]) < ratio:
        raise ValueError(f"{subject} cannot keep the period {wanted!s}: the cycle {cycle} needs {ratio!s}.")
    raise ValueError(f"{subject} has no schedule: a weight or a transit time is NaN or +∞, or their sums overflow.")


def schedule(graph: Graph, period: ArrayLike | None = None, *, implementation: Implementation = "auto") -> Schedule:
    """A period, the earliest times ≥ 0 that keep it, and the slack of each arc.

    An arc's target waits `weight` for its source of `transit` periods before:
    `slack = times[target] − times[source] − weight + period × transit ≥ 0`. The graph may be reducible.
    A deadlock, or too short a period, is refused with the cycle that causes it. When traced, it gives NaN.

    Args:
        graph: One graph, or a batch.
        period: A scalar, or one for each graph. By default the shortest, `cycle_ratio(graph)`, or 0 without a cycle.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> plan = tropical.schedule(tropical.Graph([0, 1], [1, 0], weight=[20, 25], transit=[0, 1]), period=60)
        >>> plan.times.tolist(), plan.slack.tolist()
        ([0.0, 20.0], [0.0, 15.0])

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    period = as_period(period, graph)
    found = checked_call(solve_schedule, graph, implementation, period=period)
    refuse_if_impossible(found.period, 0, graph, period, implementation)
    return found
