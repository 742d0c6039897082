"""A classifier's units, with leaves of one scale: a small step in any of them moves the logits about as far.

Optimisers such as Adam move every number by the same amount. The plain units would be ruined by that, since thousands
of their numbers are tiny, or large and cancel. Each factor here depends on shapes alone, and is a power of two, so the
logits are those of the plain units.
"""

import dataclasses
import math
from typing import cast

import jax

from hierarchy._units.interface import UnitsLike
from hierarchy._units.radial import RadialUnits
from hierarchy._units.tanh import TanhUnit
from hierarchy._units.templates import Templates


def _power_of_two(x: float) -> float:
    return 2.0 ** round(math.log2(min(x, 1)))


class ScaledRadialUnits(RadialUnits):
    """`RadialUnits` whose true projection, centres and weights are the fields times `scales`."""

    @property
    def scales(self) -> tuple[float, float, float]:
        (inputs, dimensions), views = self.projection.shape[-2:], self.centres.shape[-2]
        root = math.sqrt(dimensions)
        return _power_of_two(6 / inputs / root), _power_of_two(8 / views / root), _power_of_two(200 / views)


class ScaledTanhUnit(TanhUnit):
    """A `TanhUnit` whose true weights and bias are the fields times `scales`."""

    @property
    def scales(self) -> tuple[float, float]:
        # A unit with few inputs is not slowed at all, or it would lag behind its layers.
        return _power_of_two((1000 / self.weights.shape[-1]) ** 2), 1.0


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class ScaledTemplates(Templates):
    """`Templates` whose true views and sharpness are the fields times `scales`."""

    @property
    def scales(self) -> tuple[float, float]:
        return 1.0, _power_of_two(100 / self.views.shape[-1])


_SCALED: dict[type, type] = {RadialUnits: ScaledRadialUnits, TanhUnit: ScaledTanhUnit, Templates: ScaledTemplates}


def on_one_scale(units: UnitsLike) -> UnitsLike:
    """The scaled form of built-in units. Any others stay as they are."""
    if type(units) not in _SCALED:
        return units
    fields = vars(units).values() if isinstance(units, Templates) else cast(tuple, units)
    scaled = _SCALED[type(units)](*fields)
    leaves, structure = jax.tree.flatten(scaled)
    return jax.tree.unflatten(structure, [leaf / scale for leaf, scale in zip(leaves, scaled.scales, strict=True)])
