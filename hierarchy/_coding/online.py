"""Dictionary learning from minibatches, for more patches than fit in memory."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from hierarchy._coding import dictionary as learning
from hierarchy._coding import steps
from hierarchy._coding.encode import SPARSITY
from hierarchy._coding.outliers import damp
from hierarchy._common.arrays import unit_scale
from hierarchy._common.optimiser import OptimiserState, start_descent
from tropical.internal import ArrayLike, Implementation, Numbers, check_scalar

# The statistics remember about this share of the batches so far, since early codes were made with poor features.
_REMEMBERED_SHARE = 0.1


class _State(NamedTuple):
    dictionary: Array
    overlap: Array  # SᵀS and SᵀC of the batches so far, the older ones fading
    target: Array
    size: Array  # the largest norm of a patch so far. The statistics are in units near it, so that they fit a float.
    optimizer_state: OptimiserState


def _start(key: Array, patches: Array, initial: Numbers | None, n_features: int, problem: steps.Problem) -> _State:
    first = steps.first_features(key, patches, initial, n_features, problem.layout)
    overlap = jnp.zeros((n_features, n_features), first.dtype)
    return _State(first, overlap, jnp.zeros_like(first), overlap[0, 0], start_descent(problem.optimizer, first))


@jax.jit(static_argnums=5)
def _absorb(
    key: Array, state: _State, patches: Array, sparsity: Array, count: Array, problem: steps.Problem
) -> tuple[_State, Array]:
    dictionary, *statistics, old_size, optimizer_state = state
    sparsity = jnp.asarray(sparsity).astype(patches.dtype)
    codes, errors = steps.rough_codes(dictionary, patches, sparsity, None, problem)
    factors, size = damp(patches, len(dictionary), jnp.maximum(old_size, sparsity))
    size = jnp.maximum(size, old_size)
    scale = unit_scale(size)
    new = steps.code_statistics(codes * factors * scale, patches * factors * scale)
    kept = (1 - 1 / (1 + _REMEMBERED_SHARE * count)).astype(patches.dtype)
    kept *= jnp.minimum(scale / unit_scale(old_size), 1) ** 2
    overlap, target = (kept * old + fresh for old, fresh in zip(statistics, new, strict=True))
    dictionary, optimizer_state = steps.improve_features(dictionary, overlap, target, optimizer_state, problem)
    dictionary = steps.redraw_dead(jax.random.fold_in(key, count), dictionary, overlap, patches, errors, problem.layout)
    return _State(dictionary, overlap, target, size, optimizer_state), errors.mean()


def learn_dictionary_online(
    key: Array,
    batches: Iterable[ArrayLike],
    n_features: int | None = None,
    sparsity: ArrayLike = SPARSITY,
    *,
    optimizer: optax.GradientTransformation = learning.DEFAULT_OPTIMIZER,
    initial: ArrayLike | None = None,
    implementation: Implementation = "auto",
) -> learning.Learned:
    """`learn_dictionary` in one pass over (P, D) batches, holding one at a time. It runs on the host.

    `history` has the mean of Eq. 5 per patch on each batch, before learning from it. `converged` is always False:
    the stream decides when to stop.

    Args:
        key: A JAX random key.
        batches: Arrays of patches, (P, D).
        n_features: K. By default 100, or as many as `initial` has rows.
        sparsity: λ, the penalty on the sum of the codes.
        optimizer: An optax optimiser.
        initial: The features to start from, (K, D). By default they are drawn from the patches.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> batches = (np.tile(np.eye(2), (10, 1)) for _ in range(3))
        >>> hierarchy.learn_dictionary_online(jax.random.key(0), batches, n_features=2).history.shape
        (3,)

    References:
        J. Mairal, F. Bach, J. Ponce and G. Sapiro, "Online dictionary learning for sparse coding" (2009).
    """
    problem = learning.as_problem(steps.WholePatches(), optimizer, implementation)
    check_scalar(sparsity, "sparsity")
    (start_key, key), state, history = jax.random.split(key), None, []
    for count, batch in enumerate(map(learning.as_patches, batches)):
        if state is None:
            initial, n_features = learning.as_start(initial, n_features, batch.shape[-1])
            state = _start(start_key, jnp.asarray(batch).reshape(-1, batch.shape[-1]), initial, n_features, problem)
        if batch.shape[1:] != state.dictionary.shape[1:]:
            raise ValueError(
                f"Every batch must have shape (P, {state.dictionary.shape[1]}), but batch {count} has {batch.shape}."
            )
        state, objective = _absorb(key, state, batch.astype(state.dictionary.dtype), sparsity, count, problem)
        history.append(float(objective))  # waiting here keeps the stream from running ahead of the device
    if state is None:
        raise ValueError("batches is empty.")
    return learning.Learned(state.dictionary, jnp.array(history), jnp.array(len(history)), jnp.array(False))
