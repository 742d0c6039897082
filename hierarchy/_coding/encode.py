"""Nonnegative sparse codes for a fixed dictionary: the first half of Eq. 5."""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from hierarchy._coding.codes import solve_codes
from hierarchy._common.arrays import dot, row_norms, unit_rows
from hierarchy._common.checks import as_finite, as_scalar, nan_unless
from tropical.internal import (
    ArrayLike,
    Implementation,
    anywhere,
    as_count,
    batched,
    check_batches,
    check_implementation,
    promote,
)

SPARSITY = 0.1  # the paper's λ
TOLERANCE, MAX_STEPS = 1e-5, 100_000
_FAINT = 2**-8  # a part of a patch that is below this share of its norm gets a tolerance of its own


class Encoding(NamedTuple):
    """Per patch: its codes, its term of Eq. 5, the coordinate steps taken, and whether they converged."""

    codes: Float[Array, "*patches k"]
    objective: Float[Array, "*patches"]
    steps: Int[Array, "*patches"]
    converged: Bool[Array, "*patches"]


def objective(dictionary: Array, codes: Array, patches: Array, sparsity: Array) -> Array:
    """Eq. 5, one term for each patch: ‖c − Σ sₖ wₖ‖² + λ Σ sₖ."""
    return ((patches - dot(codes, dictionary)) ** 2).sum(1) + sparsity * codes.sum(1)


def _overlaps_and_penalty(dictionary: Array, patches: Array, sparsity: Array) -> tuple[Array, Array]:
    """The patches' overlaps with the features at unit norm, and what the penalty takes off each."""
    unit, norms = unit_rows(dictionary)
    return dot(patches, unit.T), sparsity / 2 / norms.T


def encode_rows(
    dictionary: Array,
    patches: Array,
    sparsity: Array,
    start: Array,
    least_move: Array,
    max_steps: int,
    implementation: str,
) -> Encoding:
    """`encode` for one (K, D) dictionary and (P, D) patches, from the codes `start`, with a `least_move` for each."""
    (unit, norms), (overlaps, penalty) = unit_rows(dictionary), _overlaps_and_penalty(dictionary, patches, sparsity)
    # An entry that is not finite spoils every overlap of its patch, so one of them tells.
    valid = jnp.isfinite(overlaps[:, 0]) & jnp.isfinite(unit.sum() + sparsity) & ~jnp.isnan(least_move)
    drive = jnp.where(valid[:, None], nan_unless(valid[:, None], overlaps - penalty), -1)
    codes, steps = solve_codes(dot(unit, unit.T), drive, start * norms.T, least_move, max_steps, implementation)
    codes = nan_unless(valid[:, None], codes / norms.T)
    return Encoding(codes, objective(dictionary, codes, patches, sparsity), steps, valid & (steps < max_steps))


def _finer_moves(dictionary: Array, patches: Array, sparsity: Array, tolerance: Array, codes: Array) -> Array:
    """For each patch, the least move that also resolves what a huge part of it dwarfs, or ∞ if it has no such part.

    There are two signs of one: the codes leave only a faint misfit, or an active feature sees only a faint overlap.
    """
    overlaps, penalty = _overlaps_and_penalty(dictionary, patches, sparsity)
    faintest = jnp.where(overlaps > penalty, overlaps, jnp.inf).min(1)
    sizes, misfits = (row_norms(x)[:, 0] for x in (patches, patches - dot(codes, dictionary)))
    rounding = jnp.finfo(sizes.dtype).eps * sizes / 16
    return jnp.minimum(
        jnp.where(misfits < _FAINT * sizes, jnp.maximum(tolerance * misfits, rounding), jnp.inf),
        jnp.where(faintest < _FAINT * sizes, tolerance * faintest, jnp.inf),
    )


def _encode_at_every_scale(
    dictionary: Array, patches: Array, sparsity: Array, tolerance: Array, max_steps: int, implementation: str
) -> Encoding:
    solve = functools.partial(encode_rows, dictionary, patches, sparsity, implementation=implementation)
    start = jnp.zeros((1, len(dictionary)), patches.dtype)
    rough = solve(start, lax.stop_gradient(tolerance * row_norms(patches)[:, 0]), max_steps)
    finer = _finer_moves(*lax.stop_gradient((dictionary, patches, sparsity, tolerance, rough.codes)))
    extra_steps = max_steps // 10
    refined = (finer < jnp.inf) & rough.converged & (rough.steps + extra_steps <= max_steps)

    def refine() -> Encoding:
        start = lax.stop_gradient(jnp.where(rough.converged[:, None], rough.codes, 0))
        fine = solve(start, jnp.where(refined, finer, jnp.inf), extra_steps)
        codes = jnp.where(refined[:, None], fine.codes, rough.codes)
        terms = jnp.where(refined, fine.objective, rough.objective)
        return Encoding(codes, terms, rough.steps + fine.steps, rough.converged)

    return lax.cond(anywhere(refined), refine, lambda: rough)


@jax.jit(static_argnums=(4, 5))
def _encode(
    dictionary: Array, patches: Array, sparsity: Array, tolerance: Array, max_steps: int, implementation: str
) -> Encoding:
    dictionary, patches = promote(dictionary, patches)
    sparsity, tolerance = (jnp.asarray(x).astype(patches.dtype) for x in (sparsity, tolerance))

    @batched(2, 2)
    def rows(dictionary: Array, patches: Array) -> Encoding:
        return _encode_at_every_scale(dictionary, patches, sparsity, tolerance, max_steps, implementation)

    return rows(dictionary, patches)


def encode(
    dictionary: ArrayLike,
    patches: ArrayLike,
    sparsity: ArrayLike = SPARSITY,
    *,
    tolerance: ArrayLike = TOLERANCE,
    max_steps: int = MAX_STEPS,
    implementation: Implementation = "auto",
) -> Encoding:
    """The codes s ≥ 0 that minimise `‖patch − s @ dictionary‖² + sparsity × Σ s`, by coordinate descent.

    If a huge part of a patch dwarfs the rest, up to a tenth of `max_steps` more go to the codes for that rest.
    Under `jit`, a value that would be refused gives NaN codes and `converged=False`. Derivatives are implicit.

    Args:
        dictionary: Features (..., K, D).
        patches: (..., P, D).
        sparsity: λ, the penalty on the sum of the codes.
        tolerance: It has converged when no single code would move the reconstruction by more than this share of the
            patch's norm.
        max_steps: The most coordinate steps for one patch.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> hierarchy.encode([[1, 0], [0, 1]], [[2, 0.1]], sparsity=0.5).codes.tolist()
        [[1.75, 0.0]]

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002), Eq. 5.
    """
    check_implementation(implementation)
    dictionary, patches = as_finite(dictionary, "dictionary", "K, D"), as_finite(patches, "patches", "P, D")
    if dictionary.shape[-1] != patches.shape[-1] or dictionary.shape[-2] == 0:
        raise ValueError(
            f"Expected a dictionary (..., K, D) with K ≥ 1 and patches (..., P, D), got {dictionary.shape} and "
            f"{patches.shape}. Flatten filters with .reshape(K, -1)."
        )
    check_batches(dictionary=dictionary.shape[:-2], patches=patches.shape[:-2])
    sparsity, tolerance = as_scalar(sparsity, "sparsity"), as_scalar(tolerance, "tolerance", positive=True)
    return _encode(dictionary, patches, sparsity, tolerance, as_count(max_steps, "max_steps", 1), implementation)
