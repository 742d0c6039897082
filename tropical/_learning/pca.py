"""Wolf and Guttmann's max-plus PCA (2007): groups of variables for pooling cells."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._policies.policy import at_fixed_choices
from tropical._policies.solver import NO_CHOICE, REMOVED, solve
from tropical._policies.solver.definition import Solution
from tropical._spectral.eigen import Eigenpair, change_of_eigenpair
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_count,
    as_square,
    batched,
    check_implementation,
    doublings,
    first_largest,
    repeat,
)


class Components(NamedTuple):
    """The first `count` of k components, in descending order. Padding is −∞, and −1 for indices.

    Attributes:
        vectors: Finite on the component's own variables, with a maximum of 0.
        values: The mean weight of each component's cycle. NaN if the affinities hold NaN or +∞.
        heads: The variable with the largest sum of arcs to those that were still free.
        dominants: The variable at which the vector is 0.
        clique_means: The mean affinity among the component's variables (Eq. 6).
    """

    vectors: Float[Array, "*batch k n"]
    values: Float[Array, "*batch k"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]
    heads: Int[Array, "*batch k"]
    dominants: Int[Array, "*batch k"]
    clique_means: Float[Array, "*batch k"]


class _Greedy(NamedTuple):
    """The state of Algorithm 1. Its arrays have an entry for each variable."""

    label: Array  # the variable's component, or k while it is free
    choice: Array  # its successor on its cycle
    value: Array  # the mean of that cycle
    bias: Array
    last_mean: Array  # a scalar: −∞ once no cycle is left, and NaN for invalid affinities


def _disjoint_start(found: _Greedy, k: int) -> Array:
    """Eq. 14, uᵢᵀ ⊗ uⱼ = −∞: the next component may use no variable of an earlier one."""
    return jnp.where(found.label < k, REMOVED, found.choice)


def _best_eigenpair(w: Array, start: Array, implementation: str) -> Solution:
    """Eq. 12, w ⊗ u = λ ⊗ u on the support of u, for the largest λ among the variables that `start` leaves.

    That λ is the largest cycle mean, and the support is its cycle.
    """
    return solve(w, implementation, start, "cycle")


def _path_weights(members: Array, bias: Array) -> Array:
    """Eq. 15: the heaviest path in w − λ from each member of a component to one reference member, and −∞ elsewhere.

    This is the solver's bias, whose reference is the lowest member. The head would only add a constant.
    """
    return jnp.where(members, bias[None, :], -jnp.inf)


def _unit_norm(vectors: Array) -> Array:
    """Eq. 13, uᵀ ⊗ u = 0: the largest entry of each row becomes 0."""
    return jnp.where(vectors > -jnp.inf, vectors - vectors.max(1, keepdims=True), -jnp.inf)


def _take_best_cycles(w: Array, k: int, implementation: str) -> _Greedy:
    """Algorithm 1, the greedy solution of Eq. 11. A matrix that has finished idles until the rest of its batch has."""

    def take(component: Array, found: _Greedy) -> tuple[_Greedy, Array]:
        solution = _best_eigenpair(w, _disjoint_start(found, k), implementation)
        free, taken = found.label == k, solution.position >= 0
        found = _Greedy(
            jnp.where(taken, component, found.label),
            jnp.where(free, solution.choice, found.choice),
            jnp.where(taken, solution.mean, found.value),
            jnp.where(taken, solution.bias, found.bias),
            solution.mean,
        )
        return found, anywhere(solution.mean > -jnp.inf)

    zeros = jnp.zeros_like(lax.stop_gradient(w[0]))
    nobody = jnp.full_like(zeros, NO_CHOICE, jnp.int32)
    found = repeat(take, _Greedy(jnp.full_like(nobody, k), nobody, zeros, zeros, zeros[0]), anywhere(zeros == 0), k)
    return found._replace(choice=jnp.where(found.label < k, found.choice, NO_CHOICE))


def _first_best(members: Array, values: Array) -> Array:
    """Each row's first member of the largest value."""
    return first_largest(jnp.where(members, values[None, :], -jnp.inf))


def heads_of(w: Array, label: Array, members: Array) -> Array:
    """The member with the largest sum of arcs to the variables that were free when its component was taken."""
    shares = w * 2.0 ** -doublings(len(w))  # so that a row of the lowest float does not add up to −∞
    out_weight = jnp.where((label[None, :] >= label[:, None]) & (w > -jnp.inf), shares, 0).sum(1)
    return _first_best(members, out_weight)


def clique_means_of(w: Array, label: Array, members: Array) -> Array:
    """Eq. 6: the sum of the affinities within each component (Eq. 5), over the number of its ordered pairs."""
    same = label[None, :] == label[:, None]
    size = same.sum(1).astype(w.dtype)
    # Dividing before adding keeps the sums of huge affinities finite.
    shares = w / jnp.maximum(size * (size - 1), 1)[:, None]
    within = jnp.where(same & ~jnp.eye(len(w), dtype=bool), shares, 0).sum(1)
    means = jnp.where(members, within[None, :], 0).sum(1)
    return jnp.where(means > -jnp.inf, means, -jnp.inf)


@jax.jit(static_argnames=("k", "implementation"))
@batched(2)
def _pca(w: Array, *, k: int, implementation: str) -> Components:
    w = jnp.where(jnp.eye(len(w), dtype=bool), -jnp.inf, w)
    found = _take_best_cycles(w, k, implementation)
    slots, count = jnp.arange(k, dtype=jnp.int32), jnp.where(found.label < k, found.label + 1, 0).max()
    members, used = found.label[None, :] == slots[:, None], slots < count

    dominants = _first_best(members, found.bias)
    pairs = Eigenpair(jnp.where(used, found.value[dominants], -jnp.inf), _unit_norm(_path_weights(members, found.bias)))
    values, vectors = jax.vmap(lambda pair: at_fixed_choices(change_of_eigenpair, w, found.choice, pair))(pairs)
    clique_means = jnp.where(used, clique_means_of(w, found.label, members), -jnp.inf)
    vectors, values, clique_means = (
        jnp.where(jnp.isnan(found.last_mean), jnp.nan, x) for x in (vectors, values, clique_means)
    )
    heads, dominants = (jnp.where(used, x, -1) for x in (heads_of(w, found.label, members), dominants))
    return Components(vectors, values, count, heads, dominants, clique_means)


def pca(w: ArrayLike, n_components: int | None = None, *, implementation: Implementation = "auto") -> Components:
    """Max-plus PCA: take the cycle of the largest mean, remove its variables, and repeat.

    Each component solves `w ⊗ u = λ ⊗ u` on its own variables, has max u = 0, and shares no variable with another.
    A last single variable, or a remainder without a cycle, joins no component.

    Args:
        w: Affinities (..., n, n). The diagonal is ignored.
        n_components: How many the result has room for. By default n // 2, which is the most there can be.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.pca([[0, 9, 1, 1], [7, 0, 1, 1], [1, 1, 0, 3], [1, 1, 3, 0]])
        >>> found.values.tolist(), found.vectors.tolist()
        ([8.0, 3.0], [[0.0, -1.0, -inf, -inf], [-inf, -inf, 0.0, 0.0]])

    References:
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007), Algorithm 1.
    """
    answer = functools.partial(pca, n_components=n_components, implementation=implementation)
    w = as_square(w, "w", allow_empty=False, answer=answer)
    k = w.shape[-1] // 2 if n_components is None else as_count(n_components, "n_components", 1)
    check_implementation(implementation)
    return _pca(w, k=k, implementation=implementation)
