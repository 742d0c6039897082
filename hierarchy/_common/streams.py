"""The loop over more images than should be on the device at once. It runs on the host."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from jax import Array

Progress = Callable[[Sequence[int], str], Iterable[int]]

_PIXELS_AT_ONCE, _MOST_IMAGES = 2**19, 256
_SMALL_CHUNK, _CHUNK_STEP = 8, 32


def no_progress(items: Sequence[int], description: str) -> Iterable[int]:
    return items


def _chunk_size(count: int, pixels: int) -> int:
    """Nearly equal chunks, of one of a few sizes, so that little is padding and compiled code is reused."""
    largest = int(np.clip(_PIXELS_AT_ONCE // pixels, 1, _MOST_IMAGES))
    if count <= _CHUNK_STEP:
        return min(_SMALL_CHUNK, largest)
    even = count / math.ceil(count / largest)
    return min(_CHUNK_STEP * math.ceil(even / _CHUNK_STEP), largest)


def map_images(
    function: Callable[[np.ndarray], Array], images: Iterable[np.ndarray], count: int
) -> Iterator[np.ndarray]:
    """The result of `function`, which takes a batch, for each of `count` images of one shape.

    Args:
        function: From a batch of images to a batch of results.
        images: An array, or a stream such as `read_images` gives.
        count: How many there are, which sets the size of the batches.

    Example:
        >>> images = (np.eye(16) for _ in range(3))
        >>> model = hierarchy.paper_model()
        >>> [c1.shape for c1 in hierarchy.io.map_images(lambda batch: hierarchy.features(model, batch), images, 3)]
        [(4, 4, 4), (4, 4, 4), (4, 4, 4)]
    """
    images = iter(images)
    first = next(images, None)
    if first is None:
        return
    size, images = _chunk_size(count, first.shape[0] * first.shape[1]), itertools.chain([first], images)
    while chunk := list(itertools.islice(images, size)):
        yield from np.asarray(function(np.stack(chunk + [first] * (size - len(chunk)))))[: len(chunk)]


def map_array(function: Callable[[np.ndarray], Array], images: np.ndarray) -> np.ndarray:
    """`map_images` from an array to an array."""
    return np.stack(list(map_images(function, images, len(images))))


def one_ahead(arrays: Iterator[Array]) -> Iterator[Array]:
    """The same arrays, with the next one made on another thread while this one is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, arrays, None)
        while (array := coming.result()) is not None:
            coming = pool.submit(next, arrays, None)
            yield array
