"""What a classifier looks at."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jaxtyping import Float

from hierarchy._common.images import to_unit_range
from hierarchy._layers.preprocess import gaussian_resampling
from hierarchy._recognition.classifier import Classifier, Label, check_classifier, class_index, margin, score_pixels
from hierarchy._recognition.front_end import as_input
from tropical.internal import SHARED, ArrayLike, batched

# For each step: the blur, in shares of the image's side, and the share of the pixels that is blurred already.
_BLURS = np.tile(1 / np.array([24, 12, 6], np.float32), 4)
_REMOVED = np.minimum(np.arange(1, len(_BLURS) + 1, dtype=np.float32) / 28, 0.25)
_GRAIN = 1 / 36  # the finest detail of the map
_SAMPLES = 24  # along each side, from which to tell a quantile


def _blur(image: Array, share: Array | float) -> Array:
    down, across = (gaussian_resampling(side, side, share * side).astype(image.dtype) for side in image.shape[:2])
    return jnp.einsum("iy,yx...,jx->ij...", down, image, across, precision="highest")


def _in_deviations(x: Array) -> tuple[Array, Array]:
    deviation = jnp.sqrt(x.var() + jnp.finfo(x.dtype).eps ** 4)
    return x / deviation, deviation


@jax.jit(static_argnames="index")
@batched(SHARED, lambda classifier, _: 2 + classifier.model.colour)
def _saliency(classifier: Classifier, image: Array, *, index: int) -> Array:
    image, colour = to_unit_range(image), classifier.model.colour
    slope = jax.grad(lambda pixels: margin(score_pixels(classifier, pixels), index))

    def step(evidence: Array, plan: Array) -> tuple[Array, None]:
        detail, (ranks, _) = image - _blur(image, plan[0]), _in_deviations(evidence)
        sample = ranks[:: -(-len(ranks) // _SAMPLES), :: -(-ranks.shape[1] // _SAMPLES)]
        removed = jax.nn.sigmoid(4 * (ranks - jnp.quantile(sample, 1 - plan[1]).astype(ranks.dtype))) * evidence.any()
        loss = slope(image - detail * (removed[..., None] if colour else removed)) * detail
        return evidence + _blur(loss.sum(-1) if colour else loss, _GRAIN) / len(_BLURS), None

    evidence, _ = jax.lax.scan(step, jnp.zeros(image.shape[:2], image.dtype), jnp.stack([_BLURS, _REMOVED], 1))
    ranks, deviation = _in_deviations(evidence)
    return deviation * jax.nn.softplus(8 * ranks) / 8  # evidence against the class falls towards 0, but keeps its order


def saliency(classifier: Classifier, images: ArrayLike, label: Label) -> Float[Array, "*batch h w"]:
    """For each pixel, how much of the log odds of `label` is lost if the image is blurred there. It is never negative.

    It is the mean of gradient × (image − blurred image) over twelve steps. Each step first blurs the places that
    have mattered most so far, which brings out evidence that others would otherwise stand in for.

    Args:
        classifier: From `fit`, `fit_detector`, `face_detector` or `load`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1].
        label: One of `classifier.classes`.

    Example:
        >>> hierarchy.saliency(hierarchy.face_detector(), np.zeros((3, 40, 40)), "face").shape
        (3, 40, 40)
    """
    check_classifier(classifier)
    return _saliency(classifier, as_input(classifier.front_end, images), index=class_index(classifier, label))
