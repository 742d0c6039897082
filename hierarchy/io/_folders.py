"""Folders of images: finding the files, and reading many of them."""

import collections
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from hierarchy._common.images import LARGEST_SIDE
from hierarchy._common.streams import Progress, no_progress
from hierarchy.io._conform import reduced, stack_images
from hierarchy.io._images import SUFFIXES, Location, read_image

DRAWN_SUFFIX = ".boxes.png"
_FILES_PER_JOB, _JOBS_AHEAD, _BYTES_PER_JOB = 32, 16, 2**24


class LabelledImages(NamedTuple):
    """float32 `images` of one shape, the name of each one's class, and its file. `loose` files have no class."""

    images: np.ndarray
    labels: list[str]
    files: list[pathlib.Path]
    loose: list[pathlib.Path]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def is_image_name(path: Location) -> bool:
    """Whether `find_images` would take a file of that name, which is relative to the folder that it searches.

    Args:
        path: A relative path.

    Example:
        >>> hierarchy.io.is_image_name("cats/1.JPG"), hierarchy.io.is_image_name("__MACOSX/cats/1.JPG")
        (True, False)
    """
    path = pathlib.PurePath(path)
    is_drawn = path.name.endswith(DRAWN_SUFFIX)
    return path.suffix.lower() in SUFFIXES and not is_drawn and not any(map(_is_hidden, path.parts))


def _raise(error: OSError) -> None:
    raise error


def _images_below(top: pathlib.Path) -> Iterator[pathlib.Path]:
    seen = set()
    for folder, subfolders, names in os.walk(top, onerror=_raise, followlinks=True):
        seen.add(os.path.realpath(folder))
        fresh = (name for name in subfolders if os.path.realpath(os.path.join(folder, name)) not in seen)
        subfolders[:] = sorted(name for name in fresh if not _is_hidden(name))
        yield from (pathlib.Path(folder, name) for name in sorted(names) if is_image_name(name))


def find_images(paths: Location | Iterable[Location]) -> Iterator[pathlib.Path]:
    """The named files, and the images below the named folders at any depth, in order of their names.

    A folder without any is refused. The pictures that `tropicortex detect` draws, `NAME.boxes.png`, are skipped.

    Args:
        paths: A file or a folder, or several.

    Example:
        >>> os.makedirs("scans/2026"), Image.new("L", (4, 4)).save("scans/2026/a.png")
        (None, None)
        >>> [path.as_posix() for path in hierarchy.io.find_images("scans")]
        ['scans/2026/a.png']
    """
    for path in map(pathlib.Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise FileNotFoundError(f"{path} does not exist.")
        found = list(_images_below(path)) if path.is_dir() else [path]
        if not found:
            raise ValueError(f"{path} holds no images, such as PNG, JPEG, TIFF, WebP, BMP, GIF or PGM files.")
        yield from found


def read_images(
    files: Sequence[Location], prepare: Callable[[np.ndarray], np.ndarray] = lambda pixels: pixels
) -> Iterator[np.ndarray]:
    """`prepare(read_image(file))` for each file in order, on threads that stay a bounded way ahead.

    Args:
        files: Such as those of `find_images`.
        prepare: Runs on the reading threads, such as to resize each image.

    Example:
        >>> Image.new("L", (40, 30)).save("wide.png")
        >>> [x.shape for x in hierarchy.io.read_images(["wide.png"], lambda x: hierarchy.io.conform(x, (8, 8)))]
        [(8, 8)]
    """

    def read(part: Sequence[Location]) -> list[np.ndarray]:
        return [prepare(read_image(file)) for file in part]

    pending, started, largest = collections.deque[Future[list[np.ndarray]]](), 0, 0
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool:
        while pending or started < len(files):
            # The images so far tell how many fit in memory. Until there is one, take one.
            room = _JOBS_AHEAD * _BYTES_PER_JOB // largest if largest else 1
            size = max(1, min(_FILES_PER_JOB, room // _JOBS_AHEAD))
            while started < len(files) and len(pending) < max(1, min(_JOBS_AHEAD, room)):
                pending.append(pool.submit(read, files[started : started + size]))
                started += size
            for image in pending.popleft().result():
                largest = max(largest, image.nbytes)
                yield image


class LabelledFiles(NamedTuple):
    """The name of each file's class. `loose` files have none."""

    labels: list[str]
    files: list[pathlib.Path]
    loose: list[pathlib.Path]


def find_classes(folder: Location, fewest: int = 1) -> LabelledFiles:
    """The images of a folder with one subfolder for each class, without reading them.

    Args:
        folder: It holds the subfolders.
        fewest: Fewer classes than this are refused.

    Example:
        >>> os.makedirs("pets/cat"), Image.new("L", (4, 4)).save("pets/cat/a.png")
        (None, None)
        >>> hierarchy.io.find_classes("pets").labels
        ['cat']
    """
    folder = pathlib.Path(folder)
    if not folder.is_dir():
        raise ValueError(f"{folder} is not a folder. It should hold one subfolder of images for each class.")
    classes = sorted(path for path in folder.iterdir() if path.is_dir() and not _is_hidden(path.name))
    if len(classes) < fewest:
        names = f"only {', '.join(repr(path.name) for path in classes)}" if classes else "none"
        wanted = {1: "class", 2: "of two classes or more"}.get(fewest, f"of {fewest} classes or more")
        raise ValueError(f"{folder} needs a subfolder of images for each {wanted}, but has {names}.")
    found = [(path.name, file) for path in classes for file in find_images(path)]
    loose = sorted(path for path in folder.iterdir() if path.is_file() and is_image_name(path.name))
    return LabelledFiles([label for label, _ in found], [file for _, file in found], loose)


def read_classes(
    folder: Location,
    colour: bool | None = None,
    *,
    side: int = LARGEST_SIDE,
    progress: Progress = no_progress,
) -> LabelledImages:
    """A folder with one subfolder for each class, ready for `hierarchy.fit`.

    Args:
        folder: It holds the subfolders.
        colour: Whether to keep colours. By default they are kept if any image has them.
        side: Images are reduced to at most this many pixels each way. The default suits every preset.
        progress: Wraps each long loop, as `progress(items, description)`, such as in a progress bar.

    Example:
        >>> for name in ("black", "white"):
        ...     os.makedirs(f"shades/{name}")
        ...     Image.new("RGB", (200, 100), name).save(f"shades/{name}/1.png")
        >>> found = hierarchy.io.read_classes("shades")
        >>> found.images.shape, found.labels
        ((2, 96, 96), ['black', 'white'])
    """
    labels, files, loose = find_classes(folder, fewest=2)
    counter = progress(range(len(files)), "Reading images")
    images = read_images(files, lambda pixels: reduced(pixels, side))
    pixels = stack_images((image for _, image in zip(counter, images, strict=True)), colour, side)
    return LabelledImages(pixels, labels, files, loose)
