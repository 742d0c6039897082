"""Can pooling be learned from simple cells whose map is unknown, and does it make recognition tolerate shifts?"""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

import hierarchy
import tropical
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import mean_interval, show_interval, views_recognised
from experiments.progress import track
from experiments.reports import plots
from experiments.reports.pages import Block, Heading, Plot, Table
from hierarchy.io import conform
from tropical.internal import check_choice

TITLE = "Pooling of simple cells, learned by stacked max-plus PCA"
DATA = (Input("coil100", datasets.coil100), Input("eth80", datasets.eth80))
SIDE, _STRIDE, _ORIENTATIONS, _BLOCK, _TEMPLATES = 32, 2, 4, 4, 4
LEARNED = "Learned, two views"
# Whether the templates are shifted, and whether the test views are.
_CONDITIONS = {"Test views shifted": (False, True), "Templates shifted too": (True, True), "No shifts": (False, False)}


@dataclasses.dataclass(frozen=True)
class Config:
    """Every second object is for learning, and the others for the test. part=validation splits the first kind alone."""

    part: str = "test"
    levels: int = 4
    samples: int = 4000
    shift: int = 3
    gabor_size: int = 5
    repeats: int = 5


@jax.jit(static_argnums=(2, 3))
def simple_cells(key: Array, images: Array, shift: int, gabor_size: int) -> Array:
    """The root of |Gabor| for (count, 32, 32) images, each moved by up to `shift` pixels. Orientation runs fastest."""
    margin = shift + gabor_size // 2
    padded = jnp.pad(images, ((0, 0), (margin, margin), (margin, margin)), "edge")
    corners = jax.random.randint(key, (len(images), 2), 0, 2 * shift + 1)
    moved = jax.vmap(lambda image, corner: lax.dynamic_slice(image, corner, (SIDE + gabor_size - 1,) * 2))(
        padded, corners
    )
    filters, layout = hierarchy.gabor_filters(gabor_size, _ORIENTATIONS), ("NHWC", "OHWI", "NHWC")
    responses = lax.conv_general_dilated(moved[..., None], filters, (_STRIDE,) * 2, "VALID", dimension_numbers=layout)
    return jnp.sqrt(jnp.abs(responses)).reshape(len(images), -1)


def _blocks() -> np.ndarray:
    """The vectors of the pooling that a designer would choose: squares of cells of one orientation."""
    row, column, orientation = np.indices((SIDE // _STRIDE, SIDE // _STRIDE, _ORIENTATIONS)).reshape(3, -1)
    block = (row // _BLOCK * SIDE + column // _BLOCK) * _ORIENTATIONS + orientation
    return np.where(np.unique(block)[:, None] == block, 0, -np.inf)


def _recognised(templates: Array, views: Array, first: int) -> np.ndarray:
    """For each object, the percentage of its other views that are nearest to one of its four templates."""
    count = views.shape[1]
    stored = (first + np.arange(_TEMPLATES) * count // _TEMPLATES) % count
    others = np.setdiff1d(np.arange(count), stored)
    return 100 * np.asarray(views_recognised(templates[:, stored], views[:, others]), float).mean(1)


def _trial(key: Array, seen: np.ndarray, unseen: np.ndarray, config: Config) -> dict[str, tuple[int, np.ndarray]]:
    """For each pooling, its number of features, and its accuracy for each condition and object."""
    keys, blocks = jax.random.split(key, 9), _blocks()
    order = np.asarray(jax.random.permutation(keys[0], blocks.shape[1]))

    def shuffled_cells(key: Array, images: np.ndarray, shift: int) -> np.ndarray:
        cells = simple_cells(key, images.reshape(-1, SIDE, SIDE), shift, config.gabor_size)
        return np.asarray(cells)[:, order].reshape(*images.shape[:-2], -1)

    examples = np.asarray(jax.random.choice(keys[1], seen.reshape(-1, SIDE, SIDE), (config.samples,)))
    x, following = (shuffled_cells(key, examples, config.shift) for key in keys[2:4])
    one_view, two_views = (
        tropical.merge_levels(tropical.learn_pooling(x, config.levels, second)).vectors for second in (None, following)
    )
    poolings = {
        "No pooling": None,
        "Random groups": jax.random.permutation(keys[4], two_views, axis=1),
        "Designed with the map": blocks[:, order],
        "Learned, one view": one_view,
        LEARNED: two_views,
    }
    cells = [
        shuffled_cells(key, unseen, shift)
        for key, shift in zip(keys[5:8], (0, config.shift, config.shift), strict=True)
    ]
    first, found = int(jax.random.randint(keys[8], (), 0, unseen.shape[1])), {}
    for name, vectors in poolings.items():
        still, moved, moved_again = (jnp.asarray(x) if vectors is None else tropical.matvec(vectors, x) for x in cells)
        pairs = [
            (moved_again if stored else still, moved if shown else still) for stored, shown in _CONDITIONS.values()
        ]
        found[name] = still.shape[-1], np.array([_recognised(*pair, first) for pair in pairs])
    return found


def _measure(key: Array, title: str, objects: np.ndarray, config: Config) -> Results:
    objects = objects[::2] if config.part == "validation" else objects
    keys = track(list(jax.random.split(key, config.repeats)), f"Learning to pool on {title}")
    trials = [_trial(key, objects[::2], objects[1::2], config) for key in keys]
    accuracy = {name: np.mean([trial[name][1] for trial in trials], 0) for name in trials[0]}
    return {
        name: {
            "features": np.mean([trial[name][0] for trial in trials]),
            "accuracy": dict(zip(_CONDITIONS, own.mean(1), strict=True)),
            "gain": dict(zip(_CONDITIONS, map(mean_interval, accuracy[LEARNED] - own), strict=True)),
        }
        for name, own in accuracy.items()
    }


def run(key: Array, data: tuple[np.ndarray, dict[str, list[np.ndarray]]], config: Config) -> Results:
    check_choice(config.part, "part", ("test", "validation"))
    sets = {"COIL-100": list(map(list, data[0])), "ETH-80": list(data[1].values())}
    small = {
        title: np.array([[conform(view, (SIDE, SIDE)) for view in views] for views in objects], np.float32)
        for title, objects in sets.items()
    }
    return {title: _measure(key, title, objects, config) for title, objects in small.items()}


def summary(results: Results) -> str:
    condition = next(iter(_CONDITIONS))
    return "; ".join(
        f"{title}: {rows['No pooling']['gain'][condition][0]:+.1f} points over no pooling, "
        f"{rows['Random groups']['gain'][condition][0]:+.1f} over random groups"
        for title, rows in results.items()
    )


def report(results: Results) -> list[Block]:
    blocks: list[Block] = [
        "The percentage recognised by the nearest of four templates, among objects that learning has not seen. Beside "
        "it is the gain of pooling learned from two views, with a 95% interval that is paired over the objects."
    ]
    for title, rows in results.items():
        table = [
            [name, f"{row['features']:.0f}"]
            + [
                text
                for c in _CONDITIONS
                for text in (f"{row['accuracy'][c]:.1f}", show_interval(row["gain"][c]) * (name != LEARNED))
            ]
            for name, row in rows.items()
        ]
        gains = {c: {name: row["gain"][c] for name, row in rows.items() if name != LEARNED} for c in _CONDITIONS}
        blocks += [
            Heading(title),
            Table(["Pooling", "Features", *(text for c in _CONDITIONS for text in (c, "Gain"))], table),
            Plot(plots.intervals(gains, "Points gained by pooling learned from two views"), "The same gains."),
        ]
    return blocks
