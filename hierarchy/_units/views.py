"""The units that `fit` trains: a metric on the planes, RBF units, and doubt about weak answers."""

import dataclasses
import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from hierarchy._common.arrays import dot, static
from hierarchy._units.radial import RadialUnits, project, responses_at

NO_CLASS = -1
METRIC_SCALE = 2.0**-10  # so that an optimiser's step in `whitening` does as much as one in any other leaf
BLANK_GOAL = 16.0  # of the last output, for a blank image. It is as large as the logits, for the same reason.
PLATEAU = 2.0, 2.15  # in log odds, just below a probability of 0.9
_STEEPNESS, _KNEE = 3.0, 0.1


class Doubt(NamedTuple):
    """Holds the best class below a probability of 0.9, until it leads by more than things of no class do.

    Attributes:
        threshold: That lead, in log odds.
    """

    threshold: Array

    def temper(self, logits: Array) -> Array:
        """Only the largest changes, and it stays the largest. A greater lead still gives a greater probability."""
        (low, high), odds = PLATEAU, lead(logits)
        threshold = jnp.maximum(self.threshold, high)
        slope = (high - low) / (threshold - low)
        past_low, past_threshold = (_KNEE * jax.nn.softplus((odds - x) / _KNEE) for x in (low, threshold))
        change = (slope - 1) * past_low + (_STEEPNESS - slope) * past_threshold
        return jnp.where(_is_best(logits), logits + change[..., None], logits)


def discount_blanks[Outputs: (Array, np.ndarray)](outputs: Outputs) -> Outputs:
    """The outputs for the classes, which fade as the last one says that the image is blank."""
    return outputs[..., :-1] * math.e ** -((3 * outputs[..., -1:] / BLANK_GOAL) ** 2)


def _is_best(logits: Array) -> Array:
    return jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=bool)


def lead(logits: Array) -> Array:
    """The log odds of the best class."""
    return logits.max(-1) - jax.nn.logsumexp(jnp.where(_is_best(logits), -jnp.inf, logits), -1)


class Metric(NamedTuple):
    """How much each place and each direction counts, when planes are compared.

    Attributes:
        emphasis: A factor for each place.
        whitening: (m, m). The first m planes are multiplied by this over 1,024. None leaves them as they are.
    """

    emphasis: Array
    whitening: Array | None

    def apply(self, x: Array) -> Array:
        """From flattened planes to the same."""
        cells = x.reshape(*x.shape[:-1], len(self.emphasis), x.shape[-1] // len(self.emphasis))
        if self.whitening is not None:
            mixed = dot(cells[..., : len(self.whitening)], self.whitening) * METRIC_SCALE
            cells = jnp.concatenate([mixed, cells[..., len(self.whitening) :]], -1)
        return lax.collapse(cells * lax.expand_dims(self.emphasis[:, None], range(x.ndim - 1)), x.ndim - 1)


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ViewUnits:
    """RBF units, each tuned to a copy of a training image.

    They respond as `radial` does to `metric.apply(x)`, but what its projection drops of x adds to every distance.

    Attributes:
        metric: None compares the planes as they are.
        radial: Its weights have a column for each class, and a last one for blank images.
        bias: For each of those columns. It makes up for classes of few images.
        log_scale: The logarithm of the norm of the projection's columns, which are orthogonal.
        doubt: None where there are only two classes.
        owners: The class of each unit's image, or −1 for a blank one.
        sources: Units with the same number come from the same image.
        copies: Which copy of it each one is. 0 is the image itself.
    """

    metric: Metric | None
    radial: RadialUnits
    bias: Array
    log_scale: Array
    doubt: Doubt | None
    owners: tuple[int, ...] = static()
    sources: tuple[int, ...] = static()
    copies: tuple[int, ...] = static()

    def responses(self, x: Array) -> Array:
        rows, (of_projection, of_centres, _) = x.reshape(-1, x.shape[-1]), self.radial.scales
        rows = rows if self.metric is None else self.metric.apply(rows)
        places, fading = project(rows, self.radial.projection, self.log_scale, of_projection)
        responses = responses_at(self.radial.centres * of_centres, places) * fading[:, None]
        return responses.reshape(*x.shape[:-1], len(self.owners))

    def logits(self, x: Array) -> Array:
        outputs = dot(self.responses(x), self.radial.weights) * self.radial.scales[2]
        logits = discount_blanks(outputs + jnp.broadcast_to(self.bias, outputs.shape))
        return logits if self.doubt is None else self.doubt.temper(logits)
