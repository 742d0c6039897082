"""Fermat–Weber points: the centres of least summed tropical distance."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import Float

from tropical.internal import ArrayLike, as_count, as_nodes, as_samples, batched, check_batches, keeping_differences

# In units of a typical distance. The last leaves an excess of about its own size in the sum of the distances.
_TEMPERATURES = np.geomspace(0.2, 2e-5, 160)
_MOMENTUM = 0.85
_LEAST_SHARE = 1e-3  # limits the step of a coordinate that is extreme at no point


def centred(x: Array) -> Array:
    """The representative of each point whose coordinates sum to 0."""
    return x - x.mean(-1, keepdims=True)


def sum_by_class(rows: Array, labels: Array, k: int) -> Array:
    """Along the last axis. A product adds in a fixed order, where a scatter on a GPU does not."""
    return jnp.matmul(rows, jax.nn.one_hot(labels, k, dtype=rows.dtype), precision="highest")


def approach_centres(x: Array, labels: Array, start: Array, units: Array, temperatures: np.ndarray) -> Array:
    """Moves each class's centre from `start` towards its Fermat–Weber point.

    There each coordinate of `point − centre` is the largest for as many points as it is the smallest. With soft
    extremes, that balance is a problem of matrix scaling, which Sinkhorn's step solves.
    """
    k = len(start)
    units = jnp.where(units > 0, units, float(jnp.finfo(x.dtype).tiny) ** 0.25)[None, :]
    offsets = (x - start[labels]).T / units[:, labels]

    def of_points(of_classes: Array) -> Array:
        return of_classes if k == 1 else of_classes[:, labels]

    def summed(shares: Array) -> Array:
        return shares.sum(1, keepdims=True) if k == 1 else sum_by_class(shares, labels, k)

    @jax.checkpoint
    def step(state: tuple[Array, Array], temperature: Array) -> tuple[tuple[Array, Array], None]:
        centres, velocity = state
        ahead = centres + _MOMENTUM * velocity
        scaled = (offsets - of_points(ahead)) / temperature
        largest, smallest = (summed(jax.nn.softmax(side, 0)) + _LEAST_SHARE for side in (scaled, -scaled))
        moved = ahead + temperature / 2 * jnp.log(largest / smallest)
        return (moved, moved - centres), None

    rest = jnp.zeros_like(start.T)
    return centred(start + (lax.scan(step, (rest, rest), temperatures.astype(x.dtype))[0][0] * units).T)


def _medians(values: Array, labels: Array, k: int) -> Array:
    """Of each column within each class."""
    rows = values.T
    ordered = (
        jnp.sort(rows, stable=False)
        if k == 1
        else lax.sort((jnp.broadcast_to(labels, rows.shape), rows), num_keys=2)[1]
    )
    sizes = jnp.zeros(k, jnp.int32).at[labels].add(1)
    lower, upper = (ordered[:, sizes.cumsum() - sizes + middle].T for middle in ((sizes - 1) // 2, sizes // 2))
    return jnp.where(sizes[:, None] > 0, lower / 2 + upper / 2, jnp.nan)


def centres_of_classes(x: Array, labels: Array, k: int) -> Array:
    """`class_centres` of one set. Medians give the start and the unit, so outliers cost no accuracy."""
    x = centred(x)
    start = _medians(x, labels, k)
    units = _medians(jnp.ptp(x - start[labels], 1, keepdims=True), labels, k)[:, 0]
    return approach_centres(x, labels, start, units, _TEMPERATURES)


@jax.jit(static_argnames="k")
@batched(2, 1)
def _class_centres(x: Array, labels: Array, *, k: int) -> Array:
    return jnp.where(((labels >= 0) & (labels < k)).all(), centres_of_classes(x, labels, k), jnp.nan)


@jax.jit
def _fermat_weber(x: Array) -> Array:
    return _class_centres(x, jnp.zeros(x.shape[-2], jnp.int32), k=1)[..., 0, :]


def fermat_weber(x: ArrayLike) -> Float[Array, "*batch d"]:
    """The point of the least summed `distance` to the points `x`: their tropical median.

    Its coordinates sum to 0. There are often many such points, and it gives one from their middle. The method takes a
    fixed number of steps of O(md), and the gradient passes through them.

    Args:
        x: Finite points (..., m, d).

    Example:
        >>> np.asarray(tropical.fermat_weber([[0, 1, 2], [10, 11, 12], [0, 90, 0]]), float).round(3).tolist()
        [-1.0, 0.0, 1.0]

    References:
        B. Lin and R. Yoshida, "Tropical Fermat–Weber points" (2018).
    """
    return keeping_differences(_fermat_weber, as_samples(x, "x", "m, d"))


def class_centres(x: ArrayLike, labels: ArrayLike, n_classes: int) -> Float[Array, "*batch n_classes d"]:
    """`fermat_weber` of each class, all in the time of one. `distance(new, centres).argmin(-1)` then classifies.

    Args:
        x: Finite points (..., m, d).
        labels: (..., m), from 0 to `n_classes` − 1.
        n_classes: It is static. A class without points has the centre NaN.

    Example:
        >>> centres = tropical.class_centres([[0, 1], [0, 2], [0, 8], [0, 9]], [0, 0, 1, 1], 2)
        >>> tropical.distance([[5, 8], [1, 8]], centres).argmin(-1).tolist()
        [0, 1]
    """
    points, k = as_samples(x, "x", "m, d"), as_count(n_classes, "n_classes", 1)
    labels, shape = as_nodes(labels, "labels", k, "class"), points.weights.shape
    if labels.shape[-1:] != shape[-2:-1]:
        raise ValueError(f"labels must have the shape (..., {shape[-2]}), with one for each point; got {labels.shape}.")
    check_batches(x=shape[:-2], labels=labels.shape[:-1])
    return keeping_differences(lambda x: _class_centres(x, labels, k=k), points)
