"""RBF view-tuned units with trained weights: ridge regression on their responses, in one pass over the examples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_factor, cho_solve, solve_triangular

from hierarchy._common.arrays import dot
from hierarchy._units.distances import pair_squares

_STABILISER = 1e-3  # keeps the units' own Gram matrix positive in float32


class RadialUnits(NamedTuple):
    """Unit v responds with `exp(−‖x @ projection − centres[v]‖²)`, and the logits are `responses @ weights`."""

    projection: Array
    centres: Array
    weights: Array

    @property
    def scales(self) -> tuple[float, float, float]:
        return 1.0, 1.0, 1.0

    def responses(self, x: Array) -> Array:
        # The scales go on the small arrays, which saves copying the large ones.
        of_projection, of_centres, _ = self.scales
        places = dot(x, self.projection) * (of_projection / of_centres)
        return jnp.exp(-(of_centres**2) * pair_squares(self.centres, places, of_centres**-2))

    def logits(self, x: Array) -> Array:
        return dot(self.responses(x), self.weights) * self.scales[2]


@jax.jit(static_argnums=2)
def place_units(key: Array, views: Array, dimensions: int, sharpness: Array) -> RadialUnits:
    """A unit on each of (views, d), in the space of their leading principal components.

    Its weights are a whitening of the responses, which keeps the normal equations well conditioned.
    """
    centred = views - views.mean(0, keepdims=True)
    basis = jax.random.normal(key, (views.shape[1], min(dimensions, *views.shape)), views.dtype)
    for _ in range(2):
        basis = jnp.linalg.qr(dot(centred.T, dot(centred, basis)))[0]
    spread = 2 * dot(centred, basis).var(0).sum()
    projection = basis * jnp.sqrt(sharpness / (spread + 1e-3))
    centres, unit_matrix = dot(views, projection), jnp.eye(len(views), dtype=views.dtype)
    root = jnp.linalg.cholesky(
        RadialUnits(projection, centres, unit_matrix).responses(views) + _STABILISER * unit_matrix
    )
    return RadialUnits(projection, centres, solve_triangular(root, unit_matrix, lower=True).T)


@jax.jit(static_argnums=4)
def normal_equations(
    units: RadialUnits, x: Array, classes: Array, importance: Array, n_classes: int
) -> tuple[Array, Array]:
    """One batch's terms of the regression towards 1 for the right class, centred over the classes."""
    whitened = units.logits(x)
    weighted = whitened.T * importance[None]
    goals = jax.nn.one_hot(classes, n_classes, dtype=x.dtype) - 1 / n_classes
    return dot(weighted, whitened), dot(weighted, goals)


@jax.jit
def solve_weights(units: RadialUnits, gram: Array, moments: Array, ridge: Array) -> RadialUnits:
    solution = cho_solve(cho_factor(gram + ridge * jnp.eye(len(gram), dtype=gram.dtype)), moments)
    # With this gain, a perfect fit gives the right class a probability above 0.99, however many others there are.
    return units._replace(weights=dot(units.weights, solution) * (6 + 2 * jnp.log(moments.shape[1])))
