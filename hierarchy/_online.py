"""Dictionary learning from minibatches, for more patches than fit in memory."""

from collections.abc import Iterable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hierarchy import _dictionary as learning
from tropical._inputs import ArrayLike
from tropical._operation import Implementation

_REMEMBERED_SHARE = 0.1  # of the batches so far. The codes of early ones were made with poor features.


@jax.jit(static_argnums=5)
def _absorb(key: Array, state: Any, patches: Array, sparsity: Array, count: Array, problem: Any) -> tuple[Any, Array]:
    dictionary, statistics, optimizer_state = state
    start, sparsity = jnp.zeros((1, len(dictionary)), patches.dtype), jnp.asarray(sparsity).astype(patches.dtype)
    _, errors, *new = learning.code_statistics(dictionary, patches, sparsity, start, problem)
    kept = (1 - 1 / (1 + _REMEMBERED_SHARE * count)).astype(patches.dtype)
    overlap, target = (kept * old + fresh for old, fresh in zip(statistics, new, strict=True))
    dictionary, optimizer_state = learning.improve_features(dictionary, overlap, target, optimizer_state, problem)
    dictionary = learning.redraw_dead(
        jax.random.fold_in(key, count), dictionary, overlap, patches, errors, problem.layout
    )
    return (dictionary, (overlap, target), optimizer_state), errors.mean()


def learn_dictionary_online(
    key: Array,
    batches: Iterable[ArrayLike],
    n_features: int | None = None,
    sparsity: ArrayLike = 0.1,
    *,
    optimizer: Any = learning.DEFAULT_OPTIMIZER,
    initial: ArrayLike = None,
    implementation: Implementation = "auto",
) -> learning.Learned:
    """`learn_dictionary` in one pass over (P, D) batches, holding one at a time. It runs on the host.

    `history` has the mean of Eq. 5 per patch on each batch, before learning from it. `converged` is always False:
    the stream decides when to stop.

    >>> batches = (np.tile(np.eye(2), (10, 1)) for _ in range(3))
    >>> hierarchy.learn_dictionary_online(jax.random.key(0), batches, n_features=2).history.shape
    (3,)
    """
    problem = learning.as_problem(learning.WholePatches(), sparsity, optimizer, implementation)
    (start_key, key), state, history = jax.random.split(key), None, []
    for count, batch in enumerate(map(learning.as_patches, batches)):
        if state is None:
            initial, n_features = learning.as_start(initial, n_features, batch.shape[-1])
            first = learning.first_features(
                start_key, jnp.asarray(batch).reshape(-1, batch.shape[-1]), initial, n_features, problem.layout
            )
            state = (
                first,
                (jnp.zeros((n_features, n_features), first.dtype), jnp.zeros_like(first)),
                optimizer.init(first),
            )
        if batch.shape[1:] != state[0].shape[1:]:
            raise ValueError(
                f"Every batch must have shape (P, {state[0].shape[1]}), but batch {count} has {batch.shape}."
            )
        state, objective = _absorb(key, state, batch.astype(state[0].dtype), sparsity, count, problem)
        history.append(float(objective))  # waiting here keeps the stream from running ahead of the device
    if state is None:
        raise ValueError("batches is empty.")
    return learning.Learned(state[0], jnp.array(history), jnp.array(len(history)), jnp.array(False))
