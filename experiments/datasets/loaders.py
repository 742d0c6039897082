"""The papers' data sets as arrays, checked to be whole."""

import hashlib
import io
import pathlib
import re
import zipfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from experiments.datasets.archives import image_members
from experiments.datasets.sources import SOURCES, locate
from experiments.progress import track
from hierarchy.io import conform, read_image

SIZE = (64, 64)


class Data(NamedTuple):
    """A loaded data set. The checksum covers its image files in a fixed order, however they are packed."""

    content: Any
    checksum: str
    credit: str


def _read(path: pathlib.Path, pattern: str, title: str, prepare: Callable[[np.ndarray], np.ndarray]) -> Data:
    """The images whose names end in `pattern`, by its groups, in order."""
    found: dict[tuple, tuple[str, bytes]] = {}
    for name, content in image_members(path):
        if match := re.search(rf"(?:^|/){pattern}\.\w+$", name):
            key = tuple(int(part) if part.isdecimal() else part for part in match.groups())
            if found.setdefault(key, (name, content))[1] != content:
                raise ValueError(f"{path} holds two different versions of one image: {found[key][0]} and {name}.")
    if not found:
        raise ValueError(f"{path} does not hold {title}: none of its images is named as that data set's are.")
    images, digest = {}, hashlib.sha256()
    in_order = sorted(found, key=lambda key: [(isinstance(part, str), part) for part in key])
    for key in track(in_order, f"Reading {title}"):
        name, content = found[key]
        digest.update(content)
        images[key] = prepare(read_image(io.BytesIO(content), f"{name} in {path}"))
    credits = {source.title: f"{source.title}, from {source.credit}" for source in SOURCES.values()}
    return Data(images, digest.hexdigest(), credits.get(title, "the folder given"))


def _grid(path: pathlib.Path, data: Data, rows: range, columns: range, title: str) -> Data:
    missing = [(row, column) for row in rows for column in columns if (row, column) not in data.content]
    if missing:
        raise ValueError(
            f"{path} is not the whole of {title}: {len(missing)} of {len(rows) * len(columns)} images are missing, "
            f"first image {missing[0][1]} of number {missing[0][0]}."
        )
    return data._replace(content=np.array([[data.content[row, column] for column in columns] for row in rows]))


def _check_size(path: pathlib.Path, data: Data, size: tuple[int, int], title: str) -> None:
    wrong = {image.shape for image in data.content.values()} - {size}
    if wrong:
        raise ValueError(f"{path} is not {title}: its images should have shape {size}, but one has {wrong.pop()}.")


def coil100(path: pathlib.Path | None, colour: bool = False) -> Data:
    """(100 objects, 72 views 5° apart, 64, 64) in [0, 1]."""
    path = locate("coil100", path)

    def reduce(image: np.ndarray) -> np.ndarray:
        if image.shape[:2] == (128, 128) and image.dtype == np.uint8:
            image = np.round(image.reshape(64, 2, 64, 2, *image.shape[2:]).mean((1, 3))).astype(np.uint8)
        return conform(image, SIZE, colour)

    return _grid(path, _read(path, r"obj(\d+)__(\d+)", "COIL-100", reduce), range(1, 101), range(0, 360, 5), "COIL-100")


def coil20(path: pathlib.Path | None) -> Data:
    """(20 objects, 72 views, 64, 64) in [0, 1]."""
    path = locate("coil20", path)
    data = _read(path, r"obj(\d+)__(\d+)", "COIL-20", lambda image: conform(image, SIZE))
    return _grid(path, data, range(1, 21), range(72), "COIL-20")


def orl(path: pathlib.Path | None) -> Data:
    """(40 people, 10 images, 112, 92) in [0, 1]."""
    path = locate("orl", path)
    data = _read(path, r"s(\d+)/(\d+)", "ORL", conform)
    _check_size(path, data, (112, 92), "ORL")
    return _grid(path, data, range(1, 41), range(1, 11), "ORL")


def cbcl(path: pathlib.Path | None) -> Data:
    """{"train": (images, is_face), "test": the same}, with images (n, 19, 19) in [0, 1]."""
    path = locate("cbcl", path)
    data = _read(path, r"(train|test)/(face|non-face)/([^/]+)", "CBCL", conform)
    _check_size(path, data, (19, 19), "CBCL")
    splits = {}
    for split, expected in {"train": (2429, 4548), "test": (472, 23573)}.items():
        keys = [key for key in data.content if key[0] == split]
        is_face = np.array([key[1] == "face" for key in keys], bool)
        if (is_face.sum(), (~is_face).sum()) != expected:
            raise ValueError(
                f"{path} is not the whole of CBCL: {split} should have {expected[0]} faces and {expected[1]} others, "
                f"but has {is_face.sum()} and {(~is_face).sum()}."
            )
        splits[split] = np.array([data.content[key] for key in keys]), is_face
    return data._replace(content=splits)


