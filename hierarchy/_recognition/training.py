"""End-to-end training, and the smooth mode."""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jaxtyping import Float

from hierarchy._coding.steps import project_features
from hierarchy._common.arrays import unit_rows
from hierarchy._common.checks import nan_unless
from hierarchy._common.optimiser import OptimiserState, check_optimiser, descend, start_descent
from hierarchy._layers.stage import Stage, map_stages
from hierarchy._recognition.classifier import Classifier, check_classifier, class_index, score_pixels
from hierarchy._recognition.lists import Images, as_batch
from hierarchy._units.templates import Templates
from tropical.internal import ArrayLike, as_count, check_scalar, data_parallel

_LARGEST_GAMMA, _SMALLEST_SIGMA = 0.99, 0.1
_NOISE_FOR_TEMPLATES = 0.4  # the nearest of many templates often wins narrowly, so less noise changes the winner
_SMALLEST_THETA = 0.02  # at 0 every cell fires, and no gradient leads back


class Trained(NamedTuple):
    """The trained classifier, and the loss on each step's batch before that step."""

    classifier: Classifier
    losses: Float[Array, " steps"]


def smooth[Network](tree: Network, temperature: float = 1.0) -> Network:
    """A model or a classifier with its steps and corners rounded, so that it has true derivatives of any order.

    A step becomes the probability that the cell fires if its filter's response is a little noisy. At the default
    temperature nearly every prediction stays as it was, and towards 0 the stages approach the exact ones.

    Args:
        tree: A model or a classifier.
        temperature: The factor on that noise. It is static.

    Example:
        >>> hierarchy.smooth(hierarchy.paper_model(), 0.5).stages[0].cells.smooth
        True
    """
    check_scalar(temperature, "temperature", positive=True)
    share = _NOISE_FOR_TEMPLATES if isinstance(tree, Classifier) and isinstance(tree.units, Templates) else 1

    def soften(stage: Stage) -> Stage:
        cells = stage.cells._replace(smooth=True, temperature=stage.cells.temperature * share * float(temperature))
        return dataclasses.replace(stage, cells=cells)

    return map_stages(soften, tree)


def constrain[Network](tree: Network) -> Network:
    """The nearest valid model or classifier: unit filters, nonnegative above S1, 0 ≤ γ ≤ 0.99, θ ≥ 0.02 and σ ≥ 0.1.

    Graded cells have free thresholds and norms, and free signs unless they have a whitening.
    Call it after each update in a training loop of your own.

    Args:
        tree: A model or a classifier.

    Example:
        >>> float(hierarchy.constrain(jax.tree.map(lambda x: x + 1, hierarchy.paper_model())).stages[0].gamma) < 1
        True
    """

    def project(stage: Stage) -> Stage:
        rows = stage.filters.reshape(len(stage.filters), -1)
        if stage.cells.graded:
            unit = rows if stage.whitening is None else jnp.maximum(rows, 0)
        elif stage.cells.rectify:
            unit, _ = unit_rows(rows)
        else:
            unit = project_features(rows, jax.nn.one_hot(rows.argmax(1), rows.shape[1], dtype=rows.dtype))
        rows = nan_unless(jnp.isfinite(rows).all(1, keepdims=True), unit)
        gamma, sigma = jnp.clip(stage.gamma, 0, _LARGEST_GAMMA), jnp.maximum(stage.sigma, _SMALLEST_SIGMA)
        theta = stage.theta if stage.cells.graded else jnp.maximum(stage.theta, _SMALLEST_THETA)
        filters = rows.reshape(stage.filters.shape)
        return dataclasses.replace(stage, filters=filters, gamma=gamma, theta=theta, sigma=sigma)

    return map_stages(project, tree)


class _Descent(NamedTuple):
    classifier: Classifier
    optimizer_state: OptimiserState


