"""Other libraries' face detectors, for grey uint8 photographs. Making one raises ImportError if it is not installed."""

from collections.abc import Callable
from typing import Any

import numpy as np

import hierarchy

Finder = Callable[[np.ndarray], hierarchy.Detections]


def _found(boxes: Any, scores: Any) -> hierarchy.Detections:
    return hierarchy.Detections(np.array(boxes, float).reshape(-1, 4), np.array(scores, float).reshape(-1))


def haar_cascade(min_size: int = 20) -> Finder:
    """OpenCV's, whose own window is 20 pixels. A box's score is its number of neighbours."""
    import cv2

    opencv: Any = cv2  # its types differ between versions
    if not hasattr(opencv, "CascadeClassifier"):
        raise ImportError("OpenCV 5 has no cascades.", name="opencv-python-headless<5")
    cascade = opencv.CascadeClassifier(opencv.data.haarcascades + "haarcascade_frontalface_alt2.xml")
    return lambda photo: _found(*cascade.detectMultiScale2(photo, 1.1, 1, minSize=(min_size, min_size)))


def dlib_hog() -> Finder:
    """On the photograph enlarged twice, which brings its 80-pixel window down to 20."""
    import dlib

    detector = dlib.get_frontal_face_detector()

    def find(photo: np.ndarray) -> hierarchy.Detections:
        boxes, scores, _ = detector.run(photo, 2, -0.6)
        return _found([(box.left(), box.top(), box.width(), box.height()) for box in boxes], scores)

    return find
