"""The primitive behind every spectral function: an optimal policy of a matrix. Nothing here is differentiable."""

from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from tropical import _howard as howard
from tropical import _policy as policy
from tropical._arrays import safe_scale
from tropical._operation import Operation

NO_CHOICE, REMOVED = -1, -2
Detail = Literal["mean", "cycle", "policy"]


class Solution(NamedTuple):
    """All floats are NaN if the matrix holds NaN or +∞, or if the iteration reached its limit.

    Attributes:
        mean: The largest cycle mean.
        position: Each node's place along one critical cycle, from its lowest node; −1 off that cycle.
        choice: Each node's successor, or NO_CHOICE, or REMOVED.
        bias: The weight of the policy's path to its root, less the rate for each step.
            For a node that reaches no cycle, the length of its longest path. For a removed node, −∞.
        rates: The largest mean of a cycle that each node can reach.
        residues: What rounding took from the rates. Two nodes share a rate only if they share this too.
    """

    mean: Array
    position: Array
    choice: Array
    bias: Array
    rates: Array
    residues: Array


def _solve(a: Array, start: Array, detail: Detail, may_remove: bool) -> tuple[Array, ...]:
    present = start != REMOVED
    valid = (a < jnp.inf).all()
    scale = safe_scale(a)
    arcs = howard.MatrixArcs(jnp.where(valid & present[:, None] & present[None, :], a * scale, -jnp.inf))
    usable = (start >= 0) & present[start]
    choice, value, converged = howard.iterate(arcs, jnp.where(usable, start, arcs.choose(arcs.weight)))

    valid &= converged
    rates, residues, bias = (
        jnp.where(valid, x / scale, jnp.nan) for x in (*value.rate, jnp.where(present, value.bias.high, -jnp.inf))
    )
    mean = jnp.where(valid, rates.max(), jnp.nan)
    position = policy.cycle_positions(policy.successors(choice), jnp.argmax(howard.fastest(value.rate)))
    fields = jnp.where(mean > -jnp.inf, position, -1), jnp.where(present, choice, REMOVED), bias, rates, residues
    return mean, *(x[:size] for x, size in zip(fields, _sizes(len(a), detail), strict=True))


def _sizes(n: int, detail: Detail) -> list[int]:
    """Of the fields after the mean."""
    return [0 if detail == "mean" else n] * 3 + [n if detail == "policy" else 0] * 2


def _results(a: Any, start: Any, detail: Detail, may_remove: bool) -> list[jax.ShapeDtypeStruct]:
    shapes = [(), *((size,) for size in _sizes(len(a), detail))]
    return list(map(jax.ShapeDtypeStruct, shapes, [a.dtype, jnp.int32, jnp.int32, a.dtype, a.dtype, a.dtype]))


_SOLVE = Operation(_solve, (2, 1), "tropical._kernels.howard", results=_results)


def solve(a: Array, implementation: str, start: Array | None = None, detail: Detail = "policy") -> Solution:
    """Solves a matrix of at least one node.

    `start` holds the choices of an earlier, valid solution of the same matrix, with some nodes REMOVED. The
    definition starts from those choices, and the kernel from its own.

    With `detail` "mean" the other fields are empty. With "cycle" the last two are, and the choices and the bias hold
    on the critical cycle only.
    """
    options = {"detail": detail, "may_remove": start is not None}
    start = jnp.full(a.shape[-1], NO_CHOICE, jnp.int32) if start is None else start
    return Solution(*_SOLVE(lax.stop_gradient(a), start, implementation=implementation, **options))
