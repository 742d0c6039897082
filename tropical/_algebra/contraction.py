"""Einstein sums in a tropical semiring, as a series of matrix products."""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import opt_einsum
from jax import Array
from jaxtyping import Float

from tropical._algebra.product.definition import times
from tropical._algebra.products import matmul
from tropical._algebra.soft import soft_product, with_temperature
from tropical.internal import (
    ArrayLike,
    Implementation,
    as_operand,
    as_terms,
    check_choice,
    check_implementation,
    in_half_like,
    negated,
    promote,
)

Semiring = Literal["max-plus", "min-plus"]
_Multiply = Callable[[Array, Array], Array]
_Steps = tuple[tuple[tuple[int, ...], str], ...]  # the places of each step's operands, and its subscripts


class _Term(NamedTuple):
    values: Array
    axes: str

    def size(self, axis: str) -> int:
        return self.values.shape[self.axes.index(axis)] if axis in self.axes else 1

    def grouped(self, *groups: list[str]) -> Array:
        """With one axis for each group of axes. An axis that it lacks has length 1."""
        order = [self.axes.index(axis) for group in groups for axis in group if axis in self.axes]
        return self.values.transpose(order).reshape([math.prod(map(self.size, group)) for group in groups])


def _on_diagonals(term: _Term) -> _Term:
    for axis in term.axes:
        if (first := term.axes.find(axis)) < (last := term.axes.rfind(axis)):
            others = term.axes[:first] + term.axes[first + 1 : last] + term.axes[last + 1 :]
            return _on_diagonals(_Term(jnp.diagonal(term.values, 0, first, last), others + axis))
    return term


def _without_stretched_axes(term: _Term, other: _Term) -> _Term:
    stretched = [axis for axis in term.axes if term.size(axis) == 1 != other.size(axis)]
    kept = "".join(axis for axis in term.axes if axis not in stretched)
    return _Term(term.values.reshape(list(map(term.size, kept))), kept)


def _reduced(term: _Term, wanted: str, multiply: _Multiply) -> _Term:
    """Summed over the axes that are not wanted."""
    kept, summed = ([axis for axis in term.axes if (axis in wanted) == keep] for keep in (True, False))
    if not summed:
        return term
    rows = term.grouped(kept, summed)
    sums = multiply(rows, jnp.zeros((rows.shape[1], 1), rows.dtype))
    return _Term(sums.reshape(list(map(term.size, kept))), "".join(kept))


def _contracted(x: _Term, y: _Term, wanted: str, multiply: _Multiply) -> _Term:
    x, y = _without_stretched_axes(x, y), _without_stretched_axes(y, x)
    x, y = _reduced(x, wanted + y.axes, multiply), _reduced(y, wanted + x.axes, multiply)
    batch = [axis for axis in wanted if axis in x.axes and axis in y.axes]
    rows, columns = ([axis for axis in wanted if axis in own.axes and axis not in batch] for own in (x, y))
    inner = [axis for axis in x.axes if axis not in wanted]
    left, right = x.grouped(*map(list, batch), rows, inner), y.grouped(*map(list, batch), inner, columns)
    values = multiply(left, right) if inner else times(left, right)
    sizes = [*map(x.size, batch + rows), *map(y.size, columns)]
    return _Term(values.reshape(sizes), "".join(batch + rows + columns))


@functools.lru_cache(1024)
def _plan(subscripts: str, *shapes: tuple[int, ...]) -> _Steps:
    try:
        _, plan = opt_einsum.contract_path(subscripts, *shapes, shapes=True, optimize="auto")
    except (ValueError, IndexError) as error:
        raise ValueError(f"{subscripts!r} does not fit operands of the shapes {list(shapes)}: {error}") from None
    return tuple((tuple(places), step) for places, _, step, *_ in plan.contraction_list)


@jax.jit(static_argnums=(2, 3, 4))
def _einsum(
    operands: list[Array], temperature: Array | None, steps: _Steps, minimum: bool, implementation: Implementation
) -> Array:
    def multiply(a: Array, b: Array) -> Array:
        if temperature is None:
            return matmul(a, b, implementation=implementation)
        return soft_product(a, b, temperature, implementation)

    waiting = [-x if minimum else x for x in promote(*operands)]
    for places, subscripts in steps:
        inputs, _, wanted = subscripts.partition("->")
        term, *others = (
            _on_diagonals(_Term(waiting.pop(place), axes))
            for place, axes in zip(places, inputs.split(","), strict=True)
        )
        while others:
            other = others.pop()
            needed = dict.fromkeys(wanted + "".join(later.axes for later in others))
            term = _contracted(term, other, "".join(needed), multiply)
        waiting.append(_reduced(term, wanted, multiply).grouped(*map(list, wanted)))
    return negated(waiting[0]) if minimum else waiting[0]


def einsum(
    subscripts: str,
    *operands: ArrayLike,
    semiring: Semiring = "max-plus",
    temperature: ArrayLike | None = None,
    implementation: Implementation = "auto",
) -> Float[Array, "..."]:
    """`numpy.einsum` with + in place of products, and a maximum, a minimum or a soft form of one in place of sums.

    It contracts two operands at a time, in the order that opt_einsum finds, and follows the rules of `matmul`.

    Args:
        subscripts: As for NumPy, with `...`, repeated letters and an implicit result. It is static.
        operands: One array for each term. An axis of length 1 broadcasts.
        semiring: "max-plus", in which −∞ is no arc, or "min-plus", in which +∞ is.
        temperature: With a T above 0, a maximum becomes `T log Σ exp(x / T)`, and a minimum `−T log Σ exp(−x / T)`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.einsum("i,ij,j->", [0, 1], [[5, 2], [3, 9]], [1, 0]).tolist()
        10.0
    """
    check_implementation(implementation)
    check_choice(semiring, "semiring", get_args(Semiring))
    if not isinstance(subscripts, str):
        raise TypeError(f"subscripts must be a string such as 'ij,jk->ik', got {type(subscripts).__name__}.")
    no_arc = -jnp.inf if semiring == "max-plus" else jnp.inf
    checked = [as_operand(x, f"operand {place}", no_arc=(no_arc,)) for place, x in enumerate(operands)]
    steps = _plan(subscripts, *(x.weights.shape for x in checked))
    if temperature is None:
        terms = as_terms(*checked, no_arc=no_arc)
    else:
        *terms, temperature = with_temperature(checked, temperature, no_arc)
    return in_half_like(_einsum(terms, temperature, steps, no_arc > 0, implementation), *operands)
