"""Backgrounds made to fool a face detector, since scenes without people hold few ovals, letters or heads of hair."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy.ndimage import gaussian_filter

_SIDE = 360


def drawn_page(rng: np.random.Generator) -> np.ndarray:
    """Ovals, rings and letters of many sizes and greys."""
    page = Image.new("L", (2 * _SIDE, 2 * _SIDE), int(rng.integers(256)))
    pen = ImageDraw.Draw(page)
    for size in np.sort(np.exp(rng.uniform(np.log(12), np.log(130), rng.integers(100, 500))))[::-1]:
        (x, y), (fill, ink) = rng.uniform(-40, 2 * _SIDE, 2), rng.integers(256, size=2).tolist()
        if rng.random() < 0.5:
            corners = x, y, x + size * rng.uniform(0.6, 1.1), y + size
            pen.ellipse(corners, fill if rng.random() < 0.7 else None, ink, int(rng.integers(0, 7)))
        else:
            word = "".join(rng.choice(list(string.ascii_letters + string.digits), rng.integers(1, 7)))
            pen.text((x, y), word, ink, ImageFont.load_default(size), stroke_width=int(size * rng.uniform(0, 0.04)))
    return np.asarray(page.reduce(2), np.float32) / 255


def spoiled_faces(rng: np.random.Generator, faces: np.ndarray) -> np.ndarray:
    """A mosaic of (n, side, side) faces: upside down, on their sides, or upright with their features wiped out."""
    side = faces.shape[1]
    count, (y, x) = _SIDE // side, (np.indices((side, side)) + 0.5) / side - 0.5
    features = np.clip(6 - 5 * np.hypot(x / 0.26, (y - 0.04) / 0.3), 0, 1)

    def spoil(face: np.ndarray) -> np.ndarray:
        if rng.random() < 0.5:
            return np.rot90(face, rng.choice([1, 2, 2, 3]))
        skin = gaussian_filter(features * face, side / 7) / (gaussian_filter(features, side / 7) + 1e-6)
        return face + features * (skin - face)

    return np.block(
        [[spoil(faces[index]) for index in row] for row in rng.integers(len(faces), size=(count, count))]
    ).astype(np.float32)
