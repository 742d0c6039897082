"""evaluate: how a classifier does on a folder of labelled images."""

import pathlib
import unicodedata

import numpy as np

from experiments.cli.images import load_classifier, probabilities, remark_on_loose
from experiments.metrics import calibration_error
from experiments.reports.evaluation import Outcome, page
from experiments.reports.pages import write_page
from experiments.reports.spreadsheets import refuse_to_overwrite, write_csv
from hierarchy.io import find_classes
from tropical.internal import check_writable

_OUTPUTS = "report.html", "classes.csv", "confusion.csv", "predictions.csv"


def _composed(name: str) -> str:
    """macOS stores an accent in a folder's name as a character of its own."""
    return unicodedata.normalize("NFC", name)


def evaluate(model: pathlib.Path, folder: pathlib.Path, out: pathlib.Path) -> None:
    classifier, (labels, files, loose) = load_classifier(model), find_classes(folder)
    remark_on_loose(folder, loose)
    report, of_classes, of_confusion, of_predictions = outputs = [out / name for name in _OUTPUTS]
    refuse_to_overwrite(outputs, [model, *files])
    check_writable(report)
    classes = list(map(str, classifier.classes))
    numbers = {_composed(name): number for number, name in enumerate(classes)}
    unknown = [name for name in dict.fromkeys(labels) if _composed(name) not in numbers]
    if len(unknown) == len(set(labels)):
        raise ValueError(f"No subfolder of {folder} is named as a class of {model}, such as {classes[0]!r}.")
    numbers |= {_composed(name): len(classes) + number for number, name in enumerate(unknown)}
    best = np.array([(scores.argmax(), scores.max()) for scores in probabilities(classifier, model, files)])
    truth = np.array([numbers[_composed(name)] for name in labels])
    outcome = Outcome(classes, unknown, files, truth, best[:, 0].astype(int), best[:, 1])
    names, confusion = [*classes, *unknown], outcome.confusion()

    write_csv(of_classes, ["class", "images", "right", "accuracy"], outcome.by_class())
    write_csv(
        of_confusion, ["class", *classes], ([name, *row] for name, row in zip(names, confusion.tolist(), strict=True))
    )
    rows = zip(map(str, files), labels, (classes[i] for i in outcome.predicted), outcome.scores.tolist(), strict=True)
    write_csv(of_predictions, ["path", "class", "label", "score"], rows)
    is_known, is_right = truth < len(classes), truth == outcome.predicted
    lines = [
        f"{is_right[is_known].mean():.1%} of {is_known.sum()} images are right, and "
        f"{np.mean([row[3] for row in outcome.by_class()]):.1%} as the mean over the classes. "
        f"The calibration error is {calibration_error(outcome.scores[is_known], is_right[is_known]):.1%}."
    ]
    if unknown:
        lines.append(
            f"Left out of that: {(~is_known).sum()} images of classes that the model does not know, such as "
            f"{unknown[0]!r}. {(outcome.scores[~is_known] > 0.9).mean():.1%} of them score above 0.9."
        )
    write_page(report, f"{model.name} on {folder.resolve().name}", [*lines, *page(outcome)])
    print(*lines, report, sep="\n")
