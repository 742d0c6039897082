"""Where the windows of a photograph lie, at every scale, and how its scaled copies are packed on sheets of one size.

Packing lets one compiled program serve every photograph. Everything here is NumPy, and depends on shapes alone.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

SHEET = 64  # the side of a sheet, in cells
OVERHANG = 1  # cells by which a window may stick out of the photograph, since faces are often cut off
MARGIN = 1  # cells around a piece's windows, which keep its neighbours on the sheet out of their sight
SCALE_STEP = 2 ** (1 / 3)


class Window(NamedTuple):
    """A window's height and width in cells, and the pixels between two cells."""

    rows: int
    columns: int
    stride: int


class Level(NamedTuple):
    """A scaled copy of the photograph. It is made from one halved `octave` times, and has rows × columns windows."""

    scale: float
    octave: int
    height: int
    width: int
    rows: int
    columns: int


class Piece(NamedTuple):
    """The windows of a level from (row, column) on, and the cell of a sheet at which their margin starts."""

    level: int
    row: int
    column: int
    rows: int
    columns: int
    top: int = 0
    left: int = 0


class Layout(NamedTuple):
    height: int
    width: int
    window: Window
    levels: tuple[Level, ...]
    sheets: tuple[tuple[Piece, ...], ...]

    def cells(self, piece: Piece) -> tuple[int, int]:
        """How many cells a piece takes up, down and across."""
        return _cells(piece, self.window)

    def source(self, piece: Piece) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of its level that a piece shows. Beyond the level, the edge repeats."""
        level, stride = self.levels[piece.level], self.window.stride
        spans = zip((piece.row, piece.column), self.cells(piece), (level.height, level.width), strict=True)
        down, across = (
            np.clip((first - OVERHANG - MARGIN) * stride + np.arange(count * stride), 0, length - 1)
            for first, count, length in spans
        )
        return down, across

    def locate(self, sheet: np.ndarray, down: np.ndarray, across: np.ndarray) -> np.ndarray:
        """(3, n): the level, row and column of the window that starts at each of those cells, or −1 for none.

        The sheets have to be in ascending order.
        """
        places = np.full((3, len(sheet)), -1)
        for index in range(sheet[0], min(sheet[-1] + 1, len(self.sheets))) if len(sheet) else ():
            own = slice(*np.searchsorted(sheet, [index, index + 1]))
            for piece in self.sheets[index]:
                row, column = down[own] - (piece.top + MARGIN), across[own] - (piece.left + MARGIN)
                inside = np.flatnonzero((row >= 0) & (row < piece.rows) & (column >= 0) & (column < piece.columns))
                places[0, own][inside] = piece.level
                places[1:, own][:, inside] = row[inside] + piece.row, column[inside] + piece.column
        return places

    def boxes(self, places: np.ndarray) -> np.ndarray:
        """(3, n) levels, rows and columns to (n, 4) boxes: left, top, width and height, cut to the photograph."""
        step = self.window.stride / np.array([level.scale for level in self.levels])[places[0], None]
        first = places[:0:-1].T - OVERHANG
        last = first + np.array([self.window.columns, self.window.rows])
        first, last = (np.clip(corner * step, 0, (self.width, self.height)) for corner in (first, last))
        return np.concatenate([first, last - first], 1)


def _cells(piece: Piece, window: Window) -> tuple[int, int]:
    return piece.rows + window.rows - 1 + 2 * MARGIN, piece.columns + window.columns - 1 + 2 * MARGIN


def _levels(height: int, width: int, window: Window, min_size: float) -> list[Level]:
    levels = []
    for step in itertools.count():
        scale = window.stride * min(window.rows, window.columns) / (min_size * SCALE_STEP ** (step + 0.5))
        octave = max(0, math.floor(1e-9 - math.log2(scale)))
        tall, wide = (math.floor((length >> octave) * 2**octave * scale + 1e-9) for length in (height, width))
        rows, columns = tall // window.stride - window.rows, wide // window.stride - window.columns
        if min(rows, columns) + OVERHANG < 0:
            break
        levels.append(Level(scale, octave, tall, wide, rows + 2 * OVERHANG + 1, columns + 2 * OVERHANG + 1))
    return levels


def _cut(levels: list[Level], window: Window) -> list[Piece]:
    """Pieces that fit on a sheet, the largest first."""
    rows, columns = (SHEET + 1 - 2 * MARGIN - side for side in (window.rows, window.columns))
    pieces = [
        Piece(index, row, column, min(rows, level.rows - row), min(columns, level.columns - column))
        for index, level in enumerate(levels)
        for row, column in itertools.product(range(0, level.rows, rows), range(0, level.columns, columns))
    ]
    return sorted(pieces, key=lambda piece: -math.prod(_cells(piece, window)))


class _Gap(NamedTuple):
    sheet: int
    top: int
    left: int
    rows: int
    columns: int


def _pack(pieces: list[Piece], window: Window) -> list[list[Piece]]:
    """Each piece goes into the smallest gap that holds it, which leaves one gap beside it and one below."""
    sheets: list[list[Piece]] = []
    gaps: list[_Gap] = []
    for piece in pieces:
        rows, columns = _cells(piece, window)
        if fitting := [gap for gap in gaps if gap.rows >= rows and gap.columns >= columns]:
            gaps.remove(gap := min(fitting, key=lambda gap: gap.rows * gap.columns))
        else:
            gap = _Gap(len(sheets), 0, 0, SHEET, SHEET)
            sheets.append([])
        sheets[gap.sheet].append(piece._replace(top=gap.top, left=gap.left))
        beside = gap._replace(left=gap.left + columns, columns=gap.columns - columns)
        below = gap._replace(top=gap.top + rows, rows=gap.rows - rows)
        # The corner goes to the larger of the two.
        parts = (
            (beside._replace(rows=rows), below)
            if below.rows > beside.columns
            else (beside, below._replace(columns=columns))
        )
        gaps += [part for part in parts if part.rows > window.rows and part.columns > window.columns]
    return sheets


@functools.lru_cache(64)
def lay_out(height: int, width: int, window: Window, min_size: float) -> Layout:
    """For objects whose shorter side is `min_size` pixels or more. A window serves half a step to either side."""
    levels = _levels(height, width, window, min_size)
    return Layout(height, width, window, tuple(levels), tuple(map(tuple, _pack(_cut(levels, window), window))))
