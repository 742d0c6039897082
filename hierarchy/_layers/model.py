"""A hierarchy of stages, and its response to images."""

import dataclasses
from typing import NamedTuple

import chex
import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from hierarchy._common.arrays import static
from hierarchy._common.images import as_images, grey_pixels, to_unit_range
from hierarchy._layers.interface import StageLike
from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.stage import Stage
from tropical.internal import SHARED, ArrayLike, Implementation, batched, check_implementation


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class Model:
    """Stages, each fed by the one before. The first sees grey levels or, if its filters have three planes, colours.

    Attributes:
        stages: Each is a `Stage`, or any other `StageLike`.
        contrast: The factor on the grey levels.
        colour: Whether it takes (..., height, width, 3), of which filters with one plane see the luma.
    """

    stages: tuple[StageLike, ...]
    contrast: Array | float = 1.0
    colour: bool = static(default=False)

    def then(self, *stages: StageLike) -> "Model":
        """This model with more stages on top."""
        return dataclasses.replace(self, stages=(*self.stages, *stages))

    def has_colour_filters(self) -> bool:
        """Whether the first stage sees red, green and blue."""
        return isinstance(self.stages[0], Stage) and jnp.shape(self.stages[0].filters)[-1:] == (3,)

    def first_cells(self) -> Cells:
        """Those of its first `Stage`, which tell whether it is a result of `smooth`."""
        return next((stage.cells for stage in self.stages if isinstance(stage, Stage)), Cells())


class Activations(NamedTuple):
    """The simple and the complex cells of each stage, channels last."""

    simple: tuple[Array, ...]
    complex: tuple[Array, ...]

    @property
    def s1(self) -> Array:
        return self.simple[0]

    @property
    def c1(self) -> Array:
        return self.complex[0]

    @property
    def s2(self) -> Array:
        return self.simple[1]

    @property
    def c2(self) -> Array:
        return self.complex[1]


def _start(model: Model, images: Array) -> tuple[Array, tuple[StageLike, ...]]:
    """The plane that the first stage gets, and the stages."""
    first, *others = model.stages
    if not isinstance(first, Stage):
        pixels = to_unit_range(images)
        grey = grey_pixels(pixels) if model.colour else pixels
        return jnp.asarray(model.contrast, grey.dtype) * grey[..., None], model.stages
    # A `Stage` takes the contrast into its filters, and reads 8-bit pixels itself. That saves a copy of the images.
    if model.colour or images.dtype != jnp.uint8:
        images = to_unit_range(images, first.filters.dtype)
    first = dataclasses.replace(first, filters=first.filters * jnp.asarray(model.contrast, first.filters.dtype))
    if model.colour and model.has_colour_filters():
        return images, (first, *others)
    return (grey_pixels(images) if model.colour else images)[..., None], (first, *others)


def _complex_cells(stage: StageLike, x: Array, implementation: Implementation) -> Array:
    planes = stage.complex_cells(x, implementation)
    hint = f"{type(stage).__name__}.complex_cells must keep the batch axes, and give (..., height, width, channels)."
    chex.assert_shape(planes, (*x.shape[:-3], None, None, None), custom_message=hint, exception_type=ValueError)
    return planes


_on_images = batched(SHARED, lambda model, _: 2 + model.colour, vectorise=False)


@jax.jit(static_argnames="implementation")
@_on_images
def last_complex_cells(model: Model, images: Array, *, implementation: Implementation) -> Array:
    """`features` without its checks."""
    x, stages = _start(model, images)
    for stage in stages:
        x = _complex_cells(stage, x, implementation)
    return x


@jax.jit(static_argnames="implementation")
@_on_images
def _activations(model: Model, images: Array, *, implementation: Implementation) -> Activations:
    (x, stages), layers = _start(model, images), []
    for stage in stages:
        simple, x = stage.simple_cells(x), _complex_cells(stage, x, implementation)
        layers.append((simple, x))
    return Activations(*map(tuple, zip(*layers, strict=True)))


def _check(model: object, implementation: Implementation) -> None:
    check_implementation(implementation)
    if not isinstance(model, Model):
        hint = "For a classifier, use its .model, or describe." if hasattr(model, "model") else "See paper_model."
        raise TypeError(f"Expected a Model, got {type(model).__name__}. {hint}")
    if not model.stages:
        raise ValueError("This model has no stages.")


def features(
    model: Model, images: ArrayLike, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch h w k"]:
    """The last layer of complex cells: for the paper's model, C2 of shape (..., ⌈H/8⌉, ⌈W/8⌉, K).

    A `Stage` computes `c = tanh(g * H(max(q − γ max q, 0) / (1 − γ) − θ))` from its filters' responses q. The step H
    is exact, with a smooth surrogate derivative.

    Args:
        model: From `paper_model`, or any other `Model`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1].
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> hierarchy.features(hierarchy.paper_model(), np.zeros((2, 64, 64), np.uint8)).shape
        (2, 16, 16, 4)

    References:
        H. Wersing and E. Körner, "Unsupervised learning of combination features for hierarchical recognition models"
            (2002), Eq. 1 to 4.
    """
    _check(model, implementation)
    return last_complex_cells(model, as_images(images, model.colour), implementation=implementation)


def activations(model: Model, images: ArrayLike, *, implementation: Implementation = "auto") -> Activations:
    """Every layer: `.s1`, `.c1`, `.s2` and `.c2`. It needs about ten times the memory of `features`.

    Args:
        model: From `paper_model`, or any other `Model`.
        images: (..., H, W), or (..., H, W, 3) for a colour model: uint8, uint16, or floats in [0, 1].
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> hierarchy.activations(hierarchy.paper_model(), np.zeros((64, 64))).s1.shape
        (64, 64, 4)
    """
    _check(model, implementation)
    return _activations(model, as_images(images, model.colour), implementation=implementation)
