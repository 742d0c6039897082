"""The face detector that comes with the package."""

import importlib.resources

from hierarchy._recognition.classifier import Classifier
from hierarchy._recognition.files import load


def face_detector() -> Classifier:
    """A detector of upright faces seen from the front, in grey or colour photographs.

    Its classes are "face" and "other". It learned from Caltech Web Faces, and from scenes of Wu et al. and the SUN
    database, as prepared for Brown University's computer vision course. Those data are for research use.

    Example:
        >>> hierarchy.face_detector().classes
        ('face', 'other')
    """
    with importlib.resources.as_file(importlib.resources.files(__package__) / "faces.safetensors") as path:
        detector = load(path)
    assert isinstance(detector, Classifier)
    return detector
