"""The units that `fit` trains: a metric on the planes, RBF units, and doubt about weak answers."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from hierarchy._common.arrays import dot, static
from hierarchy._units.radial import RadialUnits, project, responses_at

NO_CLASS = -1
METRIC_SCALE = 2.0**-10  # so that an optimiser's step in `whitening` does as much as one in any other leaf
_TRUST_AT_THRESHOLD = 1.1  # in log odds. The best class then has a probability of about 0.9.
_FLATTENING = 8


class Doubt(NamedTuple):
    """Mixes the probabilities with much flatter ones, unless the best class leads by more than unknown things do.

    Attributes:
        threshold: The lead, in log odds, from which a probability can pass 0.9.
        slope: How fast the trust falls below that.
    """

    threshold: Array
    slope: Array

    def temper(self, logits: Array) -> Array:
        """Log probabilities, in the same order."""
        excess = lead(logits)[..., None] - self.threshold
        trust = _TRUST_AT_THRESHOLD + self.slope * excess + jax.nn.softplus(excess)
        sharp, flat = jax.nn.log_softmax(logits), jax.nn.log_softmax(logits / _FLATTENING)
        return jnp.logaddexp(jax.nn.log_sigmoid(trust) + sharp, jax.nn.log_sigmoid(-trust) + flat)


def lead(logits: Array) -> Array:
    """The log odds of the best class."""
    is_best = jax.nn.one_hot(logits.argmax(-1), logits.shape[-1], dtype=bool)
    return logits.max(-1) - jax.nn.logsumexp(jnp.where(is_best, -jnp.inf, logits), -1)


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
        log_scale: The logarithm of the norm of the projection's columns, which are orthogonal.
        doubt: None where there are only two classes.
        owners: The class of each unit's image, or −1 for a blank one.
        sources: Units with the same number come from the same image.
        copies: Which copy of it each one is. 0 is the image itself.
    """

    metric: Metric | None
    radial: RadialUnits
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
        logits = dot(self.responses(x), self.radial.weights) * self.radial.scales[2]
        return logits if self.doubt is None else self.doubt.temper(logits)
