"""Photographs with their detections drawn in."""

import numpy as np
from PIL import Image, ImageDraw

import hierarchy


def annotate(pixels: np.ndarray, found: hierarchy.Detections) -> Image.Image:
    if pixels.dtype != np.uint8:  # row by row, since a huge image has no room for copies in floats
        pixels = np.array([np.round(255 * row.clip(0, 1)).astype(np.uint8) for row in pixels])
    picture = Image.fromarray(pixels)
    picture = picture if picture.mode == "RGB" else picture.convert("RGB")
    pen, thickness = ImageDraw.Draw(picture), max(2, min(picture.size) // 300)
    for left, top, width, height in found.boxes:
        pen.rectangle((left, top, left + width, top + height), outline=(0, 255, 60), width=thickness)
    return picture
