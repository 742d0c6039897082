"""The best sequence of states along a chain, and its soft form."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float, Int

from tropical._algebra.product.definition import times
from tropical._algebra.products import matmul
from tropical._algebra.soft import soft_product, usable_temperature, with_temperature
from tropical._algebra.soft_terms import relative_exp
from tropical.internal import (
    SHARED,
    ArrayLike,
    Implementation,
    Numbers,
    Operand,
    as_operand,
    as_real,
    as_terms,
    batched,
    check_batches,
    check_implementation,
    first_largest,
    in_half_like,
    is_traced,
    promote,
)


class BestSequence(NamedTuple):
    """The `path` is −1 beyond a chain's length, and throughout if its `score` is −∞ or NaN."""

    score: Float[Array, "*batch"]
    path: Int[Array, "*batch steps"]


class Marginals(NamedTuple):
    """The `marginals` are 0 beyond a chain's length, and throughout if its `score` is infinite."""

    score: Float[Array, "*batch"]
    marginals: Float[Array, "*batch steps n"]


class _Chains(NamedTuple):
    """Chains that share their transitions, and so take each step as one product."""

    scores: Array  # (steps, chains, n)
    transitions: Array  # (steps − 1, n, n), or (1, n, n) for all steps
    inside: Array  # (steps, chains, 1): whether the chain has that step

    def into(self, step: Array) -> Array:
        return self.transitions[0] if len(self.transitions) == 1 else self.transitions[step - 1]

    def later_steps(self) -> tuple[Array, Array, Array]:
        return jnp.arange(1, len(self.scores), dtype=jnp.int32), self.scores[1:], self.inside[1:]


def _centred(x: Array) -> tuple[Array, Array]:
    """Each row less its maximum, so that a long chain loses no digits; and that maximum."""
    top = lax.stop_gradient(x).max(-1, keepdims=True)
    top = jnp.where(jnp.isfinite(top), top, 0)
    return x - top, top


def _forward(chains: _Chains, multiply: Callable[[Array, Array], Array]) -> tuple[Array, Array]:
    """The centred weight of arriving at each state and step, and all that centring took from the last."""

    @jax.checkpoint
    def advance(before: Array, later: tuple[Array, Array, Array]) -> tuple[Array, tuple[Array, Array]]:
        step, scores, inside = later
        after, top = _centred(jnp.where(inside, times(multiply(before, chains.into(step)), scores), before))
        return after, (after, top)

    start, offset = _centred(chains.scores[0])
    weights, tops = lax.scan(advance, start, chains.later_steps())[1]
    return jnp.concatenate([start[None], weights]), offset + tops.sum(0)


