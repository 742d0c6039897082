"""View-tuned units, the paper's layer S3. They take feature vectors, such as C2 flattened."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array, lax
from jaxtyping import Float, Int

from hierarchy._arrays import dot, map_in_cache, static
from tropical._inputs import ArrayLike, as_count, as_weights, check_scalar
from tropical._sharding import on_batch

TARGET = 0.9
_FINALISTS = 3


class TanhUnit(NamedTuple):
    """Responds with `tanh(x @ weights + bias)`."""

    weights: Any
    bias: Any

    def logits(self, x: Array) -> Array:
        """Two columns, whose softmax is (1 ∓ the response) / 2."""
        drive = dot(x, self.weights) + self.bias
        return jnp.stack([-drive, drive], -1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Templates:
    """One RBF unit for each training view. `owners` holds each view's class, and the most active unit decides."""

    views: Any
    sharpness: Any
    owners: tuple[int, ...] = static()

    def logits(self, x: Array) -> Array:
        distances = jnp.moveaxis(_squared_distances(self.views, x), -1, 0)
        nearest = jax.ops.segment_min(distances, np.array(self.owners), max(self.owners) + 1)
        return -self.sharpness * jnp.moveaxis(nearest, 0, -1)


def _as_vectors(templates: ArrayLike, x: ArrayLike) -> tuple[Any, Any]:
    templates, x = as_weights(templates, "templates", "views, d"), as_weights(x, "x", "d")
    if templates.ndim != 2 or len(templates) == 0 or templates.shape[1] != x.shape[-1]:
        raise ValueError(f"Expected templates (views, d) and x (..., d), got {templates.shape} and {x.shape}.")
    return templates, x


@jax.jit
def _squared_distances(templates: Array, x: Array) -> Array:
    # Without centring, the three terms would cancel in their leading digits.
    centre = lax.stop_gradient(templates.mean(0))
    templates, rows = templates - centre[None], x.reshape(-1, len(centre)) - centre[None]
    squares = (rows**2).sum(1)[:, None] - 2 * dot(rows, templates.T) + (templates**2).sum(1)[None]
    return jnp.maximum(squares, 0).reshape(*x.shape[:-1], len(templates))


def squared_distances(templates: ArrayLike, x: ArrayLike) -> Float[Array, "*batch views"]:
    """‖template − x‖² for templates (views, d) and x (..., d), through one matrix product.

    >>> hierarchy.squared_distances([[0, 0], [3, 4]], [0, 0]).tolist()
    [0.0, 25.0]
    """
    return _squared_distances(*_as_vectors(templates, x))


def _finalists(distances: Array) -> Array:
    """The few nearest. XLA may turn `top_k` into a whole sort, which takes longer than the distances."""
    found, places = [], lax.broadcasted_iota(jnp.int32, distances.shape, distances.ndim - 1)
    for _ in range(_FINALISTS):
        found.append(lax.argmin(distances, distances.ndim - 1, jnp.int32))
        distances = jnp.where(places == found[-1][..., None], jnp.inf, distances)
    return jnp.stack(found, -1)


def _nearest(templates: Array, x: Array) -> Array:
    finalists = _finalists(_squared_distances(templates, x))

    def decide(pair: tuple[Array, Array]) -> Array:
        distances = ((templates[pair[1]] - pair[0][None]) ** 2).sum(1)
        return jnp.where(jnp.isnan(distances).any(), -1, pair[1][jnp.argmin(distances)])

    pairs = x.reshape(-1, x.shape[-1]), finalists.reshape(-1, finalists.shape[-1])
    return map_in_cache(decide, pairs, (1 + _FINALISTS) * x.shape[-1], most_at_once=256).reshape(x.shape[:-1])


@jax.jit
def _nearest_in_batch(templates: Array, x: Array) -> Array:
    return on_batch(_nearest, x.ndim - 1, shared=1)(templates, x)


def nearest_template(templates: ArrayLike, x: ArrayLike) -> Int[Array, "*batch"]:
    """The index of the most active RBF unit, or −1 for NaN. The closest few are compared term by term.

    >>> hierarchy.nearest_template([[0, 0], [3, 4]], [[1, 1], [3, 3]]).tolist()
    [0, 1]
    """
    return _nearest_in_batch(*_as_vectors(templates, x))


