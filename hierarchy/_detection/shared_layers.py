"""The windows of a detector, which all share one pass of the layers over each scale."""

import functools
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jax import Array
from jaxtyping import Float
from numpy.lib.stride_tricks import sliding_window_view

from hierarchy._detection.layout import Layout, Window, lay_out
from hierarchy._detection.sheets import all_sheets, sheet_maker
from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.front_end import planes
from hierarchy._units.cascade import CascadeUnits
from tropical.internal import in_chunks, thread_count

_SHEETS_AT_ONCE, _CANDIDATES_AT_ONCE = 32, 32
_MOST_THREADS = 16


def is_detector(classifier: Classifier) -> bool:
    """Whether it is of the kind that `fit_detector` makes."""
    return isinstance(classifier.units, CascadeUnits) and not classifier.enlarged


def _units(detector: Classifier) -> CascadeUnits:
    assert isinstance(detector.units, CascadeUnits)
    return detector.units


def layout_for(detector: Classifier, height: int, width: int, min_size: float) -> Layout:
    rows, columns = _units(detector).window
    return lay_out(height, width, Window(rows, columns, detector.size[0] // rows), float(min_size))


@functools.lru_cache(8)
def every_window(layout: Layout) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
    """The boxes, from the smallest scale on and row by row, and the sheet, row and column at which each starts."""
    places = np.stack([layout.places(sheet) for sheet in range(len(layout.sheets))], 1)
    is_window = places[0] >= 0
    order = np.lexsort(places[::-1, is_window])
    return layout.boxes(places[:, is_window][:, order]), tuple(x[order].astype(np.int32) for x in is_window.nonzero())


def score_every_window(detector: Classifier, image: Float[Array, "h w"], layout: Layout) -> Float[Array, " windows"]:
    def score(sheets: Array) -> Array:
        return _units(detector).log_odds(planes(detector.front_end, sheets[..., None]))

    return in_chunks(score, all_sheets(image, layout), most=_SHEETS_AT_ONCE)[every_window(layout)[1]]


@jax.jit
def _scan_sheet(detector: Classifier, sheet: Array) -> tuple[Array, Array]:
    cells = planes(detector.front_end, sheet[..., None])
    return cells, _units(detector).first(cells)


@jax.jit
def _score_candidates(units: CascadeUnits, windows: Array) -> Array:
    return units.log_odds(windows)[:, 0, 0]


def search(
    detector: Classifier, image: np.ndarray, layout: Layout, floor: float, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes and log odds of the windows of a grey float32 photograph that reach `floor`, or are NaN.

    Each thread takes one sheet from the pixels to the scores, so memory does not grow with the number of windows.
    `most` limits how many windows of a sheet the second rank sees.
    """
    if not layout.sheets:
        return np.zeros((0, 4)), np.zeros(0, np.float32)
    make_sheet, units = sheet_maker(image, layout), _units(detector)

    def search_sheet(index: int) -> tuple[np.ndarray, np.ndarray]:
        cells, first = map(np.asarray, _scan_sheet(detector, make_sheet(index)))
        places = layout.places(index)[:, : first.shape[0], : first.shape[1]]
        rows, columns = np.nonzero(~(first < floor) & (places[0] >= 0))
        if most is not None:
            best = np.argsort(-first[rows, columns])[:most]
            rows, columns = rows[best], columns[best]
        windows, odds = (
            sliding_window_view(cells, (*units.window, cells.shape[-1]))[:, :, 0],
            np.empty(len(rows), np.float32),
        )
        for start in range(0, len(rows), _CANDIDATES_AT_ONCE):
            chosen = np.minimum(start + np.arange(_CANDIDATES_AT_ONCE), len(rows) - 1)
            odds[chosen] = _score_candidates(units, windows[rows[chosen], columns[chosen]])
        kept = ~(odds < floor)
        return places[:, rows[kept], columns[kept]], odds[kept]

    with ThreadPoolExecutor(min(thread_count(), _MOST_THREADS)) as pool:
        places, odds = zip(*pool.map(search_sheet, range(len(layout.sheets))), strict=True)
    return layout.boxes(np.concatenate(places, 1)), np.concatenate(odds)
