"""Finds the host input whose answer would be destroyed by rounding it to float32.

Outside its 64-bit mode JAX rounds float64 input. That is harmless unless the answer is made of what the rounding
removes: the differences between numbers far from zero, such as timestamps, or numbers too small for float32.
Cheap screens let ordinary input through. Only suspects are solved in both precisions, and the answers compared.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn

import jax
import numpy as np

Numbers = jax.Array | np.ndarray

FAR = 2.0**21  # from here on, neighbouring float32 numbers are at least 1/4 apart
_LEAST_OFFSET = 2.0**10  # below it, float32 keeps differences to 1e-4
_SPOILING_SHARE = 1 / 64  # an error above this share of a number spoils it
_EPS, _TINY = float(np.finfo(np.float32).eps), float(np.finfo(np.float32).tiny)
_FLOAT64_NOISE = 2.0**-46  # relative differences like that of 0.1 + 0.2 and 0.3


class Operand(NamedTuple):
    """An argument after its conversion to floats.

    Attributes:
        axes: How many trailing axes make up one problem of a batch.
        given: The host numbers that `weights` are the float32 form of. None if no precision was given up.
        underflows: Whether some of those were too small for float32.
    """

    name: str
    weights: Numbers
    axes: int
    given: np.ndarray | None = None
    underflows: bool = False

    @property
    def unrounded(self) -> np.ndarray:
        return np.asarray(self.weights if self.given is None else self.given, np.float64)

    def by_problem(self, x: np.ndarray) -> np.ndarray:
        """`x`, which has this operand's shape, with each problem flattened into the last axis."""
        batch = x.ndim - self.axes
        return x.reshape(*x.shape[:batch], math.prod(x.shape[batch:]))


def is_traced(*trees: object) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(trees))


def in_float64[Result](function: Callable[..., Result], *arrays: np.ndarray) -> Result:
    """Calls `function` in 64-bit mode, and at once even if the caller is being traced."""
    with jax.ensure_compile_time_eval(), jax.enable_x64(True):
        return function(*arrays)


def refuse(name: str, loss: str) -> NoReturn:
    raise ValueError(
        f"{name} would be rounded to float32, which {loss}. "
        "Use JAX's 64-bit mode, with jax.config.update('jax_enable_x64', True), or shift or rescale the values."
    )


def is_big_m(x: np.ndarray, no_arc: float) -> np.ndarray:
    """Which entries of each row are markers like −1e9 or 1e30, perhaps with a weight added, rather than data.

    A marker is large and round. On the side opposite to `no_arc`, it must also dwarf another entry of its row.
    """
    size = np.abs(x)
    smallest = np.where(size > 0, size, np.inf).min(-1, keepdims=True, initial=np.inf)
    marks = (size >= FAR) & (size < np.inf) & (((x > 0) == (no_arc > 0)) | (size * _SPOILING_SHARE > smallest))
    first_digit, exponent = 10 ** (np.log10(size[marks]) % 1), np.log2(size[marks])
    marks[marks] = (np.abs(first_digit / first_digit.round() - 1) < 1e-3) | (np.abs(exponent - exponent.round()) < 1e-3)
    return marks


def best_of_rows(x: np.ndarray, no_arc: float) -> np.ndarray:
    """The finite entry of each row that is farthest from `no_arc`. NaN if there is none."""
    with np.errstate(invalid="ignore"):
        return (np.fmax if no_arc < 0 else np.fmin).reduce(x + 0 * x, -1, initial=np.nan)


def _may_hold_a_far_problem(rows: np.ndarray, far: float) -> bool:
    """Not if each problem ends in an ordinary entry, which is quick to see, nor if no entry is far at all."""
    if np.abs(rows[..., -1]).max() < far:
        return False
    size = np.abs(rows)
    return bool(np.count_nonzero(size >= far) > np.count_nonzero(size == np.inf))


def _suspects(operand: Operand, no_arc: float, far: float) -> np.ndarray | bool:
    """The problems whose best weight is `far` from zero, or all of them if all weights are nearly one number."""
    x = np.asarray(operand.weights)
    if x.size == 0:
        return False
    top = x.item(x.argmax() if no_arc < 0 else x.argmin())
    if not abs(top) < far or (x.ndim > operand.axes and _may_hold_a_far_problem(operand.by_problem(x), far)):
        rows = operand.by_problem(x)
        plain_best = rows.max if no_arc < 0 else rows.min  # which is quicker, but cannot skip infinities and NaN
        tops = plain_best(-1) if math.isfinite(top) else best_of_rows(rows, no_arc)
        is_far = np.isfinite(tops) & (np.abs(tops) >= far)
        if is_far.any():
            return is_far
        top = float(best_of_rows(tops.ravel(), no_arc))
    # Any ordinary weight that is clearly worse than the best one shows that they are not all alike.
    low, high = (-far, top - 2 * _EPS * abs(top)) if no_arc < 0 else (top + 2 * _EPS * abs(top), far)
    if any(low < value < high for value in x.flat[:16].tolist()) or ((low < x) & (x < high)).any():
        return False
    return operand.given is not None and bool(((x != operand.given) & (np.abs(x) < far)).any())


def is_suspect(operand: Operand, no_arc: float, far: float = FAR) -> bool:
    """A cheap screen for weights whose differences rounding may blur."""
    return _suspects(operand, no_arc, far) is not False


