"""A detector's layers and units, and one step of training them all together."""

import dataclasses
import functools
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hierarchy._layers.model import Model
from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.retina import Retina
from hierarchy._layers.stage import Stage
from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.front_end import planes
from hierarchy._units.cascade import RIM, CascadeUnits

STRIDE = 4  # pixels between two cells of C2
REST = "other"  # the class of everything but the object
_S1_FEATURES, _S2_FEATURES, _VIEWS = 16, 32, 64
_CELLS = Cells(border="edge", temperature=0.02, graded=True)
_FIRST_UNIT_SHARE = 0.3  # the weight of the first unit's own loss, which makes it skip most windows
_FIRST_UNIT_CAUTION = 2.0  # there an object counts this many times, and a background one over that


class Parameters(NamedTuple):
    """What training moves. The competition and the widths of the pooling stay."""

    filters: tuple[Array, Array]
    thresholds: tuple[Array, Array]
    units: CascadeUnits


def start(rng: np.random.Generator, size: tuple[int, int]) -> Parameters:
    def normal(shape: tuple[int, ...], inputs: int) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / np.float32(math.sqrt(inputs))

    zeros = functools.partial(np.zeros, dtype=np.float32)
    inner = *(side // STRIDE - 2 * RIM for side in size), _S2_FEATURES
    filters = normal((_S1_FEATURES, 3, 3, 4), 144), normal((_S2_FEATURES, 3, 3, _S1_FEATURES), 9 * _S1_FEATURES)
    views = normal((*inner, _VIEWS), math.prod(inner))
    units = zeros(inner), zeros(()), views, zeros(_VIEWS), normal((_VIEWS,), _VIEWS), zeros(())
    thresholds = zeros(_S1_FEATURES), zeros(_S2_FEATURES)
    return Parameters(jax.device_put(filters), jax.device_put(thresholds), CascadeUnits(*jax.device_put(units)))


def assemble(parameters: Parameters, label: str, shift: float = 0.0) -> Classifier:
    """The detector, with `shift` added to its log odds."""
    (first, second), thresholds, units = parameters
    # Filters without a mean are blind to a change of exposure, which the retina has made a constant.
    s1 = Stage(first - first.mean((1, 2, 3), keepdims=True), jnp.float32(0), thresholds[0], jnp.float32(0.8), 2, _CELLS)
    s2 = dataclasses.replace(s1, filters=second, theta=thresholds[1], sigma=jnp.float32(0.35), stride=1)
    (rows, columns), model = units.window, Model((Retina(), s1, s2), jnp.float32(1))
    units = units._replace(bias=units.bias + shift)
    return Classifier(model, None, units, (label, REST), (STRIDE * rows, STRIDE * columns), enlarged=False)


OPTIMIZER = optax.chain(optax.clip_by_global_norm(1.0), optax.scale_by_adam(b2=0.99), optax.add_decayed_weights(0.02))


@jax.jit
def learn(
    parameters: Parameters, state: optax.OptState, rate: Array, pixels: Array, is_object: Array
) -> tuple[Parameters, optax.OptState]:
    def loss(parameters: Parameters) -> Array:
        cells, truth = planes(assemble(parameters, "").front_end, pixels[..., None]), is_object.astype(pixels.dtype)
        whole, first = (
            optax.sigmoid_binary_cross_entropy(odds[:, 0, 0], truth)
            for odds in (parameters.units.log_odds(cells), parameters.units.first(cells))
        )
        return (whole + _FIRST_UNIT_SHARE * first * _FIRST_UNIT_CAUTION ** (2 * truth - 1)).mean()

    updates, state = OPTIMIZER.update(jax.grad(loss)(parameters), state, parameters)
    return jax.tree.map(lambda x, update: x - rate * update, parameters, updates), state
