"""One tanh unit, the paper's face detector: its response and its training."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float

from hierarchy._common.arrays import dot
from hierarchy._common.checks import as_scalar, nan_unless
from hierarchy._common.rounding import check_rounding, loses_digits, unrounded
from tropical.internal import ArrayLike, anywhere, as_count, as_weights, is_traced

TARGET = 0.9
_LEAST_SPREAD, _MOST_SPREAD = 2**-6, 4  # L-BFGS copes with columns in this range as they are
_SAMPLES_FOR_MEDIANS = 256
_FARTHEST = 64  # spreads from the centre, beyond which a value counts as an outlier


class TanhUnit(NamedTuple):
    """Responds with `tanh(x @ weights + bias)`."""

    weights: Array
    bias: Array

    @property
    def scales(self) -> tuple[float, float]:
        return 1.0, 1.0

    def drive(self, x: Array) -> Array:
        return dot(x, self.weights) * self.scales[0] + self.bias

    def responses(self, x: Array) -> Array:
        return jnp.tanh(self.drive(x))[..., None]

    def logits(self, x: Array) -> Array:
        """Two columns, whose softmax is (1 ∓ the response) / 2."""
        drive = self.drive(x)
        return jnp.stack([-drive, drive], -1)


class _Search(NamedTuple):
    unit: TanhUnit
    optimizer_state: optax.OptState


def _minimise(loss: Callable[[TanhUnit], Array], start: TanhUnit, steps: Array) -> TanhUnit:
    """L-BFGS, until the gradient has all but vanished."""
    optimizer = optax.lbfgs()
    value_and_grad = optax.value_and_grad_from_state(loss)

    def step(search: _Search) -> _Search:
        unit, state = search
        value, gradient = value_and_grad(unit, state=state)
        updates, state = optimizer.update(gradient, state, unit, value=value, grad=gradient, value_fn=loss)
        return _Search(optax.apply_updates(unit, updates), state)

    def unfinished(search: _Search) -> Array:
        count, gradient = (optax.tree.get(search.optimizer_state, name) for name in ("count", "grad"))
        return (count < steps) & ((count == 0) | (optax.tree.norm(gradient) > 1e-4))

    return lax.while_loop(unfinished, step, _Search(start, optimizer.init(start))).unit


def _centres_and_scales(x: Array, decay: Array) -> tuple[Array, Array]:
    """For each column of x.

    Without centring, the first step moves all weights the same way and saturates the tanh. Without scaling, one huge
    column keeps the steps too short for the others.
    """
    mean, deviation = x.mean(0), x.std(0)
    is_ordinary = (deviation <= _MOST_SPREAD) & (deviation**2 + decay >= _LEAST_SPREAD**2)

    def by_medians() -> tuple[Array, Array]:
        sample = x[np.linspace(0, len(x) - 1, min(len(x), _SAMPLES_FOR_MEDIANS), dtype=int)]
        centre = jnp.quantile(sample, 0.5, 0, method="lower")
        gaps = jnp.abs(sample - centre[None])
        spread = jnp.nanquantile(jnp.where(gaps > 0, gaps, jnp.nan), 0.5, 0, method="lower")
        spread = jnp.where(spread > 0, spread, jnp.abs(x - centre[None]).max(0))  # for a column that seldom varies
        scale = jnp.hypot(spread, jnp.sqrt(decay))
        return jnp.where(is_ordinary, mean, centre), jnp.where(is_ordinary | (scale == 0), 1, scale)

    return lax.cond(anywhere(~is_ordinary), by_medians, lambda: (mean, jnp.ones_like(mean)))


@jax.jit(static_argnums=3)
def fit_weighted_unit(x: Array, is_target: Array, decay: Array, steps: int, importance: Array | float) -> TanhUnit:
    """`fit_tanh_unit` without its checks, and with a factor on each sample's error."""
    decay = jnp.asarray(decay).astype(x.dtype)
    valid = jnp.isfinite(x).all() & ~jnp.isnan(is_target).any() & ~jnp.isnan(decay)
    centre, scale = _centres_and_scales(x, decay)
    x, goal = (x - centre[None]) / scale[None], jnp.where(is_target > 0, TARGET, -TARGET).astype(x.dtype)

    def fit(unit: TanhUnit, plan: tuple[Array, Array]) -> tuple[TanhUnit, None]:
        reach, steps = plan
        seen = jnp.clip(x, -reach, reach)

        def loss(unit: TanhUnit) -> Array:
            penalty = ((jnp.sqrt(decay) / scale * unit.weights) ** 2).sum()
            return (importance * (_respond(unit, seen) - goal) ** 2).mean() + penalty

        return _minimise(loss, unit, steps), None

    # An outlier blocks the first step. So outliers are clipped at first, and let back in once they saturate the tanh.
    has_outliers = jnp.abs(x).max(initial=0) > _FARTHEST
    plans = jnp.array([_FARTHEST, jnp.inf], x.dtype), jnp.stack([steps * valid, steps * (valid & has_outliers)])
    (weights, bias), _ = lax.scan(fit, TanhUnit(jnp.zeros_like(centre), jnp.zeros_like(centre[0])), plans)
    weights = nan_unless(valid, weights / scale)
    return TanhUnit(weights, bias - dot(centre, weights))


