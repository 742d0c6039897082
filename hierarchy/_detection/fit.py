"""From crops of an object, and photographs without it, to a detector."""

import dataclasses
import math
from collections.abc import Iterable, Iterator

import jax
import numpy as np
import optax
from jax import Array

from hierarchy._common.images import as_images, grey_on_host
from hierarchy._common.streams import Progress, no_progress, one_ahead
from hierarchy._detection import network
from hierarchy._detection.negatives import hard_negatives, random_negatives
from hierarchy._detection.sheets import as_picture, cut_out
from hierarchy._detection.variation import vary
from hierarchy._recognition.augment import Jitter
from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.fit_layers import black_and_white
from hierarchy._recognition.front_end import FULL_RANGE
from tropical.internal import ArrayLike, as_count

JITTER = Jitter(scale=0.08, stretch=0.05, shear=0.03, rotation=0.14, shift=0.035, mirror=0.5, noise=0.08)
_CELLS, _MOST_ELONGATION = 8, 4  # a square window's side, and how many times longer than wide a window can be
_OVERSAMPLING = 9 / 8  # crops are kept a little finer than the window, since turning them blurs them
_LARGEST_BACKGROUND = 1024
_OBJECTS, _RANDOM, _HARD = 72, 28, 92  # crops in a batch
_STEPS_PER_CROP, _LEAST_STEPS, _MOST_STEPS = 5, 3000, 32_000
_RATE, _WARM_UP = 7e-3, 100
_STEPS_PER_ROUND, _LEAST_ROUNDS = 1000, 5
_PATCHES_PER_STEP, _HARD_PER_STEP, _RANDOM_PER_STEP, _MOST_RANDOM = 0.3, 10, 10, 60_000
_PRIOR = -3.0  # in training the object is common, and in a photograph it is rare


def _checked(images: Iterable[ArrayLike], name: str) -> Iterator[np.ndarray]:
    if isinstance(images, str | bytes) or not isinstance(images, Iterable):
        raise TypeError(f"{name} must be images, such as those of hierarchy.io.read_images; got {images!r}.")
    count = 0
    for count, image in enumerate(images, 1):
        if isinstance(image, jax.core.Tracer):
            raise TypeError("fit_detector runs on the host, outside jit, vmap and grad.")
        try:
            image = np.asarray(as_images(image, None))
            if image.ndim != 2 + (image.shape[-1] == 3):
                raise ValueError(f"Expected (height, width) or (height, width, 3), got {image.shape}.")
        except (TypeError, ValueError) as error:
            raise type(error)(f"{name}[{count - 1}] is no image that can be used. {error}") from None
        yield image
    if not count:
        raise ValueError(f"{name} holds no images.")


def _resized(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    whole = 0, 0, image.shape[1], image.shape[0]
    return np.asarray(cut_out(as_picture(grey_on_host(image)), whole, size), np.float16)


def _reduced(image: np.ndarray, longest: int) -> np.ndarray:
    (height, width), scale = image.shape[:2], longest / max(image.shape[:2])
    return image if scale >= 1 else _resized(image, (math.ceil(height * scale), math.ceil(width * scale)))


def _window_size(crops: list[np.ndarray]) -> tuple[int, int]:
    """Of about one area, in the crops' usual proportions."""
    ratio = np.clip(np.median([x.shape[0] / x.shape[1] for x in crops]), 1 / _MOST_ELONGATION, _MOST_ELONGATION)
    return network.STRIDE * round(_CELLS * ratio**0.5), network.STRIDE * round(_CELLS / ratio**0.5)


def fit_detector(
    key: Array,
    crops: Iterable[ArrayLike],
    backgrounds: Iterable[ArrayLike],
    label: str = "object",
    *,
    steps: int | None = None,
    jitter: Jitter = JITTER,
    progress: Progress = no_progress,
) -> Classifier:
    """Learns a detector like `face_detector`, with the classes `label` and "other". It runs on the host.

    The layers and the units are trained together. Between rounds, the backgrounds are searched for the windows that
    look most like the object, and these join the examples.

    Args:
        key: A JAX random key.
        crops: Images of any sizes, grey or colour, that each frame the object as its box should.
        backgrounds: Photographs of any sizes, grey or colour, in which the object is nowhere.
        label: The object's name.
        steps: The number of updates. By default five for each crop, but from 3,000 to 32,000.
        jitter: How the crops' poses are varied. By default that includes mirroring.
        progress: Wraps each long loop, as `progress(items, description)`, such as in a progress bar.

    Example:
        >>> noise = np.random.default_rng(0).random((2, 50, 60))
        >>> hierarchy.fit_detector(jax.random.key(0), [np.eye(20)], noise, "bar", steps=2).classes
        ('bar', 'other')
    """
    if not isinstance(label, str) or label == network.REST:
        raise ValueError(f"label must be a string other than {network.REST!r}, got {label!r}.")
    steps = None if steps is None else as_count(steps, "steps", 1)
    given = [_reduced(crop, 256) for crop in _checked(crops, "crops")]
    scenes = [_reduced(scene, _LARGEST_BACKGROUND) for scene in _checked(backgrounds, "backgrounds")]
    black, white = levels = black_and_white([*given, *scenes])
    if levels != FULL_RANGE:
        given, scenes = (
            [((grey_on_host(x) - black) / (white - black)).clip(0, 1) for x in xs] for xs in (given, scenes)
        )
    steps = steps or int(np.clip(_STEPS_PER_CROP * len(given), _LEAST_STEPS, _MOST_STEPS))
    size = _window_size(given)
    stored = round(_OVERSAMPLING * size[0]), round(_OVERSAMPLING * size[1])
    seed_key, key = jax.random.split(key)
    rng = np.random.default_rng(np.asarray(jax.random.bits(seed_key, (4,), np.uint32)))

    objects = np.array([_resized(crop, stored) for crop in given])
    random = random_negatives(rng, scenes, min(_RANDOM_PER_STEP * steps, _MOST_RANDOM), stored)
    hard, parameters = random[: len(random) // 20 + 1], network.start(rng, size)
    state, is_object = network.OPTIMIZER.init(parameters), np.arange(_OBJECTS + _RANDOM + _HARD) < _OBJECTS
    rates = np.asarray(
        optax.warmup_cosine_decay_schedule(0, _RATE, min(_WARM_UP, steps // 2), steps)(np.arange(steps)), np.float32
    )
    rounds = np.array_split(np.arange(steps), min(max(steps // _STEPS_PER_ROUND, _LEAST_ROUNDS), steps))
    for index in progress(range(len(rounds)), "Training, and searching for hard negatives"):
        length = len(rounds[index])
        if index:
            detector, patches = network.assemble(parameters, label), math.ceil(_PATCHES_PER_STEP * length)
            hard = np.concatenate(
                [hard, hard_negatives(rng, detector, scenes, patches, _HARD_PER_STEP * length, stored)]
            )
        pools = (objects, _OBJECTS), (random, _RANDOM), (hard if index else random, _HARD)
        batches = (np.concatenate([x[rng.integers(len(x), size=count)] for x, count in pools]) for _ in range(length))
        varied = (vary(key, step, batch, size, jitter) for step, batch in zip(rounds[index], batches, strict=True))
        for rate, pixels in zip(rates[rounds[index]], one_ahead(map(jax.block_until_ready, varied)), strict=True):
            parameters, state = jax.block_until_ready(network.learn(parameters, state, rate, pixels, is_object))
    return dataclasses.replace(network.assemble(parameters, label, _PRIOR), levels=levels)
