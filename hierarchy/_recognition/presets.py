"""Recipes for `fit`."""

import dataclasses
from typing import Literal, get_args

from hierarchy._coding.dictionary import N_FEATURES
from hierarchy._coding.encode import SPARSITY
from hierarchy._coding.patches import N_PATCHES
from hierarchy._common.images import LARGEST_SIDE
from hierarchy._layers.paper import PaperSettings
from hierarchy._recognition.augment import Jitter
from hierarchy._recognition.front_end import SIDE, Normalisation
from tropical.internal import check_choice

_SMALLEST_SIDE = 20  # at which C1 still holds a feature


@dataclasses.dataclass(frozen=True)
class Preset:
    """A recipe for `fit`.

    Attributes:
        units: "templates", "tanh" (two classes only) or "radial", which alone uses `jitter` to `ridge`, and the
            fields from `whitening` on.
        contrast: The largest factor on the grey levels in the paper's layers. Noisy images get less.
        n_features: With `patches`, the size of the learning. Only the paper's layers use `sparsity`.
        level_share: The variance of the level cells, relative to that of C2. 0 leaves them out.
        examples: How many jittered copies to learn from, but at most `most_copies` of an image, and every image.
        views: How many of those become RBF units.
        dimensions: The most in which they compare views.
        sharpness: The exponent of a unit at the mean squared distance between views.
        ridge: The penalty on the units' weights. Of a tuple, here and for `level_share`, `fit` takes the value that
            best predicts each training image from the others.
        layers: The "paper"'s step cells, or "graded" cells with whitened features.
        sides: With `grid`, as in `FrontEnd`.
        whitening: From 0, which leaves the planes of C2 as they are, to 1, which decorrelates them fully.
        focus: The width of a Gaussian weight on the middle of the image, in sides. None weighs all places alike.
        blanks: How many blank and noisy images to learn as belonging to no class.
    """

    units: Literal["radial", "templates", "tanh"] = "radial"
    normalisation: Normalisation = "none"
    contrast: float = 4.0
    n_features: int = N_FEATURES
    patches: int = N_PATCHES
    level_share: float | tuple[float, ...] = 0.5
    jitter: Jitter = Jitter()  # noqa: RUF009
    examples: int = 20_000
    most_copies: int = 60
    views: int = 3000
    dimensions: int = 512
    sharpness: float = 0.5
    ridge: float | tuple[float, ...] = 0.03
    sparsity: float = SPARSITY
    layers: Literal["paper", "graded"] = "paper"
    sides: tuple[int, ...] = (SIDE,)
    grid: int | None = None
    whitening: float = 0.0
    focus: float | None = None
    blanks: int = 0


PRESETS = {
    "recognizer": Preset(
        n_features=160,
        patches=20_000,
        level_share=(0.03, 0.1, 0.3, 1.0, 3.0),
        jitter=Jitter(stretch=0.25, mirror=0.5),
        examples=12_000,
        most_copies=4,
        views=2500,
        dimensions=640,
        sharpness=0.25,
        ridge=(0.003, 0.02, 0.1),
        layers="graded",
        sides=(LARGEST_SIDE, LARGEST_SIDE // 2),
        grid=4,
        whitening=0.8,
        focus=0.35,
        blanks=40,
    ),
    "detector": Preset(
        normalisation="standardise",
        jitter=Jitter(scale=0.13, stretch=0.05, shear=0.03, rotation=0.08, shift=0.045, mirror=0.5, noise=0.3),
        level_share=1.0,
        views=5000,
        examples=120_000,
        dimensions=256,
        sharpness=1.0,
        ridge=0.1,
    ),
    "paper": Preset(units="templates", contrast=PaperSettings.contrast, level_share=0.0),
}
_PAPER_DETECTOR = Preset(units="tanh", normalisation="equalise", contrast=2.0, level_share=0.0)


def as_preset(preset: str | Preset, n_classes: int) -> Preset:
    if not isinstance(preset, Preset):
        check_choice(preset, "preset", tuple(PRESETS))
        preset = _PAPER_DETECTOR if preset == "paper" and n_classes == 2 else PRESETS[preset]
    check_choice(preset.units, "units", ("radial", "templates", "tanh") if n_classes == 2 else ("radial", "templates"))
    check_choice(preset.normalisation, "normalisation", get_args(Normalisation))
    check_choice(preset.layers, "layers", ("paper", "graded"))
    sides, grid = tuple(preset.sides), preset.grid
    if not sides or sides != tuple(sorted(sides, reverse=True)) or sides[-1] < _SMALLEST_SIDE:
        raise ValueError(f"sides must fall from the largest to at least {_SMALLEST_SIDE}, got {sides}.")
    if (grid is None and len(sides) > 1) or (grid is not None and (grid < 1 or sides[-1] % (2 * grid))):
        raise ValueError(f"Several sides need a grid, and twice the grid must divide the last; got {sides} and {grid}.")
    return dataclasses.replace(preset, sides=sides)
