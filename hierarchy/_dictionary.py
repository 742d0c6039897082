"""Combination features by nonnegative sparse coding (Eq. 5): codes and features are improved in turn."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jaxtyping import Bool, Float, Int

from hierarchy._encode import as_finite, encode_rows, product
from tropical._arrays import data_parallel, over_batch
from tropical._inputs import ArrayLike, as_count, check_implementation, check_scalar
from tropical._operation import Implementation

DEFAULT_OPTIMIZER = optax.adam(0.01)
_CODE_TOLERANCE, _CODE_STEPS = 1e-3, 10_000  # codes carry over between rounds, so each pass may be rough
_STEPS_PER_ROUND = 30
_MOMENTUM = 0.8  # alternation alone creeps along a valley
_PATIENCE = 10


class Learned(NamedTuple):
    """The best dictionary found. `history` has Eq. 5's value for the best so far after each of `rounds` rounds,
    and repeats the last value after that."""

    dictionary: Float[Array, "*batch k d"]
    history: Float[Array, "*batch max_rounds"]
    rounds: Int[Array, "*batch"]
    converged: Bool[Array, "*batch"]


class Problem(NamedTuple):
    """The static part of a learning problem. `layout` turns features into the atoms that codes refer to."""

    layout: Any
    optimizer: Any
    implementation: str


@dataclasses.dataclass(frozen=True)
class WholePatches:
    """Each feature is one atom, as large as a patch."""

    def atoms(self, features: Array) -> Array:
        return features

    def crop(self, patches: Array) -> Array:
        return patches


class _Search(NamedTuple):
    learned: Learned
    dictionary: Array
    before_momentum: Array
    codes: Array
    objective: Array
    optimizer_state: Any


def project_features(features: Array, fallback: Array) -> Array:
    """The nearest nonnegative unit vectors. A row with nothing positive left becomes that row of `fallback`."""
    clipped = optax.projections.projection_non_negative(features)
    norms = jnp.linalg.norm(clipped, axis=-1, keepdims=True)
    return jnp.where((norms > 0) & (norms < jnp.inf), clipped / norms, fallback)


def draw_features(key: Array, patches: Array, odds: Array, count: int) -> Array:
    """Patches as features, with a little noise so that no two are alike. Blank patches give pure noise."""
    pick_key, noise_key = jax.random.split(key)
    noise = jax.random.uniform(noise_key, (count, patches.shape[1]), patches.dtype, 0.01, 1)
    noise = project_features(noise, noise)
    drawn = patches[jax.random.choice(pick_key, len(patches), (count,), p=odds)]
    return project_features(project_features(drawn, noise) + 0.02 * noise, noise)


def first_features(key: Array, patches: Array, initial: Array | None, count: int, layout: Any) -> Array:
    crops = layout.crop(patches)
    drawn = draw_features(key, crops, (crops != 0).any(1).astype(crops.dtype), count)
    return drawn if initial is None else project_features(initial.astype(crops.dtype), drawn)


def code_statistics(
    dictionary: Array, patches: Array, sparsity: Array, start: Array, problem: Problem
) -> tuple[Array, ...]:
    """The codes S, each patch's term of Eq. 5, and all that the features' gradient needs: SᵀS and SᵀC."""
    atoms = problem.layout.atoms(dictionary)
    codes, errors, *_ = encode_rows(
        atoms, patches, sparsity, start, _CODE_TOLERANCE, _CODE_STEPS, problem.implementation
    )
    return codes, errors, product(codes.T, codes), product(codes.T, patches)


def redraw_dead(key: Array, dictionary: Array, overlap: Array, patches: Array, errors: Array, layout: Any) -> Array:
    """Replaces the features that no code uses, preferring the patches that are worst explained."""
    dead = jnp.diagonal(overlap).reshape(len(dictionary), -1).sum(1, keepdims=True) == 0
    return jnp.where(dead, draw_features(key, layout.crop(patches), errors, len(dictionary)), dictionary)


def improve_features(
    dictionary: Array, overlap: Array, target: Array, state: Any, problem: Problem
) -> tuple[Array, Any]:
    """Optimiser steps on Eq. 5 for fixed codes, each followed by the projection."""
    scale = jnp.trace(overlap) / len(dictionary) + jnp.finfo(overlap.dtype).tiny

    def loss(features: Array) -> Array:
        atoms = problem.layout.atoms(features / jnp.linalg.norm(features, axis=1, keepdims=True))
        return (atoms * (product(overlap, atoms) / 2 - target)).sum() / scale

    def step(_: Any, carry: tuple[Array, Any]) -> tuple[Array, Any]:
        features, state = carry
        value, gradient = jax.value_and_grad(loss)(features)
        updates, state = optimizer.update(gradient, state, features, value=value, grad=gradient, value_fn=loss)
        return project_features(optax.apply_updates(features, updates), features), state  # type: ignore[arg-type]

    optimizer = optax.with_extra_args_support(problem.optimizer)
    return lax.fori_loop(0, _STEPS_PER_ROUND, step, (dictionary, state))


def _learn(
    key: Array, patches: Array, initial: Array, sparsity: Array, tolerance: Array, problem: Problem, max_rounds: int
) -> Learned:
    def one_round(search: _Search) -> _Search:
        best, history, rounds, _ = search.learned
        codes, errors, overlap, target = code_statistics(search.dictionary, patches, sparsity, search.codes, problem)
        objective = errors.sum()
        lowest = jnp.minimum(objective, history[-1])
        history = jnp.where(jnp.arange(max_rounds) >= rounds, lowest, history)
        converged = (rounds >= _PATIENCE) & (history[rounds - _PATIENCE] - lowest <= tolerance * lowest)
        learned = Learned(jnp.where(objective > lowest, best, search.dictionary), history, rounds + 1, converged)

        improved, state = improve_features(search.dictionary, overlap, target, search.optimizer_state, problem)
        momentum = jnp.where((objective < search.objective) & (rounds > 0), _MOMENTUM, 0).astype(improved.dtype)
        ahead = project_features(improved + momentum * (improved - search.before_momentum), improved)
        draw_key = jax.random.fold_in(key, rounds)
        ahead, improved = (
            redraw_dead(draw_key, x, overlap, patches, errors, problem.layout) for x in (ahead, improved)
        )
        return _Search(learned, ahead, improved, codes, objective, state)

    def unfinished(search: _Search) -> Array:
        return ~search.learned.converged & (search.learned.rounds < max_rounds) & ~jnp.isnan(search.objective)

    infinity = jnp.full((), jnp.inf, patches.dtype)
    learned = Learned(initial, jnp.full(max_rounds, infinity), jnp.zeros((), jnp.int32), jnp.zeros((), bool))
    codes = jnp.zeros_like(patches, shape=(len(patches), len(problem.layout.atoms(initial))))
    search = lax.while_loop(
        unfinished, one_round, _Search(learned, initial, initial, codes, infinity, problem.optimizer.init(initial))
    )
    return search.learned._replace(
        dictionary=jnp.where(jnp.isnan(search.objective), jnp.nan, search.learned.dictionary)
    )


@jax.jit(static_argnums=(5, 6, 7))
def learn_features(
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

    def learn(patches: Array) -> Learned:
        first = first_features(start_key, patches, initial, n_features, problem.layout)
        return _learn(key, patches, first, sparsity, tolerance, problem, max_rounds)

    return (data_parallel(learn) if patches.ndim == 2 else over_batch(learn, patches.ndim - 2))(
        lax.stop_gradient(patches)
    )


def as_problem(layout: Any, sparsity: ArrayLike, optimizer: Any, implementation: str) -> Problem:
    check_implementation(implementation)
    check_scalar(sparsity, "sparsity")
    if not hasattr(optimizer, "update"):
        raise TypeError(f"optimizer must be an optax optimiser, such as optax.adam(0.01); got {optimizer!r}.")
    return Problem(layout, optimizer, implementation)


def as_patches(patches: ArrayLike) -> Any:
    patches = as_finite(patches, "patches", "P, D")
    if 0 in patches.shape[-2:]:
        raise ValueError(f"patches must have shape (P, D) with at least one patch, got {patches.shape}.")
    return patches


def as_start(initial: ArrayLike, n_features: int | None, width: int) -> tuple[Any, int]:
    initial = None if initial is None else as_finite(initial, "initial", "K, D")
    count = as_count((100 if initial is None else len(initial)) if n_features is None else n_features, "n_features", 1)
    if initial is not None and initial.shape != (count, width):
        raise ValueError(f"initial must have shape {(count, width)}, got {initial.shape}.")
    return initial, count


def learn_dictionary(
    key: Array,
    patches: ArrayLike,
    n_features: int | None = None,
    sparsity: ArrayLike = 0.1,
    *,
    optimizer: Any = DEFAULT_OPTIMIZER,
    initial: ArrayLike = None,
    tolerance: ArrayLike = 2e-4,
    max_rounds: int = 200,
    implementation: Implementation = "auto",
) -> Learned:
    """Nonnegative features of unit norm that minimise `Σ ‖patch − s @ dictionary‖² + sparsity × Σ s` over (P, D).

    A round encodes all patches, takes 30 steps of any optax `optimizer`, and redraws unused features from the
    patches that are worst explained. It stops when ten rounds gain less than `tolerance`, relatively.
    There are 100 features by default, or as many as `initial` has rows. Under `jit`, a NaN gives a NaN dictionary.

    >>> learned = hierarchy.learn_dictionary(jax.random.key(0), np.tile(np.eye(2), (10, 1)), n_features=2)
    >>> sorted(learned.dictionary.round(2).tolist()), bool(learned.converged)
    ([[0.0, 1.0], [1.0, 0.0]], True)
    """
    problem, patches = as_problem(WholePatches(), sparsity, optimizer, implementation), as_patches(patches)
    initial, n_features = as_start(initial, n_features, patches.shape[-1])
    check_scalar(tolerance, "tolerance")
    return learn_features(
        key, patches, initial, sparsity, tolerance, n_features, problem, as_count(max_rounds, "max_rounds", 1)
    )
