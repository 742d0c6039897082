"""Benchmarks of sparse coding and of the layers."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import skimage.data

import hierarchy
from experiments.bench.cases import Case, timed
from experiments.papers.protocol import coil_dictionary
from hierarchy._stage import pooling_weights

_SPARSITY = 0.1


def crops(count: int, height: int = 64, width: int = 64) -> np.ndarray:
    """Pieces of scikit-image's photographs, as uint8."""
    rng, photos = np.random.default_rng(0), [skimage.data.camera(), skimage.data.astronaut()[..., 1]]
    corners = rng.integers(0, [512 - height + 1, 512 - width + 1], (count, 2))
    return np.array([photos[i % 2][y : y + height, x : x + width] for i, (y, x) in enumerate(corners)])


def _objective(dictionary: Any, patches: np.ndarray) -> float:
    return float(np.sum(hierarchy.encode(dictionary, patches, _SPARSITY).objective, dtype=float))


def _spams_codes(dictionary: np.ndarray, patches: np.ndarray) -> tuple[float, float]:
    import spams

    columns = np.asfortranarray(patches.T), np.asfortranarray(dictionary.T)
    codes, seconds = timed(spams.lasso, columns[0], D=columns[1], mode=2, pos=True, lambda1=_SPARSITY / 2)()
    return ((patches - codes.T @ dictionary) ** 2).sum(dtype=float) + _SPARSITY * codes.sum(dtype=float), seconds


def _spams_dictionary(patches: np.ndarray, iterations: int) -> tuple[float, float]:
    import spams

    options = {"K": 100, "mode": 2, "posAlpha": True, "posD": True, "lambda1": _SPARSITY / 2, "verbose": False}
    dictionary, seconds = timed(spams.trainDL, np.asfortranarray(patches.T), iter=iterations, **options)()
    return _objective(dictionary.T, patches), seconds


def coding() -> Iterator[Case]:
    key, dictionary = jax.random.key(0), coil_dictionary().reshape(100, -1)
    patches = np.asarray(
        hierarchy.sample_patches(key, hierarchy.features(hierarchy.paper_model(), crops(1000)), 10_000)
    )
    for count in (100, 10_000):
        peers = {"SPAMS": functools.partial(_spams_codes, dictionary, patches[:count])}
        arguments = dictionary, patches[:count]
        yield Case(
            f"encode, {count} patches",
            hierarchy.encode,
            arguments,
            peers,
            lambda ours, theirs: ours.objective.sum() / theirs < 1 + 1e-4,
        )
    # SPAMS stops short of our objective, so its time to reach that is longer still.
    peers = {"SPAMS, 500 iterations": functools.partial(_spams_dictionary, patches, 500)}
    name = "learn_dictionary, 100 from 10000 patches"
    yield Case(
        name,
        hierarchy.learn_dictionary,
        (key, patches),
        peers,
        lambda ours, theirs: _objective(ours.dictionary, patches) <= theirs,
    )


def _pytorch_features(model: hierarchy.Model, images: np.ndarray, batch: int) -> np.ndarray:
    import torch
    from torch.nn import functional

    def tensor(x: Any) -> Any:
        return torch.from_numpy(np.array(x))

    def layer(stage: hierarchy.Stage, height: int, width: int) -> Any:
        filters = tensor(stage.filters).permute(0, 3, 1, 2).contiguous(memory_format=torch.channels_last)
        gamma, floor, margin = float(stage.gamma), float(stage.theta * (1 - stage.gamma)), filters.shape[-1] // 2
        down, across = (tensor(pooling_weights(size, stage.stride, stage.sigma)) for size in (height, width))

        def apply(x: Any) -> Any:
            if stage.cells.rectify:
                q = functional.conv2d(functional.pad(x, [margin] * 4, "replicate"), filters).abs_()
            else:
                q = functional.conv2d(x, filters, padding=margin)
            active = q.ge_(floor + gamma * q.amax(1, keepdim=True) if gamma else floor).permute(0, 2, 3, 1)
            rows = (down @ active.flatten(2)).unflatten(2, (width, -1))
            return (across @ rows).tanh_().permute(0, 3, 1, 2)

        return apply

    height, width = images.shape[1:]
    first, second = layer(model.stages[0], height, width), layer(model.stages[1], -(-height // 4), -(-width // 4))
    gain = float(model.contrast) / 255
    with torch.inference_mode():
        parts = [second(first(part[:, None] * gain)).permute(0, 2, 3, 1) for part in tensor(images).split(batch)]
        return torch.cat(parts).numpy()


def _mostly_close(ours: Any, theirs: Any) -> bool:
    """A response within rounding of a threshold may fall either way."""
    return np.mean(np.abs(np.asarray(ours) - np.asarray(theirs)) > 1e-3) < 0.01


def features() -> Iterator[Case]:
    model = hierarchy.paper_model(coil_dictionary())
    for count, height, width in [(1, 64, 64), (2000, 64, 64), (500, 112, 92), (8, 480, 500)]:
        images = crops(count, height, width)
        peers = {f"PyTorch, batch {batch}": timed(_pytorch_features, model, images, batch) for batch in (16, 64)}
        yield Case(f"features, {count} of {height}×{width}", hierarchy.features, (model, images), peers, _mostly_close)
    images = crops(600)
    classifier = hierarchy.fit(jax.random.key(0), images[:100], np.arange(100) % 4)
    yield Case("score, 500 of 64×64", hierarchy.score, (classifier, images[100:]), {})
    gradient = jax.jit(jax.grad(lambda classifier, x: hierarchy.score(classifier, x)[:, 0].sum(), (0, 1)))
    yield Case("gradient of score, 64 of 64×64", gradient, (classifier, images[:64] / np.float32(255)), {})
