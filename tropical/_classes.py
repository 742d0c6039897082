"""Which nodes reach which: the structure of a matrix's graph, whatever its weights."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Int

from tropical._arrays import doublings, over_batch
from tropical._inputs import ArrayLike, as_square
from tropical._operation import Operation


class Classes(NamedTuple):
    """`labels` runs from 0 to `count` − 1, in the order of each class's lowest node."""

    labels: Int[Array, "*batch n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


def compose(x: Bool[Array, "m k"], y: Bool[Array, "k n"]) -> Bool[Array, "m n"]:
    """The product of two relations."""
    return jnp.matmul(x.astype(jnp.float32), y.astype(jnp.float32)) > 0


def accessibility(arcs: Bool[Array, "n n"]) -> Bool[Array, "n n"]:
    """Whether a path, perhaps empty, leads from i to j."""

    def square(state: Any) -> Any:
        rounds, reach, _ = state
        longer = compose(reach, reach)
        return rounds + 1, longer, (longer == reach).all()

    reach = arcs | jnp.eye(len(arcs), dtype=bool)
    return lax.while_loop(lambda s: ~s[2] & (s[0] < doublings(len(arcs))), square, (0, reach, reach.all()))[1]


def label_classes(together: Bool[Array, "n n"]) -> Classes:
    """Numbers the classes of an equivalence relation. Nodes that are not related to themselves get −1."""
    lowest = lax.argmax(together, 1, jnp.int32)
    member = jnp.diagonal(together)
    leads = member & (lowest == jnp.arange(len(together), dtype=jnp.int32))
    labels = jnp.cumsum(leads, dtype=jnp.int32)[lowest] - 1
    return Classes(jnp.where(member, labels, -1), leads.sum(dtype=jnp.int32))


def _downstream(a: Array, start: Array) -> tuple[Array]:
    def spread(state: tuple[Array, Array]) -> tuple[Array, Array]:
        reached, frontier = state
        new = (frontier[:, None] & (a > -jnp.inf)).any(0) & ~reached
        return reached | new, new

    # Each round but the last adds a node, which bounds the loop.
    return lax.while_loop(lambda state: state[1].any() & ~state[0].all(), spread, (start, start))[:1]


_DOWNSTREAM = Operation(_downstream, (2, 1), "tropical._kernels.downstream")


def downstream(a: Array, start: Array, implementation: str) -> Array:
    """The nodes that `start` reaches, itself included."""
    return _DOWNSTREAM(lax.stop_gradient(a), start, implementation=implementation)[0]


@jax.jit
def _classes(a: Array) -> Classes:
    def of_matrix(a: Array) -> Classes:
        reach = accessibility(a != -jnp.inf)
        return label_classes(reach & reach.T)

    return over_batch(of_matrix, a.ndim - 2)(a)


def classes(a: ArrayLike) -> Classes:
    """The strongly connected classes of (..., n, n), in O(n³ log n). A matrix with one class is irreducible.

    >>> tropical.classes([[-inf, 1, 1], [-inf, 1, -inf], [1, -inf, -inf]]).labels.tolist()
    [0, 1, 0]
    """
    return _classes(as_square(a, allow_empty=False))
