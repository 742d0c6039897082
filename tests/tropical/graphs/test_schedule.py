import csv
import json

import jax
import numpy as np
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical.graphs.networks import NODES, as_batch, closure, small_graphs
from tests.tropical.oracles import NO
from tropical import Graph

LIVE = [small for small in small_graphs() if small.ratio() < np.inf]


def shortest_period(small):
    return 0.0 if small.ratio() == NO else float(small.ratio())


def exact_schedule(small, period):
    gain = small.weight - period * small.transit
    times = closure(small.matrix(gain)).max(0)
    return times, times[small.target] - times[small.source] - gain


def test_schedules_match_brute_force(implementation, dtype):
    error, shortest = 1e-5 if dtype == "float32" else 1e-12, np.array(list(map(shortest_period, LIVE)))
    for scale, no_arc in [(1, NO), (0.1, NO), (1e-12, NO), (1e12, NO), (0.1, -1e9), (1, np.finfo(dtype).min)]:
        graph = as_batch(LIVE, dtype, scale, no_arc)
        for extra in (None, 0, 0.7):
            period = None if extra is None else (shortest + extra) * scale
            found = (
                np.asarray(x, float) / scale for x in tropical.schedule(graph, period, implementation=implementation)
            )
            for small, wanted, period, times, slack in zip(LIVE, shortest + (extra or 0), *found, strict=True):
                if no_arc == NO or small.ratio() > NO:  # otherwise a mark may close the only cycle
                    right, present = exact_schedule(small, wanted), small.weight > no_arc
                    assert_allclose(
                        [period, *times, *slack[present]], [wanted, *right[0], *right[1][present]], atol=error
                    )
                    assert (slack >= 0).all() and times.min() == 0 and (slack[~present] > 1e8).all()


def test_refusals_name_the_cycle():
    graph = Graph([0, 1, 2, 2], [1, 2, 1, 0], [[1, 2, -3, 6], [1, 2, 3, 6]], [1, 0, 0, 1])
    with pytest.raises(ValueError, match=r"Graph \[1\] of the batch deadlocks: the cycle 1 → 2 → 1 "):
        tropical.schedule(graph)
    graph = Graph(graph.source, graph.target, graph.weight[0], graph.transit)
    for function in (tropical.schedule, lambda graph, period: tropical.recovery_times(graph, 0, period)):
        with pytest.raises(ValueError, match=r"cannot keep the period 4\.49: the cycle 0 → 1 → 2 → 0 needs 4\.5"):
            function(graph, 4.49)
    with pytest.raises(ValueError, match="must be finite"):
        tropical.schedule(graph, np.inf)
    with pytest.raises(TypeError, match="Expected a Graph"):
        tropical.schedule(np.eye(2))
    plans = jax.jit(tropical.schedule)(graph, np.array([4.5, 4.49, np.inf, np.nan]))
    assert all(np.isfinite(x[0]).all() and np.isnan(x[1:]).all() for x in plans)


@pytest.mark.slow
def test_a_traced_deadlock_is_nan(implementation, quick_compiles):
    plans = jax.jit(lambda graph: tropical.schedule(graph, implementation=implementation))(as_batch(small_graphs()))
    for x in plans:
        assert_array_equal(
            np.isnan(x).reshape(len(x), -1).all(1), [small.ratio() == np.inf for small in small_graphs()]
        )


@pytest.mark.slow
def test_no_slack_builds_up_around_a_long_critical_cycle(implementation):
    rng, n = np.random.default_rng(0), 3000
    weight, order = rng.integers(1, 10_000, n), rng.permutation(n)
    plan = tropical.schedule(Graph(order, np.roll(order, -1), weight), implementation=implementation)
    times = np.cumsum(np.r_[0, weight[:-1] - weight.mean()])
    assert_allclose(plan.times[order], times - times.min(), rtol=2e-7, atol=1e-4)
    assert not plan.slack.any()


