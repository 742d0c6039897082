"""Orbits of max-plus linear systems, whose states are times that may grow far beyond their steps."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._algebra.products import matmul, matvec
from tropical._algebra.semiring import add
from tropical._graphs.graph import Graph, as_system, batch_shape, with_weights
from tropical._graphs.steps import step_in_pairs
from tropical.internal import (
    FAR,
    ArrayLike,
    Implementation,
    Numbers,
    Operand,
    anywhere,
    as_count,
    as_operand,
    as_terms,
    best_of_rows,
    can_undo_rounding,
    check_batches,
    check_implementation,
    check_square,
    in_float64,
    is_big_m,
    promote,
    refuse,
)
from tropical.internal.wide import Wide, plus, widen

# States are summed in plain floats while a step spans this many of their last places, and so errs by under 0.05%.
_FEWEST_ULPS_IN_A_STEP = 1024
_SPOILED_STEP = 1 / 16  # the share of a step that rounding may take
_EPS = float(np.finfo(np.float32).eps)


def _later(x: Wide, y: Wide) -> Wide:
    wins = (y.high > x.high) | ((y.high == x.high) & (y.low > x.low))
    return Wide(jnp.where(wins, y.high, x.high), jnp.where(wins, y.low, x.low))


def _step_in_pairs(a: Array | Graph, x: Wide) -> Wide:
    if isinstance(a, Graph):
        return step_in_pairs(a, *x)
    columns = jnp.moveaxis(a.reshape((1,) * (x.high.ndim + 1 - a.ndim) + a.shape), -1, 0)
    entries = jax.tree.map(lambda part: jnp.moveaxis(part, -1, 0)[..., None], x)

    def include(latest: Wide, term: tuple[Wide, Array]) -> tuple[Wide, None]:
        return _later(latest, plus(*term)), None  # NaN is never later

    return lax.scan(include, widen(jnp.full_like(x.high, -jnp.inf)), (entries, columns))[0]


def _states_without_drift(a: Array | Graph, start: Array, inputs: Array | None, steps: int) -> Array:
    """Carries each state as a pair of floats, so that steps below its last digit still add up."""

    def advance(x: Wide, given: Array | None) -> tuple[Wide, Array]:
        x = _step_in_pairs(a, x)
        x = x if given is None else _later(x, widen(jnp.broadcast_to(given, start.shape)))
        return x, x.high

    return lax.scan(advance, widen(start), inputs, length=steps)[1]


def _longest_delays(a: Array | Graph) -> Array:
    """The largest weight in each row."""
    if isinstance(a, Graph):
        return matvec(a, np.zeros(a.n_nodes, np.float32))
    return a.max(-1, initial=-jnp.inf)


def _outgrows_its_steps(a: Array | Graph, last: Array) -> Array:
    eps = float(jnp.finfo(last.dtype).eps)
    step, ulp = jnp.broadcast_arrays(jnp.abs(_longest_delays(a)).astype(last.dtype), eps * jnp.abs(last))
    # Beside a big-M state such as −1e30, even a pair of floats would lose the step.
    return anywhere((step < _FEWEST_ULPS_IN_A_STEP * ulp) & (step > eps * ulp))


@jax.jit(static_argnums=(4, 5))
def _orbit(
    a: Array | Graph, start: Array, inputs: Array | None, b: Array | None, steps: int, implementation: Implementation
) -> Array:
    def advance(x: Array, given: Array | None) -> tuple[Array, Array]:
        x = matvec(a, x, implementation=implementation)
        x = x if given is None else add(x, given)
        return x, x

    if inputs is not None and b is not None:
        inputs = matmul(inputs, b.swapaxes(-1, -2), implementation=implementation)
    delays = _longest_delays(a)[..., None, :]
    start, delays, widened = promote(start, delays, delays if inputs is None else inputs)
    a = a if isinstance(a, Graph) else a.astype(start.dtype)
    # Adding zeros gives the state the batch axes of the other operands, with their sharding.
    for rows in (delays, widened):
        start = jnp.add(*jnp.broadcast_arrays(start, jnp.zeros_like(rows).sum(-2)))
    inputs = None if inputs is None else jnp.moveaxis(widened, -2, 0)
    last, later = lax.scan(advance, start, inputs, length=steps)

    if steps > 1:
        # Only the values are corrected. The derivative follows the winners of the plain recurrence.
        fixed, rough = lax.stop_gradient(((a, start, inputs), later))
        drifts = _outgrows_its_steps(fixed[0], lax.stop_gradient(last))
        exact = lax.cond(drifts, lambda: _states_without_drift(*fixed, steps), lambda: rough)
        later = jnp.where(jnp.isfinite(rough), exact + (later - rough), later)
    return jnp.moveaxis(jnp.concatenate([start[None], later]), 0, -2)


def _times(rows: np.ndarray) -> np.ndarray:
    """`rows` with NaN for infinities and big-M markers. A round number from 1e15 on is a marker on either side."""
    markers = is_big_m(rows, -np.inf) | ((rows >= 1e15) & is_big_m(rows, np.inf))
    return np.where(np.isfinite(rows) & ~markers, rows, np.nan)


def _coarse_times(operand: Operand, a: Operand) -> np.ndarray | None:
    """The size of each problem's latest time, where float32 may be too coarse there for the steps; elsewhere NaN."""
    if operand.given is None:
        return None
    step = 0.0 if a.given is None or a.given.size == 0 else abs(a.given.item(a.given.argmax()))
    limit = min(FAR, step / _EPS or FAR)
    size = np.abs(operand.weights)
    if not ((size >= limit) & (size < np.inf)).any():
        return None
    latest = np.abs(best_of_rows(_times(operand.by_problem(operand.unrounded)), -np.inf))
    return np.where(latest >= limit, latest, np.nan) if (latest >= limit).any() else None


