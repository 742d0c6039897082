"""Model files: safetensors, with the structure as JSON in the metadata. docs/model-files.md has the format."""

import dataclasses
import hashlib
import json
import os
import pathlib

import numpy as np
import safetensors
import safetensors.numpy

from hierarchy._layers.model import Model
from hierarchy._layers.stage import Stage, map_stages
from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.structure import Json, Tensors, UnknownTypeError, decode_tree, encode_tree
from hierarchy._units.scaled import on_one_scale
from tropical.internal import replacing

FORMAT_VERSION = 2
_KEY = "tropicortex"


def _checksum(structure: Json, tensors: Tensors) -> str:
    layout = {name: [x.dtype.name, x.shape] for name, x in tensors.items()}
    digest = hashlib.sha256(json.dumps([structure, layout], sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(tensors[name].tobytes())
    return digest.hexdigest()


def _from_version_1(stored: Classifier | Model) -> Classifier | Model:
    """With the same scores: smooth stages keep their broad forms, and units get one scale."""

    def keep_broad(stage: Stage) -> Stage:
        return dataclasses.replace(stage, cells=stage.cells._replace(broad=stage.cells.smooth))

    stored = map_stages(keep_broad, stored)
    return dataclasses.replace(stored, units=on_one_scale(stored.units)) if isinstance(stored, Classifier) else stored


def save(path: str | os.PathLike[str], classifier: Classifier | Model) -> None:
    """Writes a classifier or a bare model. If that fails, an existing file stays as it was.

    Args:
        path: The file.
        classifier: A classifier or a model. Stages and units of your own need `register_type`.

    Example:
        >>> hierarchy.save("model.safetensors", hierarchy.paper_model(contrast=2))
        >>> float(hierarchy.load("model.safetensors").contrast)
        2.0
    """
    if not isinstance(classifier, Classifier | Model):
        raise TypeError(f"Expected save(path, classifier or model), but the second is a {type(classifier).__name__}.")
    tensors: Tensors = {}
    structure = encode_tree(classifier, tensors)
    header = {"version": FORMAT_VERSION, "structure": structure, "sha256": _checksum(structure, tensors)}
    with replacing(path) as draft:
        draft.write_bytes(safetensors.numpy.save(tensors, {_KEY: json.dumps(header)}))


def load(path: str | os.PathLike[str]) -> Classifier | Model:
    """Reads the classifier or the model that `save` or `tropicortex fit` wrote. It runs no code from the file.

    Args:
        path: The file.

    Example:
        >>> hierarchy.save("model.safetensors", hierarchy.paper_model(contrast=2))
        >>> float(hierarchy.load("model.safetensors").contrast)
        2.0
    """
    if not pathlib.Path(path).is_file():
        raise FileNotFoundError(f"{path} is not a file.")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            header = json.loads(text) if text else None
            if header and header["version"] in range(1, FORMAT_VERSION + 1):
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
                if header["sha256"] == _checksum(header["structure"], tensors):
                    with np.errstate(over="raise"):
                        stored = decode_tree(header["structure"], tensors)
                    return _from_version_1(stored) if header["version"] == 1 else stored
            newer = header and header["version"] > FORMAT_VERSION
    except UnknownTypeError as error:
        raise ValueError(
            f"{path} holds the type {error}, which is not built in. "
            "Load it in Python, after passing that class to hierarchy.register_type."
        ) from None
    except FloatingPointError:
        raise ValueError(f"{path} holds values too large for float32. Set jax_enable_x64 to load it.") from None
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a tropicortex model file: {error}") from None
    if not header:
        raise ValueError(f"{path} is a safetensors file, but not a tropicortex model.")
    if newer:
        raise ValueError(f"{path} has the newer format version {header['version']}. Upgrade tropicortex to read it.")
    raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
