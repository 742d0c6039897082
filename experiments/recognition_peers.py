"""Kymatio's scattering and a pretrained DINOv2, each with ridge regression on its features. Both run in PyTorch."""

import functools
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.linear_model import RidgeClassifierCV
from sklearn.preprocessing import normalize

from hierarchy.io import conform

Describe = Callable[[Sequence[np.ndarray]], np.ndarray]

_BATCH = 32
_IMAGENET_MEAN, _IMAGENET_DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def _in_batches(
    network: Callable, prepare: Callable[[np.ndarray], np.ndarray], images: Sequence[np.ndarray]
) -> np.ndarray:
    import torch

    with torch.inference_mode():
        batches = (np.stack([prepare(x) for x in images[i : i + _BATCH]]) for i in range(0, len(images), _BATCH))
        planar = (torch.from_numpy(batch).permute(0, 3, 1, 2).contiguous() for batch in batches)
        return normalize(np.concatenate([network(batch).flatten(1).numpy() for batch in planar]))


def scattering() -> Describe:
    """Two orders over three scales, of each colour at 64×64."""
    from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D

    network = ScatteringTorch2D(3, (64, 64))
    return functools.partial(_in_batches, lambda x: network(x).abs().sqrt(), lambda x: conform(x, (64, 64), True))


def dinov2() -> Describe:
    """The class token of `facebook/dinov2-small`, at 224×224."""
    from transformers import AutoModel

    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()

    def prepare(image: np.ndarray) -> np.ndarray:
        return (conform(image, (224, 224), True) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION

    return functools.partial(_in_batches, lambda x: network(x).pooler_output, prepare)


PEERS = {"Kymatio": scattering, "DINOv2": dinov2}


def accuracy(features: np.ndarray, classes: np.ndarray, is_training: np.ndarray) -> float:
    ridge = RidgeClassifierCV(np.geomspace(1e-4, 10, 6)).fit(features[is_training], classes[is_training])
    return 100 * ridge.score(features[~is_training], classes[~is_training])
