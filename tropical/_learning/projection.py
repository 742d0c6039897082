"""Applies the components of max-plus PCA, or a stack of them, to samples."""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tropical._algebra.products import matmul
from tropical._learning.pca import Components
from tropical.internal import (
    ArrayLike,
    Implementation,
    Operand,
    as_operand,
    batched,
    check_batches,
    check_implementation,
    check_underflow,
)


def _as_stack(components: Components | Sequence[Components]) -> tuple[Components, ...]:
    stack = tuple(components) if type(components) in (tuple, list) else (components,)
    levels = tuple(level for level in stack if isinstance(level, Components))
    if not levels or len(levels) < len(stack):
        raise TypeError(f"components must be the result of pca or learn_pooling, got {type(components).__name__}.")
    for below, above in itertools.pairwise(level.vectors.shape for level in levels):
        if above[-1] != below[-2]:
            raise ValueError(f"A level of {below[-2]} components cannot feed one that takes {above[-1]} variables.")
    return levels


@jax.jit(static_argnums=1)
def _merge_levels(stack: tuple[Components, ...], implementation: Implementation) -> Components:
    def below(indices: Array, of_level: Array) -> Array:
        indices = jnp.broadcast_to(indices, jnp.broadcast_shapes(indices.shape, (*of_level.shape[:-1], 1)))
        return jnp.where(indices < 0, -1, jnp.take_along_axis(of_level, indices, -1))

    merged = stack[-1]
    for level in stack[-2::-1]:
        merged = merged._replace(
            vectors=matmul(merged.vectors, level.vectors, implementation=implementation),
            heads=below(merged.heads, level.heads),
            dominants=below(merged.dominants, level.dominants),
        )
    return merged


def merge_levels(stack: Components | Sequence[Components], *, implementation: Implementation = "auto") -> Components:
    """One level that pools as a whole stack does: the top level, with its vectors and indices on the first's variables.

    Args:
        stack: From `learn_pooling`, or any components of which each pools the features of the one before.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> x = np.random.default_rng(0).random((500, 2))[:, [0, 1, 0, 0, 0]]
        >>> merged = tropical.merge_levels(tropical.learn_pooling(x, 2))
        >>> [np.flatnonzero(vector == 0).tolist() for vector in merged.vectors]
        [[0, 2, 3, 4], [1]]
    """
    check_implementation(implementation)
    return _merge_levels(_as_stack(stack), implementation)


@jax.jit(static_argnums=3)
def _project(stack: tuple[Components, ...], x: Array, fill: Array, implementation: Implementation) -> Array:
    values = stack[-1].values
    axes = values.ndim - 1
    x = x.reshape((1,) * (axes + 1 - x.ndim) + x.shape)
    if math.prod(x.shape[axes:-1]) > values.shape[-1]:  # the cheaper order of the products
        stack = (_merge_levels(stack, implementation),)

    @batched(1, x.ndim - axes, *[2] * len(stack))
    def onto(values: Array, x: Array, *levels: Array) -> Array:
        pooled = jnp.atleast_2d(x)
        for vectors in levels:
            pooled = matmul(pooled, vectors.T, implementation=implementation)
        pooled = pooled.reshape(*x.shape[:-1], len(values))
        return jnp.where(jnp.broadcast_to(values == -jnp.inf, pooled.shape), fill.astype(pooled.dtype), pooled)

    return onto(values, x, *(level.vectors for level in stack))


def project(
    components: Components | Sequence[Components],
    x: ArrayLike,
    fill: ArrayLike = 0.0,
    *,
    implementation: Implementation = "auto",
) -> Float[Array, "... k"]:
    """The pooled features `y[c] = max_j vectors[c, j] + x[j]`, level after level.

    Args:
        components: From `pca`, or the stack from `learn_pooling`.
        x: Samples (..., n). With a batch of components, the leading axes are that batch.
        fill: What a padded component gives.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> found = tropical.pca([[0, 9, 1, 1], [7, 0, 1, 1], [1, 1, 0, 3], [1, 1, 3, 0]])
        >>> tropical.project(found, [0, 5, 2, 1]).tolist()
        [4.0, 2.0]

    References:
        L. Wolf and M. Guttmann, "Artificial complex cells via the tropical semiring" (2007).
    """
    check_implementation(implementation)
    stack, samples = _as_stack(components), as_operand(x, "x", "n")
    x, vectors = samples.weights, stack[0].vectors
    if x.shape[-1] != vectors.shape[-1]:
        raise ValueError(f"x must have shape (..., {vectors.shape[-1]}), like the components; got {x.shape}.")
    check_batches(components=vectors.shape[:-2], x=x.shape[:-1][: vectors.ndim - 2])
    check_underflow([samples, Operand("components", vectors, vectors.ndim)], -jnp.inf)
    fill = 0.0 if isinstance(fill, float) and fill == 0 else as_operand(fill, "fill").weights
    return _project(stack, x, fill, implementation)
