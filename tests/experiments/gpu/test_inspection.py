"""The checks of `make gpu-compile` can fail. That target runs this file, since only it installs the compiler."""

import importlib.util

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax

from experiments.gpu import inspection
from experiments.gpu.compiler import Kernel, Program
from experiments.gpu.jobs import Job

needs_compiler = pytest.mark.skipif(
    not importlib.util.find_spec("jax_cuda13_plugin"), reason="needs XLA's GPU compiler"
)


def inspected(function, *shapes, chip="H100"):
    job = Job("sample, of a test", function, lambda: [np.zeros(shape, np.float32) for shape in shapes])
    (row,) = inspection.inspect_jobs([job], chip)
    return row


@needs_compiler
@pytest.mark.parametrize("chip", ["A100", "H100"])
def test_huge_temporaries_fail(chip):
    row = inspected(lambda a: jnp.sort(a[:, :, None] + a[None], 1)[:, 0], (1024, 1024), chip=chip)
    assert "temporaries exceed" in row.faults[0]


@needs_compiler
@pytest.mark.parametrize(("dtype", "faults"), [("float32", ["it adds floats in no fixed order"]), ("int32", [])])
def test_float_atomics_fail(dtype, faults):
    assert inspected(lambda x: jnp.zeros(9, dtype).at[x.astype(int)].add(x.astype(dtype)), (999,)).faults == faults


@needs_compiler
def test_only_loops_that_depend_on_the_data_count():
    def two_loops(x):
        x = lax.fori_loop(0, 99, lambda _, x: jnp.sin(x), x)
        return lax.while_loop(lambda x: x.sum() > 1, lambda x: x / 2, x)

    assert inspected(two_loops, (999,)).figures[2:4] == [1, 0]


@needs_compiler
def test_a_kernel_that_spills_fails():
    from tropical.internal.gpu import Tile, launch, store

    tile = Tile((256, 256), warps=(4, 1), lanes=(4, 8), runs=(1, 4))  # 512 entries for each thread

    def kernel(_, given, result):
        store(result, lax.fori_loop(0, 99, lambda _, x: x * x, tile.load(given)))

    row = inspected(lambda x: launch(kernel, 1, [x], [jax.ShapeDtypeStruct(x.shape, x.dtype)]), tile.shape)
    assert row.faults == ["a kernel spills registers"]


@pytest.mark.parametrize("kernels", [[], [Kernel(32, 0, 0, 0.0)]])
def test_a_kernel_without_machine_code_fails(kernels):
    job, program = Job("sample, of a test", print, list), Program(1, 0, 0, 0, 0, frozenset("a"))
    assert list(inspection.faults(job, program, kernels, 1)) == ["a kernel gave no machine code"]
