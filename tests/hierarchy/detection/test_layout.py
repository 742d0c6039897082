import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from hierarchy._detection.layout import SHEET, Window, lay_out
from hierarchy._detection.overlaps import suppress_overlaps
from hierarchy._detection.sheets import all_sheets, sheet_maker


@given(st.integers(1, 900), st.integers(1, 900), st.sampled_from([(8, 8), (4, 16), (11, 6)]), st.floats(16, 300))
def test_every_window_is_on_a_sheet_once_and_no_pieces_overlap(height, width, cells, min_size):
    layout = lay_out(height, width, Window(*cells, 4), min_size)
    for pieces in layout.sheets:
        taken = np.zeros((2 * SHEET, 2 * SHEET), int)
        for piece in pieces:
            rows, columns = layout.cells(piece)
            taken[piece.top : piece.top + rows, piece.left : piece.left + columns] += 1
        assert taken.max() == 1 and taken[:SHEET, :SHEET].sum() == taken.sum()
    places = layout.locate(*np.indices((len(layout.sheets) + 1, SHEET, SHEET)).reshape(3, -1))
    places = places[:, places[0] >= 0]
    wanted = [(k, *cell) for k, level in enumerate(layout.levels) for cell in np.ndindex(level.rows, level.columns)]
    assert sorted(map(tuple, places.T.tolist())) == wanted
    if wanted:
        boxes = layout.boxes(places)
        assert (boxes[:, :2] >= 0).all() and (boxes[:, :2] + boxes[:, 2:] <= np.array([width, height]) + 1e-9).all()
        assert (boxes[:, 2:] > 0).all()
    if min(height / cells[0], width / cells[1]) >= 1.25 * min_size / min(cells):
        assert_allclose(
            layout.boxes(np.array([[0], [1], [1]])),
            [[0, 0, *np.array(cells[::-1]) * 2 ** (1 / 6) * min_size / min(cells)]],
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "cells", "min_size"),
    [
        ((29, 31), (8, 8), 28),
        ((15, 701), (4, 16), 13),
        ((333, 47), (11, 6), 40.3),
        ((9, 9), (8, 8), 4),
        ((515, 517), (8, 8), 120),
    ],
)
def test_pillow_and_jax_make_the_same_sheets(shape, cells, min_size, quick_compiles):
    image, layout = np.random.default_rng(0).random(shape, "float32"), lay_out(*shape, Window(*cells, 4), min_size)
    assert_allclose(
        sheet_maker(image, layout)(0, len(layout.sheets)),
        jax.jit(all_sheets, static_argnums=1)(image, layout),
        atol=2e-4,
    )


def test_a_part_hides_its_whole_only_if_asked_to():
    boxes, scores = (
        np.array([[0, 0, 10, 10], [1, 1, 10, 10], [30, 0, 10, 10], [2, 2, 3, 3], [9, 0, 10, 10]]),
        np.array([5, 4, 6, 3, 2]),
    )
    assert suppress_overlaps(boxes, scores, 0.3).tolist() == [2, 0, 4]
    scores[3] = 9
    assert suppress_overlaps(boxes, scores, 0.3).tolist() == [3, 2, 0, 4]
    assert suppress_overlaps(boxes, scores, 0.3, of_smaller=True).tolist() == [3, 2, 4]


@given(st.integers(0, 2**32), st.integers(0, 60), st.booleans())
def test_suppression_matches_brute_force(seed, count, of_smaller):
    rng = np.random.default_rng(seed)
    boxes, scores = rng.integers([0, 0, 1, 1], [60, 60, 40, 40], (count, 4)), rng.integers(0, 20, count)
    pixels = [{(x, y) for x in range(a, a + w) for y in range(b, b + h)} for a, b, w, h in boxes.tolist()]
    kept = []
    for i in sorted(range(count), key=lambda i: -scores[i]):
        areas = [min(len(pixels[i]), len(pixels[j])) if of_smaller else len(pixels[i]) for j in kept]
        if all(len(pixels[i] & pixels[j]) < 0.3 * area for j, area in zip(kept, areas, strict=True)):
            kept.append(i)
    assert suppress_overlaps(boxes, scores, 0.3, of_smaller).tolist() == kept
