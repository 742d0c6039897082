"""Max-plus factorisation and regression, by least squares on the entries that were seen."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical._algebra.products import matmul
from tropical._algebra.residuation import right_divide
from tropical._learning.annealing import Factors, anneal, root_mean_square, weighted_mean
from tropical.internal import (
    SHARED,
    ArrayLike,
    Numbers,
    Operand,
    as_count,
    as_real,
    as_samples,
    batched,
    check_batches,
    is_traced,
    keeping_differences,
    promote,
)


def _with_mask(a: ArrayLike, name: str, axes: str, mask: ArrayLike | None) -> tuple[Operand, Numbers]:
    a = as_real(a, name, axes)
    seen = np.ones((1,) * a.ndim, bool) if mask is None else mask if isinstance(mask, Array) else np.asarray(mask)
    if mask is not None and seen.shape != a.shape[-seen.ndim :]:
        raise ValueError(f"mask must have the shape of {name}, {a.shape}; got {seen.shape}.")
    seen = seen.astype(bool)
    hint = f"To leave those entries out, pass mask=np.isfinite({name})."
    return as_samples(a, name, axes, seen, hint), seen


def _unlike_columns(key: Array, a: Array, weights: Array, count: int) -> Array:
    """A column is mostly one term plus a constant. As in k-means++, those far from the ones so far are drawn."""

    def draw(gaps: Array, key: Array) -> tuple[Array, Array]:
        j = jnp.argmax(2 * jnp.log(gaps + 1e-20) + jax.random.gumbel(key, gaps.shape, gaps.dtype))
        both, differences = weights * weights[:, j, None], a - a[:, j, None]
        return jnp.minimum(gaps, weighted_mean((differences - weighted_mean(differences, both, 0)) ** 2, both, 0)[0]), j

    return lax.scan(draw, 10 * weighted_mean(a**2, weights, 0)[0], jax.random.split(key, count))[1]


@jax.jit(static_argnames=("rank", "restarts"))
@batched(SHARED, 2, 2)
def _factorise(key: Array, a: Array, seen: Array, *, rank: int, restarts: int) -> Factors:
    a, weights = jnp.where(seen, a, 0), jnp.broadcast_to(seen, a.shape).astype(a.dtype)
    level = weighted_mean(a.ravel(), weights.ravel(), 0)[None]
    rows = level + weighted_mean(a - level, weights, 1)
    columns = weighted_mean(a - rows, weights, 0)
    unit = root_mean_square(weights * (a - rows - columns), weights)
    a = weights * (a - rows - columns) / unit

    def attempt(key: Array) -> tuple[Factors, Array]:
        left = a[:, _unlike_columns(key, lax.stop_gradient(a), weights, rank)]
        found = anneal(a, weights, Factors(left, jnp.zeros_like(a, shape=(rank, a.shape[1]))))
        return found, (weights * (matmul(*found, implementation="xla") - a) ** 2).sum()

    tries, errors = lax.map(attempt, jax.random.split(key, restarts))
    left, right = (x[errors.argmin()] for x in tries)
    return Factors(*(jnp.where(seen.any(), x, jnp.nan) for x in (left * unit + rows, right * unit + columns)))


def factorise(key: Array, a: ArrayLike, rank: int, mask: ArrayLike | None = None, *, restarts: int = 2) -> Factors:
    """Factors of (m, rank) and (rank, n) whose max-plus product is close to `a`, in squared error.

    The product also fills in the entries that were not seen. The problem has local minima, so the best of some
    restarts is kept. Each takes a fixed number of steps of O(mn × rank), in O(mn) memory.

    Args:
        key: For the starts.
        a: (..., m, n), finite where it is seen.
        rank: It is static.
        mask: True for the entries that were seen. The others may hold anything.
        restarts: It is static too.

    Example:
        >>> a = tropical.matmul([[0, 5], [4, 0], [1, 1]], [[0, 3, 6, 1], [4, 0, 0, 2]])
        >>> bool(abs(tropical.matmul(*tropical.factorise(jax.random.key(0), a, 2)) - a).max() < 0.01)
        True
    """
    matrix, seen = _with_mask(a, "a", "m, n", mask)
    if not is_traced(seen) and not np.atleast_2d(seen).any((-2, -1)).all():
        raise ValueError("mask must be True for the entries that were seen, but it marks none.")
    sizes = {"rank": as_count(rank, "rank", 1), "restarts": as_count(restarts, "restarts", 1)}
    return keeping_differences(lambda a: _factorise(key, a, jnp.atleast_2d(seen), **sizes), matrix)


@jax.jit
@batched(2, 2, 2)
def _regress(x: Array, y: Array, seen: Array) -> Array:
    x, y = promote(x, jnp.where(seen, y, 0))
    weights, levels = jnp.broadcast_to(seen, y.shape).astype(y.dtype).T, x.mean(0, keepdims=True)
    means = weighted_mean(y.T, weights, 1)
    x, y = x - levels, weights * (y.T - means)

    def predicted(w: Array) -> Array:
        return matmul(w, x.T, implementation="xla")

    def greatest_below(bound: Array) -> Array:
        return right_divide(jnp.where(weights > 0, bound, jnp.inf), x.T, implementation="xla")

    start = greatest_below(y)
    residuals = weights * (y - predicted(start))
    shift = weighted_mean(residuals, weights, 1)
    units = root_mean_square(weights * (residuals - shift), weights, 1)
    found = anneal(y, weights, Factors(start + shift, x.T), units).left
    # This changes no prediction, but settles the weights that win nowhere.
    w = (greatest_below(predicted(found)) + means - levels).T
    return jnp.where(jnp.isfinite(w), w, jnp.nan)


def regress(x: ArrayLike, y: ArrayLike, mask: ArrayLike | None = None) -> Float[Array, "..."]:
    """The w for which `max_j x[i, j] + w[j]` is close to `y[i]`, in squared error. Predict with `matvec(x, w)`.

    It starts from `residuate`, so it is exact where there is an exact fit. A variable that wins nowhere gets a weight
    at which it just does not. For an intercept, add a column of zeros.

    Args:
        x: (..., samples, n), finite.
        y: (..., samples), which gives (..., n); or (..., samples, outputs), which gives (..., n, outputs) for `matmul`.
            It has as many batch axes as `x`.
        mask: True for the entries of `y` that were seen. An output without any gives NaN.

    Example:
        >>> np.asarray(tropical.regress([[0, 9], [7, 0], [1, 1]], [8, 9, 3]), float).round(3).tolist()
        [2.0, -1.0]
    """
    inputs = as_samples(x, "x", "samples, n")
    y, shape = as_real(y, "y"), inputs.weights.shape
    is_single = y.ndim < len(shape)
    targets, seen = _with_mask(y, "y", "samples" if is_single else "samples, outputs", mask)
    if y.ndim - len(shape) not in (-1, 0) or y.shape[len(shape) - 2] != shape[-2]:
        raise ValueError(f"For x of {shape}, y must have the shape {shape[:-1]}, or one more axis; got {y.shape}.")
    check_batches(x=shape[:-2], y=y.shape[: len(shape) - 2])

    def solve(x: Numbers, y: Numbers) -> Array:
        return _regress(x, y[..., None], seen[..., None])[..., 0] if is_single else _regress(x, y, jnp.atleast_2d(seen))

    return keeping_differences(solve, inputs, targets)
