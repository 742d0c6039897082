"""The GPU kernels: lowered and interpreted anywhere, and run for real where there is a GPU."""

import contextlib
import functools

import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tropical
from tests.tropical import exact, oracles
from tests.tropical.algebra.test_product import spiked

pytestmark = pytest.mark.skipif(
    not jax.__version__.startswith(("0.11.", "0.12.")), reason="the kernels are for JAX 0.11 and 0.12"
)


@pytest.fixture
def on_gpu_or_interpreted(capsys):
    import jax.experimental.pallas.mosaic_gpu as plgpu

    interpreter = plgpu.force_gpu_interpret_mode(plgpu.InterpretGPUParams(detect_races=True))
    with contextlib.nullcontext() if jax.default_backend() == "gpu" else interpreter, jax.numpy_rank_promotion("allow"):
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
    ],
)
def test_kernels_lower_for_cuda_on_request_or_for_a_hopper(function, shapes, dtype, expected):
    on_hopper = getattr(jax.devices()[0], "compute_capability", None) == "9.0"
    with jax.enable_x64(dtype == "float64"):
        for implementation in ("mosaic", "auto"):
            traced = jax.jit(functools.partial(function, implementation=implementation)).trace(
                *(jax.ShapeDtypeStruct(s, dtype) for s in shapes)
            )
            text = traced.lower(lowering_platforms=("cuda",)).as_text()
            assert ("mosaic_gpu" in text) == (expected and (implementation == "mosaic" or on_hopper))


@pytest.mark.parametrize(
    ("function", "shapes"), [(tropical.matmul, [(3, 200, 100), (100, 70)]), (tropical.cycle_mean, [(3, 32, 32)])]
)
def test_float32_kernels_lower_in_64_bit_mode(function, shapes, x64):
    operands = (jax.ShapeDtypeStruct(shape, "float32") for shape in shapes)
    traced = jax.jit(functools.partial(function, implementation="mosaic")).trace(*operands)
    assert "mosaic_gpu" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.parametrize("ordinary", [True, False])
def test_product(ordinary, on_gpu_or_interpreted):
    from tropical._algebra.product import gpu as product

    rng = np.random.default_rng(0)
    depth = 67  # the third slab overwrites the first, which is where a race can be
    a, b = spiked(rng, (2, 70, depth), "float32"), spiked(rng, (1, depth, 66), "float32")
    if ordinary:
        a, b = (np.where(x < np.inf, x, 1) for x in (a, b))
    values, indices = product.run(a, b, with_argmax=not ordinary)
    assert_array_equal(values, oracles.product(a, b))
    if not ordinary:
        assert_array_equal(indices, tropical.matmul_with_argmax(a, b, implementation="xla").indices)


def test_karp(on_gpu_or_interpreted):
    from tropical._spectral.karp import definition, gpu

    zoo = oracles.zoo(6, "float32", each=1, variations=[(1, 0), (1e-12, 0), (1, 1e4)])
    for batch in (zoo, exact.mixed_matrices(0, 64, 5, "float32")):
        limit = np.full(len(batch), np.finfo("float32").max)
        for found, right in zip(gpu.run(batch, limit), jax.vmap(definition.mean_at_one_scale)(batch, limit), strict=True):
            assert_array_equal(found, right)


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
