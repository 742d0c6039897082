"""The windows of a detector, which all share one pass of the layers over each scale."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from hierarchy._detection.layout import SHEET, Layout, Window, lay_out
from hierarchy._detection.sheets import all_sheets, sheet_maker
from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.front_end import planes, stretch
from hierarchy._units.cascade import CascadeUnits
from tropical.internal import in_chunks, thread_count

_SHEETS_AT_ONCE, _CANDIDATES_AT_ONCE = 32, 32
_MOST_THREADS = 8


def is_detector(classifier: Classifier) -> bool:
    """Whether it is of the kind that `fit_detector` makes."""
    return isinstance(classifier.units, CascadeUnits) and not classifier.enlarged


def _units(detector: Classifier) -> CascadeUnits:
    assert isinstance(detector.units, CascadeUnits)
    return detector.units


def _cells(detector: Classifier, sheets: Array) -> Array:
    return planes(detector.front_end, stretch(detector.front_end, sheets)[..., None])


def layout_for(detector: Classifier, height: int, width: int, min_size: float) -> Layout:
    rows, columns = _units(detector).window
    return lay_out(height, width, Window(rows, columns, detector.size[0] // rows), float(min_size))


@functools.lru_cache(8)
def every_window(layout: Layout) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The boxes, from the smallest scale on and row by row, and the sheet, row and column at which each starts."""
    cells = np.indices((len(layout.sheets), SHEET, SHEET), np.int32).reshape(3, -1)
    places = layout.locate(*cells)
    order = np.lexsort(places[::-1])[(places[0] < 0).sum() :]
    return layout.boxes(places[:, order]), tuple(cells[:, order])


def score_every_window(detector: Classifier, image: Float[Array, "h w"], layout: Layout) -> Float[Array, " windows"]:
    def score(sheets: Array) -> Array:
        # The gradient would otherwise keep 36 shifted copies of the cells.
        log_odds = jax.checkpoint(CascadeUnits.log_odds, policy=jax.checkpoint_policies.dots_saveable)
        return log_odds(_units(detector), _cells(detector, sheets))

    sheets = all_sheets(image, layout)
    return in_chunks(score, sheets, numbers_per_row=sheets[0].size, most=_SHEETS_AT_ONCE)[every_window(layout)[1]]


@jax.jit
def _scan_sheets(detector: Classifier, sheets: Array) -> tuple[Array, Array]:
    cells = _cells(detector, sheets)
    return cells, _units(detector).first(cells)


@jax.jit
def _score_candidates(units: CascadeUnits, windows: Array) -> Array:
    return units.log_odds(windows)[:, 0, 0]


def _second_rank(units: CascadeUnits, windows: np.ndarray, least_calls: int) -> np.ndarray:
    calls = max(least_calls, -(-len(windows) // _CANDIDATES_AT_ONCE))
    odds = [
        _score_candidates(units, part) for part in np.resize(windows, (calls, _CANDIDATES_AT_ONCE, *windows.shape[1:]))
    ]
    return np.concatenate([np.zeros(0, np.float32), *odds])[: len(windows)]


def search(
    detector: Classifier, image: np.ndarray, layout: Layout, floor: float, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and log odds of the windows of a grey float32 photograph that reach `floor`, or are NaN.

    Each thread takes a few sheets from the pixels to the scores, so memory does not grow with the number of windows.
    `most` limits how many windows of a sheet the second rank sees.
    """
    if not layout.sheets:
        return np.zeros((0, 4)), np.zeros(0, np.float32)
    make_sheets, units, count = sheet_maker(image, layout), _units(detector), min(thread_count(), _MOST_THREADS)

    def search_sheets(start: int) -> tuple[np.ndarray, np.ndarray]:
        cells, first = map(np.asarray, _scan_sheets(detector, make_sheets(start, count)))
        found = np.array(np.unravel_index(np.flatnonzero(~(first < floor)), first.shape))
        places = layout.locate(start + found[0], found[1], found[2])
        chosen = np.flatnonzero(places[0] >= 0)
        if most is not None:
            ranked = chosen[np.argsort(-first[tuple(found[:, chosen])], kind="stable")]
            chosen = np.concatenate([ranked[found[0, ranked] == sheet][:most] for sheet in range(count)])
        windows = sliding_window_view(cells, (*units.window, cells.shape[-1]), (1, 2, 3))[:, :, :, 0]
        # One call is made in any case, so that the first photograph compiles all that later ones need.
        odds = _second_rank(units, windows[tuple(found[:, chosen])], least_calls=int(start == 0))
        return places[:, chosen[~(odds < floor)]], odds[~(odds < floor)]

    # XLA runs one program at a time, so further threads only make sheets while it does.
    with ThreadPoolExecutor(count + 1) as pool:
        places, odds = zip(*pool.map(search_sheets, range(0, len(layout.sheets), count)), strict=True)
    return layout.boxes(np.concatenate(places, 1)), np.concatenate(odds)
