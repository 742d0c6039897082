"""RBF view-tuned units with trained weights: ridge regression on their responses, in one pass over the examples."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.linalg import cho_solve, solve_triangular

from hierarchy._common.arrays import dot
from hierarchy._units.distances import by_product, pair_squares

_VIEWS_PER_DIMENSION = 4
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


def responses_at(centres: Array, places: Array) -> Array:
    """Of rows. A plain product will do, since `place_units` keeps the centres within about 1 of each other."""
    return jnp.exp(-by_product(centres, places))


def project(x: Array, projection: Array, log_scale: Array, factor: float = 1.0) -> tuple[Array, Array]:
    """The places of rows x, and the factor on all responses for the part of x that the projection drops.

    The columns of `factor` × `projection` are orthogonal, and their norm has the logarithm `log_scale`.
    """
    places = dot(x, projection) * factor
    return places, jnp.exp(jnp.minimum((places**2).sum(1) - jnp.exp(2 * log_scale) * (x**2).sum(1), 0))


@jax.jit(static_argnums=1)
def place_units(views: Array, dimensions: int, sharpness: Array) -> tuple[RadialUnits, Array]:
    """A unit on each of (views, d), in the span of the first views or, if there are many, of the leading components.

    That space holds their mean too, so the centres tell where the views were. The weights are a whitening of the
    responses, which keeps the normal equations well conditioned. The second result is for `project`.
    """
    mean = views.mean(0, keepdims=True)
    centred, unit_matrix = views - mean, jnp.eye(len(views), dtype=views.dtype)
    basis = centred[: min(dimensions, views.shape[1]) - 1].T
    if len(views) > _VIEWS_PER_DIMENSION * dimensions:
        basis = dot(centred.T, dot(centred, jnp.linalg.qr(basis)[0]))
    basis = jnp.linalg.qr(jnp.concatenate([mean.T, basis], 1))[0]
    places = dot(views, basis)
    scale = jnp.sqrt(sharpness / (2 * centred.var(0).sum() + 1e-3))
    root = jnp.linalg.cholesky(
        responses_at(scale * places, scale * places) + _STABILISER * unit_matrix, symmetrize_input=False
    )
    return RadialUnits(scale * basis, scale * places, solve_triangular(root, unit_matrix, lower=True).T), jnp.log(scale)


@jax.jit
def whitened_responses(units: RadialUnits, places: Array, factors: Array) -> Array:
    """Rows of the regression, for units from `place_units`."""
    return dot(responses_at(units.centres, places), units.weights) * factors[:, None]


@jax.jit
def add_to_normal_equations(gram: Array, moments: Array, rows: Array, goals: Array) -> tuple[Array, Array]:
    return gram + dot(rows.T, rows), moments + dot(rows.T, goals)


class Solved(NamedTuple):
    """The trained units. For some rows of the regression: their residuals, and R such that their leverage is RᵀR."""

    units: RadialUnits
    residuals: Array
    leverage_root: Array


@jax.jit
def solve_weights(units: RadialUnits, gram: Array, moments: Array, ridge: Array, rows: Array, goals: Array) -> Solved:
    root = jnp.linalg.cholesky(gram + ridge * jnp.eye(len(gram), dtype=gram.dtype), symmetrize_input=False)
    solution = cho_solve((root, True), moments)
    trained = units._replace(weights=dot(units.weights, solution))
    return Solved(trained, goals - dot(rows, solution), solve_triangular(root, rows.T, lower=True))
