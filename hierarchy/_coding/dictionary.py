"""Combination features by nonnegative sparse coding (Eq. 5): codes and features are improved in turn."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from hierarchy._coding import steps
from hierarchy._coding.encode import SPARSITY
from hierarchy._coding.outliers import reserve_features, set_aside
from hierarchy._coding.steps import Layout, Problem, WholePatches
from hierarchy._common.arrays import unit_scale
from hierarchy._common.checks import as_finite, as_scalar, nan_unless
from hierarchy._common.optimiser import OptimiserState, check_optimiser, start_descent
from tropical.internal import ArrayLike, Implementation, Numbers, as_count, batched, check_implementation, data_parallel

N_FEATURES = 100  # as in the paper
DEFAULT_OPTIMIZER = optax.adam(0.01)
_MOMENTUM = 0.8  # between rounds. Without it, codes and features hold each other back, and move in tiny steps
_PATIENCE = 10


class Learned(NamedTuple):
    """The best dictionary found. `history` has Eq. 5's value for the best so far after each of `rounds` rounds,
    and repeats the last value after that."""

    dictionary: Float[Array, "*batch k d"]
    history: Float[Array, "*batch max_rounds"]
    rounds: Int[Array, "*batch"]
    converged: Bool[Array, "*batch"]


class _Search(NamedTuple):
    learned: Learned
    dictionary: Array
    before_momentum: Array
    codes: Array
    objective: Array
    optimizer_state: OptimiserState


def _learn(
    key: Array,
    patches: Array,
    outliers: Array,
    initial: Array,
    sparsity: Array,
    tolerance: Array,
    problem: Problem,
    max_rounds: int,
) -> Learned:
    def one_round(search: _Search) -> _Search:
        best, history, rounds, _ = search.learned
        codes, errors = steps.rough_codes(search.dictionary, patches, sparsity, search.codes, problem)
        overlap, target = steps.code_statistics(codes, patches)
        objective = errors.sum()
        lowest = jnp.minimum(objective, history[-1])
        history = jnp.where(jnp.arange(max_rounds) >= rounds, lowest, history)
        converged = (rounds >= _PATIENCE) & (history[rounds - _PATIENCE] - lowest <= tolerance * lowest)
        learned = Learned(jnp.where(objective > lowest, best, search.dictionary), history, rounds + 1, converged)

        improved, state = steps.improve_features(search.dictionary, overlap, target, search.optimizer_state, problem)
        momentum = jnp.where((objective < search.objective) & (rounds > 0), _MOMENTUM, 0).astype(improved.dtype)
        ahead = steps.project_step(improved + momentum * (improved - search.before_momentum), improved)
        draw_key = jax.random.fold_in(key, rounds)
        ahead, improved = (
            reserve_features(steps.redraw_dead(draw_key, x, overlap, patches, errors, problem.layout), outliers)
            for x in (ahead, improved)
        )
        return _Search(learned, ahead, improved, codes, objective, state)

    def unfinished(search: _Search) -> Array:
        return ~search.learned.converged & (search.learned.rounds < max_rounds) & ~jnp.isnan(search.objective)

    initial, infinity = reserve_features(initial, outliers), jnp.full((), jnp.inf, patches.dtype)
    learned = Learned(initial, jnp.full(max_rounds, infinity), jnp.zeros((), jnp.int32), jnp.zeros((), bool))
    codes = jnp.zeros_like(patches, shape=(len(patches), len(problem.layout.atoms(initial))))
    start = _Search(learned, initial, initial, codes, infinity, start_descent(problem.optimizer, initial))
    last = lax.while_loop(unfinished, one_round, start)
    return last.learned._replace(dictionary=jnp.where(jnp.isnan(last.objective), jnp.nan, last.learned.dictionary))


@jax.jit(static_argnums=(5, 6, 7))
def learn_in_layout(
    key: Array,
    patches: Array,
    initial: Array | None,
    sparsity: Array,
    tolerance: Array,
    n_features: int,
    problem: Problem,
    max_rounds: int,
) -> Learned:
    start_key, key = jax.random.split(key)
    sparsity, tolerance = (jnp.asarray(x).astype(patches.dtype) for x in (sparsity, tolerance))
    # A NaN penalty makes the first objective NaN, and so the result.
    sparsity = nan_unless(~jnp.isnan(tolerance) & (initial is None or jnp.isfinite(initial).all()), sparsity)

    def learn(patches: Array) -> Learned:
        patches, outliers = set_aside(patches, n_features)
        # Near 1, no square overflows or vanishes. A penalty that would overflow allows no code either way.
        scale = unit_scale(jnp.abs(patches).max())
        patches, penalty = scale * patches, jnp.minimum(scale * sparsity, jnp.finfo(patches.dtype).max)
        first = steps.first_features(start_key, patches, initial, n_features, problem.layout)
        learned = _learn(key, patches, problem.layout.crop(outliers), first, penalty, tolerance, problem, max_rounds)
        _, errors = steps.rough_codes(learned.dictionary, outliers, sparsity, None, problem)
        return learned._replace(history=learned.history / scale / scale + errors.sum())

    run = data_parallel(learn) if patches.ndim == 2 else batched(2)(learn)
    return run(lax.stop_gradient(patches))


def as_problem(layout: Layout, optimizer: optax.GradientTransformation, implementation: str) -> Problem:
    check_implementation(implementation)
    check_optimiser(optimizer)
    return Problem(layout, optimizer, implementation)


def as_patches(patches: ArrayLike) -> Numbers:
    patches = as_finite(patches, "patches", "P, D")
    if 0 in patches.shape[-2:]:
        raise ValueError(f"patches must have shape (P, D) with at least one patch, got {patches.shape}.")
    return patches


def as_start(initial: ArrayLike | None, n_features: int | None, width: int) -> tuple[Numbers | None, int]:
    initial = None if initial is None else as_finite(initial, "initial", "K, D")
    count = as_count(
        (N_FEATURES if initial is None else len(initial)) if n_features is None else n_features, "n_features", 1
    )
    if initial is not None and initial.shape != (count, width):
        raise ValueError(f"initial must have shape {(count, width)}, got {initial.shape}.")
    return initial, count


def learn_dictionary(
    key: Array,
    patches: ArrayLike,
    n_features: int | None = None,
    sparsity: ArrayLike = SPARSITY,
    *,
    optimizer: optax.GradientTransformation = DEFAULT_OPTIMIZER,
    initial: ArrayLike | None = None,
    tolerance: ArrayLike = 2e-4,
    max_rounds: int = 200,
    implementation: Implementation = "auto",
) -> Learned:
    """Nonnegative features of unit norm that minimise `Σ ‖patch − s @ dictionary‖² + sparsity × Σ s` over s ≥ 0.

    A round encodes all patches, takes 30 steps of the optimiser, and redraws unused features from the patches that are
    worst explained. A patch that outweighs all the others together gets a feature of its own. Under `jit`, a value that
    would be refused gives a NaN dictionary.

    Args:
        key: A JAX random key.
        patches: (..., P, D).
        n_features: K. By default 100, or as many as `initial` has rows.
        sparsity: λ, the penalty on the sum of the codes.
        optimizer: An optax optimiser.
        initial: The features to start from, (K, D). By default they are drawn from the patches.
        tolerance: It stops when ten rounds gain less than this share of the objective.
        max_rounds: The most rounds, and the length of the history.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> learned = hierarchy.learn_dictionary(jax.random.key(0), np.tile(np.eye(2), (10, 1)), n_features=2)
        >>> sorted(learned.dictionary.round(2).tolist()), bool(learned.converged)
        ([[0.0, 1.0], [1.0, 0.0]], True)

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002), Eq. 5.
    """
    problem, patches = as_problem(WholePatches(), optimizer, implementation), as_patches(patches)
    initial, n_features = as_start(initial, n_features, patches.shape[-1])
    sparsity, tolerance = as_scalar(sparsity, "sparsity"), as_scalar(tolerance, "tolerance")
    max_rounds = as_count(max_rounds, "max_rounds", 1)
    return learn_in_layout(key, patches, initial, sparsity, tolerance, n_features, problem, max_rounds)
