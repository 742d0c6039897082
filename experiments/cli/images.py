"""fit, predict and features: from image files to a model, and back."""

import itertools
import pathlib
import zipfile
from collections.abc import Iterator, Sequence

import jax
import numpy as np

import hierarchy
from experiments.progress import console, track
from experiments.reports.spreadsheets import refuse_to_overwrite, write_csv
from hierarchy.io import conform, find_classes, find_images, map_images, read_classes, read_images
from tropical.internal import check_writable, replacing


def remark_on_loose(folder: pathlib.Path, loose: Sequence[pathlib.Path]) -> None:
    if loose:
        console.print(f"Skipping {len(loose)} images that are directly in {folder}, and so have no class.")


def _print_estimate(accuracy: float) -> None:
    if np.isnan(accuracy):
        print("Its accuracy cannot be estimated, since no class has two images.")
    else:
        print(f"Estimated accuracy on held-out images: {accuracy:.1%}, as the mean over the classes.")


def fit(folder: pathlib.Path, out: pathlib.Path, preset: str, seed: int) -> None:
    check_writable(out)
    colour, side = None if preset == "recognizer" else False, hierarchy.PRESETS[preset].sides[0]
    images, labels, files, loose = read_classes(folder, colour, side=side, progress=track)
    remark_on_loose(folder, loose)
    refuse_to_overwrite([out], files)
    classifier, accuracy = hierarchy.fit_and_estimate(jax.random.key(seed), images, labels, preset, progress=track)
    hierarchy.save(out, classifier)
    kind = "colour" if images.ndim == 4 else "grey"
    print(f"{out}: {preset}, {len(set(labels))} classes, from {len(files)} {kind} images")
    _print_estimate(accuracy)


def extend(model: pathlib.Path, folder: pathlib.Path, out: pathlib.Path, seed: int) -> None:
    check_writable(out)
    classifier, (labels, files, loose) = load_classifier(model), find_classes(folder)
    remark_on_loose(folder, loose)
    refuse_to_overwrite([out], [model, *files])
    if not all(isinstance(label, str) for label in classifier.classes):
        raise ValueError(f"The classes of {model} are not text, as folder names are. Use hierarchy.extend in Python.")
    images = np.stack(list(_classifier_inputs(classifier, files, "Reading images")))
    extended, accuracy = hierarchy.extend(jax.random.key(seed), classifier, images, labels, progress=track)
    hierarchy.save(out, extended)
    new = len(extended.classes) - len(classifier.classes)
    print(f"{out}: {len(extended.classes)} classes, of which {new} are new, with {len(files)} more images")
    _print_estimate(accuracy)


def _load(path: pathlib.Path) -> hierarchy.Classifier | hierarchy.Model:
    """The word "faces" names the shipped detector, unless a file has that name."""
    return hierarchy.face_detector() if str(path) == "faces" and not path.is_file() else hierarchy.load(path)


def load_classifier(path: pathlib.Path) -> hierarchy.Classifier:
    classifier = _load(path)
    if not isinstance(classifier, hierarchy.Classifier):
        raise ValueError(f"{path} holds a bare model, which has no classes. Make a classifier with `tropicortex fit`.")
    return classifier


def _classifier_inputs(
    classifier: hierarchy.Classifier, files: Sequence[pathlib.Path], description: str
) -> Iterator[np.ndarray]:
    images = read_images(files, lambda pixels: conform(pixels, classifier.size, classifier.model.colour))
    return track(images, description, len(files))


def probabilities(
    classifier: hierarchy.Classifier, model: pathlib.Path, files: Sequence[pathlib.Path]
) -> Iterator[np.ndarray]:
    """For each file, in float64, where confident predictions still differ."""
    images = _classifier_inputs(classifier, files, "Classifying")
    for file, logits in zip(
        files, map_images(lambda x: hierarchy.score(classifier, x), images, len(files)), strict=True
    ):
        if not np.isfinite(logits).all():
            raise ValueError(f"{model} gives no finite score for {file}. Its parameters may hold NaN.")
        odds = np.exp(logits.astype(float) - logits.max())
        yield odds / odds.sum()


def predict(model: pathlib.Path, paths: Sequence[pathlib.Path], out: pathlib.Path, top: int) -> None:
    classifier, files = load_classifier(model), list(find_images(paths))
    refuse_to_overwrite([out], [model, *files])
    top = min(top, len(classifier.classes))

    def rows() -> Iterator[list[object]]:
        for file, scores in zip(files, probabilities(classifier, model, files), strict=True):
            best = np.argsort(-scores, kind="stable")[:top]
            yield [str(file), *(cell for i in best for cell in (str(classifier.classes[i]), float(scores[i])))]

    others = [f"{column}_{rank}" for rank in range(2, top + 1) for column in ("label", "score")]
    write_csv(out, ["path", "label", "score", *others], rows())
    print(f"{out}: {len(files)} images")


def _model_inputs(model: hierarchy.Model, files: Sequence[pathlib.Path], side: int | None) -> Iterator[np.ndarray]:
    images = read_images(files, lambda pixels: conform(pixels, (side, side) if side else None, model.colour))
    shape = None
    for file, image in zip(files, track(images, "Describing", len(files)), strict=True):
        shape = shape or image.shape
        if image.shape != shape:
            raise ValueError(
                f"{file} differs in size from {files[0]}, and a bare model does not resize. Pass --size 64."
            )
        yield image


def features(path: pathlib.Path, paths: Sequence[pathlib.Path], out: pathlib.Path, side: int | None) -> None:
    model, files = _load(path), list(find_images(paths))
    refuse_to_overwrite([out], [path, *files])
    if isinstance(model, hierarchy.Model):
        rows = map_images(lambda x: hierarchy.features(model, x), _model_inputs(model, files, side), len(files))
    elif side:
        raise ValueError(f"--size is for bare models. {path} is a classifier, which resizes by itself.")
    else:
        images = _classifier_inputs(model, files, "Describing")
        rows = map_images(lambda x: hierarchy.describe(model, x), images, len(files))
    with replacing(out) as draft, zipfile.ZipFile(draft, "w") as archive:
        first = next(rows)
        shape = (len(files), *first.shape)
        with archive.open("features.npy", "w", force_zip64=True) as stream:
            np.lib.format.write_array_header_1_0(
                stream, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            )
            for row in itertools.chain([first], rows):
                stream.write(row.tobytes())
        with archive.open("paths.npy", "w", force_zip64=True) as stream:
            np.lib.format.write_array(stream, np.array([str(file) for file in files]))
    print(f"{out}: features of shape {shape}, and paths")
