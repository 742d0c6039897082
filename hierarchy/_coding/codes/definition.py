"""Nonnegative coordinate descent for the codes of one patch, in plain JAX."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import dot

OVERSHOOT = 1.6  # nonnegative features overlap heavily, and over-relaxation then halves the steps
_STEPS_PER_ROUND = 16  # a GPU waits for its host after each round of a loop


class Descent(NamedTuple):
    codes: Array
    residual: Array  # drive − gram codes
    steps: Array

    def moves(self) -> Array:
        """How far each code would move by itself, without falling below 0."""
        return jnp.abs(jnp.maximum(self.residual, -self.codes))


def start_descent(gram: Array, drive: Array, start: Array) -> Descent:
    residual = drive - dot(start, gram)
    return Descent(start + jnp.zeros_like(residual), residual, jnp.zeros_like(residual[..., 0], jnp.int32))


def settle(
    first: Descent, row_of_gram: Callable[[Array], Array], places: Array, least_move: Array, max_steps: int, stride: int
) -> Descent:
    """Moves one code at a time, the largest move first. `places` numbers the codes, and a round has `stride` steps."""

    def is_unsettled(state: Descent) -> Array:
        return (state.moves().max() > least_move) & (state.steps < max_steps)

    def move_one(_: Array, state: Descent) -> Descent:
        (codes, residual, steps), moves, active = state, state.moves(), is_unsettled(state)
        winner = jnp.where(moves == moves.max(), places, len(places) - 1).min()
        changes = jnp.maximum(jnp.where(codes > 0, OVERSHOOT * residual, residual), -codes)
        changes = jnp.where(places == jnp.where(active, winner, -1), changes, 0)
        return Descent(
            codes + changes, residual - changes.sum() * row_of_gram(winner), steps + active.astype(jnp.int32)
        )

    return lax.while_loop(is_unsettled, lambda state: lax.fori_loop(0, stride, move_one, state), first)


def descend_coordinates(
    gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int
) -> tuple[Array, Array]:
    """The asynchronous fixed point s ← relu(s + drive − gram s), for unit features."""
    first, places = start_descent(gram, drive, start), jnp.arange(len(gram), dtype=jnp.int32)
    last = settle(first, lambda k: gram[k], places, least_move, max_steps, _STEPS_PER_ROUND)
    return last.codes, last.steps