def _by_folder(data: Data) -> dict[str | int, list[np.ndarray]]:
    groups: dict[str | int, list[np.ndarray]] = {}
    for (folder, _), image in data.content.items():
        groups.setdefault(folder, []).append(image)
    return groups


def _grey_levels(image: np.ndarray) -> np.ndarray:
    return np.round(conform(image) * 255).astype(np.uint8)


def caltech(path: pathlib.Path | None) -> Data:
    """A list of grey uint8 images for each of the five sets and for "background"."""
    path, folders = locate("caltech", path), SOURCES["caltech"].folders
    pattern = f"({'|'.join(folders)})/([^/]+)"
    data = _read(path, pattern, "the Caltech sets", _grey_levels)
    groups = _by_folder(data)
    if missing := [folder for folder in folders if len(groups.get(folder, [])) < 4]:
        raise ValueError(f"{path} needs a subfolder of images for each Caltech set, and lacks {', '.join(missing)}.")
    return data._replace(content=groups)


def _by_class(name: str, path: pathlib.Path | None, pattern: str) -> Data:
    data = _read(locate(name, path), pattern, SOURCES[name].title, lambda image: image)
    return data._replace(content=_by_folder(data))


def eth80(path: pathlib.Path | None) -> Data:
    """For each object, such as "apple1", a list of its uint8 views."""
    return _by_class("eth80", path, r"([a-z]+\d+)/[a-z]+\d+-(\d+-\d+)")


def caltech101(path: pathlib.Path | None) -> Data:
    """For each class, a list of uint8 photographs as they are published: of mixed sizes, and some grey."""
    return _by_class("caltech101", path, r"([^/]+)/image_(\d+)")


def faces(path: pathlib.Path | None, size: tuple[int, int] = (112, 92)) -> Data:
    """A list of (images, height, width) arrays in [0, 1], one for each subfolder. Without a path, ORL."""
    data = _read(locate("orl", path), r"(.+)/([^/]+)", "one subfolder of faces per person", lambda x: conform(x, size))
    groups = _by_folder(data)
    if {folder.rpartition("/")[2] for folder in map(str, groups)} == {f"s{person}" for person in range(1, 41)}:
        data = data._replace(credit=f"ORL, from {SOURCES['orl'].credit}")
    return data._replace(content=[np.array(images) for images in groups.values()])


class FaceScenes(NamedTuple):
    """Crops of `faces` in [0, 1], and grey uint8 `scenes` without faces, to train on. `photographs` are to validate on,
    and each has (faces, 4) `boxes` of left, top, width and height."""

    faces: np.ndarray
    scenes: list[np.ndarray]
    photographs: list[np.ndarray]
    boxes: list[np.ndarray]


def face_scenes(path: pathlib.Path | None) -> Data:
    """`FaceScenes`, from a zip archive or a folder. Lines of mit-cmu/boxes.txt are name, left, top, right, bottom."""
    path, source = locate("face_scenes", path), SOURCES["face_scenes"]
    data = _read(path, f"({'|'.join(source.folders)})/([^/]+)", source.title, _grey_levels)
    groups, listing = _by_folder(data), (path if path.is_dir() else zipfile.Path(path)) / "mit-cmu" / "boxes.txt"
    if set(groups) != set(source.folders) or not listing.is_file():
        raise ValueError(f"{path} needs images in each of {', '.join(source.folders)}, and the file mit-cmu/boxes.txt.")
    corners: dict[str, list[list[str]]] = {str(name): [] for folder, name in data.content if folder == "mit-cmu"}
    for line in filter(None, map(str.split, listing.read_text("utf-8-sig").splitlines())):
        name = line[0].rpartition(".")[0]
        if len(line) != 5 or name not in corners:
            raise ValueError(f"{listing} should name a photograph and four corners, but has the line {' '.join(line)}.")
        corners[name].append(line[1:])
    boxes = [np.array(own, float).reshape(-1, 4) for own in corners.values()]
    boxes = [np.c_[own[:, :2], own[:, 2:] - own[:, :2]] for own in boxes]
    crops = np.array([conform(face, (36, 36)) for face in groups["faces"]])
    return data._replace(content=FaceScenes(crops, groups["scenes"], groups["mit-cmu"], boxes))
