"""The jobs of `hierarchy`, whose functions `h` holds."""

import functools
import pathlib
import tempfile
import types
from collections.abc import Callable, Iterator

import jax
import numpy as np
import skimage.data
from jax import Array

import hierarchy
import tropical
from experiments.bench.cases import uniform
from experiments.bench.pictures import crops
from experiments.gpu.jobs.job import Cut, Job, on_cpu
from experiments.papers.protocol import coil_dictionary


def _images(count: int, height: int = 64, width: int = 64) -> np.ndarray:
    """With a little noise, since filters tie on the flat parts of 8-bit pictures."""
    return (crops(count, height, width) + uniform(count, height, width)) / np.float32(256)


def _labels(count: int) -> np.ndarray:
    """`crops` takes turns between two photographs."""
    return np.arange(count) % 2


def _model() -> object:
    return on_cpu(hierarchy.paper_model, coil_dictionary())


@functools.cache
def _classifier(count: int) -> object:
    return on_cpu(lambda: hierarchy.fit(jax.random.key(0), _images(count), _labels(count)))


def _planes(count: int) -> np.ndarray:
    return np.asarray(on_cpu(lambda: hierarchy.features(hierarchy.paper_model(), _images(count))))


def _patches(count: int, side: int = 5) -> np.ndarray:
    planes = _planes(max(1, count // 10))
    return np.asarray(on_cpu(lambda: hierarchy.sample_patches(jax.random.key(0), planes, count, side)))


def _layers(h: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    many, count = cut(7200), cut(512)
    size = f"{count} of 64×64"
    yield Job(f"features, {many} of 64×64", h.features, lambda: [_model(), crops(many)], (), strays=1e-2)
    for name in ("features", "activations"):
        yield Job(f"{name}, {size}, floats", getattr(h, name), lambda: [_model(), _images(count)], (0, 1), 1e-4, 5e-3)
    yield Job(
        f"smooth, {size}", lambda m, x: h.features(h.smooth(m), x), lambda: [_model(), _images(count)], (0, 1), 1e-3
    )
    yield Job(f"equalise, {size}", h.equalise, lambda: [_images(count)], tolerance=1e-4)
    yield Job(f"resize, {count} of 112×92", lambda x: h.resize(x, (64, 64)), lambda: [_images(count, 112, 92)])
    yield Job(f"to_grey, {size}", h.to_grey, lambda: [uniform(count, 64, 64, 3)])
    yield Job("paper_model, 100 features", h.paper_model, lambda: [coil_dictionary()])
    yield Job(
        f"set_threshold, {size}",
        lambda model, x: h.set_threshold(model.stages[1], x).theta,
        lambda: [_model(), _planes(count)],
        (),
        1e-3,
    )
    yield Job("draw_features, 100", h.draw_features, lambda: [_model()], (), on_host=True)
    yield Job("gabor_filters, 4", h.gabor_filters, list, ())
    yield Job(
        f"feature_pooling, {size}",
        lambda model, x: h.features(model.then(h.feature_pooling(tropical.pca(uniform(100, 100)))), x),
        lambda: [_model(), _images(count)],
        (),
        strays=5e-3,
        on_host=True,
    )


def _coding(h: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    key, count, windows = functools.partial(jax.random.key, 0), max(200, cut(10_000)), max(50, cut(500))
    rows, size = coil_dictionary().reshape(100, -1), f"{count} patches"

    def in_windows() -> np.ndarray:
        return _patches(windows, 7).reshape(-1, 7, 7, 4)

    def learning(name: str, size: str, learn: Callable[..., hierarchy.Learned], data: Callable[[], object]) -> Job:
        """Rounding leads to another dictionary, which has to be as good."""
        return Job(f"{name}, {size}", lambda x: learn(key(), x).history[-1], lambda: [data()], (), 0.02)

    yield Job(f"sample_patches, {count}", lambda x: h.sample_patches(key(), x, count), lambda: [_planes(count // 10)])
    yield Job(f"encode, {size}", lambda w, x: h.encode(w, x).objective, lambda: [rows, _patches(count)], (0, 1), 1e-3)
    yield Job(
        f"encode_convolutional, {windows} windows",
        lambda filters, x: h.encode_convolutional(filters, x).objective,
        lambda: [coil_dictionary()[:16], in_windows()],
        (0, 1),
        1e-3,
    )
    yield learning("learn_dictionary", size, h.learn_dictionary, lambda: _patches(count))
    yield learning("learn_convolutional_dictionary", f"{windows} windows", h.learn_convolutional_dictionary, in_windows)
    yield learning("learn_features", "10000 patches", h.learn_features, lambda: _planes(count // 10))
    online = learning(
        "learn_dictionary_online",
        size,
        lambda key, x: h.learn_dictionary_online(key, x.reshape(10, -1, 100)),
        lambda: _patches(count // 10 * 10),
    )
    yield online._replace(on_host=True)


def _units(h: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    views, count, d = max(4, cut(400)), max(8, cut(7200)), 6400
    size = f"{count} × {d}"

    def near_views() -> list[np.ndarray]:
        templates = uniform(views, d) / 20
        return [templates, templates[np.arange(count) % views] + uniform(count, d) / 100]

    for name in ("squared_distances", "rbf_units", "nearest_template"):
        moving = () if name == "nearest_template" else (0, 1)
        yield Job(f"{name}, {views} views, {size}", getattr(h, name), near_views, moving, 1e-4)
    yield Job(
        f"tanh_unit, {size}", lambda w, x: h.tanh_unit(hierarchy.TanhUnit(w[0] / 20, w[0, 0]), x), near_views, (0, 1)
    )
    yield Job(
        f"fit_tanh_unit, {size}",
        lambda _, x: h.tanh_unit(h.fit_tanh_unit(x, _labels(count) == 0), x),
        near_views,
        (),
        0.02,
    )


def _saved_and_loaded(classifier: hierarchy.Classifier) -> object:
    with tempfile.TemporaryDirectory() as folder:
        hierarchy.save(pathlib.Path(folder, "model"), classifier)
        return hierarchy.load(pathlib.Path(folder, "model"))


def _classifiers(h: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    key, taught, count = functools.partial(jax.random.key, 0), max(8, cut(128)), max(8, cut(512))
    size = f"{count} of 64×64"

    def shown(images: int) -> Callable[[], list[object]]:
        return lambda: [_classifier(taught), _images(images)]

    for name in ("describe", "score"):
        yield Job(f"{name}, {size}", getattr(h, name), shown(count), (0, 1), 1e-2, 1e-2)
    yield Job(f"unit_responses, {size}", h.unit_responses, shown(count), (), 1e-3)
    yield Job("tuning_curves, 25 steps", lambda c, x: h.tuning_curves(c, x[0]), shown(1), (), 1e-2, 1e-2)
    yield Job(f"predict, {size}", h.predict, shown(count), (), strays=1e-2)
    yield Job(f"saliency, {cut(64)} of 64×64", lambda c, x: h.saliency(c, x, 0), shown(cut(64)), (), 0.5, 0.1)
    yield Job("constrain, a classifier", h.constrain, lambda: [_classifier(taught)])
    yield Job(
        "save, a classifier; load, the same", _saved_and_loaded, lambda: [_classifier(taught)], (), 0.0, on_host=True
    )

    def trained(classifier: hierarchy.Classifier, images: Array) -> Array:
        return h.score(h.train(key(), classifier, images, _labels(count), steps=20).classifier, images)

    def liked(classifier: hierarchy.Classifier) -> Array:
        return h.log_odds(classifier, h.preferred_image(key(), classifier, 0, 50), 0)

    def fitted(images: Array) -> Array:
        first, estimate = h.fit_and_estimate(key(), images, _labels(taught))
        again = h.fit(key(), images, _labels(taught), model=first.model)
        return estimate * h.score(h.extend(key(), again, images[:2], [0, 1]).classifier, images)

    yield Job("train, 20 steps of 64", trained, shown(count), (), 0.2, 0.05)
    yield Job("preferred_image, 50 steps", liked, lambda: [_classifier(taught)], (), 0.5)
    yield Job(
        f"fit_and_estimate, {taught} of 64×64; fit, on its layers; extend, by 2",
        fitted,
        lambda: [_images(taught)],
        (),
        0.2,
        0.05,
        on_host=True,
    )


def _detection(h: types.SimpleNamespace, cut: Cut) -> Iterator[Job]:
    side, count, steps = max(256, cut(512)), cut(5000), max(20, cut(200))

    def detector() -> object:
        return on_cpu(hierarchy.face_detector)

    def photograph() -> np.ndarray:
        return (skimage.data.astronaut()[:side, 96 : 96 + side, 1] + uniform(512, 512)[:side, 96 : 96 + side]) / 256

    def examples() -> list[np.ndarray]:
        return [skimage.data.lfw_subset()[:100].astype(np.float32), crops(8, 300, 300)]

    def fitted(faces: np.ndarray, backgrounds: np.ndarray) -> Array:
        found = h.fit_detector(jax.random.key(0), np.asarray(faces), np.asarray(backgrounds), steps=steps)
        return h.log_odds(found, faces, "object").mean() > h.log_odds(found, crops(100, 25, 25), "object").mean()

    yield Job(
        f"log_odds, {count} of 36×36",
        lambda faces, x: h.log_odds(faces, x, "face"),
        lambda: [detector(), _images(count, 36, 36)],
        (0, 1),
        1e-3,
    )
    yield Job(
        f"score_windows, {side} pixels high",
        lambda faces, x: h.score_windows(faces, x, "face").log_odds,
        lambda: [detector(), photograph()],
        (1,),
        1e-3,
    )
    yield Job(
        f"detect, {side} pixels high; face_detector, loaded each time",
        lambda x: h.detect(h.face_detector(), x, "face"),
        lambda: [photograph()],
        (),
        1e-3,
        on_host=True,
    )
    yield Job(f"fit_detector, {steps} steps", fitted, examples, (), on_host=True)


GROUPS = _layers, _coding, _units, _classifiers, _detection