def _loses_its_steps(states: np.ndarray, least_time: float) -> bool:
    """Whether rounding to float32 spoils most steps between the large times of any one orbit."""
    times = np.where(np.abs(states) >= least_time / 2, _times(states), np.nan)
    steps, rounded = (np.diff(x, axis=-2) for x in (times, times.astype(np.float32)))
    moves = np.abs(steps) > 0
    spoiled = (moves & (np.abs(rounded - steps) > _SPOILED_STEP * np.abs(steps))).sum((-2, -1))
    return bool(((spoiled > 0) & (2 * spoiled >= moves.sum((-2, -1)))).any())


def _nan_if_too_coarse(states: Array, a: Operand, latest: np.ndarray) -> Array:
    """A traced system cannot be run in float64, so its longest ordinary delay stands for its steps."""
    longest = jnp.where(jnp.abs(a.weights) < FAR, jnp.abs(a.weights), 0).max(tuple(range(-a.axes, 0)), initial=0)
    longest, ulp = jnp.broadcast_arrays(lax.stop_gradient(longest), np.spacing(latest.astype(np.float32)))
    spoiled = (longest * _SPOILED_STEP < ulp / 2) & (longest % ulp > 0)
    return states * jnp.broadcast_to(jnp.where(spoiled, jnp.nan, 1.0)[..., None, None], states.shape)


def _as_system(a: ArrayLike | Graph) -> tuple[Operand, tuple[int, ...]]:
    """The weights, and the shape of a state."""
    if isinstance(a, Graph):
        return as_system(a), (*batch_shape(a), a.n_nodes)
    matrix = as_operand(a, "a", "n, n")
    check_square(matrix.weights, "a")
    return matrix, matrix.weights.shape[:-1]


def _check_shapes(
    state: tuple[int, ...], start: Operand, inputs: Operand | None, b: Operand | None, steps: int
) -> None:
    n = state[-1]
    if start.weights.shape[-1] != n:
        raise ValueError(f"start must have shape (..., {n}), got {start.weights.shape}.")
    if inputs is None and b is not None:
        raise ValueError("b needs inputs, of shape (..., steps, p).")
    if inputs is not None:
        shape = inputs.weights.shape
        if b is not None and b.weights.shape[-2:] != (n, shape[-1]):
            raise ValueError(f"b must have shape (..., {n}, {shape[-1]}), got {b.weights.shape}.")
        if shape[-2] != steps or (b is None and shape[-1] != n):
            raise ValueError(f"inputs must have {steps} rows and, without b, {n} columns; got {shape}.")
    check_batches(a=state[:-1], **{x.name: x.weights.shape[: -x.axes] for x in (start, inputs, b) if x is not None})


def orbit(
    a: ArrayLike | Graph,
    start: ArrayLike,
    steps: int,
    *,
    inputs: ArrayLike | None = None,
    b: ArrayLike | None = None,
    implementation: Implementation = "auto",
) -> Float[Array, "*batch states n"]:
    """The states x(0) = start to x(steps) of `x(k + 1) = a ⊗ x(k) ⊕ b ⊗ inputs[k]`, one to a row.

    States keep advancing however far they outgrow their steps. Times in float64, such as timestamps, need
    `jax_enable_x64` if float32 is too coarse to show their steps.

    Args:
        a: Weights (..., n, n), with −∞ for no arc, or a `Graph` whose transit times are 1.
        start: x(0), of shape (..., n).
        steps: How many steps to take. It is static.
        inputs: (..., steps, p), if there are any.
        b: (..., n, p). Without it the inputs enter directly, and p = n.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.orbit([[2]], [0], 3, inputs=[[0], [10], [0]]).tolist()
        [[0.0], [2.0], [10.0], [12.0]]

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    check_implementation(implementation)
    (matrix, state), first, steps = _as_system(a), as_operand(start, "start", "n"), as_count(steps, "steps")
    drive = None if inputs is None else as_operand(inputs, "inputs", "steps, p")
    coupling = None if b is None else as_operand(b, "b", "n, p")
    _check_shapes(state, first, drive, coupling, steps)
    operands = [x for x in (matrix, first, drive, coupling) if x is not None]

    def run(weights: Numbers, start: Numbers, inputs: Numbers | None = None, b: Numbers | None = None) -> Array:
        return _orbit(
            with_weights(a, weights) if isinstance(a, Graph) else weights, start, inputs, b, steps, implementation
        )

    weights = as_terms(*operands)
    coarse = {x.name: latest for x in operands[1:] if (latest := _coarse_times(x, matrix)) is not None}
    if coarse and can_undo_rounding(*operands):
        exact = np.asarray(in_float64(run, *(x.unrounded for x in operands)))
        if _loses_its_steps(exact, min(np.nanmin(latest) for latest in coarse.values())):
            refuse(next(iter(coarse)), "is too coarse at these times to show the steps between them")
        return jnp.asarray(exact.astype(np.float32))
    states = run(*weights)
    for latest in coarse.values():
        states = _nan_if_too_coarse(states, matrix, latest)
    return states
