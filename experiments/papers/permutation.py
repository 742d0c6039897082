"""Wolf and Guttmann, Table 2: the permutation test of face recognition, on ORL or on any folder of faces."""

import dataclasses
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.signal import fftconvolve
from skimage.feature import local_binary_pattern
from skimage.filters import gabor_kernel

import hierarchy
from experiments import datasets
from experiments.experiment import Input, Results
from experiments.metrics import mean_interval
from experiments.papers import three_layers
from experiments.progress import track
from experiments.reports import plots
from experiments.reports.pages import Block, Plot
from tropical.internal import host_generator

TITLE = "The permutation test of face recognition"
DATA = Input("orl", datasets.faces)
PAPER = {"Grey levels": (63.5, 64.9, 65.7), "Gabor": (70.9, 71.0, 73.4), "LBP": (75.1, 75.8, 78.1)}
_LBP_REGIONS, _LBP_PATTERNS = 7, 59
_MOST_SPARE_IMAGES = 1000


@dataclasses.dataclass(frozen=True)
class Config(three_layers.LayerSettings):
    images_per_person: int = 4
    draws: int = 10_000


def preprocess(images: np.ndarray) -> np.ndarray:
    """An elliptical mask and an equalised histogram, in levels from 0 to 255."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in images.shape[1:]), indexing="ij")
    return np.round(255 * np.asarray(hierarchy.equalise(images, x**2 + y**2 <= 1)))


def gabor_magnitudes(image: np.ndarray) -> np.ndarray:
    """Four orientations at wavelengths of 4, 8 and 16 pixels, at every fourth pixel."""
    kernels = (gabor_kernel(1 / length, np.pi * turn / 4) for length in (4, 8, 16) for turn in range(4))
    return np.array([np.abs(fftconvolve(image, kernel, "same"))[2::4, 2::4] for kernel in kernels])


def lbp_histograms(image: np.ndarray) -> np.ndarray:
    """Uniform patterns of 8 neighbours at radius 2, counted in 7×7 regions."""
    patterns = local_binary_pattern(image.astype(np.uint8), 8, 2, "nri_uniform").astype(int)
    rows, columns = (np.arange(side) * _LBP_REGIONS // side for side in image.shape)
    bins = (rows[:, None] * _LBP_REGIONS + columns) * _LBP_PATTERNS + patterns
    return np.bincount(bins.ravel(), minlength=_LBP_REGIONS**2 * _LBP_PATTERNS)


def permutation_test(key: Array, grams: Array, per_person: int, draws: int) -> tuple[Array, Array]:
    """Each person's rate of recognition, and the deviation of the overall rate between draws, in percent.

    `grams` is (variants, images, images), with each person's images side by side. All variants see the same draws.
    """
    people = grams.shape[1] // per_person
    probe_key, gallery_key = jax.random.split(key)
    probe = jax.random.randint(probe_key, (draws, people), 0, per_person)
    gallery = (probe + jax.random.randint(gallery_key, (draws, people), 1, per_person)) % per_person
    first = jnp.arange(people)[None] * per_person
    in_gallery = jax.nn.one_hot(gallery, per_person).reshape(draws, -1)

    def test(gram: Array) -> tuple[Array, Array]:
        distances = jnp.diagonal(gram)[None] - 2 * gram  # up to a constant for each probe
        own = jnp.arange(len(gram))[:, None] // per_person * per_person + jnp.arange(per_person)[None]
        strangers = own[:, :1] != own[None, :, 0]
        # For each probe and each of its mates, the strangers' images that would win. A product counts those drawn.
        rivals = (distances[:, None] <= jnp.take_along_axis(distances, own, 1)[..., None]) & strangers[:, None]
        drawn = in_gallery @ rivals.reshape(-1, len(gram)).T.astype(in_gallery.dtype)
        correct = 100.0 * (jnp.take_along_axis(drawn, (first + probe) * per_person + gallery, 1) == 0)
        return correct.mean(0), correct.mean(1).std()

    return jax.lax.map(test, grams)


@jax.jit(static_argnums=(3, 4))
def core(key: Array, base: Array, train: Array, n_tested: int, config: Config) -> tuple[Array, Array, Array]:
    """The test on the first `n_tested` rows of `base`: rates (people, scales, variants), deviations and components."""
    control_key, key = jax.random.split(key)
    grams, sizes = three_layers.hierarchies(control_key, base, train, config)
    tested = grams[..., :n_tested, :n_tested].reshape(-1, n_tested, n_tested)
    rates, deviations = permutation_test(key, tested, config.images_per_person, config.draws)
    return rates.T.reshape(-1, *grams.shape[:2]), deviations.reshape(grams.shape[:2]), sizes


def run(key: Array, people: list[np.ndarray], config: Config) -> Results:
    count, choice_key, key = config.images_per_person, *jax.random.split(key)
    rng = host_generator(choice_key)
    shuffled = [rng.permutation(images) for images in people]
    tested = [images[:count] for images in shuffled if len(images) >= count]
    if len(tested) < 2 or count < 2:
        raise ValueError(f"The test needs two people or more with {max(count, 2)} images each, in a subfolder each.")
    untested = np.concatenate([x[count:] if len(x) >= count else x for x in shuffled])
    spare = rng.permutation(untested)[:_MOST_SPARE_IMAGES]
    n_tested, learn_apart = len(tested) * count, len(spare) > config.principal_components
    images = preprocess(np.concatenate([*tested, spare] if learn_apart else tested))
    train = np.arange(n_tested if learn_apart else 0, len(images))
    describers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "Grey levels": np.asarray,
        "Gabor": gabor_magnitudes,
        "LBP": lbp_histograms,
    }
    results = {}
    for name, describe in track(describers.items(), "Testing"):
        base = np.array([describe(image).ravel() for image in images], np.float32)
        rates, deviations, sizes = jax.device_get(core(key, base, train, n_tested, config))
        results[name] = three_layers.compare(rates, sizes[None], config, mean_interval)
        results[name]["deviation"] = deviations[0, 0]
    learned_on = f"{len(spare)} images outside the test" if learn_apart else "the tested images, without labels"
    return {
        "recognised": results,
        "paper": PAPER,
        "people": len(tested),
        "layers_learned_on": learned_on,
        "artefacts": {"examples": images[: 2 * count] / 255},
    }


def summary(results: Results) -> str:
    return three_layers.summary(results["recognised"], "recognition rate")


def report(results: Results) -> list[Block]:
    deviations = ", ".join(f"{name} {result['deviation']:.1f}" for name, result in results["recognised"].items())
    return [
        f"Recognition rates in percent, so higher is better, for {results['people']} people; the paper used 160 from "
        f"FERET. Both PCAs were learned on {results['layers_learned_on']}. The intervals are over people, since more "
        f"draws add no new faces. The base rate deviates between draws by: {deviations}.",
        Plot(plots.picture_rows({"Faces": results["artefacts"]["examples"]}), "Masked and equalised."),
        *three_layers.report(results["recognised"], PAPER, "recognition rate"),
    ]
