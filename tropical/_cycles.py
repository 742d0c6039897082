"""Cycle means and critical cycles of matrices."""

import functools
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._arrays import list_by_position, over_batch
from tropical._inputs import ArrayLike, as_square, check_choice, check_implementation
from tropical._karp import MOST_NODES_ON_CHIP, karp
from tropical._operation import Implementation
from tropical._policy import chosen_weights
from tropical._solver import solve

Method = Literal["auto", "karp", "howard"]

# Without a kernel, Karp's fixed steps beat Howard's gathers up to about here. See docs/performance.md.
_MOST_NODES_FOR_KARP = 64


class Cycle(NamedTuple):
    """A cycle of the largest mean. `nodes` starts at its lowest node and is padded with −1."""

    mean: Float[Array, "*batch"]
    nodes: Int[Array, "*batch n"]
    length: Int[Array, "*batch"]


def _by_method(a: Array, method: str, implementation: str) -> Array:
    if method == "karp":
        return karp(a, implementation)
    if method == "howard" or len(a) > (MOST_NODES_ON_CHIP if implementation == "mosaic" else _MOST_NODES_FOR_KARP):
        return solve(a, implementation, mean_only=True).mean
    if implementation == "xla":
        return karp(a, implementation)
    howard, by_karp = (
        functools.partial(_by_method, method=name, implementation=implementation) for name in ("howard", "karp")
    )
    return lax.platform_dependent(a, cpu=howard, default=by_karp)


@functools.partial(jax.custom_jvp, nondiff_argnums=(1, 2))
def _mean(a: Array, method: str, implementation: str) -> Array:
    return _by_method(a, method, implementation)


@_mean.defjvp
def _mean_jvp(method: str, implementation: str, primals: Any, tangents: Any) -> Any:
    # Karp's table does not name a critical cycle reliably, so every method takes its derivative from Howard's.
    mean, change = jax.jvp(lambda a: _critical_cycle(a, implementation).mean, primals, tangents)
    return _mean(*primals, method, implementation) if method == "karp" else mean, change


@jax.custom_jvp
def _along_cycle(a: Array, mean: Array, choice: Array) -> Array:
    """`mean`, with the derivative of the average weight of the chosen arcs."""
    return mean


@_along_cycle.defjvp
def _along_cycle_jvp(primals: Any, tangents: Any) -> Any:
    choice = primals[2]
    length = jnp.maximum((choice >= 0).sum(), 1).astype(primals[0].dtype)
    return _along_cycle(*primals), chosen_weights(tangents[0], choice).sum() / length


def _critical_cycle(a: Array, implementation: str) -> Cycle:
    solution = solve(a, implementation)
    on_cycle = solution.position >= 0
    mean = _along_cycle(a, solution.mean, jnp.where(on_cycle, solution.choice, -1))
    nodes = list_by_position(jnp.arange(len(a), dtype=jnp.int32), solution.position)
    return Cycle(mean, nodes, on_cycle.sum(dtype=jnp.int32))


@jax.jit(static_argnums=(1, 2))
def _cycle_means(a: Array, method: str, implementation: str) -> Array:
    if a.shape[-1] == 0:
        return jnp.full(a.shape[:-2], -jnp.inf, a.dtype)
    return over_batch(lambda a: _mean(a, method, implementation), a.ndim - 2)(a)


@jax.jit(static_argnums=1)
def _critical_cycles(a: Array, implementation: str) -> Cycle:
    if a.shape[-1] == 0:
        batch = a.shape[:-2]
        return Cycle(jnp.full(batch, -jnp.inf, a.dtype), jnp.zeros((*batch, 0), jnp.int32), jnp.zeros(batch, jnp.int32))
    return over_batch(lambda a: _critical_cycle(a, implementation), a.ndim - 2)(a)


def cycle_mean(
    a: ArrayLike, method: Method = "auto", *, implementation: Implementation = "auto"
) -> Float[Array, "*batch"]:
    """The largest mean weight of a cycle of (..., n, n), where `a[i, j]` is the arc from i to j.

    It is −∞ without a cycle, and NaN if `a` holds NaN or +∞. Its gradient is 1/length on the arcs of
    `critical_cycle(a)`. Howard takes O(n²) a round and about ten rounds; Karp always takes O(n³).

    >>> float(tropical.cycle_mean([[3, 7], [2, 4]]))
    4.5
    """
    check_choice(method, "method", ("auto", "karp", "howard"))
    check_implementation(implementation)
    return _cycle_means(as_square(a), method, implementation)


def min_cycle_mean(
    a: ArrayLike, method: Method = "auto", *, implementation: Implementation = "auto"
) -> Float[Array, "*batch"]:
    """The smallest mean weight of a cycle, or +∞ without one. Both −∞ and +∞ stand for no arc.

    >>> float(tropical.min_cycle_mean([[3, 7], [2, -inf]]))
    3.0
    """
    a = as_square(a)
    return -cycle_mean(jnp.where(jnp.isinf(a), -jnp.inf, -a), method, implementation=implementation)


def critical_cycle(a: ArrayLike, *, implementation: Implementation = "auto") -> Cycle:
    """A cycle that attains `cycle_mean(a)`. Its length is 0 where there is none.

    >>> cycle = tropical.critical_cycle([[3, 7, 0], [2, 4, 0], [0, 0, 1]])
    >>> float(cycle.mean), cycle.nodes.tolist(), int(cycle.length)
    (4.5, [0, 1, -1], 2)
    """
    check_implementation(implementation)
    return _critical_cycles(as_square(a), implementation)