def _best_sequence(chains: _Chains, _temperature: None, implementation: Implementation) -> BestSequence:
    fixed = lax.stop_gradient(chains)
    weights = _forward(fixed, functools.partial(matmul, implementation=implementation))[0]
    steps, _, inside = fixed.later_steps()

    # Finding one winner for each step here is cheaper than keeping all of them on the way forward.
    def step_back(state: Array, later: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        step, before, inside = later
        winner = first_largest(times(before, fixed.into(step).T.at[state].get(mode="clip")))
        return jnp.where(inside[:, 0], winner, state), state

    first, others = lax.scan(step_back, first_largest(weights[-1]), (steps, weights[:-1], inside), reverse=True)
    path, top = jnp.concatenate([first[None], others]), weights[-1].max(-1)
    arcs = chains.transitions.at[(steps[:, None] - 1) % len(chains.transitions), path[:-1], path[1:]].get(mode="clip")
    score = jnp.take_along_axis(chains.scores, path[..., None], 2, mode="clip").sum((0, 2))
    score += jnp.where(inside[..., 0], arcs, 0).sum(0)
    path = jnp.where(chains.inside[..., 0] & (top > -jnp.inf)[None], path, -1)
    return BestSequence(jnp.where(jnp.isfinite(top), score, top), path.T)


def _marginals(chains: _Chains, temperature: Array, implementation: Implementation) -> Marginals:
    multiply = functools.partial(soft_product, temperature=temperature, implementation=implementation)
    arriving, offset = _forward(chains, multiply)
    end = jnp.zeros_like(arriving[-1])

    @jax.checkpoint
    def retreat(after: Array, later: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        step, scores, inside = later
        before = jnp.where(inside, _centred(multiply(times(after, scores), chains.into(step).T))[0], 0)
        return before, before

    leaving = jnp.concatenate([lax.scan(retreat, end, chains.later_steps(), reverse=True)[1], end[None]])
    score = multiply(arriving[-1], end[:1].T) + offset
    shares = relative_exp(_centred(times(arriving, leaving))[0], usable_temperature(temperature, end.dtype)[0])
    shares = jnp.where(
        chains.inside & jnp.isfinite(score)[None], shares / jnp.maximum(shares.sum(2, keepdims=True), 0.5), 0
    )
    return Marginals(score[:, 0], jnp.where(jnp.isnan(score)[None], jnp.nan, shares).swapaxes(0, 1))


@jax.jit(static_argnames=("solve", "per_step", "implementation"))
def _over_chains[Result](
    scores: Array,
    transitions: Array,
    lengths: Array,
    temperature: Array | None,
    solve: Callable[..., Result],
    per_step: bool,
    implementation: Implementation,
) -> Result:
    steps, n = scores.shape[-2:]

    def of_group(scores: Array, transitions: Array, lengths: Array, temperature: Array | None) -> Result:
        lengths = lengths[None, :, None]
        inside = jnp.arange(steps, dtype=jnp.int32)[:, None, None] < lengths
        scores = jnp.where((lengths >= 1) & (lengths <= steps), jnp.where(inside, scores.swapaxes(0, 1), 0), jnp.nan)
        transitions = transitions if len(transitions) else jnp.zeros((1, n, n), scores.dtype)
        return solve(_Chains(scores, transitions, inside), temperature, implementation)

    @batched(2, 3, 0, SHARED, vectorise=False, copy=False)
    def of_batch(scores: Array, transitions: Array, lengths: Array, temperature: Array | None) -> Result:
        batch = jnp.broadcast_shapes(scores.shape[:-2], transitions.shape[:-3], lengths.shape)
        groups = (*batch, 1)
        if math.prod(transitions.shape[:-3]) == 1:
            groups, transitions = (math.prod(batch),), transitions.reshape(transitions.shape[-3:])
        scores = jnp.broadcast_to(scores, (*batch, steps, n)).reshape(*groups, steps, n)
        lengths = jnp.broadcast_to(lengths, batch).reshape(groups)
        found = batched(3, 3, 1, SHARED)(of_group)(scores, transitions, lengths, temperature)
        return jax.tree.map(lambda x: x.reshape((*batch, *x.shape[len(groups) :])), found)

    return of_batch(*promote(scores, transitions if per_step else transitions[..., None, :, :]), lengths, temperature)


def _check(
    scores: ArrayLike, transitions: ArrayLike, lengths: ArrayLike | None, per_step: bool
) -> tuple[list[Operand], Numbers]:
    axes = "steps − 1, n, n" if per_step else "n, n"
    operands = [as_operand(scores, "scores", "steps, n"), as_operand(transitions, "transitions", axes)]
    (*batch, steps, n), shape = operands[0].weights.shape, operands[1].weights.shape
    wanted = (steps - 1, n, n) if per_step else (n, n)
    if steps == 0 or n == 0:
        raise ValueError(f"scores must have at least one step and one state, got shape {(*batch, steps, n)}.")
    if shape[-len(wanted) :] != wanted:
        raise ValueError(
            f"For {steps} steps of {n} states, the shape of transitions must end in {wanted}; got {shape}."
        )
    lengths = as_real(steps if lengths is None else lengths, "lengths")
    if lengths.dtype.kind not in "iu":
        raise TypeError(f"lengths must be integers, got dtype {lengths.dtype}.")
    if not is_traced(lengths) and not np.isin(np.asarray(lengths), range(1, steps + 1)).all():
        raise ValueError(f"lengths must lie between 1 and {steps}, got {np.min(lengths)} to {np.max(lengths)}.")
    check_batches(scores=tuple(batch), transitions=shape[: -len(wanted)], lengths=lengths.shape)
    return operands, lengths.astype(np.int32)


def viterbi(
    scores: ArrayLike,
    transitions: ArrayLike,
    *,
    lengths: ArrayLike | None = None,
    per_step: bool = False,
    implementation: Implementation = "auto",
) -> BestSequence:
    """The sequence z with the largest `Σ_t scores[t, z[t]] + Σ_t transitions[z[t], z[t + 1]]`, in O(steps n²).

    The gradient of the score counts how often the path uses each entry.

    Args:
        scores: (..., steps, n), for each state at each step. Add any weights for the start and the end to them.
        transitions: (..., n, n), from the row's state to the column's. −∞ forbids one.
        lengths: (...), from 1 to `steps`, for a padded batch. The scores beyond them may be anything.
        per_step: Whether the transitions are (..., steps − 1, n, n) instead.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.viterbi([[3, 0], [0, 1], [2, 0]], [[0, -1], [-1, 0]])
        >>> found.score.tolist(), found.path.tolist()
        (5.0, [0, 0, 0])

    References:
        A. Viterbi, "Error bounds for convolutional codes and an asymptotically optimum decoding algorithm" (1967).
    """
    check_implementation(implementation)
    operands, lengths = _check(scores, transitions, lengths, per_step)
    found = _over_chains(*as_terms(*operands), lengths, None, _best_sequence, per_step, implementation)
    return in_half_like(found, scores, transitions)


def soft_viterbi(
    scores: ArrayLike,
    transitions: ArrayLike,
    temperature: ArrayLike = 1.0,
    *,
    lengths: ArrayLike | None = None,
    per_step: bool = False,
    implementation: Implementation = "auto",
) -> Marginals:
    """`T log Σ_z exp(score(z) / T)` over the sequences of `viterbi`, and each state's probability at each step.

    At T = 1 it is the forward–backward algorithm. The marginals are the score's gradient in `scores`, and are
    differentiable too. Its gradient in `transitions` holds their expected counts.

    Args:
        scores: (..., steps, n), for each state at each step. Add any weights for the start and the end to them.
        transitions: (..., n, n), from the row's state to the column's. −∞ forbids one.
        temperature: T, a scalar above 0.
        lengths: (...), from 1 to `steps`, for a padded batch. The scores beyond them may be anything.
        per_step: Whether the transitions are (..., steps − 1, n, n) instead.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.soft_viterbi(np.log([[0.75, 0.25], [0.5, 0.5]]), [[0, -inf], [-inf, 0]])
        >>> round(float(np.exp(found.score)), 4), np.asarray(found.marginals[1], float).round(4).tolist()
        (0.5, [0.75, 0.25])
    """
    check_implementation(implementation)
    operands, lengths = _check(scores, transitions, lengths, per_step)
    *terms, temperature = with_temperature(operands, temperature)
    found = _over_chains(*terms, lengths, temperature, _marginals, per_step, implementation)
    return in_half_like(found, scores, transitions)
