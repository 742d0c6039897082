import jax
import numpy as np
import pytest
import scipy.sparse.csgraph
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical import oracles
from tests.tropical.graphs.networks import NODES, as_batch, small_graphs
from tests.tropical.oracles import NO
from tropical import Graph


def assert_paths(a, sources, targets, path, right):
    """For arrays with one batch axis."""
    assert_allclose(path.weight, right, rtol=1e-6, atol=1e-6)
    for matrix, source, target, weight, nodes, length in zip(a, sources, targets, *path, strict=True):
        assert (length > 0) == np.isfinite(weight) and (nodes[length:] == -1).all()
        if length:
            nodes = nodes[:length]
            assert (nodes[0], nodes[-1], len(set(nodes))) == (source, target, length)
            assert_allclose(matrix[nodes[:-1], nodes[1:]].sum(), weight, rtol=1e-6, atol=1e-6)


def assert_trees(a, weights, predecessors):
    """For all sources of a batch. Each node's predecessor attains its weight, and leads back to the source."""
    z, source, node = np.nonzero(predecessors >= 0)
    before = predecessors[z, source, node]
    assert_array_equal(predecessors >= 0, np.isfinite(weights) & ~np.eye(a.shape[-1], dtype=bool))
    assert_allclose(weights[z, source, before] + a[z, before, node], weights[z, source, node], rtol=1e-6, atol=1e-5)
    for _ in range(a.shape[-1]):
        node = np.where(node == source, node, predecessors[z, source, node])
    assert_array_equal(node, source)


@pytest.mark.slow
@pytest.mark.parametrize("tolerance", [None, 0.6])
def test_paths_of_graphs_and_matrices_attain_the_closure(tolerance, implementation, quick_compiles):
    graphs, nodes = small_graphs(), np.arange(NODES)
    for scale, no_arc in [(1, NO), (0.1, NO), (1, -1e30)]:
        graph = as_batch(graphs, scale=scale, no_arc=no_arc)
        graph = Graph(graph.source, graph.target, graph.weight.at[::50, 0].set(np.inf), graph.transit, NODES)
        a = np.asarray(Graph(graph.source, graph.target, graph.weight, n_nodes=NODES).to_dense())
        options = {"tolerance": tolerance and tolerance * scale * 0.99, "implementation": implementation}
        closure = np.asarray(tropical.star(a, tolerance=options["tolerance"]))
        assert np.isposinf(closure).any() and np.isfinite(closure).any()
        for given in (graph, a):
            weights, predecessors = (
                np.swapaxes(x, 0, 1) for x in jax.device_get(tropical.heaviest_paths(given, nodes[:, None], **options))
            )
            assert_allclose(weights, closure, rtol=1e-6, atol=1e-5)
            if tolerance is None:
                assert_trees(a, weights, predecessors)
                for sources, targets in [(nodes[:, None], 2), (2, nodes[:, None])]:
                    path = jax.device_get(tropical.best_path(given, sources, targets, **options))
                    sources, targets, z = (x.ravel() for x in np.broadcast_arrays(sources, targets, np.arange(len(a))))
                    assert_paths(
                        a[z],
                        sources,
                        targets,
                        tropical.Path(*(x.reshape(len(z), *x.shape[2:]) for x in path)),
                        closure[z, sources, targets],
                    )


def test_predecessors_leave_cycles_of_weight_zero(implementation):
    rng = np.random.default_rng(0)
    a = np.where(
        rng.random((40, 30, 30)) < rng.choice([0.06, 0.2, 1], (40, 1, 1)), -rng.integers(0, 2, (40, 30, 30)), NO
    )
    height = rng.normal(size=(40, 30)) * rng.integers(0, 2, (40, 1))  # so that half of them tie only up to rounding
    a = (a + height[:, :, None] - height[:, None, :]).astype("float32")
    weights, predecessors = jax.device_get(tropical.heaviest_paths(a, implementation=implementation))
    assert_array_equal(weights, tropical.star(a, implementation=implementation))
    assert_trees(a, weights, predecessors)


@pytest.mark.slow
def test_many_pairs_of_one_matrix_agree_with_scipy_and_take_no_matrix_each():
    rng, n, pairs = np.random.default_rng(0), 100, 500
    lengths, (sources, targets) = (
        rng.integers(1, 99, (n, n)) * (rng.random((n, n)) < 0.03),
        rng.integers(0, n, (2, pairs)),
    )
    a, right = np.where(lengths, -lengths, NO).astype("float32"), scipy.sparse.csgraph.dijkstra(lengths)
    assert_array_equal(tropical.minplus_star(-a), right)
    for function in (tropical.best_path, jax.vmap(tropical.best_path, (None, 0, 0))):
        compiled = jax.jit(function).lower(a, sources, targets).compile()
        assert_paths(
            [a] * pairs, sources, targets, jax.device_get(compiled(a, sources, targets)), -right[sources, targets]
        )
        assert compiled.memory_analysis().temp_size_in_bytes < pairs * a.nbytes / 4


def test_divisions_are_the_greatest_solutions():
    rng = np.random.default_rng(0)
    a, b = (np.where(rng.random(shape) < 0.2, NO, rng.integers(-9, 9, shape)) for shape in [(50, 4, 3), (4, 5)])
    x = np.asarray(tropical.left_divide(a, b))
    with np.errstate(invalid="ignore"):
        assert_array_equal(x, np.where(a[..., None] == NO, np.inf, b[:, None] - a[..., None]).min(1))
    assert (oracles.product(a, x) <= b).all()
    assert_array_equal(tropical.right_divide(b.T, a.swapaxes(1, 2)), x.swapaxes(1, 2))
    assert tropical.left_divide([[1.7e9 + 1]], [[1.7e9 + 4]]) == 3
    with pytest.raises(ValueError, match=r"b of \(..., p, n\)"):
        tropical.right_divide(b, a)
