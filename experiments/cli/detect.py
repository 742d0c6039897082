"""fit-detector and detect: from crops and backgrounds to a model, and from photographs to boxes."""

import pathlib
import re
from collections.abc import Sequence

import jax
import numpy as np

import hierarchy
from experiments.cli.images import load_classifier
from experiments.progress import track
from experiments.reports.boxes import annotate
from experiments.reports.spreadsheets import refuse_to_overwrite, write_csv
from hierarchy.io import DRAWN_SUFFIX, conform, find_images, read_image, read_images
from tropical.internal import check_writable, replacing

_NOT_A_TARGET = re.compile(r"(?i)no[nt]?[-_ ].*|non.*faces?|neg(atives?)?|backgrounds?|others?|false|0|-1")


def _target(classifier: hierarchy.Classifier, wanted: str | None) -> str | float:
    classes = classifier.classes
    if wanted is None and isinstance(classifier.units, hierarchy.CascadeUnits):
        return classes[0]
    if wanted is None:
        candidates = [label for label in classes if not _NOT_A_TARGET.fullmatch(str(label))]
    else:
        candidates = [label for label in classes if str(label) == wanted]
    if len(candidates) != 1:
        raise ValueError(f"Say what to look for with --label, one of: {', '.join(map(str, classes))}.")
    return candidates[0]


def _picture_names(files: Sequence[pathlib.Path]) -> list[str]:
    """Distinct names, also for files of one name in several folders."""
    names: dict[str, str] = {}
    for file in files:
        options = (f"{file.stem}{'' if copy == 1 else f'-{copy}'}{DRAWN_SUFFIX}" for copy in range(1, len(files) + 2))
        name = next(name for name in options if name.casefold() not in names)
        names[name.casefold()] = name
    return list(names.values())


def fit_detector(
    crops: pathlib.Path, backgrounds: pathlib.Path, out: pathlib.Path, label: str | None, steps: int | None, seed: int
) -> None:
    objects, scenes = list(find_images(crops)), list(find_images(backgrounds))
    if shared := {file.resolve() for file in objects} & {file.resolve() for file in scenes}:
        raise ValueError(f"{min(shared)} is among both the crops and the backgrounds. Keep them in separate folders.")
    refuse_to_overwrite([out], [*objects, *scenes])
    check_writable(out)
    label = label or crops.resolve().stem
    detector = hierarchy.fit_detector(
        jax.random.key(seed),
        track(read_images(objects), "Reading the crops", len(objects)),
        track(map(read_image, scenes), "Reading the backgrounds", len(scenes)),
        label,
        steps=steps,
        progress=track,
    )
    hierarchy.save(out, detector)
    print(f"{out}: a detector of {label!r}, from {len(objects)} crops and {len(scenes)} backgrounds")


def detect(
    model: pathlib.Path,
    paths: Sequence[pathlib.Path],
    out: pathlib.Path,
    label: str | None,
    threshold: float | None,
    min_size: int | None,
) -> None:
    classifier, files = load_classifier(model), list(find_images(paths))
    target, pictures, rows = _target(classifier, label), [out / name for name in _picture_names(files)], []
    refuse_to_overwrite([out / "boxes.csv", *pictures], [model, *files])
    check_writable(out / "boxes.csv")
    for file, picture in track(list(zip(files, pictures, strict=True)), f"Looking for {target}"):
        pixels = read_image(file)
        found = hierarchy.detect(
            classifier, conform(pixels, colour=classifier.model.colour), target, threshold=threshold, min_size=min_size
        )
        with replacing(picture) as draft:
            annotate(pixels, found).save(draft)
        rows += [
            (str(file), str(target), score, *np.round(box, 1).tolist())
            for box, score in zip(found.boxes, found.scores.tolist(), strict=True)
        ]
        print(f"{file}: {len(found.boxes)} found, drawn in {picture}")
    write_csv(out / "boxes.csv", ["path", "label", "score", "left", "top", "width", "height"], rows)
