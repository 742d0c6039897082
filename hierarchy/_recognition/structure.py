"""A pytree as JSON and named tensors. Only registered types are built from it, so a file can never name other code."""

import dataclasses
from collections.abc import Iterable
from typing import Any, cast

import jax
import jax.numpy as jnp
import numpy as np

from hierarchy._layers.feature_pooling import FeaturePooling
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Model
from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.retina import Retina
from hierarchy._layers.stage import Stage
from hierarchy._recognition.classifier import Classifier
from hierarchy._units.cascade import CascadeUnits
from hierarchy._units.radial import RadialUnits
from hierarchy._units.scaled import ScaledRadialUnits, ScaledTanhUnit, ScaledTemplates
from hierarchy._units.tanh import TanhUnit
from hierarchy._units.templates import Templates
from hierarchy._units.views import Doubt, Metric, ViewUnits
from tropical.internal import register_pytrees

Json = bool | int | float | str | list["Json"] | dict[str, "Json"] | None
Tensors = dict[str, np.ndarray]

_OWN_PREFIX = "user."  # so that no later built-in type can take a user's name
_BUILT_IN = (
    *(Classifier, Model, Stage, Cells, FeaturePooling, LevelCells, Retina),
    *(Templates, TanhUnit, RadialUnits, CascadeUnits, ScaledRadialUnits, ScaledTanhUnit, ScaledTemplates),
    *(ViewUnits, Metric, Doubt),
)
_names: dict[type, str] = {kind: kind.__name__ for kind in _BUILT_IN}


class UnknownTypeError(LookupError):
    """The structure names a user's type that this process has not registered."""


def _field_names(kind: type) -> list[str]:
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind) if field.init]
    return list(getattr(kind, "_fields", ()))


def register_type[Storable: type](kind: Storable, name: str | None = None) -> Storable:
    """Lets `save` and `load` hold a stage or units of your own. It returns `kind`, so it can be a decorator.

    A file holds only the name and the fields. Whoever loads it has to register the type first.

    Args:
        kind: A NamedTuple, or a dataclass that is registered as a pytree. Its fields may hold arrays, numbers, strings,
            None, tuples, dicts and other registered types. Lists come back as tuples.
        name: What files call it. By default, the name of the class.

    Example:
        >>> import typing
        >>> @hierarchy.register_type
        ... class LinearUnits(typing.NamedTuple):
        ...     weights: jax.Array
        ...     def logits(self, x):
        ...         return x @ self.weights
    """
    is_record = isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))
    if not is_record or not jax.tree_util.is_tree_node(kind) or kind in _BUILT_IN:
        raise TypeError(f"Expected a NamedTuple, or a dataclass that is registered as a pytree; got {kind!r}.")
    if "type" in _field_names(kind):
        raise TypeError(f"{kind.__name__} has a field called type, which a model file needs for itself. Rename it.")
    stored_name = _OWN_PREFIX + (name or kind.__name__)
    for other, taken in _names.items():
        # Running a definition again, as in a notebook, is no clash.
        if taken == stored_name and (other.__module__, other.__qualname__) != (kind.__module__, kind.__qualname__):
            raise ValueError(f"{other!r} already has that name. Pass another: register_type(kind, name).")
    _names.pop(kind, None)
    _names[kind] = stored_name
    return kind


def encode_tree(value: object, tensors: Tensors, path: str = "") -> Json:
    """Adds the arrays of `value` to `tensors`, named by their paths."""

    def encode_part(name: str | int, part: object) -> Json:
        return encode_tree(part, tensors, f"{path}/{name}" if path else str(name))

    kind = type(value)
    if kind in _names:
        fields = {name: getattr(value, name) for name in _field_names(kind)}
        kind(**fields)  # a type that cannot be built from its fields should fail now, and not on loading
        return {"type": _names[kind]} | {name: encode_part(name, part) for name, part in fields.items()}
    if kind in (tuple, list):
        return [encode_part(index, part) for index, part in enumerate(cast(list, value))]
    if kind is dict:
        return {"items": encode_part("items", list(cast(dict, value).items()))}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if not hasattr(value, "dtype"):
        hint = " See register_type." if dataclasses.is_dataclass(kind) or isinstance(value, tuple) else ""
        raise TypeError(f"A model file cannot hold {path}, which is a {kind.__name__}.{hint}")
    tensors[path] = np.array(value, order="C")
    return {"tensor": path}


def decode_tree(value: Any, tensors: Tensors) -> Any:
    if isinstance(value, list):
        return tuple(decode_tree(part, tensors) for part in value)
    if not isinstance(value, dict):
        return value
    if "type" in value:
        kinds = {name: kind for kind, name in _names.items()}  # of equal names, the latest
        if value["type"] not in kinds and str(value["type"]).startswith(_OWN_PREFIX):
            raise UnknownTypeError(value["type"].removeprefix(_OWN_PREFIX))
        return kinds[value["type"]](
            **{name: decode_tree(part, tensors) for name, part in value.items() if name != "type"}
        )
    if "items" in value:
        return dict(decode_tree(value["items"], tensors))
    tensor = tensors[value["tensor"]]
    return jnp.asarray(tensor.astype(jax.dtypes.canonicalize_dtype(tensor.dtype), copy=False))


def register_for_export(members: Iterable[object]) -> None:
    """`jax.export` stores static fields as a model file does."""
    register_pytrees(
        "hierarchy", members, lambda static: encode_tree(static, {}), lambda stored: decode_tree(stored, {})
    )
