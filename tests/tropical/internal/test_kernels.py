"""The glue: threads, processes, other processors, and XLA's structures."""

import multiprocessing
import os
import pathlib
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import chex
import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tropical
from tests.processes import run_python
from tests.tropical import oracles
from tropical.internal.cpu import _handler as handler
from tropical.internal.cpu import _launch as launch

AGREEMENT = """
import jax, numpy as np, tropical
jax.config.update("jax_disable_most_optimizations", True)
a = np.random.default_rng(0).normal(size=(40, 70, 70)).astype("float32")
a[a < -0.5] = -np.inf
np.testing.assert_array_equal(tropical.matmul(a, a), (a[..., None] + a[:, None]).max(2))
np.testing.assert_array_equal(tropical.matmul_with_argmax(a, a).indices, (a[..., None] + a[:, None]).argmax(2))
np.testing.assert_allclose(tropical.spectrum(a).values[:, 0], tropical.cycle_mean(a, "karp"), atol=1e-5)

def check(function, *arguments, atol):
    results = (jax.tree.leaves(function(*arguments, implementation=name)) for name in ("auto", "xla"))
    for ours, plain in zip(*results, strict=True):
        np.testing.assert_allclose(ours, plain, atol=atol)

def gradient(function):
    return jax.grad(lambda *arguments, **how: function(*arguments, **how).sum(), (0, 1))

check(tropical.matmul_with_argmax, a.reshape(-1, 140)[:50], a.reshape(140, -1)[:, :90], atol=0)
check(tropical.matmul_with_argmax, a, a[..., :2], atol=0)
check(gradient(tropical.matmul), a, a, atol=0)

import hierarchy
graded, planes = hierarchy.face_detector().model, np.random.default_rng(0).random((2, 22, 30), "float32")
check(hierarchy.features, graded, planes, atol=1e-4)
dictionary = np.random.default_rng(0).random((9, 100), "float32") ** 4 / 3
model, images = hierarchy.paper_model(dictionary), np.random.default_rng(0).random((9, 37, 43), "float32") / 13
check(hierarchy.features, model, np.random.default_rng(0).integers(0, 20, (9, 37, 43), "uint8"), atol=1e-4)
check(hierarchy.features, model, images, atol=1e-4)
check(gradient(lambda *x, **how: hierarchy.features(*x, **how) / 1e4), model, images, atol=1e-4)
check(lambda *x, **how: hierarchy.encode(*x, **how).codes, dictionary, dictionary + 0.1, atol=1e-3)
"""


def test_the_default_calls_the_kernels_and_xla_does_not():
    a = jax.ShapeDtypeStruct((64, 64), "float32")
    for implementation, calls in (("auto", 2), ("xla", 0)):

        def both(a, implementation=implementation):
            square = tropical.matmul(a, a, implementation=implementation)
            return tropical.cycle_mean(square, implementation=implementation)

        text = jax.jit(both).trace(a).lower(lowering_platforms=("cpu",)).as_text()
        assert text.count("custom_call @tropicortex_") == calls


def test_calls_from_several_threads():
    batches = np.random.default_rng(0).random((6, 30, 40, 40), "float32")

    def work(a):
        return [(np.asarray(tropical.matmul(a, a)), np.asarray(tropical.cycle_mean(a))) for _ in range(20)]

    with ThreadPoolExecutor(6) as pool:
        for a, results in zip(batches, pool.map(work, batches), strict=True):
            expected = oracles.product(a, a), tropical.cycle_mean(a)
            for result in results:
                chex.assert_trees_all_equal(result, expected)


@pytest.mark.slow
def test_a_process_pool():
    batches = np.random.default_rng(0).random((2, 50, 20, 20), "float32")
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        assert_array_equal(list(pool.map(tropical.cycle_mean, batches)), tropical.cycle_mean(batches))


@pytest.mark.slow
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(("cpu", "features", "threads"), [("haswell", "+avx,+avx2", "5"), ("generic", "", "1")])
def test_older_processors_and_other_thread_counts(cpu, features, threads):
    run_python(AGREEMENT, NUMBA_CPU_NAME=cpu, NUMBA_CPU_FEATURES=features, TROPICORTEX_THREADS=threads)


@launch.kernel()
def idle(first, last, operands, results, work):
    pass


def test_the_handler_reports_the_version_that_it_was_written_for():
    frame, extension, metadata, api = np.zeros((4, 32), np.int64)
    api.view(np.int32)[:] = 99  # a future XLA, whose version the handler must not echo
    frame[[0, handler.FRAME_EXTENSION, handler.FRAME_API]] = frame.nbytes, extension.ctypes.data, api.ctypes.data
    extension[[handler.EXTENSION_TYPE, handler.EXTENSION_METADATA]] = 1, metadata.ctypes.data
    _, code = launch._register(idle, launch._numba_type(((), (), ())))
    assert code.ctypes(frame.ctypes.data) == 0
    assert metadata[handler.METADATA_VERSION :].view(np.int32)[:2].tolist() == [0, 3]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_offsets_match_xlas_header(tmp_path: pathlib.Path):
    fields = {
        "CallFrame, extension_start": handler.FRAME_EXTENSION,
        "CallFrame, api": handler.FRAME_API,
        "CallFrame, ctx": handler.FRAME_CONTEXT,
        "CallFrame, args.args": handler.FRAME_OPERANDS,
        "CallFrame, rets.rets": handler.FRAME_RESULTS,
        "CallFrame, rets.size": handler.FRAME_RESULT_COUNT,
        "Buffer, dtype": handler.BUFFER_DTYPE,
        "Buffer, rank": handler.BUFFER_RANK,
        "Buffer, data": handler.BUFFER_DATA,
        "Buffer, dims": handler.BUFFER_DIMS,
        "Metadata_Extension, extension_base.type": handler.EXTENSION_TYPE,
        "Metadata_Extension, metadata": handler.EXTENSION_METADATA,
        "Metadata, api_version.major_version": handler.METADATA_VERSION,
        "Api, XLA_FFI_Error_Destroy": handler.API_DESTROY_ERROR,
        "Api, XLA_FFI_ThreadPool_Schedule": handler.API_SCHEDULE,
        "ThreadPool_Schedule_Args, data": 4,
        "Error_Destroy_Args, error": 2,
    }
    checks = [f'_Static_assert(offsetof(XLA_FFI_{field}) == {8 * word}, "{field}");' for field, word in fields.items()]
    dtypes = {"S32": handler.INT32, "F32": handler.FLOAT32, "F64": handler.FLOAT64}
    checks += [f'_Static_assert(XLA_FFI_DataType_{name} == {code}, "{name}");' for name, code in dtypes.items()]
    is_known = f"XLA_FFI_API_MAJOR == {handler.MAJOR_VERSION} && XLA_FFI_API_MINOR >= {handler.MINOR_VERSION}"
    checks.append(f'_Static_assert({is_known}, "version");')
    source = tmp_path / "offsets.c"
    source.write_text("\n".join(['#include "xla/ffi/api/c_api.h"', *checks]))
    subprocess.run(["cc", "-fsyntax-only", "-I", jax.ffi.include_dir(), source], check=True)
