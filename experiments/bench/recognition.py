"""Benchmarks of preprocessing, of the view-tuned units and of whole classifiers."""

import functools
import pathlib
import tempfile
from collections.abc import Callable, Iterator
from typing import cast

import jax
import numpy as np
import optax
from PIL import Image
from scipy.stats import rankdata
from sklearn.metrics.pairwise import euclidean_distances, pairwise_distances_argmin, rbf_kernel

import hierarchy
import tropical
from experiments.bench.cases import Case, timed, uniform
from experiments.bench.pictures import crops, small_classifier
from experiments.papers.protocol import coil_dictionary


def _within(tolerance: float) -> Callable[[np.ndarray, np.ndarray], bool]:
    return lambda ours, theirs: np.allclose(ours, theirs, rtol=tolerance, atol=tolerance)


def _resize_by_pillow(images: np.ndarray) -> np.ndarray:
    return np.array([Image.fromarray(x).resize((64, 64), Image.Resampling.BILINEAR) for x in images]) / np.float32(255)


def _midranks_by_scipy(images: np.ndarray) -> np.ndarray:
    return (rankdata(images.reshape(len(images), -1), axis=1).reshape(images.shape) - 0.5) / images[0].size


def preprocessing() -> Iterator[Case]:
    for count in (1, 1000):
        images, size = crops(count, 112, 92), f"{count} of 112×92"
        resize, peers = functools.partial(hierarchy.resize, size=(64, 64)), {"Pillow": timed(_resize_by_pillow, images)}
        yield Case(f"resize, {size}", resize, (images,), peers, _within(0.005))
        yield Case(f"equalise, {size}", hierarchy.equalise, (images,), {"SciPy": timed(_midranks_by_scipy, images)})
        colour = np.stack([images, images[:, ::-1], images[::-1]], -1)
        peers = {"NumPy": timed(np.matmul, colour, np.array([0.299, 0.587, 0.114], np.float32) / 255)}
        yield Case(f"to_grey, {size}", hierarchy.to_grey, (colour,), peers)
        sample = functools.partial(hierarchy.sample_patches, jax.random.key(0), count=10 * count)
        yield Case(f"sample_patches, {10 * count}", sample, (uniform(count, 16, 16, 4),), {})


def units() -> Iterator[Case]:
    for views, count, d in [(10, 7, 50), (400, 2000, 6400)]:
        templates, x, size = uniform(views, d), uniform(count, d), f"{count} × {d}"
        x[:, : d // 2] = templates[np.arange(count) % views, : d // 2]  # so that one template is clearly the nearest
        for function, theirs in (
            (hierarchy.squared_distances, timed(euclidean_distances, x, templates, squared=True)),
            (hierarchy.nearest_template, timed(pairwise_distances_argmin, x, templates)),
            (hierarchy.rbf_units, timed(rbf_kernel, x, templates, gamma=1)),
        ):
            name = f"{function.__name__}, {views} views, {size}"
            yield Case(name, function, (templates, x), {"scikit-learn": theirs}, _within(1e-4))
        yield Case(f"fit_tanh_unit, {size}", hierarchy.fit_tanh_unit, (x, x[:, 0] > 0.5), {})
        yield Case(f"tanh_unit, {size}", hierarchy.tanh_unit, (hierarchy.TanhUnit(x[0], x[0, 0]), x), {})


def classifiers() -> Iterator[Case]:
    key, classifier = jax.random.key(0), small_classifier()
    for count in (1, 500):
        images, size = crops(count), f"{count} of 64×64"
        saliency = functools.partial(hierarchy.saliency, label=0)
        for function in (hierarchy.describe, hierarchy.score, hierarchy.predict, hierarchy.unit_responses):
            yield Case(f"{function.__name__}, {size}", function, (classifier, images), {})
        yield Case(f"saliency, {size}", saliency, (classifier, images), {})
    labels, optimizer, components = np.arange(100) % 4, optax.adam(1e-3), tropical.pca(uniform(100, 100))
    with tempfile.TemporaryDirectory() as folder:
        path, images, photo = pathlib.Path(folder, "model"), crops(100), crops(1, 480, 500)[0]
        mixed, c1 = [photo[: 200 + i, : 300 - i] for i in range(100)], uniform(100, 16, 16, 4)
        stage = hierarchy.paper_model(coil_dictionary()).stages[1]
        calls: dict[str, Callable[[], object]] = {
            "fit, 100 images": lambda: hierarchy.fit(key, images, labels),
            "fit_and_estimate, on given layers": lambda: hierarchy.fit_and_estimate(
                key, images, labels, model=classifier.model
            ),
            "extend, 100 images": lambda: hierarchy.extend(key, classifier, images, labels),
            "score, a list of 100 sizes": lambda: hierarchy.score(classifier, mixed),
            "tuning_curves, 25 steps": lambda: hierarchy.tuning_curves(classifier, images[0]),
            "draw_features": lambda: hierarchy.draw_features(classifier.model),
            "set_threshold, 100 planes": lambda: hierarchy.set_threshold(cast(hierarchy.Stage, stage), c1),
            "train, 10 steps of 64": lambda: hierarchy.train(key, classifier, images, labels, optimizer, 10),
            "preferred_image, 50 steps": lambda: hierarchy.preferred_image(key, classifier, 0, 50),
            "detect, 480×500": lambda: hierarchy.detect(classifier, photo, 0),
            "save": lambda: hierarchy.save(path, classifier),
            "load": lambda: hierarchy.load(path),
            "constrain": lambda: hierarchy.constrain(classifier),
            "smooth": lambda: hierarchy.smooth(classifier),
            "paper_model": functools.partial(hierarchy.paper_model, coil_dictionary()),
            "gabor_filters": hierarchy.gabor_filters,
            "feature_pooling": lambda: hierarchy.feature_pooling(components),
        }
        yield from (Case(name, call, (), {}) for name, call in calls.items())
