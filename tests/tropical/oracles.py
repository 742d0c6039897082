"""Slow, exact answers, and matrices to try them on."""

import functools
from fractions import Fraction

import numpy as np

NO = -np.inf
KINDS = ("dense", "sparse", "tied", "sparse_tied", "acyclic", "triangular")
SCALES_AND_SHIFTS = ((1, 0), (1e-12, 0), (1e-3, 0), (0.1, 0), (1e6, 0), (1e12, 0), (1, 1e4), (1, -1e4))


def random_matrix(rng, kind, n):
    a = rng.integers(-2, 3, (n, n)).astype(float) if "tied" in kind else rng.normal(size=(n, n))
    if "sparse" in kind:
        a[rng.random((n, n)) > 1.5 / n] = NO
    if kind in ("acyclic", "triangular"):
        a[np.tril_indices(n, 0 if kind == "acyclic" else -1)] = NO
        a[rng.random((n, n)) > 0.7] = NO
        order = rng.permutation(n)
        a = a[order][:, order]
    return a


def zoo(n, dtype, each=3, variations=SCALES_AND_SHIFTS):
    """Every kind of matrix at every scale, as one batch."""
    rng = np.random.default_rng(n)
    matrices = [random_matrix(rng, k, n) * s + c for k in KINDS for s, c in variations for _ in range(each)]
    return np.array(matrices, dtype)


def scale_of(a):
    return float(np.abs(a[np.isfinite(a)]).max(initial=0))


def tolerance(a):
    return (2e-6 if a.dtype == np.float32 else 1e-13) * scale_of(a)


def product(a, b):
    x, y = a[..., :, :, None], b[..., None, :, :]
    with np.errstate(invalid="ignore"):
        sums = np.where(np.minimum(x, y) == NO, NO, x + y)
    return sums.max(-2, initial=NO)


def simple_cycles(n, arcs):
    """Every cycle of `arcs`, which are (source, target) pairs, as a list of indices into them."""
    leaving = [[(index, j) for index, (i, j) in enumerate(arcs) if i == node] for node in range(n)]

    def extend(start, node, seen, path):
        for index, j in leaving[node]:
            if j == start:
                yield [*path, index]
            elif j > start and j not in seen:
                yield from extend(start, j, seen | {j}, [*path, index])

    return [cycle for start in range(n) for cycle in extend(start, start, {start}, [])]


def cycles(a):
    """(exact mean, nodes) of every cycle of a matrix."""
    return _cycles(len(a), a.astype(float).tobytes())


@functools.cache
def _cycles(n, data):
    a = np.frombuffer(data).reshape(n, n)
    arcs = list(zip(*np.nonzero(a > NO), strict=True))
    weights = [Fraction(a[arc]) for arc in arcs]
    return [(sum(weights[k] for k in c) / len(c), [arcs[k][0] for k in c]) for c in simple_cycles(n, arcs)]


def cycle_mean(a):
    return float(max((mean for mean, _ in cycles(a)), default=NO))


def reach(a):
    reachable = (a > NO) | np.eye(len(a), dtype=bool)
    for k in range(len(a)):
        reachable |= reachable[:, [k]] & reachable[[k]]
    return reachable


def rates(a):
    """The best exact mean of a cycle that each node reaches."""
    reachable = reach(a)
    return [max((mean for mean, nodes in cycles(a) if row[nodes[0]]), default=NO) for row in reachable]


def floyd_warshall(a):
    """a* of a matrix without positive cycles."""
    best = np.where(np.eye(len(a), dtype=bool), 0, a.astype(float))
    for k in range(len(a)):
        best = np.maximum(best, best[:, [k]] + best[[k]])
    return best


def assert_eigenpair(a, value, vector):
    vector = np.asarray(vector, float)
    assert vector.max() == 0
    image = product(a.astype(float), vector[:, None])[:, 0]
    np.testing.assert_allclose(image, float(value) + vector, rtol=0, atol=2 * tolerance(a))