@jax.jit
def _rbf_units(templates: Array, x: Array, width: Array) -> Array:
    return jnp.exp(-_squared_distances(templates, x) / width**2)


def rbf_units(templates: ArrayLike, x: ArrayLike, width: ArrayLike = 1.0) -> Float[Array, "*batch views"]:
    """`exp(−‖template − x‖² / width²)`. At the paper's width of 1 this underflows on C2: decide by `nearest_template`.

    >>> hierarchy.rbf_units([[0, 0], [3, 4]], [0, 0], width=5).round(2).tolist() == [1, np.float32(0.37)]
    True
    """
    check_scalar(width, "width", positive=True)
    return _rbf_units(*_as_vectors(templates, x), width)


@jax.jit(static_argnums=1)
def store_templates(views: Array, owners: tuple[int, ...]) -> Templates:
    """Templates so broad that a tenth of the mean squared distance between views changes a logit by 1."""
    return Templates(views, 10 / (2 * views.var(0).sum() + 1e-6), owners)


def _minimise(loss: Any, start: Any, steps: int) -> Any:
    """L-BFGS, until the gradient has all but vanished."""
    optimizer = optax.lbfgs()
    value_and_grad = optax.value_and_grad_from_state(loss)

    def step(carry: Any) -> Any:
        parameters, state = carry
        value, gradient = value_and_grad(parameters, state=state)
        updates, state = optimizer.update(gradient, state, parameters, value=value, grad=gradient, value_fn=loss)
        return optax.apply_updates(parameters, updates), state

    def unfinished(carry: Any) -> Array:
        count, gradient = (optax.tree.get(carry[1], name) for name in ("count", "grad"))
        return (count == 0) | ((count < steps) & (optax.tree.norm(gradient) > 1e-4))

    return lax.while_loop(unfinished, step, (start, optimizer.init(start)))[0]


@jax.jit(static_argnums=3)
def _fit_tanh_unit(x: Array, is_target: Array, decay: Array, steps: int) -> TanhUnit:
    # Uncentred, all weights push the same way at first and the tanh saturates.
    centre = x.mean(0)
    goal = jnp.where(is_target, TARGET, -TARGET).astype(x.dtype)

    def loss(unit: TanhUnit) -> Array:
        errors = jnp.tanh(dot(x, unit.weights) - dot(centre, unit.weights) + unit.bias) - goal
        return (errors**2).mean() + decay * (unit.weights**2).sum()

    weights, bias = _minimise(loss, TanhUnit(jnp.zeros_like(centre), jnp.zeros_like(centre[0])), steps)
    return TanhUnit(weights, bias - dot(centre, weights))


def fit_tanh_unit(x: ArrayLike, is_target: ArrayLike, decay: ArrayLike = 1e-2, steps: int = 200) -> TanhUnit:
    """Trains one unit on (samples, d) towards 0.9 where `is_target` and −0.9 elsewhere, by L-BFGS.

    The loss is the mean squared error plus `decay` × ‖weights‖².

    >>> unit = hierarchy.fit_tanh_unit([[0], [1]], [False, True], decay=0)
    >>> round(float(hierarchy.tanh_unit(unit, [1])), 2)
    0.9
    """
    x, is_target = as_weights(x, "x", "samples, d"), jnp.asarray(is_target)
    if x.ndim != 2 or is_target.shape != x.shape[:1] or len(x) == 0:
        raise ValueError(f"Expected x (samples, d) and is_target (samples,), got {x.shape} and {is_target.shape}.")
    check_scalar(decay, "decay")
    return _fit_tanh_unit(x, is_target > 0, decay, as_count(steps, "steps", 1))


@jax.jit
def _respond(unit: TanhUnit, x: Array) -> Array:
    return jnp.tanh(dot(x, unit.weights) + unit.bias)


def tanh_unit(unit: TanhUnit, x: ArrayLike) -> Float[Array, "*batch"]:
    """The unit's response to (..., d), between −1 and 1."""
    x = as_weights(x, "x", "d")
    if x.shape[-1:] != np.shape(unit.weights):
        raise ValueError(f"Expected x (..., d) for weights of shape (d,), got {x.shape} and {np.shape(unit.weights)}.")
    return _respond(unit, x)
