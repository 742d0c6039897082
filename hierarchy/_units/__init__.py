"""View-tuned units, the paper's layer S3. They take feature vectors, such as C2 flattened."""

from hierarchy._units.cascade import CascadeUnits
from hierarchy._units.interface import UnitsLike
from hierarchy._units.radial import RadialUnits
from hierarchy._units.scaled import ScaledRadialUnits, ScaledTanhUnit, ScaledTemplates
from hierarchy._units.tanh import TanhUnit, fit_tanh_unit, tanh_unit
from hierarchy._units.templates import Templates, nearest_template, rbf_units, squared_distances
from hierarchy._units.views import Doubt, Metric, ViewUnits

__all__ = [
    "CascadeUnits",
    "Doubt",
    "Metric",
    "RadialUnits",
    "ScaledRadialUnits",
    "ScaledTanhUnit",
    "ScaledTemplates",
    "TanhUnit",
    "Templates",
    "UnitsLike",
    "ViewUnits",
    "fit_tanh_unit",
    "nearest_template",
    "rbf_units",
    "squared_distances",
    "tanh_unit",
]
