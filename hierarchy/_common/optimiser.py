"""Projected descent with an optax optimiser, for dictionary learning and for `train`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
import optax
from jax import Array


class OptimiserState(NamedTuple):
    inner: optax.OptState
    slow: optax.Params | None  # the second copy of the parameters that `optax.lookahead` needs


def check_optimiser(optimizer: object) -> None:
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(f"optimizer must be an optax optimiser, such as optax.adam(0.01); got {optimizer!r}.")


@contextlib.contextmanager
def _explaining_failure() -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, AttributeError) as error:
        raise TypeError(
            "This optimizer cannot be used here. It gets the parameters, the gradient of a whole batch, and the "
            f"keywords value, grad and value_fn; optax.lookahead has to be outermost. It raised {error!r}."
        ) from error


def _without_scalars[Tree](tree: Tree) -> Tree:
    """`optax.sm3` needs every leaf to have an axis."""
    return jax.tree.map(jnp.atleast_1d, tree)


def start_descent(optimizer: optax.GradientTransformation, parameters: object) -> OptimiserState:
    leaves = _without_scalars(parameters)
    with _explaining_failure():
        if getattr(optimizer.init, "__module__", None) == optax.lookahead.__module__:
            return OptimiserState(optimizer.init(optax.LookaheadParams.init_synced(leaves)), leaves)
        return OptimiserState(optimizer.init(leaves), None)


def descend[Tree](
    optimizer: optax.GradientTransformation, loss: Callable[[Tree], Array], parameters: Tree, state: OptimiserState
) -> tuple[Tree, OptimiserState, Array]:
    """The parameters after one step, which the caller projects, the new state, and the loss before the step."""

    def restore(leaves: optax.Params) -> Tree:
        return jax.tree.map(lambda x, old: x.reshape(jnp.shape(old)), leaves, parameters)

    def value_fn(leaves: optax.Params) -> Array:
        return loss(restore(leaves))

    leaves = _without_scalars(parameters)
    value, gradient = jax.value_and_grad(value_fn)(leaves)
    current = leaves if state.slow is None else optax.LookaheadParams(leaves, state.slow)
    update = optax.with_extra_args_support(optimizer).update
    with _explaining_failure():
        updates, inner = update(gradient, state.inner, current, value=value, grad=gradient, value_fn=value_fn)
        chex.assert_trees_all_equal_shapes(updates, current, exception_type=ValueError)
        moved = optax.apply_updates(current, updates)
    fast, slow = (moved, None) if state.slow is None else moved
    return restore(fast), OptimiserState(inner, slow), value
