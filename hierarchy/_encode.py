"""Nonnegative sparse codes for a fixed dictionary: the first half of Eq. 5."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from hierarchy._arrays import dot
from tropical._arrays import promote
from tropical._inputs import ArrayLike, as_count, as_weights, check_batches, check_implementation, check_scalar
from tropical._operation import Implementation, Operation
from tropical._sharding import over_batch

KERNEL_LANES = 16  # the kernel reads features in whole groups of this size
OVERSHOOT = 1.6  # nonnegative features overlap heavily, and over-relaxation then halves the steps


class Encoding(NamedTuple):
    """Per patch: its codes, its term of Eq. 5, the coordinate steps taken, and whether they converged."""

    codes: Float[Array, "*patches k"]
    objective: Float[Array, "*patches"]
    steps: Int[Array, "*patches"]
    converged: Bool[Array, "*patches"]


def _descend(gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int) -> tuple[Array, Array]:
    """The asynchronous fixed point s ← relu(s + drive − gram s), for unit features, largest move first."""

    def moves(state: Any) -> Array:
        return jnp.maximum(state[1], -state[0])

    def move_one(state: Any) -> Any:
        codes, residual, steps = state
        winner = jnp.argmax(jnp.abs(moves(state)))
        change = jnp.maximum(residual[winner] * jnp.where(codes[winner] > 0, OVERSHOOT, 1), -codes[winner])
        return codes.at[winner].add(change), residual - change * gram[winner], steps + 1

    def unsettled(state: Any) -> Array:
        return (jnp.abs(moves(state)).max() > least_move) & (state[2] < max_steps)

    residual = drive - dot(start, gram)
    state = start + jnp.zeros_like(residual), residual, jnp.zeros_like(residual[0], jnp.int32)
    codes, _, steps = lax.while_loop(unsettled, move_one, state)
    return codes, steps


_DESCEND = Operation(_descend, (2, 1, 1, 0), "hierarchy._kernels.codes")


@functools.partial(jax.custom_jvp, nondiff_argnums=(4, 5))
def _codes(gram: Array, drive: Array, start: Array, least_move: Array, max_steps: int, implementation: str) -> Any:
    k, spare = len(gram), -len(gram) % KERNEL_LANES
    gram, drive, start = jnp.pad(gram, (0, spare)), *(jnp.pad(x, ((0, 0), (0, spare))) for x in (drive, start))
    codes, steps = _DESCEND(gram, drive, start, least_move, max_steps=max_steps, implementation=implementation)
    return codes[:, :k], steps


@_codes.defjvp
def _codes_jvp(max_steps: int, implementation: str, primals: Any, tangents: Any) -> Any:
    """On its support a code solves gram s = drive, so its change solves the same system."""
    codes, steps = _codes(*primals, max_steps, implementation)
    # Under shard_map, the solver's matrix has to count as varying between devices, as the codes do.
    gram, eps = primals[0] + jnp.zeros_like(codes, shape=()), float(jnp.finfo(codes.dtype).eps)

    def solve(active: Array, push: Array) -> Array:
        def apply(x: Array) -> Array:
            return jnp.where(active, dot(jnp.where(active, x, 0), gram) + 8 * eps * x, x)

        def by_cg(apply: Any, right: Array) -> Array:
            return jax.scipy.sparse.linalg.cg(apply, right, tol=8 * eps, maxiter=4 * len(gram))[0]

        # JAX cannot transpose cg itself.
        return lax.custom_linear_solve(apply, jnp.where(active, push, 0), by_cg, symmetric=True)

    change = jax.vmap(solve)(codes > 0, tangents[1] - dot(codes, tangents[0]))
    return (codes, steps), (change, jax.custom_derivatives.zero_from_primal(steps))


def encode_rows(
    dictionary: Array,
    patches: Array,
    sparsity: Array,
    start: Array,
    tolerance: Any,
    max_steps: int,
    implementation: str,
) -> Encoding:
    """`encode` for one (K, D) dictionary and (P, D) patches, from the codes `start`."""
    squares = (dictionary**2).sum(1)
    norms = jnp.sqrt(jnp.where(squares > 0, squares, 1))[None, :]
    unit = dictionary / norms.T
    drive = dot(patches, unit.T) - sparsity / 2 / norms
    sizes = lax.stop_gradient((patches**2).sum(1))
    valid = jnp.isfinite(sizes) & jnp.isfinite(squares.sum() + sparsity) & (sparsity >= 0)
    drive, least_move = jnp.where(valid[:, None], drive, -1), tolerance * jnp.sqrt(sizes)
    codes, steps = _codes(dot(unit, unit.T), drive, start * norms, least_move, max_steps, implementation)
    codes = jnp.where(valid[:, None], codes / norms, jnp.nan)
    objective = ((patches - dot(codes, dictionary)) ** 2).sum(1) + sparsity * codes.sum(1)
    return Encoding(codes, objective, steps, valid & (steps < max_steps))


@jax.jit(static_argnums=(4, 5))
def _encode(
    dictionary: Array, patches: Array, sparsity: Array, tolerance: Array, max_steps: int, implementation: str
) -> Encoding:
    dictionary, patches = promote(dictionary, patches)
    sparsity, tolerance = (jnp.asarray(x).astype(patches.dtype) for x in (sparsity, tolerance))

    def rows(dictionary: Array, patches: Array) -> Encoding:
        start = jnp.zeros((1, len(dictionary)), patches.dtype)
        return encode_rows(dictionary, patches, sparsity, start, tolerance, max_steps, implementation)

    batch = jnp.broadcast_shapes(dictionary.shape[:-2], patches.shape[:-2])
    return over_batch(rows, len(batch))(*(jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (dictionary, patches)))


def as_finite(x: ArrayLike, name: str, axes: str) -> Any:
    """`as_weights`, refusing NaN and infinities unless `x` is traced."""
    x = as_weights(x, name, axes)
    if not isinstance(x, jax.core.Tracer):
        with jax.ensure_compile_time_eval():
            finite = (np if isinstance(x, np.ndarray) else jnp).isfinite(x)
            if not finite.all():
                raise ValueError(f"{name} must be finite, but entry {tuple(np.argwhere(~finite)[0].tolist())} is not.")
    return x


def encode(
    dictionary: ArrayLike,
    patches: ArrayLike,
    sparsity: ArrayLike = 0.1,
    *,
    tolerance: ArrayLike = 1e-5,
    max_steps: int = 100_000,
    implementation: Implementation = "auto",
) -> Encoding:
    """The codes s ≥ 0 that minimise `‖patch − s @ dictionary‖² + sparsity × Σ s`, for (..., K, D) and (..., P, D).

    It stops when no single code would move the reconstruction by more than `tolerance` × the patch's norm.
    Under `jit`, a patch that is not finite gets NaN codes and `converged=False`. Derivatives are implicit.

    >>> hierarchy.encode([[1, 0], [0, 1]], [[2, 0.1]], sparsity=0.5).codes.tolist()
    [[1.75, 0.0]]
    """
    check_implementation(implementation)
    dictionary, patches = as_finite(dictionary, "dictionary", "K, D"), as_finite(patches, "patches", "P, D")
    if dictionary.shape[-1] != patches.shape[-1] or dictionary.shape[-2] == 0:
        raise ValueError(
            f"Expected a dictionary (..., K, D) with K ≥ 1 and patches (..., P, D), got {dictionary.shape} and "
            f"{patches.shape}. Flatten filters with .reshape(K, -1)."
        )
    check_batches(dictionary=dictionary.shape[:-2], patches=patches.shape[:-2])
    check_scalar(sparsity, "sparsity")
    check_scalar(tolerance, "tolerance", positive=True)
    return _encode(dictionary, patches, sparsity, tolerance, as_count(max_steps, "max_steps", 1), implementation)