def test_many_weightings_give_what_each_gives_alone():
    rng, n = np.random.default_rng(0), 60
    ends, transit = rng.integers(0, n, (2, 3 * n)), rng.integers(0, 4, 3 * n)
    weights = rng.normal(size=3 * n) + rng.normal(size=(96, 3 * n)) * rng.choice([0.01, 3], (96, 1))
    weights[rng.random(weights.shape) < rng.choice([0, 0.3, 0.9], (96, 1))] = NO
    weights[::7, 5], weights[1::7, 9], weights[2::7, 11] = np.nan, 1e30, -1e30
    alone = [tropical.cycle_ratio(Graph(*ends, row, transit, n)) for row in weights]
    assert {NO, np.inf} < set(map(float, alone))
    assert_array_equal(tropical.cycle_ratio(Graph(*ends, weights, transit, n)), alone)


@pytest.mark.parametrize("extra", [0, 0.75])
def test_circuits_are_those_of_the_least_slack(extra):
    for small in LIVE:
        period = shortest_period(small) + extra
        right = {frozenset(arcs): (period * t - w, w / t) for arcs, w, t in small.cycles if t}
        for count in (3, 1000):
            found = tropical.critical_circuits(Graph(*small[:4], NODES), count, period if extra else None)
            assert_allclose(
                [circuit.slack for circuit in found], sorted(x for x, _ in right.values())[:count], atol=1e-5
            )
            assert len({frozenset(circuit.arcs) for circuit in found}) == len(found)
            for slack, ratio, arcs, nodes in found:
                assert_allclose((slack, ratio), right[frozenset(arcs)], atol=1e-5)
                assert small.source[arcs].tolist() == nodes == np.roll(small.target[arcs], 1).tolist()


@pytest.mark.slow
def test_delays_follow_a_simulation_of_the_events(implementation, quick_compiles):
    rng, periods, graph = np.random.default_rng(0), 12, as_batch(LIVE)
    period = np.ceil(list(map(shortest_period, LIVE))) + rng.integers(0, 2, len(LIVE))
    first = rng.integers(1, 9, (len(LIVE), NODES)) * (rng.random((len(LIVE), NODES)) < 0.2)
    found = jax.device_get(tropical.propagate_delay(graph, first, periods, period, implementation=implementation))
    recovery = tropical.recovery_times(graph, np.arange(NODES)[:, None], period, implementation=implementation)
    assert {-1, 0, 1, 5} < set(found.settled.tolist())
    for z, small in enumerate(LIVE):
        times, slack = exact_schedule(small, period[z])
        planned = times + period[z] * np.arange(periods + 3)[:, None]
        actual = planned + np.r_[first[z : z + 1], np.zeros((periods + 2, NODES))]
        for k in np.repeat(np.arange(len(actual)), NODES):
            ready = np.where(small.transit <= k, actual[k - small.transit, small.source] + small.weight, NO)
            np.maximum.at(actual[k], small.target, ready)
        assert_array_equal(found.delays[z], (actual - planned)[:periods])
        last = np.flatnonzero((actual > planned).any(1)).max(initial=-1)
        assert found.settled[z] == (last + 1 if last < periods else -1)
        lost = small.matrix(-slack)
        assert_array_equal(np.asarray(recovery)[:, z], -(lost[:, :, None] + closure(lost)[None]).max(1))


@pytest.mark.slow
def test_delays_refuse_what_they_cannot_follow(quick_compiles):
    line = Graph([0, 1], [1, 0], [20, 25], [0, 1])
    for graph, delay, cause in [
        (Graph([0, 1], [1, 0], [20, 25], [0, 1.5]), [1, 0], "whole numbers"),
        (line, [-1, 0], "at least 0"),
        (Graph([0, 1], [1, 0], [20, 25], [0, 0]), [1, 0], "deadlocks"),
    ]:
        with pytest.raises(ValueError, match=cause):
            tropical.propagate_delay(graph, delay, 3)
        found = jax.jit(tropical.propagate_delay, static_argnums=2)(graph, np.array(delay), 3)
        assert np.isnan(found.delays).all() and found.settled == -1


