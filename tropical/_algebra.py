"""What follows from the sum and the product: identity, powers, the min-plus dual, residuation and orbits."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._arrays import promote
from tropical._inputs import ArrayLike, as_count, as_square, as_weights, check_batches, check_implementation
from tropical._operation import Implementation
from tropical._product import as_factors, matmul, matvec


@jax.jit(static_argnums=(0, 1))
def _identity(n: int, dtype: Any) -> Array:
    return jnp.where(jnp.eye(n, dtype=bool), jnp.zeros((), dtype), -jnp.inf)


def identity(n: int, dtype: Any = float) -> Float[Array, "n n"]:
    """The unit of `matmul`: 0 on the diagonal and −∞ elsewhere.

    >>> tropical.identity(2).tolist()
    [[0.0, -inf], [-inf, 0.0]]
    """
    if not jnp.issubdtype(dtype, jnp.floating):
        raise TypeError(f"dtype must be a float type, to hold −∞; got {dtype}.")
    return _identity(as_count(n, "n"), dtype)


@jax.jit
def _add(a: Array, b: Array) -> Array:
    a, b = jnp.broadcast_arrays(*promote(a, b))
    winner = jnp.where((a >= b) | jnp.isnan(a), a, b)
    return jnp.where(jnp.isfinite(winner), winner, lax.stop_gradient(winner))


def add(a: ArrayLike, b: ArrayLike) -> Float[Array, "..."]:
    """The max-plus sum a ⊕ b, the elementwise maximum. At a tie the derivative follows `a`.

    >>> tropical.add([1, 5], [2, -inf]).tolist()
    [2.0, 5.0]
    """
    a, b = as_weights(a, "a"), as_weights(b, "b")
    check_batches(a=a.shape, b=b.shape)
    return _add(a, b)


@jax.jit(static_argnums=(1, 2))
def _power(a: Array, k: int, implementation: Implementation) -> Array:
    if k == 0:
        return jnp.broadcast_to(identity(a.shape[-1], a.dtype), a.shape)
    result = a
    for bit in f"{k:b}"[1:]:
        result = matmul(result, result, implementation=implementation)
        if bit == "1":
            result = matmul(result, a, implementation=implementation)
    return result


def power(a: ArrayLike, k: int, *, implementation: Implementation = "auto") -> Float[Array, "*batch n n"]:
    """The heaviest walks of exactly k steps, by squaring, in O(n³ log k). `k` is static.

    >>> tropical.power([[-inf, 1], [2, -inf]], 3).tolist()
    [[-inf, 4.0], [5.0, -inf]]
    """
    check_implementation(implementation)
    return _power(as_square(a), as_count(k, "k"), implementation)


@jax.jit(static_argnums=2)
def _minplus_matmul(a: Array, b: Array, implementation: Implementation) -> Array:
    return -matmul(-a, -b, implementation=implementation)


def minplus_matmul(
    a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch m n"]:
    """`c[i, j] = min_k a[i, k] + b[k, j]`. Here +∞ is no arc, and absorbs −∞.

    >>> tropical.minplus_matmul([[1, inf]], [[2], [-inf]]).tolist()
    [[3.0]]
    """
    check_implementation(implementation)
    return _minplus_matmul(*as_factors(a, b), implementation)


@jax.jit(static_argnums=2)
def _residuate(a: Array, b: Array, implementation: Implementation) -> Array:
    rows = -b if a.ndim == 2 and b.ndim > 1 else -b[..., None, :]  # one matrix and many vectors are one product
    products = matmul(rows, a, implementation=implementation)
    return -products if rows.ndim == b.ndim else -products[..., 0, :]


def residuate(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch n"]:
    """The greatest x with a ⊗ x ≤ b, for (..., m, n) and (..., m): `x[j] = min_i b[i] − a[i, j]`.

    It is +∞ where nothing constrains x. If a ⊗ x = b has a solution, this is the greatest.

    >>> tropical.residuate([[1, 2], [3, -inf]], [10, 5]).tolist()
    [2.0, 8.0]
    """
    a, b = as_weights(a, "a", "m, n"), as_weights(b, "b", "m")
    if a.shape[-2] != b.shape[-1]:
        raise ValueError(f"Expected shapes (..., m, n) and (..., m), got {a.shape} and {b.shape}.")
    check_batches(a=a.shape[:-2], b=b.shape[:-1])
    check_implementation(implementation)
    return _residuate(a, b, implementation)


@jax.jit(static_argnums=(3, 4))
def _orbit(a: Array, start: Array, inputs: Array | None, steps: int, implementation: Implementation) -> Array:
    def advance(x: Array, given: Array | None) -> tuple[Array, Array]:
        x = matvec(a, x, implementation=implementation)
        x = x if given is None else add(x, given)
        return x, x

    batch = jnp.broadcast_shapes(a.shape[:-2], start.shape[:-1], () if inputs is None else inputs.shape[:-2])
    start = promote(start, a, a if inputs is None else inputs)[0]
    start = jnp.broadcast_to(start, (*batch, a.shape[-1]))
    _, later = lax.scan(advance, start, None if inputs is None else jnp.moveaxis(inputs, -2, 0), length=steps)
    return jnp.moveaxis(jnp.concatenate([start[None], later]), 0, -2)


def orbit(
    a: ArrayLike,
    start: ArrayLike,
    steps: int,
    *,
    inputs: ArrayLike = None,
    b: ArrayLike = None,
    implementation: Implementation = "auto",
) -> Float[Array, "*batch states n"]:
    """The states x(0) = start to x(steps) of `x(k + 1) = a ⊗ x(k) ⊕ b ⊗ inputs[k]`, one to a row.

    `inputs` is (..., steps, p) and `b` is (..., n, p). Without `b`, the inputs enter directly, and p = n.

    >>> tropical.orbit([[2]], [0], 3, inputs=[[0], [10], [0]]).tolist()
    [[0.0], [2.0], [10.0], [12.0]]
    """
    check_implementation(implementation)
    a, start, steps = as_square(a), as_weights(start, "start", "n"), as_count(steps, "steps")
    n = a.shape[-1]
    if start.shape[-1] != n:
        raise ValueError(f"start must have shape (..., {n}), got {start.shape}.")
    if inputs is None and b is not None:
        raise ValueError("b needs inputs, of shape (..., steps, p).")
    if inputs is not None:
        inputs = as_weights(inputs, "inputs", "steps, p")
        if b is not None:
            b = as_weights(b, "b", "n, p")
            if b.shape[-2:] != (n, inputs.shape[-1]):
                raise ValueError(f"b must have shape (..., {n}, {inputs.shape[-1]}), got {b.shape}.")
            inputs = matmul(inputs, b.swapaxes(-1, -2), implementation=implementation)
        if inputs.shape[-2:] != (steps, n):
            raise ValueError(f"inputs must have {steps} rows and, without b, {n} columns; got {inputs.shape}.")
    check_batches(a=a.shape[:-2], start=start.shape[:-1], inputs=() if inputs is None else inputs.shape[:-2])
    return _orbit(a, start, inputs, steps, implementation)
