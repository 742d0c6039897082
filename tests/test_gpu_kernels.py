"""The GPU kernels: lowered and interpreted anywhere, and run for real where there is a GPU."""

import contextlib
import functools
import subprocess
import sys

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hierarchy
import tropical
from tests.named_axes import ROOT
from tests.tropical import exact, oracles
from tests.tropical.algebra.test_product import spiked
from tests.tropical.oracles import NO

pytestmark = pytest.mark.skipif(
    not jax.__version__.startswith(("0.11.", "0.12.")), reason="the kernels are for JAX 0.11 and 0.12"
)


DEPTH = 67  # the third slab of a product overwrites the first, which is where a race can be


def interpreted():
    import jax.experimental.pallas.mosaic_gpu as plgpu

    return plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True))


@pytest.fixture
def on_gpu_or_interpreted(capsys):
    with (
        contextlib.nullcontext() if jax.default_backend() == "gpu" else interpreted(),
        jax.numpy_rank_promotion("allow"),
    ):
        yield
    assert "RACE DETECTED" not in capsys.readouterr().out


@pytest.mark.parametrize(
    ("function", "shapes", "dtype", "expected"),
    [
        (tropical.matmul, [(4096, 4096)] * 2, "float32", True),
        (tropical.matmul, [(70_000, 65, 7), (7, 100)], "float32", True),
        (tropical.matmul, [(8, 8)] * 2, "float32", False),
        (tropical.matmul, [(128, 128)] * 2, "float64", False),
        (tropical.matmul_with_argmax, [(128, 128)] * 2, "float32", True),
        (tropical.star, [(3, 200, 200)], "float32", True),
        (tropical.cycle_mean, [(70_000, 32, 32)], "float32", True),
        (tropical.cycle_mean, [(128, 128)], "float32", True),
        (tropical.cycle_mean, [(129, 129)], "float32", False),
        (hierarchy.encode, [(100, 25), (70_000, 25)], "float32", True),
    ],
)
def test_kernels_lower_for_cuda_only_on_request(function, shapes, dtype, expected):
    with jax.enable_x64(dtype == "float64"):
        for implementation in ("mosaic", "auto"):
            traced = jax.jit(functools.partial(function, implementation=implementation)).trace(
                *(jax.ShapeDtypeStruct(s, dtype) for s in shapes)
            )
            text = traced.lower(lowering_platforms=("cuda",)).as_text()
            assert ("mosaic_gpu" in text) == (expected and implementation == "mosaic")


@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (tropical.matmul, [(3, 200, 100), (100, 70)]),
        (tropical.matmul_with_argmax, [(3, 200, 100), (100, 70)]),
        (tropical.cycle_mean, [(3, 32, 32)]),
        (hierarchy.encode, [(7, 5), (9, 5)]),
    ],
)
def test_float32_kernels_lower_in_64_bit_mode(function, shapes, x64):
    operands = (jax.ShapeDtypeStruct(shape, "float32") for shape in shapes)
    traced = jax.jit(functools.partial(function, implementation="mosaic")).trace(*operands)
    assert "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("with_argmax", [False, True])
@pytest.mark.parametrize("ordinary", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_product(ordinary, with_argmax, on_gpu_or_interpreted):
    from tropical._algebra.product import gpu

    rng = np.random.default_rng(0)
    a, b = spiked(rng, (2, 70, DEPTH), "float32"), spiked(rng, (1, DEPTH, 66), "float32")
    if ordinary:
        a, b = (np.where(x < np.inf, x, 1) for x in (a, b))
    values, indices = gpu.run(a, b, with_argmax)
    assert_array_equal(values, oracles.product(a, b))
    if with_argmax:
        assert_array_equal(indices, tropical.matmul_with_argmax(a, b, implementation="xla").indices)


@pytest.mark.slow
def test_the_race_detector_finds_a_missing_fence():
    """In a process of its own, since JAX 0.12 raises inside a callback, and so spoils all later ones."""
    code = """
import jax, numpy as np
from tests.test_gpu_kernels import DEPTH, interpreted
from tropical._algebra.product import gpu

gpu.plgpu.commit_smem = lambda: None
with interpreted():
    jax.block_until_ready(gpu.run(np.ones((1, 16, DEPTH), "float32"), np.ones((1, DEPTH, 32), "float32"), False))
"""
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert "RACE DETECTED" in ended.stdout + ended.stderr


def hard_for_karp(n):
    """Weights with all their digits, ties, every scale, the longest cycle, no cycle, and the ends of the grid."""
    rng, shape, below_one = np.random.default_rng(n), (n, n), 1 - 2.0**-24
    normal, whole, ring = rng.normal(size=shape), rng.integers(-3, 4, shape), np.roll(np.eye(n), 1, 1)
    kinds = [normal, -rng.exponential(size=shape), whole, whole / 3 + 1e4, 1 + 2.0**-23 * whole]
    kinds += [normal * 10.0 ** rng.integers(-30, 30, shape), np.where(rng.random(shape) < 1.5 / n, normal, NO)]
    kinds += [np.where(ring, normal, NO), np.where(ring, -below_one, NO), np.where(np.tri(n, k=-1), normal, NO)]
    kinds += [np.where(ring, np.sign(normal) * below_one, NO), np.where(ring, np.nan, 0), np.where(ring, np.inf, 0)]
    return np.array(kinds, "float32")


def assert_karp_follows_its_definition(batch, limit):
    from tropical._spectral.karp import definition, gpu

    limit = np.broadcast_to(np.float32(limit), len(batch))
    right = jax.jit(jax.vmap(definition.mean_at_one_scale))(batch, limit)
    found = jax.jit(gpu.run)(batch, limit)
    assert_array_equal(found[0], right[0])
    for ours, theirs in zip(found[1:], right[1:], strict=True):
        assert_array_equal(ours[~np.isnan(right[0])], theirs[~np.isnan(right[0])])


def test_karp(on_gpu_or_interpreted):
    zoo = oracles.zoo(5, "float32", each=1, variations=[(1, 0), (1e-12, 0), (1, 1e4)])
    batch = np.concatenate([zoo, exact.mixed_matrices(0, 128, 5, "float32"), hard_for_karp(5)])
    assert_karp_follows_its_definition(batch, np.random.default_rng(0).choice([3e38, 3e38, 100, -1], len(batch)))


@pytest.mark.slow
@pytest.mark.parametrize("n", [1, 2, 17, 32, 37, 128])
def test_karp_in_each_layout(n, on_gpu_or_interpreted):
    assert_karp_follows_its_definition(hard_for_karp(n), 3e38)


def test_codes(on_gpu_or_interpreted):
    from hierarchy._coding.codes import definition, gpu

    rng = np.random.default_rng(0)
    features = rng.random((7, 9), "float32")
    features /= np.linalg.norm(features, axis=1, keepdims=True)
    gram, drive = features @ features.T, rng.random((3, 9), "float32") @ features.T
    start, least = np.zeros(7, "float32"), np.float32(1e-2)
    codes, steps = gpu.run(gram[None], drive, start[None], least[None], 100)
    right = jax.vmap(lambda x: definition.descend_coordinates(jax.numpy.asarray(gram), x, start, least, 100))(drive)
    np.testing.assert_allclose(codes, right[0], atol=1e-5)
    assert_array_equal(steps, right[1])