def least_by_linear_program(arcs, n):
    """The least period, and then the least sum of times."""
    source, target, weight, transit = arcs.T
    rows, ones = np.arange(len(arcs)), np.ones(len(arcs))
    matrix = scipy.sparse.coo_array(
        (np.r_[ones, -ones, -transit], (np.tile(rows, 3), np.r_[source, target, 0 * rows + n])), (len(arcs), n + 1)
    )
    solve = lambda cost, period: scipy.optimize.linprog(cost, matrix, -weight, bounds=[(0, None)] * n + [period])  # noqa: E731
    first = solve(np.r_[np.zeros(n), 1], (None, None))
    period = 0 if first.status == 3 else first.x[-1]  # without a cycle there is no least period
    return period, solve(np.r_[np.ones(n), 0], (period, period + 1e-12 * abs(period))).x[:-1]


def test_every_shared_graph_against_a_linear_program(data_folder, implementation):
    folder = data_folder / "graphs"
    graphs = [np.array(case["arcs"], float).reshape(-1, 4) for case in json.loads((folder / "small.json").read_text())]
    for row in csv.DictReader((folder / "dasdan" / "answers.csv").read_text().splitlines()):
        lines = [line.split() for line in (folder / "dasdan" / row["file"]).read_text().splitlines()]
        graphs.append(np.array([line[1:5] for line in lines if line[:1] == ["a"]], float).reshape(-1, 4) - [1, 1, 0, 0])
    assert len(graphs) == 91
    for arcs in graphs:
        m, n = len(arcs), int(arcs[:, :2].max(initial=0)) + 1
        size = 100 if max(m, n) <= 100 else 5000 if max(m, n) <= 5000 else 40_000  # few sizes save compilations
        source, target, weight, transit = np.r_[arcs, np.tile([0, 0, NO, 1], (size - m, 1))].T
        source, target = source.astype(int), target.astype(int)
        graph = Graph(source, target, weight, transit, size)
        period, times, slack = jax.device_get(tropical.schedule(graph, implementation=implementation))
        right, error = least_by_linear_program(arcs, n) if m else (0, [0]), 1e-6 * (1 + times.max())
        assert_allclose(period, right[0], rtol=1e-6)
        assert_allclose(times[:n], right[1], atol=error)
        assert_allclose(slack, times[target] - times[source] - weight + right[0] * transit, rtol=1e-6, atol=error)
        if implementation == "auto" and tropical.cycle_ratio(graph) > NO:
            value, vector = jax.device_get(tropical.eig(graph))
            offers = np.full(size, NO)
            np.maximum.at(offers, source, weight - right[0] * transit + vector[target])
            assert_allclose(vector, offers, rtol=1e-6, atol=1e-6 * np.abs(arcs[:, 2]).max())
            assert value == period == tropical.cycle_time(graph).rates.max()
            critical, circuits = np.asarray(tropical.critical_graph(graph).arcs), tropical.critical_circuits(graph, 3)
            assert critical[circuits[0].arcs].all() and slack[critical].max() <= 1e-6 * abs(period)


@pytest.mark.slow
def test_circuits_among_countless_ties_and_dead_ends():
    grid, ring = np.arange(10_000).reshape(100, 100), np.arange(10_000)
    torus = np.tile(ring, 2), np.r_[np.roll(grid, 1, 0).ravel(), np.roll(grid, 1, 1).ravel()]
    found = tropical.critical_circuits(Graph(*torus, np.ones(20_000)), 20)
    assert len({tuple(circuit.arcs) for circuit in found}) == 20 and {circuit.slack for circuit in found} == {0}
    # Every turn off the forward ring runs straight into a node that it has passed.
    both_ways = np.r_[ring, np.roll(ring, 1)], np.r_[np.roll(ring, 1), ring], np.repeat([2, 1], 10_000)
    found = tropical.critical_circuits(Graph(*both_ways), 3)
    assert [(circuit.slack, len(circuit.arcs)) for circuit in found] == [(0, 10_000), (1, 2), (1, 2)]
