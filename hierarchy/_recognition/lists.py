"""Lists of images of any sizes and modes. They are conformed on the host, so that a new size compiles nothing."""

import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hierarchy._common.streams import map_images
from hierarchy._recognition.front_end import FrontEnd, as_input
from tropical.internal import ArrayLike, Numbers, is_traced

if TYPE_CHECKING:
    from PIL.Image import Image

    Images = ArrayLike | Image | Sequence[np.ndarray | Image]
else:
    Images = ArrayLike


def _is_pillow_image(image: object) -> bool:
    return "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image)


def is_list(images: object) -> bool:
    """Whether these are separate images, and not nested numbers or batches."""

    def is_image(x: object) -> bool:
        if isinstance(x, np.ndarray | jax.Array) and not isinstance(x, jax.core.Tracer):
            return x.ndim == 2 or (x.ndim == 3 and x.shape[-1] <= 4)
        return _is_pillow_image(x)

    if isinstance(images, np.ndarray) and images.dtype == object and images.ndim == 1:
        images = list(images)
    return isinstance(images, list | tuple) and len(images) > 0 and all(map(is_image, images))


def is_uniform(images: object) -> bool:
    """Whether a list is one grey or colour array in all but name."""
    kinds = {(getattr(x, "shape", None), getattr(x, "dtype", None)) for x in cast(list, images)}
    shape, _ = kinds.pop()
    return isinstance(images, list | tuple) and not kinds and shape is not None and shape[2:] in ((), (3,))


def as_batch(front_end: FrontEnd, images: Images) -> Numbers:
    """`as_input`, which also takes a list."""
    if not is_list(images):
        return as_input(front_end, cast(ArrayLike, images))
    from hierarchy.io import conform

    return np.stack(
        [conform(image, front_end.size, front_end.model.colour) for image in cast(Sequence[np.ndarray], images)]
    )


def for_images(function: Callable[[Numbers], Array], network: object, front_end: FrontEnd, images: Images) -> Array:
    """`function`, which takes checked images and uses `network`, of images in any form."""
    if is_list(images) and not is_traced(network, jnp.zeros(())):  # under `jit`, even a constant is traced
        from hierarchy.io import conform

        pictures = cast(Sequence[np.ndarray], images)
        conformed = (conform(image, front_end.size, front_end.model.colour) for image in pictures)
        return jax.device_put(np.stack(list(map_images(function, conformed, len(pictures)))))
    if not _is_pillow_image(images):
        images = as_batch(front_end, images)
        is_single = isinstance(images, np.ndarray) and images.ndim == 2 + front_end.model.colour
        if not is_single or jax.dtypes.canonicalize_dtype(images.dtype) == np.float64:
            return function(images)
    return function(as_batch(front_end, [cast(np.ndarray, images)])[0])
