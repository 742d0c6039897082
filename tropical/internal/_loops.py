"""A loop on the device that runs until its state settles."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax


class _Loop[State](NamedTuple):
    rounds: Array
    state: State
    unfinished: Array


def repeat[State](
    step: Callable[[Array, State], tuple[State, Array]], state: State, unfinished: Array, most_rounds: int = 2**31 - 1
) -> State:
    """Runs `state, unfinished = step(rounds_so_far, state)` while `unfinished` holds, up to `most_rounds` times."""
    last = lax.while_loop(
        lambda loop: loop.unfinished & (loop.rounds < most_rounds),
        lambda loop: _Loop(loop.rounds + 1, *step(loop.rounds, loop.state)),
        _Loop(jnp.int32(0), state, unfinished),
    )
    return last.state
