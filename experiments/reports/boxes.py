"""Photographs with their detections drawn in."""

import numpy as np
from PIL import Image, ImageDraw

import hierarchy


def annotate(pixels: np.ndarray, found: hierarchy.Detections) -> Image.Image:
    picture = Image.fromarray(
        pixels if pixels.dtype == np.uint8 else np.round(255 * np.clip(pixels, 0, 1)).astype(np.uint8)
    ).convert("RGB")
    pen, thickness = ImageDraw.Draw(picture), max(2, min(picture.size) // 300)
    for left, top, width, height in found.boxes:
        pen.rectangle((left, top, left + width, top + height), outline=(0, 255, 60), width=thickness)
    return picture
