"""The spectral functions on a `Graph`, against its cycles and against the dense functions."""

import inspect

import jax
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical.graphs.networks import ARCS, NODES, as_batch, closure, small_graphs
from tests.tropical.oracles import NO
from tropical import Graph

pytestmark = pytest.mark.slow

SCALES = 1, 0.1, 1e-12, 1e12  # all but the first round the weights


def offers(small, rates, x):
    """max(weight − rate × transit + x[target]) of each source, over the targets of its own rate."""
    usable = np.isfinite(rates[small.source]) & np.isclose(rates[small.source], rates[small.target], atol=1e-6)
    cost = np.where(usable, rates[small.source], 0) * small.transit
    return small.matrix(np.where(usable, small.weight - cost + np.where(usable, x[small.target], 0), NO)).max(1)


def test_cycle_times_and_eigenvectors_follow_their_equations(implementation, dtype):
    graphs, error = small_graphs(), 1e-5 if dtype == "float32" else 1e-13
    assert {NO, np.inf} < {small.ratio() for small in graphs}
    for scale in SCALES:
        graph = as_batch(graphs, dtype, scale)
        found = (
            *tropical.cycle_time(graph, implementation=implementation),
            *tropical.eig(graph, implementation=implementation),
        )
        for small, rates, bias, value, vector in zip(
            graphs, *(np.asarray(x, float) / scale for x in found), strict=True
        ):
            reaches = closure(small.matrix(0)) == 0
            right = [
                max((r for arcs, r in small.ratios() if row[small.source[arcs[0]]]), default=NO) for row in reaches
            ]
            right = np.array(right, float)
            assert_allclose(rates, right, atol=error)
            assert_allclose(value, right.max(), atol=error)
            assert_array_equal(np.isfinite(bias), np.isfinite(right))
            if scale == 1:
                assert_allclose(np.where(right < np.inf, bias, NO), offers(small, right, bias), atol=error)
            if np.isfinite(value):
                assert vector.max() == 0 and (scale != 1 or (np.isfinite(vector) == (right == right.max())).all())
                assert_allclose(vector, offers(small, np.full(NODES, value), vector), atol=error)
            assert np.isnan(vector).all() == (value == np.inf)


@pytest.mark.parametrize("no_arc", [NO, -1e9, -1e30])
def test_the_critical_graph_is_the_union_of_the_best_cycles(no_arc, implementation, dtype):
    graphs = small_graphs()
    for scale in (1, 0.1):
        found = jax.device_get(
            tropical.critical_graph(as_batch(graphs, dtype, scale, no_arc), implementation=implementation)
        )
        for small, mean, arcs, labels, count in zip(graphs, *found, strict=True):
            if not np.isfinite(float(small.ratio())):
                assert no_arc > NO or (mean == small.ratio() and arcs.any() == (mean > 0))
                continue
            right = np.zeros(ARCS, bool)
            for cycle, ratio in small.ratios():
                right[cycle] |= ratio == small.ratio()
            # A cycle with neither weight nor transit belongs to the critical cycles that it touches.
            for cycle in [cycle for cycle, *totals in small.cycles if totals == [0, 0]] * NODES:
                right[cycle] |= np.isin(small.source[cycle], small.source[right]).any()
            assert_array_equal(arcs, right)
            assert_array_equal(labels >= 0, np.isin(np.arange(NODES), small.source[right]))
            assert (labels[small.source[right]] == labels[small.target[right]]).all() and count == labels.max() + 1


def test_an_arc_is_allowed_the_rounding_of_its_own_detour(implementation):
    """Two ways from node 30 to node 31 differ by 1/64, on a ring whose far nodes are a million later."""
    source, target = np.r_[:60, 30], np.r_[1:60, 0, 31]
    weight, transit = np.r_[np.full(30, 1e5), 1, np.full(29, 1e5), 1 - 1 / 64], np.r_[np.zeros(59), 1, 0]
    assert tropical.critical_graph(
        Graph(source, target, weight, transit), implementation=implementation
    ).arcs.tolist() == [True] * 60 + [False]
    # The last arc of a second way is short, and the rounding of the one before it is not.
    source[-2:], target[-2:], transit[-2:] = (0, 59), (59, 2), 0
    target[58], transit[58], weight[[0, 1, -2, -1]] = 0, 1, (100.2, 0.1, 100.3, 0)
    for flip in (1, -1):
        weight[[0, -2]] = 100.2 * flip, 100.2 * flip + 0.1
        assert tropical.critical_graph(Graph(source, target, weight, transit), implementation=implementation).arcs.all()


