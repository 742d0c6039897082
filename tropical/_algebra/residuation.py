"""Residuation: the greatest solution of a ⊗ x ≤ b, or of x ⊗ a ≤ b."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tropical._algebra.products import matmul
from tropical.internal import (
    ArrayLike,
    Implementation,
    Operand,
    as_operand,
    check_batches,
    check_implementation,
    check_underflow,
    keeping_differences,
)


@jax.jit(static_argnums=2)
def _residuate(a: Array, b: Array, implementation: Implementation) -> Array:
    rows = -b if a.ndim == 2 and b.ndim > 1 else -b[..., None, :]  # one matrix and many vectors are one product
    products = matmul(rows, a, implementation=implementation)
    return -products if rows.ndim == b.ndim else -products[..., 0, :]


@jax.jit(static_argnums=2)
def _left_divide(a: Array, b: Array, implementation: Implementation) -> Array:
    return -matmul(a.mT, -b, implementation=implementation)


@jax.jit(static_argnums=2)
def _right_divide(a: Array, b: Array, implementation: Implementation) -> Array:
    return -matmul(-b, a.mT, implementation=implementation)


def _as_matrices(a: ArrayLike, b: ArrayLike, axes_of_a: str, axes_of_b: str, shared: int) -> tuple[Operand, Operand]:
    matrix, bound = as_operand(a, "a", axes_of_a), as_operand(b, "b", axes_of_b, no_arc=(-jnp.inf, jnp.inf))
    a, b = matrix.weights, bound.weights
    if a.shape[shared] != b.shape[shared]:
        raise ValueError(f"Expected a of (..., {axes_of_a}) and b of (..., {axes_of_b}), got {a.shape} and {b.shape}.")
    check_batches(a=a.shape[:-2], b=b.shape[:-2])
    return matrix, bound


def _divide(divide: Callable[..., Array], matrix: Operand, bound: Operand, implementation: Implementation) -> Array:
    check_implementation(implementation)
    check_underflow([matrix, bound], -jnp.inf)
    return keeping_differences(lambda a, b: divide(a, b, implementation), matrix, bound, screened=[bound])


def residuate(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch n"]:
    """The greatest x with a ⊗ x ≤ b, for (..., m, n) and (..., m): `x[j] = min_i b[i] − a[i, j]`.

    It is +∞ where nothing constrains x. If a ⊗ x = b has a solution, this is the greatest.

    Args:
        a: The matrix, (..., m, n).
        b: The bound, (..., m). +∞ is no bound.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.residuate([[1, 2], [3, -inf]], [10, 5]).tolist()
        [2.0, 8.0]

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    matrix, bound = as_operand(a, "a", "m, n"), as_operand(b, "b", "m", no_arc=(-jnp.inf, jnp.inf))
    a, b = matrix.weights, bound.weights
    if a.shape[-2] != b.shape[-1]:
        raise ValueError(f"Expected shapes (..., m, n) and (..., m), got {a.shape} and {b.shape}.")
    check_batches(a=a.shape[:-2], b=b.shape[:-1])
    return _divide(_residuate, matrix, bound, implementation)


def left_divide(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch n p"]:
    """a \\ b, the greatest matrix x with a ⊗ x ≤ b: `x[j, k] = min_i b[i, k] − a[i, j]`. For a vector, see `residuate`.

    Args:
        a: The divisor, (..., m, n).
        b: The bound, (..., m, p). +∞ is no bound.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.left_divide([[1, 2], [3, -inf]], [[10, 4], [5, 9]]).tolist()
        [[2.0, 3.0], [8.0, 2.0]]

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    return _divide(_left_divide, *_as_matrices(a, b, "m, n", "m, p", -2), implementation)


def right_divide(b: ArrayLike, a: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch p m"]:
    """b / a, the greatest matrix x with x ⊗ a ≤ b: `x[k, i] = min_j b[k, j] − a[i, j]`.

    Args:
        b: The bound, (..., p, n). +∞ is no bound.
        a: The divisor, (..., m, n).
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.right_divide([[10, 5]], [[1, 3], [2, -inf]]).tolist()
        [[2.0, 8.0]]

    References:
        F. Baccelli, G. Cohen, G. Olsder and J.-P. Quadrat, "Synchronization and Linearity" (1992).
    """
    return _divide(_right_divide, *_as_matrices(a, b, "m, n", "p, n", -1), implementation)
