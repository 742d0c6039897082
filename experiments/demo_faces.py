"""The opening of the demo: a face found in a photograph, explained, and hidden by its own gradient."""

import jax
import jax.numpy as jnp
import numpy as np
import skimage.data
from jax import Array

import hierarchy
from experiments.reports import plots
from experiments.reports.boxes import annotate
from experiments.reports.pages import Block, Heading, Plot

_STEPS, _LEVELS, _MIN_SIZE = 30, 8, 48


@jax.jit
def _hide(detector: hierarchy.Classifier, photo: Array) -> Array:
    def evidence(pixels: Array) -> Array:
        return jax.nn.logsumexp(hierarchy.score_windows(detector, pixels, "face", min_size=_MIN_SIZE).log_odds)

    low, high = (jnp.clip(photo + sign * _LEVELS / 255, 0, 1) for sign in (-1, 1))
    return jax.lax.fori_loop(
        0, _STEPS, lambda _, x: jnp.clip(x - jnp.sign(jax.grad(evidence)(x)) / 255, low, high), photo
    )


def find_and_hide() -> tuple[str, list[Block]]:
    detector, photo = hierarchy.face_detector(), skimage.data.astronaut()[:320, 64:384] / np.float32(255)
    hidden = np.asarray(_hide(detector, jnp.asarray(photo)))
    before, after = (hierarchy.detect(detector, x, "face", min_size=_MIN_SIZE) for x in (photo, hidden))
    heat = np.zeros(photo.shape[:2])
    for left, top, width, height in before.boxes.round().astype(int):
        box = np.s_[top : top + height, left : left + width]
        heat[box] = hierarchy.saliency(detector, photo[box], "face")
    pictures = {
        "Detections": np.asarray(annotate(photo, before)) / 255,
        "Their saliency": plots.heat_over(photo, heat),
        "Hidden by gradient": np.asarray(annotate(hidden, after)) / 255,
    }
    text = f"Faces in the photograph: {len(before.boxes)}, and after {_STEPS} gradient steps: {len(after.boxes)}"
    return text, [
        Heading("Finding a face, and hiding it"),
        Plot(plots.titled_pictures(pictures), f"{text}. No pixel has moved by more than {_LEVELS} of 255 levels."),
    ]
