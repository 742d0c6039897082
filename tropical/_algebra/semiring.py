"""The rest of the semiring of matrices: the identity, the sum, powers and the min-plus product."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import DTypeLike
from jaxtyping import Float

from tropical._algebra.products import as_factors, matmul
from tropical.internal import (
    ArrayLike,
    Implementation,
    as_count,
    as_operand,
    as_terms,
    check_batches,
    check_implementation,
    check_square,
    in_half_like,
    promote,
)


@jax.jit(static_argnums=(0, 1))
def _identity(n: int, dtype: DTypeLike) -> Array:
    return jnp.where(jnp.eye(n, dtype=bool), jnp.zeros((), dtype), -jnp.inf)


def identity(n: int, dtype: DTypeLike = float) -> Float[Array, "n n"]:
    """The unit of `matmul`: 0 on the diagonal and −∞ elsewhere.

    Args:
        n: The number of nodes.
        dtype: A float type.

    Example:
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
    """The max-plus sum a ⊕ b: `c = max(a, b)`, elementwise. At a tie the derivative follows `a`.

    Args:
        a: Any array.
        b: An array that broadcasts against it.

    Example:
        >>> tropical.add([1, 5], [2, -inf]).tolist()
        [2.0, 5.0]
    """
    x, y = as_terms(as_operand(a, "a"), as_operand(b, "b"))
    check_batches(a=x.shape, b=y.shape)
    return in_half_like(_add(x, y), a, b)


@jax.jit(static_argnums=(1, 2))
def _power(a: Array, k: int, implementation: Implementation) -> Array:
    if k == 0:
        return jnp.broadcast_to(identity(a.shape[-1], a.dtype), a.shape)
    result = a
    for bit in f"{k:b}"[1:]:  # the binary digits of k, after the leading 1
        result = matmul(result, result, implementation=implementation)
        if bit == "1":
            result = matmul(result, a, implementation=implementation)
    return result


def power(a: ArrayLike, k: int, *, implementation: Implementation = "auto") -> Float[Array, "*batch n n"]:
    """aᵏ = a ⊗ … ⊗ a: the heaviest walks of exactly k steps, by squaring, in O(n³ log k).

    Args:
        a: Weights (..., n, n), with −∞ for no arc.
        k: The exponent, at least 0. It is static.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.power([[-inf, 1], [2, -inf]], 3).tolist()
        [[-inf, 4.0], [5.0, -inf]]
    """
    check_implementation(implementation)
    (a,) = as_terms(as_operand(a, "a", "n, n"))
    check_square(a, "a")
    return _power(a, as_count(k, "k"), implementation)


@jax.jit(static_argnums=2)
def _minplus_matmul(a: Array, b: Array, implementation: Implementation) -> Array:
    return -matmul(-a, -b, implementation=implementation)


def minplus_matmul(
    a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch m n"]:
    """`c[i, j] = min_k a[i, k] + b[k, j]`. Here +∞ is no arc, and absorbs −∞.

    Args:
        a: The left factor, (..., m, k).
        b: The right factor, (..., k, n).
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.minplus_matmul([[1, inf]], [[2], [-inf]]).tolist()
        [[3.0]]
    """
    check_implementation(implementation)
    terms = as_terms(*as_factors(a, b, jnp.inf), no_arc=jnp.inf)
    return in_half_like(_minplus_matmul(*terms, implementation), a, b)