def _descend(
    key: Array,
    classifier: Classifier,
    images: Array,
    classes: Array,
    optimizer: optax.GradientTransformation,
    steps: int,
    batch_size: int,
) -> Trained:
    # A bad example spoils the result even if no batch happens to draw it.
    valid = (classes < len(classifier.classes)).all() & ~jnp.isnan(images).any()
    classifier = jax.tree.map(functools.partial(nan_unless, valid), classifier)
    # The images are cut into `batch_size` consecutive runs, and a batch takes one from each. On a mesh, each device
    # then draws from its own images.
    runs = min(batch_size, len(images))
    images, classes = (
        jnp.concatenate([x, x[: -len(x) % runs]]).reshape(runs, -1, *x.shape[1:]) for x in (images, classes)
    )

    def step(last: _Descent, key: Array) -> tuple[_Descent, Array]:
        chosen = jax.random.randint(key, (runs,), 0, images.shape[1])
        batch, truth = (jax.vmap(lambda run, index: run[index])(x, chosen) for x in (images, classes))

        def loss(classifier: Classifier) -> Array:
            return optax.softmax_cross_entropy_with_integer_labels(score_pixels(classifier, batch), truth).mean()

        classifier, state, value = descend(optimizer, loss, last.classifier, last.optimizer_state)
        return _Descent(constrain(classifier), state), value

    start = _Descent(classifier, start_descent(optimizer, classifier))
    last, losses = jax.lax.scan(step, start, jax.random.split(key, steps))
    return Trained(last.classifier, losses)


@jax.jit(static_argnums=(4, 5, 6))
def _train(
    key: Array,
    classifier: Classifier,
    images: Array,
    classes: Array,
    optimizer: optax.GradientTransformation,
    steps: int,
    batch_size: int,
) -> Trained:
    descent = functools.partial(_descend, optimizer=optimizer, steps=steps, batch_size=batch_size)
    return data_parallel(descent)(key, classifier, images, classes)


@functools.cache  # the same object each time, so that `_train` is compiled once
def _default_optimiser(steps: int) -> optax.GradientTransformation:
    return optax.adam(optax.cosine_decay_schedule(1e-3, steps))


def train(
    key: Array,
    classifier: Classifier,
    images: Images,
    labels: ArrayLike,
    optimizer: optax.GradientTransformation | None = None,
    steps: int = 100,
    batch_size: int = 64,
) -> Trained:
    """Lowers the cross-entropy `−mean(log softmax(score)[label])` in every parameter, with `constrain` after each step.

    Args:
        key: A JAX random key.
        classifier: From `fit` or `load`.
        images: (n, H, W), or (n, H, W, 3) for a colour model, or a list as for `score`. Under `jit`, one out of
            range makes the whole result NaN.
        labels: One of `classifier.classes` for each image. Under `jit` they must be numbers, and an unknown one makes
            the whole result NaN.
        optimizer: An optax optimiser. By default Adam, with a rate that falls from 0.001 to 0.
        steps: The number of updates.
        batch_size: The images drawn for each.

    Example:
        >>> bars = np.stack([np.eye(16), np.eye(16)[::-1], np.ones((16, 16))])
        >>> classifier = hierarchy.fit(jax.random.key(0), bars, ["down", "up", "blank"], preset="paper")
        >>> trained = hierarchy.train(jax.random.key(1), classifier, bars, ["down", "up", "blank"], steps=2)
        >>> trained.losses.shape
        (2,)
    """
    check_classifier(classifier)
    images = as_batch(classifier.front_end, images)
    if images.ndim != 3 + classifier.model.colour or np.shape(labels) != images.shape[:1] or len(images) == 0:
        raise ValueError(f"Expected n images and n labels, got shapes {images.shape} and {np.shape(labels)}.")
    if isinstance(labels, jax.core.Tracer) or not getattr(labels, "is_fully_addressable", True):
        matches = jnp.asarray(labels)[:, None] == np.array(classifier.classes)[None]
        # Classes that differ only beyond 32 bits match together, and cannot be told apart.
        labels = jnp.where(matches.sum(1) == 1, matches.argmax(1), len(classifier.classes))
    else:
        labels = np.array([class_index(classifier, label) for label in np.asarray(labels).tolist()])
    steps, batch_size = as_count(steps, "steps", 1), as_count(batch_size, "batch_size", 1)
    optimizer = _default_optimiser(steps) if optimizer is None else optimizer
    check_optimiser(optimizer)
    return _train(key, classifier, images, labels, optimizer, steps, batch_size)