def _blurred_spreads(rows: np.ndarray, no_arc: float) -> np.ndarray:
    """The spread of each row's leading weights where rounding spoils it, and +∞ elsewhere."""
    rows = np.where(np.isfinite(rows) & ~is_big_m(rows, no_arc), rows, np.nan)
    size, top = np.abs(rows), np.abs(best_of_rows(rows, no_arc))
    # Signs are left out, since weights of opposite signs cancel along a path.
    size[(size < top[:, None] * _SPOILING_SHARE) | (size * _SPOILING_SHARE > top[:, None])] = np.nan
    spread = np.fmax.reduce(size, 1) - np.fmin.reduce(size, 1)
    error = np.fmax.reduce(np.abs(size - size.astype(np.float32)), 1)
    # Nearer to zero, a few ordinary weights may be close by chance.
    is_evident = (top >= FAR) | (np.isfinite(size).sum(1) >= 4)
    return np.where(is_evident & (error > spread * _SPOILING_SHARE) & (spread > top * _FLOAT64_NOISE), spread, np.inf)


def _vanishing_sizes(operands: Sequence[Operand], no_arc: float) -> np.ndarray:
    """The size of each problem whose weights underflow with no larger ones to outweigh them, and +∞ elsewhere."""
    largest = np.zeros(())
    for operand in operands:
        rows = operand.by_problem(operand.unrounded)
        ordinary = np.where(np.abs(rows) < FAR, np.abs(rows), 0).max(-1, initial=0)
        largest = np.fmax(largest, np.fmax(ordinary, np.abs(best_of_rows(rows, no_arc))))
    return np.where((largest > 0) & (largest * _SPOILING_SHARE < _TINY), largest, np.inf)


def check_underflow(operands: Sequence[Operand], no_arc: float) -> None:
    """For results that are sums of the operands' weights."""
    for operand in operands:
        if operand.underflows and not is_traced(operands) and (_vanishing_sizes(operands, no_arc) < np.inf).any():
            refuse(operand.name, "turns its tiny values into 0")


def check_answer(operand: Operand, no_arc: float, answer: Callable[[np.ndarray], object]) -> None:
    """Refuses weights whose `answer` in float32 is not their `answer` in float64, because of their rounding.

    A `functools.partial` may hold further arguments as keywords, which broadcast against the batch. If those are
    traced the answers cannot be compared, and blurred weights are refused outright.
    """
    suspects = operand.given is not None and _suspects(operand, no_arc, FAR)
    if suspects is False and not operand.underflows:
        return
    rows = operand.by_problem(operand.unrounded)
    # The scale of what rounding takes from each problem. Smaller changes in its answer have other causes.
    scales = _vanishing_sizes([operand], no_arc) if operand.underflows else np.full(rows.shape[:-1], np.inf)
    suspects = np.broadcast_to(suspects, scales.shape)
    scales[suspects] = np.minimum(scales[suspects], _blurred_spreads(rows[suspects], no_arc))
    if (scales == np.inf).all():
        return
    options = getattr(answer, "keywords", {})
    batch = np.broadcast_shapes(scales.shape, *map(np.shape, options.values()))
    if is_traced(options) or _answers_differ(operand, answer, np.broadcast_to(scales, batch)):
        refuse(operand.name, "loses the small values or differences that the answer is made of")


def _answers_differ(operand: Operand, answer: Callable[[np.ndarray], object], scales: np.ndarray) -> bool:
    with jax.ensure_compile_time_eval():
        rounded = jax.tree.leaves(answer(np.asarray(operand.weights)))
    exact = jax.tree.leaves(in_float64(answer, operand.unrounded))
    for found, right in zip(map(np.asarray, rounded), map(np.asarray, exact), strict=True):
        scale = scales.reshape(scales.shape + (1,) * (right.ndim - scales.ndim))
        with np.errstate(invalid="ignore"):
            allowed = _SPOILING_SHARE * np.maximum(np.abs(np.nan_to_num(right, posinf=0, neginf=0)), scale)
            differs = np.abs(found - right) > allowed if right.dtype.kind == "f" else found != right
        if (differs & (scale < np.inf)).any():
            return True
    return False


def without_rounding[Result](function: Callable[..., Result], *operands: Operand) -> Result:
    """`function` of the operands as they were given, with only its result rounded to float32."""

    def rounded(*arrays: np.ndarray) -> Result:
        return jax.tree.map(lambda x: x.astype(np.float32) if x.dtype == np.float64 else x, function(*arrays))

    return in_float64(rounded, *(operand.unrounded for operand in operands))


def can_undo_rounding(*operands: Operand) -> bool:
    """Whether `without_rounding` is possible, and has more digits to work with."""
    return any(x.given is not None for x in operands) and not any(
        isinstance(x.weights, jax.core.Tracer) for x in operands
    )


def keeping_differences[Result](
    function: Callable[..., Result], *operands: Operand, screened: Sequence[Operand] = ()
) -> Result:
    """`function` of the operands' weights, for an answer in which an offset that they share cancels.

    float32 can hold such an answer though it cannot hold the operands, so those far from zero are not rounded first.
    If such an offset must show in certain operands, only those need be `screened`.
    """
    sides = itertools.product(screened or operands, (-np.inf, np.inf))
    if can_undo_rounding(*operands) and any(is_suspect(x, side, _LEAST_OFFSET) for x, side in sides):
        return without_rounding(function, *operands)
    return function(*(x.weights for x in operands))
