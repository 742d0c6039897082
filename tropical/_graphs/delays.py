"""How much delay a schedule absorbs, and how a delay spreads through it."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._graphs.batches import checked_call, each_graph
from tropical._graphs.graph import Graph, check_graph, check_rounded_weights
from tropical._graphs.path_tree import path_tree
from tropical._graphs.schedule import as_period, refuse_if_impossible, schedule_of, solve_schedule
from tropical._graphs.steps import best_offers
from tropical._policies.arcs import ListedArcs
from tropical.internal import (
    ArrayLike,
    Implementation,
    as_count,
    as_nodes,
    as_weights,
    check_implementation,
    check_scalar,
    is_traced,
    negated,
)

_ABSORBED = 4  # eps of the largest first delay. What is left below this is rounding


class Delays(NamedTuple):
    """How late each node is in each period, and the first period from which none is. That is −1 if it lies beyond."""

    delays: Float[Array, "*batch periods n"]
    settled: Int[Array, "*batch"]


def _waits(arcs: ListedArcs, period: Array | None, implementation: str) -> tuple[ListedArcs, Array]:
    """Arcs from each node to those that it waits for, of minus their slack. Also whether there is a schedule."""
    plan = schedule_of(arcs, period, implementation)
    return arcs.reversed()._replace(weight=-plan.slack), ~jnp.isnan(plan.period)


@each_graph(0, 0)
def _recovery_from(arcs: ListedArcs, event: Array, period: Array | None, *, implementation: str) -> Array:
    waits, possible = _waits(arcs, period, implementation)
    is_event = jnp.arange(arcs.n_nodes, dtype=jnp.int32) == event
    start = jnp.where(is_event, jnp.zeros((), waits.weight.dtype), -jnp.inf)
    lost = path_tree(waits, start, implementation).label.high
    # One more step changes only the event's own entry, from the empty path to the best circuit.
    lost = best_offers(waits, waits.weight + waits.at_target(lost))
    return jnp.where(possible & is_event.any(), negated(lost), jnp.nan)


@jax.jit(static_argnames="implementation")
def _recovery_times(graph: Graph, event: Array, period: Array | None, implementation: str) -> Array:
    return _recovery_from(graph, event, period, implementation=implementation)


def recovery_times(
    graph: Graph, event: ArrayLike, period: ArrayLike | None = None, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch n"]:
    """For each node, the longest delay of `event` that never makes it late under `schedule(graph, period)`.

    That is the least total slack of a path from the event, or +∞ without one. For the event itself it is that of a
    circuit: a longer delay comes back to it.

    Args:
        graph: One graph, or a batch.
        event: A node. It broadcasts against the batch axes.
        period: As for `schedule`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> line = tropical.Graph([0, 1], [1, 0], weight=[20, 25], transit=[0, 1])
        >>> tropical.recovery_times(line, [0, 1], period=60).tolist()
        [[15.0, 0.0], [15.0, 15.0]]
    """
    check_graph(graph)
    event = as_nodes(event, "event", graph.n_nodes)
    period = as_period(period, graph, event=event.shape)
    found = checked_call(_recovery_times, graph, implementation, event=event, period=period)
    refuse_if_impossible(found, 1, graph, period, implementation)
    return found


@jax.jit(static_argnames=("periods", "implementation"))
@each_graph(1, 0)
def _propagate(arcs: ListedArcs, delay: Array, period: Array | None, *, periods: int, implementation: str) -> Delays:
    waits, valid = _waits(arcs, period, implementation)
    delay, transit = delay.astype(waits.weight.dtype), lax.stop_gradient(arcs.transit)
    valid &= ((transit % 1 == 0) | (arcs.weight == -jnp.inf)).all() & ((delay >= 0) & (delay < jnp.inf)).all()
    lag, at_once = jnp.minimum(transit, periods).astype(jnp.int32), waits.only(transit == 0)
    least = _ABSORBED * float(jnp.finfo(delay.dtype).eps) * lax.stop_gradient(delay).max()

    def one_period(history: Array, k: Array) -> tuple[Array, None]:
        earlier = jnp.where((lag > 0) & (lag <= k), history[k - lag, waits.target] + waits.weight, -jnp.inf)
        carried = jnp.where(k == 0, delay, best_offers(waits, earlier))
        late = path_tree(at_once, jnp.where(carried > 0, carried, -jnp.inf), implementation).label.high
        return history.at[k].set(jnp.where((late > least) | ((k == 0) & (late > 0)), late, 0)), None

    steps = jnp.arange(periods, dtype=jnp.int32)
    history = jnp.zeros_like(delay + waits.weight[0], shape=(periods, arcs.n_nodes))
    history, _ = lax.scan(one_period, history, steps)

    def last_period_late(last: Array, row: tuple[Array, Array]) -> tuple[Array, None]:
        """A delay may still be on its way along an arc."""
        k, late = row
        arrival = jnp.where(waits.at_target(late) + waits.weight > least, k + lag, -1).max()
        return jnp.maximum(last, jnp.maximum(arrival, jnp.where(late.any(), k, -1))), None

    last, _ = lax.scan(last_period_late, jnp.full_like(history[0, 0], -1, jnp.int32), (steps, history))
    return Delays(jnp.where(valid, history, jnp.nan), jnp.where(valid & (last < periods), last + 1, -1))


def propagate_delay(
    graph: Graph,
    delay: ArrayLike,
    periods: int,
    period: ArrayLike | None = None,
    *,
    implementation: Implementation = "auto",
) -> Delays:
    """How delays in period 0 spread through `schedule(graph, period)`, and when they have died out.

    Each arc absorbs its slack: `delays[k, target] = max(0, delays[k − transit, source] − slack)`. Transit times must be
    whole numbers. At the shortest period, a delay that reaches a critical circuit never dies out.

    Args:
        graph: One graph, or a batch.
        delay: How late each node is in period 0, (..., n).
        periods: How many to follow, from period 0. It is static.
        period: As for `schedule`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> line = tropical.Graph([0, 1], [1, 0], weight=[20, 25], transit=[0, 1])
        >>> found = tropical.propagate_delay(line, [20, 0], 3, period=60)
        >>> found.delays.tolist(), int(found.settled)
        ([[20.0, 20.0], [5.0, 5.0], [0.0, 0.0]], 2)
    """
    check_implementation(implementation)
    delay, periods = as_weights(delay, "delay", "n"), as_count(periods, "periods", 1)
    period = as_period(period, graph, delay=delay.shape[:-1])
    if delay.shape[-1] != graph.n_nodes:
        raise ValueError(
            f"delay must have shape (..., {graph.n_nodes}), with an entry for each node; got {delay.shape}."
        )
    check_scalar(delay, "delay")
    if not is_traced(graph) and ((np.asarray(graph.transit) % 1 > 0) & (np.asarray(graph.weight) > -np.inf)).any():
        raise ValueError("A delay moves on by whole periods, so the transit times must be whole numbers.")
    check_rounded_weights(
        graph, -jnp.inf, functools.partial(solve_schedule, period=period, implementation=implementation)
    )
    found = _propagate(graph, delay, period, periods=periods, implementation=implementation)
    refuse_if_impossible(found.delays, 2, graph, period, implementation)
    return found
