"""Products of matrices and vectors, as users call them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float, Int

from tropical._algebra.product import multiply
from tropical._graphs.graph import Graph, as_system, batch_shape
from tropical._graphs.steps import step
from tropical.internal import (
    ArrayLike,
    Implementation,
    Operand,
    as_operand,
    as_real,
    as_terms,
    can_undo_rounding,
    check_batches,
    check_implementation,
    in_half_like,
    is_suspect,
    without_rounding,
)


class Product(NamedTuple):
    """A product and, for each entry, the first inner index that attains it: −1 where the entry is −∞ or NaN."""

    values: Float[Array, "*batch m n"]
    indices: Int[Array, "*batch m n"]


def as_factors(a: ArrayLike, b: ArrayLike, no_arc: float = -jnp.inf) -> tuple[Operand, Operand]:
    if not isinstance(b, Array):
        b = as_real(b, "b")
    if b.ndim < 2:
        hint = " For a vector, use matvec." if b.ndim == 1 else ""
        raise ValueError(f"Expected shapes (..., m, k) and (..., k, n), got {np.shape(a)} and {b.shape}.{hint}")
    factors = as_operand(a, "a", "m, k", (no_arc,)), as_operand(b, "b", "k, n", (no_arc,))
    left, right = factors[0].weights.shape, factors[1].weights.shape
    if left[-1] != right[-2]:
        raise ValueError(f"Expected shapes (..., m, k) and (..., k, n), got {left} and {right}.")
    if left[:-2] != right[:-2]:
        check_batches(a=left[:-2], b=right[:-2])
    return factors


def matmul(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch m n"]:
    """The max-plus product of (..., m, k) and (..., k, n): `c[i, j] = max_k a[i, k] + b[k, j]`, in O(mkn).

    −∞ absorbs +∞, and NaN spreads over its row or column. The derivative follows the first winning k.

    Args:
        a: The left factor, (..., m, k).
        b: The right factor, (..., k, n).
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.matmul([[0, 1], [-inf, 2]], [[3, 0], [1, 5]]).tolist()
        [[3.0, 6.0], [3.0, 7.0]]
    """
    check_implementation(implementation)
    return in_half_like(multiply(*as_terms(*as_factors(a, b)), False, implementation)[0], a, b)


def matmul_with_argmax(a: ArrayLike, b: ArrayLike, *, implementation: Implementation = "auto") -> Product:
    """`matmul`, with the first k that attains each entry: `indices[i, j] = argmax_k a[i, k] + b[k, j]`.

    Args:
        a: The left factor, (..., m, k).
        b: The right factor, (..., k, n).
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.matmul_with_argmax([[0, 1], [-inf, 2]], [[3, 0], [1, 5]]).indices.tolist()
        [[0, 1], [1, 1]]
    """
    check_implementation(implementation)
    factors = as_factors(a, b)
    terms = as_terms(*factors)
    if any(x.given is not None and is_suspect(x, -jnp.inf) for x in factors) and can_undo_rounding(*factors):
        # The winners depend on differences that the values do not show.
        return Product(*without_rounding(lambda a, b: multiply(a, b, True, implementation), *factors))
    return in_half_like(Product(*multiply(*terms, True, implementation)), a, b)


def matvec(a: ArrayLike | Graph, x: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch m"]:
    """The product of (..., m, n) and a vector (..., n): `y[i] = max_j a[i, j] + x[j]`.

    Args:
        a: The matrix, (..., m, n), or a `Graph` whose transit times are 1.
        x: The vector, (..., n).
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.matvec([[0, 1], [-inf, 2]], [3, 1]).tolist()
        [3.0, 3.0]
    """
    check_implementation(implementation)
    if isinstance(a, Graph):
        _, x = as_terms(as_system(a), as_operand(x, "x", "n"))
        if x.shape[-1] != a.n_nodes:
            raise ValueError(f"x must have shape (..., {a.n_nodes}), with an entry for each node; got {x.shape}.")
        check_batches(a=batch_shape(a), x=x.shape[:-1])
        return step(a, x)
    operands = as_operand(a, "a", "m, n"), as_operand(x, "x", "n")
    left, right = operands[0].weights.shape, operands[1].weights.shape
    if left[-1] != right[-1]:
        raise ValueError(f"Expected shapes (..., m, n) and (..., n), got {left} and {right}.")
    check_batches(a=left[:-2], x=right[:-1])
    return in_half_like(_matvec(*as_terms(*operands), implementation), a, x)


@jax.jit(static_argnums=2)
def _matvec(a: Array, x: Array, implementation: Implementation) -> Array:
    if a.ndim == 2 and x.ndim > 1:  # one matrix and many vectors are one product
        return matmul(x, a.T, implementation=implementation)
    return matmul(a, x[..., None], implementation=implementation)[..., 0]
