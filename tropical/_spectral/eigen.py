"""Eigenvalues and eigenvectors."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._graphs.batches import checked_call
from tropical._graphs.downstream import downstream
from tropical._graphs.graph import Graph
from tropical._graphs.rates import eigenpair_of_graph
from tropical._policies import policy
from tropical._policies.solver import NO_CHOICE, REMOVED, Solution, solve
from tropical._spectral.bias import Bias, less_largest, sharpen
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_square,
    batched,
    check_implementation,
    nearly_equal,
)

_FEW_EIGENVALUES = 2


class Eigenpair(NamedTuple):
    """An eigenvalue and an eigenvector, whose largest entry is 0."""

    value: Float[Array, "*batch"]
    vector: Float[Array, "*batch n"]


class Spectrum(NamedTuple):
    """The first `count` values are the eigenvalues, descending, with an eigenvector in each row. The rest is −∞."""

    values: Float[Array, "*batch n"]
    vectors: Float[Array, "*batch n n"]
    count: Int[Array, "*batch"]  # type: ignore[assignment]


class _Found(NamedTuple):
    """The part of a spectrum that is known so far, with a row for each eigenvalue."""

    pairs: Eigenpair
    choices: Array
    count: Array  # type: ignore[assignment]
    start: Array  # the policy for the next round, without the nodes that are done


def change_of_eigenpair(change: Array, choice: Array, pair: Eigenpair) -> Eigenpair:
    """The derivative of an eigenpair while every node keeps its choice."""
    rate, bias = policy.evaluate_linearly(change, choice)
    top, finite = jnp.argmax(pair.vector), jnp.isfinite(pair.value)
    support = finite & jnp.isfinite(pair.vector)
    return Eigenpair(jnp.where(finite, rate[top], 0), jnp.where(support, bias - bias[top], 0))


def _change_of_eigenpairs(change: Array, choices: Array, pairs: Eigenpair) -> Eigenpair:
    """The same for a spectrum. Most have few eigenvalues, and then the rows of padding are skipped."""

    def of_first(count: int, change: Array) -> Eigenpair:
        first = jax.tree.map(lambda rows: rows[:count], (choices, pairs))
        found = jax.vmap(change_of_eigenpair, (None, 0, 0))(change, *first)
        return jax.tree.map(lambda rows: jnp.pad(rows, [(0, len(choices) - count), (0, 0)][: rows.ndim]), found)

    few = min(_FEW_EIGENVALUES, len(choices))
    has_many = anywhere(jnp.isfinite(pairs.value[few:]))
    return lax.cond(has_many, functools.partial(of_first, len(choices)), functools.partial(of_first, few), change)


def _eigenpair(a: Array, solution: Solution, implementation: str) -> tuple[Eigenpair, Array]:
    """Also returns the choices behind the vector."""
    vector, *_ = less_largest(jnp.where(solution.is_fastest(), solution.bias, -jnp.inf), solution.bias_lows)
    rough = Bias(vector, solution.choice, solution.leeway)
    vector, choice, _ = sharpen(lax.stop_gradient(a), solution, rough, implementation, normalise=True)
    # Without a cycle the bias is the length of the longest path, and nothing leads to the start of that path.
    vector = jnp.where((solution.mean == -jnp.inf) & (vector < 0), -jnp.inf, vector)
    return Eigenpair(solution.mean, jnp.where(jnp.isnan(solution.mean), jnp.nan, vector)), choice


def eigenpair_of(a: Array, solution: Solution, implementation: str) -> Eigenpair:
    pair, choice = _eigenpair(a, solution, implementation)
    return policy.at_fixed_choices(change_of_eigenpair, a, choice, pair)


@jax.jit(static_argnames=("left", "implementation"))
@batched(2)
def _eig(a: Array, *, left: bool, implementation: str) -> Eigenpair:
    a = a.T if left else a
    return eigenpair_of(a, solve(a, implementation), implementation)


@jax.jit(static_argnames=("left", "implementation"))
@batched(2)
def _spectrum(a: Array, *, left: bool, implementation: str) -> Spectrum:
    """A class's best mean is an eigenvalue unless a class with a larger one reaches it.

    So we take the largest mean, remove all the nodes that its cycle reaches, and repeat on the rest.
    """
    a, n = a.T if left else a, len(a)

    def take_fastest(start: Array | None) -> tuple[Eigenpair, Array, Array]:
        solution = solve(a, implementation, start)
        last = ~jnp.isfinite(solution.mean)
        gone = downstream(a, last | (solution.position >= 0), implementation)
        return *_eigenpair(a, solution, implementation), jnp.where(gone, REMOVED, solution.choice)

    def append(found: _Found) -> _Found:
        pair, choice, start = take_fastest(found.start)
        repeated = (found.count > 0) & nearly_equal(pair.value, found.pairs.value[found.count - 1])
        slot = jnp.where(repeated, n, found.count)
        tables = found.pairs, found.choices
        pairs, choices = jax.tree.map(lambda rows, row: rows.at[slot].set(row, mode="drop"), tables, (pair, choice))
        return _Found(pairs, choices, found.count + (~repeated).astype(jnp.int32), start)

    def as_first_row(row: Array, padding: float) -> Array:
        return jnp.where(jnp.arange(n).reshape(n, *[1] * row.ndim) == 0, row[None], padding)

    def with_first_row(pair: Eigenpair, choice: Array, start: Array, count: int) -> _Found:
        pairs = Eigenpair(*(as_first_row(x, -jnp.inf) for x in pair))
        return _Found(pairs, as_first_row(choice, NO_CHOICE), jnp.full_like(start[0], count), start)

    # Most matrices have one eigenvalue, and a round of the loop copies the tables. A CPU feels that copy. Elsewhere a
    # second solver, with all its loops, would cost more to compile.
    nothing = jnp.full_like(lax.stop_gradient(a[0]), -jnp.inf)
    nobody = jnp.full_like(nothing, NO_CHOICE, jnp.int32)
    first = lax.platform_dependent(
        cpu=lambda: with_first_row(*take_fastest(None), 1),
        default=lambda: with_first_row(Eigenpair(nothing[0], nothing), nobody, nobody, 0),
    )
    # Each round removes a node, which bounds the loop.
    found = lax.while_loop(lambda found: (found.start != REMOVED).any(), append, first)
    values, vectors = policy.at_fixed_choices(_change_of_eigenpairs, a, found.choices, found.pairs)
    return Spectrum(values, vectors, found.count)


def eig(a: ArrayLike | Graph, *, left: bool = False, implementation: Implementation = "auto") -> Eigenpair:
    """The largest eigenvalue and an eigenvector: `max_j a[i, j] + vector[j] = value + vector[i]`.

    The value is `cycle_mean(a)`, and may be −∞. The vector is −∞ at the nodes that reach no critical cycle.
    For a `Graph` it is `cycle_ratio(a)`, and `vector[source] = max(weight − value × transit + vector[target])`.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph`.
        left: Whether to solve `vector ⊗ a = value ⊗ vector` instead.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> pair = tropical.eig([[3, 7], [2, 4]])
        >>> float(pair.value), pair.vector.tolist()
        (4.5, [0.0, -2.5])

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007), Eq. 1 and 2.
    """
    if isinstance(a, Graph):
        return Eigenpair(*checked_call(eigenpair_of_graph, a, implementation, left=bool(left)))
    a = as_square(a, allow_empty=False, answer=functools.partial(eig, left=left, implementation=implementation))
    check_implementation(implementation)
    return _eig(a, left=bool(left), implementation=implementation)


def spectrum(a: ArrayLike, *, left: bool = False, implementation: Implementation = "auto") -> Spectrum:
    """Every λ for which `a ⊗ x = λ ⊗ x` has a solution, with one such x, at the cost of one `eig` for each.

    −∞ is an eigenvalue when some node has no incoming arc. Values within rounding of each other count once.

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        left: Whether to give left eigenvectors.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.spectrum([[1, 0], [-inf, 2]])
        >>> found.values.tolist(), found.vectors.tolist(), int(found.count)
        ([2.0, 1.0], [[-2.0, 0.0], [0.0, -inf]], 2)

    References:
        J. Cochet-Terrasson et al., "Numerical computation of spectral elements in max-plus algebra" (1998).
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    a = as_square(a, allow_empty=False, answer=functools.partial(spectrum, left=left, implementation=implementation))
    check_implementation(implementation)
    return _spectrum(a, left=bool(left), implementation=implementation)
