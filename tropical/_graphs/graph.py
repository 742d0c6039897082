"""A graph as a list of arcs, and its conversions."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tropical.internal import (
    ArrayLike,
    Numbers,
    Operand,
    as_count,
    as_nodes,
    as_operand,
    as_real,
    as_weights,
    check_answer,
    check_batches,
    check_square,
    in_order_of_rows,
    is_suspect,
    is_traced,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray, spmatrix

_EITHER_SIDE = (-np.inf, np.inf)  # a graph does not know whether its largest or its smallest cycle will be sought
_ARRAYS = ("source", "target", "weight", "transit")


@jax.tree_util.register_pytree_with_keys_class
@dataclasses.dataclass(frozen=True, init=False, eq=False)
class Graph:
    """Arcs from `source` to `target`, each with a weight and a transit time ≥ 0. A pytree; `n_nodes` is static.

    The four arrays have shape (..., arcs), and their batch axes broadcast. Arcs may be parallel. A weight of −∞ is
    no arc, which pads graphs to one size. `transit` defaults to 1, and `n_nodes` to the highest node plus 1.

    >>> tropical.Graph(source=[0, 1], target=[1, 0], weight=[3, 5]).to_dense().tolist()
    [[-inf, 3.0], [5.0, -inf]]
    """

    source: Array
    target: Array
    weight: Array
    transit: Array
    n_nodes: int

    def __init__(
        self,
        source: ArrayLike,
        target: ArrayLike,
        weight: ArrayLike,
        transit: ArrayLike | None = None,
        n_nodes: int | None = None,
    ) -> None:
        n_nodes = None if n_nodes is None else as_count(n_nodes, "n_nodes")
        ends = as_nodes(source, "source", n_nodes), as_nodes(target, "target", n_nodes)
        given = as_real(weight, "weight", "arcs")
        operand = as_operand(given, "weight", "arcs", _EITHER_SIDE if isinstance(given, np.ndarray) else (-np.inf,))
        weight = operand.weights
        transit = np.ones(weight.shape[-1], weight.dtype) if transit is None else as_weights(transit, "transit", "arcs")
        arrays = dict(zip(_ARRAYS, (*ends, weight, transit), strict=True))
        if len({x.shape[-1:] for x in arrays.values()}) > 1:
            shapes = ", ".join(f"{name} {x.shape}" for name, x in arrays.items())
            raise ValueError(f"A graph needs one entry per arc in each array's last axis, got {shapes}.")
        check_batches(**{name: x.shape[:-1] for name, x in arrays.items()})
        if not isinstance(transit, jax.core.Tracer) and (np.asarray(transit) < 0).any():
            raise ValueError(f"transit must not be negative, got {np.nanmin(transit)}.")
        if n_nodes is None:
            if any(isinstance(x, jax.core.Tracer) for x in ends):
                raise ValueError("Under jit or vmap, pass n_nodes: it is static and cannot come from the arcs.")
            n_nodes = 1 + max(int(np.asarray(x).max(initial=-1)) for x in ends)
        self.__dict__.update({name: jnp.asarray(x) for name, x in arrays.items()}, n_nodes=n_nodes)
        overflows = operand.given is not given
        if operand.given is not None and (
            overflows or operand.underflows or any(is_suspect(operand, side) for side in _EITHER_SIDE)
        ):
            # Whether the rounding matters depends on the question, so check_rounded_weights judges it later.
            self.__dict__["_unrounded_weight"] = given.copy()

    def tree_flatten_with_keys(self) -> tuple[list[tuple[jax.tree_util.GetAttrKey, Array]], int]:
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in _ARRAYS], self.n_nodes

    @classmethod
    def tree_unflatten(cls, n_nodes: int, leaves: Sequence[Array]) -> "Graph":
        # JAX also rebuilds pytrees from gradients and placeholders, which the checks would refuse.
        graph = object.__new__(cls)
        graph.__dict__.update(zip(_ARRAYS, leaves, strict=True), n_nodes=n_nodes)
        return graph

    @classmethod
    def from_dense(cls, a: ArrayLike) -> "Graph":
        """The entries of (..., n, n) that are not −∞ in every matrix, at unit transit. Runs on the host."""
        a = np.asarray(as_real(in_order_of_rows(a), "a", "n, n"))
        check_square(a, "a")
        source, target = np.nonzero((a != -np.inf).any(tuple(range(a.ndim - 2))))
        return cls(source, target, a[..., source, target], n_nodes=a.shape[-1])

    @classmethod
    def from_scipy(cls, matrix: "sparray | spmatrix") -> "Graph":
        """The entries of a SciPy sparse array, at unit transit. A stored 0 is an arc, and duplicates are parallel.

        BSR and DIA pad their blocks and diagonals with zeros, so they are refused if they store any.
        """
        if not hasattr(matrix, "tocoo"):
            raise TypeError(
                f"Expected a SciPy sparse array, got {type(matrix).__name__}. For a matrix, use from_dense."
            )
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"The sparse array must be square, got shape {matrix.shape}.")
        entries = matrix.tocoo()
        if matrix.format in ("bsr", "dia") and _stores_zeros(matrix):
            raise ValueError(
                f"This {matrix.format.upper()} array stores zeros, which may be arcs of weight 0 or mere padding. "
                "Build it as CSR, such as with format='csr'. If no arc weighs 0, convert it with .tocsr() and then "
                "call .eliminate_zeros()."
            )
        return cls(entries.row, entries.col, entries.data, n_nodes=int(matrix.shape[0]))

    def has_transit_times(self) -> bool:
        """Whether any arc has a transit time other than 1. Runs on the host."""
        return bool(_is_timed(np.asarray(self.weight), np.asarray(self.transit)).any())

    def to_dense(self) -> Array:
        """The (..., n, n) matrix of the heaviest arc between each two nodes.

        A matrix cannot hold transit times, so those other than 1 are refused. A traced graph with such a time, or
        with a node out of range, gives NaN.
        """
        _refuse_transit_times(self)
        return _dense(self)

    def to_scipy(self) -> "csr_array":
        """A `csr_array` of the heaviest arc between each two nodes; SciPy would add parallel arcs up.

        Transit times other than 1 are refused, as in `to_dense`.
        """
        import scipy.sparse

        source, target, weight = (np.asarray(x) for x in (self.source, self.target, self.weight))
        if max(source.ndim, target.ndim, weight.ndim) > 1:
            raise ValueError("to_scipy takes one graph, not a batch.")
        _refuse_transit_times(self)
        order = np.lexsort((weight, target, source))
        is_last = np.diff(source[order].astype(np.int64) * self.n_nodes + target[order], append=-1) != 0
        kept = order[is_last & (weight[order] != -np.inf)]
        return scipy.sparse.csr_array((weight[kept], (source[kept], target[kept])), shape=(self.n_nodes,) * 2)


def _is_timed(weight: Numbers, transit: Numbers) -> Numbers:
    """Which arcs have a transit time other than 1. That of padding does not matter."""
    return (weight != -np.inf) & (transit != 1)


@jax.jit
def _dense(graph: Graph) -> Array:
    n = graph.n_nodes

    def scatter(source: Array, target: Array, weight: Array, transit: Array) -> Array:
        ends = jnp.stack([as_nodes(source, "source", n), as_nodes(target, "target", n)])
        invalid = ((ends < 0) | (ends >= n)).any() | (_is_timed(weight, transit) | (transit < 0)).any()
        empty = jnp.full((n, n), -jnp.inf, weight.dtype)
        return jnp.where(invalid, jnp.nan, empty.at[ends[0], ends[1]].max(weight)) if n else empty

    return jnp.vectorize(scatter, signature="(m),(m),(m),(m)->(n,n)")(*jnp.broadcast_arrays(*jax.tree.leaves(graph)))


def _refuse_transit_times(graph: Graph) -> None:
    if not is_traced(graph.weight, graph.transit) and graph.has_transit_times():
        raise ValueError(
            "A matrix cannot hold transit times, and this graph has some other than 1. Use cycle_ratio on the graph, "
            "or drop them with Graph(graph.source, graph.target, graph.weight, n_nodes=graph.n_nodes)."
        )


def as_system(graph: Graph) -> Operand:
    """The weights of a graph that stands for the matrix of x ← a ⊗ x."""
    check_graph(graph)
    if not is_traced(graph.weight, graph.transit) and graph.has_transit_times():
        raise ValueError(
            "A step of x ← a ⊗ x needs transit times of 1, and this graph has others. See schedule and propagate_delay."
        )
    return as_operand(graph.__dict__.get("_unrounded_weight", graph.weight), "a", "arcs")


def check_graph(graph: Graph, allow_empty: bool = False) -> None:
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a Graph, got {type(graph).__name__}. See Graph.from_dense and Graph.from_scipy.")
    if graph.n_nodes == 0 and not allow_empty:
        raise ValueError("The graph must have at least one node.")


def batch_shape(graph: Graph) -> tuple[int, ...]:
    return np.broadcast_shapes(*(x.shape[:-1] for x in jax.tree.leaves(graph)))


def with_weights(graph: Graph, weight: Numbers) -> Graph:
    """Without the checks, which the graph has passed."""
    return Graph.tree_unflatten(graph.n_nodes, (graph.source, graph.target, jnp.asarray(weight), graph.transit))


def check_rounded_weights(graph: Graph, no_arc: float, answer: functools.partial) -> None:
    """Refuses a graph whose `answer` was destroyed when its weights were rounded to float32."""
    given = graph.__dict__.get("_unrounded_weight")
    if given is None:
        return
    shape = np.broadcast_shapes(*(x.shape for x in jax.tree.leaves(graph)))
    operand = as_operand(np.broadcast_to(given, shape), "weight", "arcs", (no_arc,))

    def of_weights(weight: np.ndarray, **options: object) -> object:
        return answer.func(Graph(graph.source, graph.target, weight, graph.transit, graph.n_nodes), **options)

    if not is_traced(graph):
        check_answer(operand, no_arc, functools.partial(of_weights, **answer.keywords))


def _stores_zeros(matrix: "sparray | spmatrix") -> bool:
    # `nnz` will not do: SciPy 1.15 counts a whole diagonal where only its start is stored.
    zeros = matrix.copy()
    zeros.data = zeros.data == 0
    return bool(zeros.tocoo().data.any())
