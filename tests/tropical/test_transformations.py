import inspect

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tropical
from tests.tropical import oracles
from tests.tropical.calls import CALLS, calls, matrices

pytestmark = pytest.mark.usefixtures("quick_compiles")


LEARNERS = "learn_pooling", "merge_levels", "class_centres", "kmeans", "regress", "factorise"


def test_every_function_is_listed():
    functions = {name for name in tropical.__all__ if inspect.isfunction(getattr(tropical, name))}
    assert functions - set(CALLS) == {"identity", "critical_circuits"}  # which take no array, or run on the host


@pytest.mark.parametrize(
    "name",
    [pytest.param(name, marks=[pytest.mark.slow] * (name.endswith(", graph") or name in LEARNERS)) for name in CALLS],
)
def test_vmap_and_scan_agree(name, implementation):
    batch, call = matrices(3, "float32"), calls(implementation)[name]
    with jax.numpy_dtype_promotion("strict"):
        mapped = jax.jit(jax.vmap(call, in_axes=1))(batch.swapaxes(0, 1))
        scanned = jax.jit(lambda batch: jax.lax.map(call, batch))(batch)
    chex.assert_trees_all_equal_shapes_and_dtypes(mapped, scanned)
    chex.assert_trees_all_close(mapped, scanned, rtol=1e-7, atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", CALLS)
def test_float32_stays_float32_and_exports_for_every_platform(name, x64):
    a = jax.ShapeDtypeStruct((13, 13), "float32")
    exported = jax.export.export(jax.jit(CALLS[name]), platforms=("cpu", "cuda", "tpu"))(a)
    assert jax.export.deserialize(exported.serialize()).out_tree == exported.out_tree
    assert {x.dtype.name for x in exported.out_avals} <= {"float32", "int32", "bool"}
    assert "tropicortex_" not in "".join(line for line in exported.mlir_module().splitlines() if "custom_call" in line)


def test_exported_program_runs():
    graph = tropical.Graph.from_dense(matrices(1, "float32")[0])
    program = jax.export.deserialize(jax.export.export(jax.jit(tropical.cycle_ratio))(graph).serialize())
    assert_allclose(program.call(graph), tropical.cycle_ratio(graph), rtol=1e-6)


def test_nested_vmap_with_shared_operands():
    a, b = np.random.default_rng(0).random((2, 3, 14, 14), "float32")
    outer = jax.vmap(jax.vmap(tropical.matmul, (None, 0)), (0, None))(a, b)
    assert_array_equal(outer, oracles.product(a[:, None], b[None]))


@pytest.mark.parametrize("name", ["matmul", "star", "min_cycle_mean", "spectrum", "cycle_ratio", "project"])
def test_repeated_calls_do_not_trace_again(name):
    first, second = matrices(2, "float32")
    CALLS[name](first)
    with jax.no_tracing():
        CALLS[name](second)


def test_kernels_run_without_jit():
    with jax.disable_jit():
        assert tropical.cycle_mean(jnp.ones((3, 3))) == 1
