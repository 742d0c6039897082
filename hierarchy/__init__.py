"""Cortical recognition hierarchies in JAX, after Wersing and Körner. Arrays of planes have their channels last."""

from hierarchy._coding.convolutional import encode_convolutional, learn_convolutional_dictionary
from hierarchy._coding.dictionary import Learned, learn_dictionary
from hierarchy._coding.encode import Encoding, encode
from hierarchy._coding.online import learn_dictionary_online
from hierarchy._coding.patches import learn_features, sample_patches
from hierarchy._common.images import to_grey
from hierarchy._detection.detect import Detections, detect
from hierarchy._detection.faces import face_detector
from hierarchy._detection.fit import fit_detector
from hierarchy._detection.windows import Windows, score_windows
from hierarchy._layers.drawing import draw_features
from hierarchy._layers.feature_pooling import FeaturePooling, feature_pooling
from hierarchy._layers.interface import StageLike
from hierarchy._layers.level_cells import LevelCells
from hierarchy._layers.model import Activations, Model, activations, features
from hierarchy._layers.paper import PaperSettings, gabor_filters, paper_model
from hierarchy._layers.pooled_sums.definition import Cells
from hierarchy._layers.preprocess import equalise, resize
from hierarchy._layers.retina import Retina
from hierarchy._layers.stage import Stage
from hierarchy._layers.threshold import set_threshold
from hierarchy._recognition.augment import Jitter
from hierarchy._recognition.classifier import Classifier, describe, log_odds, predict, score
from hierarchy._recognition.files import load, save
from hierarchy._recognition.fit import Fitted, extend, fit, fit_and_estimate
from hierarchy._recognition.front_end import FrontEnd
from hierarchy._recognition.preferred import preferred_image
from hierarchy._recognition.presets import PRESETS, Preset
from hierarchy._recognition.saliency import saliency
from hierarchy._recognition.structure import register_for_export as _register_for_export
from hierarchy._recognition.structure import register_type
from hierarchy._recognition.training import Trained, constrain, smooth, train
from hierarchy._recognition.tuning import Tuning, tuning_curves, unit_responses
from hierarchy._units import (
    CascadeUnits,
    Doubt,
    Metric,
    RadialUnits,
    ScaledRadialUnits,
    ScaledTanhUnit,
    ScaledTemplates,
    TanhUnit,
    Templates,
    UnitsLike,
    ViewUnits,
    fit_tanh_unit,
    nearest_template,
    rbf_units,
    squared_distances,
    tanh_unit,
)
from tropical import __version__ as __version__
from tropical import internal as _internal

__all__ = [
    "PRESETS",
    "Activations",
    "CascadeUnits",
    "Cells",
    "Classifier",
    "Detections",
    "Doubt",
    "Encoding",
    "FeaturePooling",
    "Fitted",
    "FrontEnd",
    "Jitter",
    "Learned",
    "LevelCells",
    "Metric",
    "Model",
    "PaperSettings",
    "Preset",
    "RadialUnits",
    "Retina",
    "ScaledRadialUnits",
    "ScaledTanhUnit",
    "ScaledTemplates",
    "Stage",
    "StageLike",
    "TanhUnit",
    "Templates",
    "Trained",
    "Tuning",
    "UnitsLike",
    "ViewUnits",
    "Windows",
    "activations",
    "constrain",
    "describe",
    "detect",
    "draw_features",
    "encode",
    "encode_convolutional",
    "equalise",
    "extend",
    "face_detector",
    "feature_pooling",
    "features",
    "fit",
    "fit_and_estimate",
    "fit_detector",
    "fit_tanh_unit",
    "gabor_filters",
    "learn_convolutional_dictionary",
    "learn_dictionary",
    "learn_dictionary_online",
    "learn_features",
    "load",
    "log_odds",
    "nearest_template",
    "paper_model",
    "predict",
    "preferred_image",
    "rbf_units",
    "register_type",
    "resize",
    "saliency",
    "sample_patches",
    "save",
    "score",
    "score_windows",
    "set_threshold",
    "smooth",
    "squared_distances",
    "tanh_unit",
    "to_grey",
    "train",
    "tuning_curves",
    "unit_responses",
]

__getattr__ = _internal.lazy_submodules(__name__, "estimators", "io")
_register_for_export([globals()[name] for name in __all__])
_internal.open_old_pickles(
    __name__,
    "_augment _classifier _detect _dictionary _encode _feature_pooling _level_cells _model _presets _radial _stage "
    "_training",
)
