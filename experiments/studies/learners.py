"""The max-plus learners beside their Euclidean twins, on gene trees and on gene expression."""

import dataclasses
from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from scipy.spatial.distance import cdist
from scipy.special import logsumexp
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestCentroid

import tropical
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import mean_interval
from experiments.progress import track
from experiments.reports.pages import Block, Heading, Table
from tropical.estimators import FermatWeberClassifier, MaxPlusRegression, TropicalKernelDensity, TropicalKMeans
from tropical.internal import host_generator

TITLE = "Max-plus learners and their Euclidean twins"
DATA = (Input("gene_trees", datasets.gene_trees), Input("gene_expression", datasets.gene_expression))
_Scores = tuple[float, float]  # the tropical learner's, and its twin's
_OUTLIER_SHARE, _HIDDEN_SHARE, _IMPUTATION_ROUNDS = 0.05, 0.2, 30


@dataclasses.dataclass(frozen=True)
class Config:
    """Each repeat learns from a random half of the later trees. Settings were chosen on the earlier ones."""

    repeats: int = 10
    rank: int = 3


def _rms(errors: np.ndarray | Array) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def _with_labels(trees: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.concatenate(trees), np.arange(2).repeat(trees.shape[1])


def _classify(rng: np.random.Generator, train: np.ndarray, test: np.ndarray) -> _Scores:
    ours, twin = (
        x.fit(*_with_labels(train)).score(*_with_labels(test)) for x in (FermatWeberClassifier(), NearestCentroid())
    )
    return 100 * ours, 100 * twin


def _cluster(rng: np.random.Generator, train: np.ndarray, test: np.ndarray) -> _Scores:
    (x, species), seed = _with_labels(train), int(rng.integers(2**31))
    learners = TropicalKMeans(2, random_state=seed), KMeans(2, n_init=8, random_state=seed)
    ours, twin = (100 * np.mean(learner.fit_predict(x) == species) for learner in learners)
    return max(ours, 100 - ours), max(twin, 100 - twin)


def _find_outliers(rng: np.random.Generator, train: np.ndarray, test: np.ndarray) -> _Scores:
    usual, unusual = rng.permutation(train)
    x = np.concatenate([usual, unusual[: round(_OUTLIER_SHARE * len(usual))]])
    distances = cdist(x, x) + np.diag(np.full(len(x), np.inf))
    euclidean = logsumexp(-distances / np.quantile(distances, len(x) ** -0.5), 1)  # the same kernel and rule
    ours, twin = (
        roc_auc_score(np.arange(len(x)) < len(usual), s)
        for s in (TropicalKernelDensity().fit(x).training_scores_, euclidean)
    )
    return 100 * ours, 100 * twin


def _regress(rng: np.random.Generator, train: np.ndarray, test: np.ndarray) -> _Scores:
    target = rng.integers(train.shape[-1])
    (x, y), (new, truth) = ((np.delete(own, target, 1), own[:, target]) for own in map(np.concatenate, (train, test)))
    ours, twin = (_rms(learner.fit(x, y).predict(new) - truth) for learner in (MaxPlusRegression(), LinearRegression()))
    return ours, twin


def _low_rank(a: np.ndarray, seen: np.ndarray, rank: int) -> np.ndarray:
    """A truncated SVD, which fills in the hidden entries again and again."""
    fit = np.broadcast_to(a.mean(0, where=seen), a.shape)
    for _ in range(_IMPUTATION_ROUNDS):
        left, sizes, right = np.linalg.svd(np.where(seen, a, fit), full_matrices=False)
        fit = left[:, :rank] * sizes[:rank] @ right[:rank]
    return fit


def _fill_in(rng: np.random.Generator, a: np.ndarray, rank: int) -> tuple[float, float, float]:
    """The error on the hidden entries: max-plus, the SVD's, and that of row and column means."""
    seen = rng.random(a.shape) > _HIDDEN_SHARE
    fit = tropical.matmul(*tropical.factorise(jax.random.key(int(rng.integers(2**31))), a, rank, seen))
    rows = a.mean(1, where=seen, keepdims=True)
    ours, twin, means = (
        _rms(np.asarray(x - a)[~seen]) for x in (fit, _low_rank(a, seen, rank), rows + (a - rows).mean(0, where=seen))
    )
    return ours, twin, means


def _compare(scores: list[_Scores]) -> Results:
    ours, twin = np.transpose(scores)
    return {"tropical": ours.mean(), "euclidean": twin.mean(), "difference": mean_interval(ours - twin, test_share=1)}


def run(key: Array, data: tuple[dict[str, np.ndarray], np.ndarray], config: Config) -> Results:
    rng, (trees, expression) = host_generator(key), data
    tasks: dict[str, Callable[[np.random.Generator, np.ndarray, np.ndarray], _Scores]] = {
        "Nearest centre, % right": _classify,
        "k-means, % with their species": _cluster,
        "Outliers by density, AUC in %": _find_outliers,
        "Regression of one distance, RMS error": _regress,
        "Factorisation, RMS error on hidden entries": lambda rng, train, _: _fill_in(
            rng, np.concatenate(train), config.rank
        )[:2],
    }
    results: Results = {}
    for ratio, both in track(list(trees.items()), "Learning on gene trees"):
        later = both[:, both.shape[1] // 2 :]
        splits = [np.array_split(rng.permutation(later, axis=1), 2, 1) for _ in range(config.repeats)]
        results[ratio] = {name: _compare([task(rng, *split) for split in splits]) for name, task in tasks.items()}
    hidden = np.mean([_fill_in(rng, expression, config.rank) for _ in range(config.repeats)], 0)
    fit = tropical.matmul(*tropical.factorise(key, expression, config.rank))
    errors = dict(zip(("Max-plus", "SVD", "Row and column means"), hidden, strict=True))
    return {"trees": results, "expression": {"mean_error": float(np.abs(fit - expression).mean()), "hidden": errors}}


def summary(results: Results) -> str:
    scores = (
        f"{row['tropical']:.0f}% to {row['euclidean']:.0f}%"
        for row in (next(iter(x.values())) for x in results["trees"].values())
    )
    error = results["expression"]["mean_error"]
    return f"Nearest centre, tropical to Euclidean: {', '.join(scores)}; the factorisation's mean error {error:.2f}"


def report(results: Results) -> list[Block]:
    blocks: list[Block] = [
        "Gene trees of two species trees, as distances between their leaves. A larger ratio is easier."
    ]
    for ratio, tasks in results["trees"].items():
        rows = [
            [
                name,
                f"{row['tropical']:.3g}",
                f"{row['euclidean']:.3g}",
                "{:+.2g} ({:+.2g} to {:+.2g})".format(*row["difference"]),
            ]
            for name, row in tasks.items()
        ]
        title = ratio.replace("_", " ").capitalize()
        blocks += [Heading(title), Table(["Task", "Tropical", "Euclidean", "Difference (95% interval)"], rows)]
    expression = results["expression"]
    return [
        *blocks,
        Heading("Gene expression"),
        f"Fitted to all entries, the factorisation has a mean absolute error of {expression['mean_error']:.3f}.",
        Table(["Fit", "RMS error on hidden entries"], [[name, f"{x:.3f}"] for name, x in expression["hidden"].items()]),
    ]
