"""A graph as a list of arcs, and its conversions."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tropical._inputs import ArrayLike, as_count, as_nodes, as_square, as_weights, check_batches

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
        transit: ArrayLike = None,
        n_nodes: int | None = None,
    ) -> None:
        n_nodes = None if n_nodes is None else as_count(n_nodes, "n_nodes")
        ends = as_nodes(source, "source", n_nodes), as_nodes(target, "target", n_nodes)
        weight = as_weights(weight, "weight", "arcs")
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

    def tree_flatten_with_keys(self) -> tuple[list[tuple[Any, Any]], int]:
        return [(jax.tree_util.GetAttrKey(name), getattr(self, name)) for name in _ARRAYS], self.n_nodes

    @classmethod
    def tree_unflatten(cls, n_nodes: int, leaves: Any) -> "Graph":
        # JAX also rebuilds pytrees from gradients and placeholders, which the checks would refuse.
        graph = object.__new__(cls)
        graph.__dict__.update(zip(_ARRAYS, leaves, strict=True), n_nodes=n_nodes)
        return graph

    @classmethod
    def from_dense(cls, a: ArrayLike) -> "Graph":
        """The entries of (..., n, n) that are not −∞ in every matrix, at unit transit. Runs on the host."""
        a = np.asarray(as_square(a))
        source, target = np.nonzero((a != -np.inf).any(tuple(range(a.ndim - 2))))
        return cls(source, target, a[..., source, target], n_nodes=a.shape[-1])

    @classmethod
    def from_scipy(cls, matrix: Any) -> "Graph":
        """The entries of a SciPy sparse array, at unit transit. A stored 0 is an arc, and duplicates are parallel."""
        if not hasattr(matrix, "tocoo"):
            raise TypeError(
                f"Expected a SciPy sparse array, got {type(matrix).__name__}. For a matrix, use from_dense."
            )
        if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
            raise ValueError(f"The sparse array must be square, got shape {matrix.shape}.")
        entries = matrix.tocoo()
        return cls(entries.row, entries.col, entries.data, n_nodes=int(matrix.shape[0]))

    def to_dense(self) -> Array:
        """The (..., n, n) matrix of the heaviest arc between each two nodes. Transit times are left out."""

        def scatter(source: Array, target: Array, weight: Array) -> Array:
            return jnp.full((self.n_nodes,) * 2, -jnp.inf, weight.dtype).at[source, target].max(weight)

        return jnp.vectorize(scatter, signature="(m),(m),(m)->(n,n)")(self.source, self.target, self.weight)

    def to_scipy(self) -> Any:
        """A `csr_array` of the heaviest arc between each two nodes; SciPy would add parallel arcs up."""
        import scipy.sparse

        source, target, weight = (np.asarray(x) for x in (self.source, self.target, self.weight))
        if max(source.ndim, target.ndim, weight.ndim) > 1:
            raise ValueError("to_scipy takes one graph, not a batch.")
        order = np.lexsort((weight, target, source))
        is_last = np.diff(source[order].astype(np.int64) * self.n_nodes + target[order], append=-1) != 0
        kept = order[is_last & (weight[order] != -np.inf)]
        return scipy.sparse.csr_array((weight[kept], (source[kept], target[kept])), shape=(self.n_nodes,) * 2)
