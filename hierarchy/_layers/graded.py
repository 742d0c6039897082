"""The recognizer's first stage: graded edge cells that keep the sign of the contrast, and see colour edges too."""

import jax.numpy as jnp
import numpy as np

from hierarchy._common.images import OPPONENTS
from hierarchy._layers.model import Model
from hierarchy._layers.paper import gabor_filters
from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.stage import Stage

EDGE_PLANES, EDGE_STRIDE = 8, 4
_NORM = 8.0  # of the filters. Unit ones would lose their zero mean within a few steps of training.
_CONTRAST = 2.0 / _NORM
_COLOUR_WEIGHT = 0.5


def edge_model(colour: bool) -> Model:
    """C1 has eight planes: four orientations, from dark to light and back. A colour edge feeds both of its planes."""
    odd = np.asarray(gabor_filters())
    filters, connections = _NORM * np.concatenate([odd, -odd]), None
    if colour:
        # Colour changes slowly, so upright and level filters will do. A slanted edge drives both.
        filters = np.concatenate([filters * OPPONENTS[0], *(filters[::2] * axis for axis in OPPONENTS[1:])])
        either_sign = _COLOUR_WEIGHT * np.tile([[1, 0.5, 0, 0.5], [0, 0.5, 1, 0.5]], (4, 2))
        connections = jnp.asarray(np.float32(np.concatenate([np.eye(EDGE_PLANES), either_sign])))
    gamma, theta, sigma, contrast = (jnp.asarray(np.float32(x)) for x in (0, 0, 2, _CONTRAST))
    cells = Cells(border="edge", temperature=0.02, graded=True)
    stage = Stage(jnp.asarray(np.float32(filters)), gamma, theta, sigma, EDGE_STRIDE, cells, connections=connections)
    return Model((stage,), contrast, colour)