def fit_tanh_unit(x: ArrayLike, is_target: ArrayLike, decay: ArrayLike = 1e-2, steps: int = 200) -> TanhUnit:
    """Trains one unit by L-BFGS, to minimise `mean((tanh(x @ weights + bias) − goal)²) + decay × ‖weights‖²`.

    A NaN, or an infinite x, gives a NaN unit.

    Args:
        x: Feature vectors, (samples, d).
        is_target: (samples,). The goal is 0.9 where it is true, and −0.9 elsewhere.
        decay: The penalty on the weights.
        steps: The most steps of L-BFGS.

    Example:
        >>> unit = hierarchy.fit_tanh_unit([[0], [1]], [False, True], decay=0)
        >>> round(float(hierarchy.tanh_unit(unit, [1])), 2)
        0.9

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002).
    """
    rows, is_target = as_weights(x, "x", "samples, d"), jnp.asarray(is_target)
    if rows.ndim != 2 or is_target.shape != rows.shape[:1] or len(rows) == 0:
        raise ValueError(f"Expected x (samples, d) and is_target (samples,), got {rows.shape} and {is_target.shape}.")
    decay = as_scalar(decay, "decay")
    # The decay keeps a column that varies far less than its root from having any effect.
    negligible = 0 if isinstance(decay, jax.core.Tracer) else 1e-3 * float(decay) ** 0.5
    check_rounding(x, "x", each_column=True, negligible=negligible)
    return fit_weighted_unit(rows, is_target, decay, as_count(steps, "steps", 1), 1.0)


@jax.jit
def _respond(unit: TanhUnit, x: Array) -> Array:
    return jnp.tanh(unit.drive(x))


def tanh_unit(unit: TanhUnit, x: ArrayLike) -> Float[Array, "*batch"]:
    """The response `tanh(x @ weights + bias)`, between −1 and 1.

    Args:
        unit: From `fit_tanh_unit`.
        x: Feature vectors, (..., d).

    Example:
        >>> float(hierarchy.tanh_unit(hierarchy.TanhUnit(np.ones(2), -3.0), [1, 2]))
        0.0
    """
    rows = as_weights(x, "x", "d")
    if rows.shape[-1:] != np.shape(unit.weights):
        raise ValueError(
            f"Expected x (..., d) for weights of shape (d,), got {rows.shape} and {np.shape(unit.weights)}."
        )
    if loses_digits(x) and not is_traced(unit):
        return unrounded(lambda weights, bias, x: _respond(type(unit)(weights, bias), x), *unit, x)
    check_rounding(x, "x", each_column=False)
    return _respond(unit, rows)