@pytest.mark.parametrize("left", [False, True])
def test_at_unit_transit_a_graph_is_its_matrix(left, implementation, quick_compiles):
    graphs = small_graphs(timed=False)
    tied = as_batch(graphs)
    untied = Graph(
        tied.source,
        tied.target,
        tied.weight + np.random.default_rng(0).random(tied.weight.shape, "float32"),
        n_nodes=NODES,
    )
    for graph in (tied, untied):
        a = graph.to_dense()
        for function in (tropical.eig, tropical.cycle_time):
            ours, theirs = function(graph, left=left, implementation=implementation), function(a, left=left)
            assert_array_equal(ours[0], theirs[0])
            assert_array_equal(np.isfinite(ours[1]), np.isfinite(theirs[1]))
            if graph is untied:  # otherwise there may be many right vectors
                assert_allclose(ours[1], theirs[1], atol=1e-5)
        assert_array_equal(
            jax.tree.leaves(tropical.classes(graph, implementation=implementation))[0], tropical.classes(a).labels
        )
        ours, theirs = tropical.critical_graph(graph, implementation=implementation), tropical.critical_graph(a)
        assert_array_equal(
            Graph(graph.source, graph.target, np.where(ours.arcs, 0, NO), n_nodes=NODES).to_dense() == 0, theirs.arcs
        )
        assert_array_equal(ours.labels, theirs.labels)


def test_steps_of_a_graph_are_those_of_its_matrix():
    rng, graph = np.random.default_rng(0), as_batch(small_graphs(timed=False), scale=0.1)
    x, inputs = (
        np.where(rng.random((2, 1, NODES)) < 0.2, NO, rng.random((2, 1, NODES), "float32")),
        rng.random((40, NODES), "float32"),
    )
    assert_array_equal(tropical.matvec(graph, x), tropical.matvec(graph.to_dense(), x))
    for offset in (0, 2**22):  # there the steps are below the last place of a state
        orbits = (tropical.orbit(a, x + np.float32(offset), 40, inputs=inputs) for a in (graph, graph.to_dense()))
        assert_array_equal(*orbits)


def test_steps_refuse_transit_times():
    graph = Graph([0, 1], [1, 0], [3, 5], [1, 2])
    for function in (tropical.matvec, lambda graph, x: tropical.orbit(graph, x, 2)[-1]):
        with pytest.raises(ValueError, match="transit times of 1"):
            function(graph, np.zeros(2))
        assert np.isnan(jax.jit(function)(graph, np.zeros(2))).all()


def test_a_function_that_needs_a_matrix_says_so():
    graph, refusing = Graph([0, 1], [1, 0], [3, 5]), 0
    for name in tropical.__all__:
        function = getattr(tropical, name)
        first, *rest = inspect.signature(function).parameters.values()
        if inspect.isfunction(function) and first.name in ("a", "b", "w") and "Graph" not in function.__doc__:
            others = [np.zeros((2, 2)) if p.name in ("a", "b") else 2 for p in rest if p.default is p.empty]
            with pytest.raises(TypeError, match="is a Graph, but this function needs a matrix"):
                function(graph, *others)
            refusing += 1
    assert refusing > 15


def test_invalid_graphs_give_nan(implementation, quick_compiles):
    @jax.jit
    def everything(target, weight):
        graph = Graph([0, 1], target, weight, n_nodes=2)
        functions = tropical.eig, tropical.cycle_time, tropical.schedule, tropical.critical_graph, tropical.classes
        return [function(graph, implementation=implementation)[0] for function in functions]

    *floats, labels = everything(
        np.array([[1, 0], [1, 2], [-1, 0], [1, 0], [1, 0]]), np.array([[1, 1]] * 3 + [[np.nan, 1], [np.inf, 1]])
    )
    assert all((x[0] == 1).all() and np.isnan(x[1:]).all() for x in floats)
    assert labels[:, 0].tolist() == [0, -1, -1, 0, 0]


def test_a_graph_without_arcs(quick_compiles):
    graph = Graph([], [], [], n_nodes=2)
    assert jax.tree.map(np.ndarray.tolist, jax.device_get(tropical.schedule(graph))) == (0, [0, 0], [])
    assert tropical.critical_graph(graph).arcs.shape == (0,) and tropical.classes(graph).count == 2
    assert tropical.eig(graph).value == NO and tropical.matvec(graph, [0, 0]).tolist() == [NO, NO]
    assert tropical.heaviest_paths(graph, 1).weights.tolist() == [NO, 0] and tropical.critical_circuits(graph, 3) == []
    with pytest.raises(ValueError, match="at least one node"):
        tropical.eig(Graph([], [], []))


def test_left_results_are_those_of_the_transpose(quick_compiles):
    a = np.asarray(as_batch(small_graphs(timed=False)).to_dense())
    for function in (tropical.cycle_time, tropical.eigenspace):
        jax.tree.map(assert_array_equal, function(a, left=True), function(a.swapaxes(1, 2)))


def test_an_eigenvector_keeps_the_small_differences_above_huge_arcs(implementation):
    graph = Graph([0, 0, 1, 2, 3, 4], [1, 1, 2, 3, 4, 4], [[2, 3, 1e15, 0, 1e30, loop] for loop in (0.0, 1.0)])
    vector = tropical.eig(graph, implementation=implementation).vector
    assert_allclose(vector, [[0, -3, -1e15, -1e15, -1e30], [0, -2, -1e15, -1e15, -1e30]], rtol=1e-6)
