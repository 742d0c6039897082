"""Compiles every job for a GPU that is not there, and refuses programs that would be wasteful or unrepeatable on it."""

import importlib
import os
import pathlib
import tempfile
from collections.abc import Iterator, Sequence
from unittest import mock

import jax

from experiments.gpu.compiler import CHIPS, Kernel, Program, absent_device, read_kernel, read_program
from experiments.gpu.jobs import Job, chosen_jobs
from experiments.gpu.report import Row, publish

# Temporaries may take this many times the arguments and results, and what one chunk of a batch of images needs.
MULTIPLE, GRADIENT_MULTIPLE, SPARE_BYTES = 8, 24, 384 * 2**20
_COLUMNS = "Data, MiB", "Temporaries, MiB", "Open loops", "Branches", "Kernels", "Registers, share"
_DUMPS = {"MOSAIC_GPU_DUMP_PTXAS": "1", "MOSAIC_GPU_DUMP_SASS": "1"}


def faults(job: Job, program: Program, kernels: Sequence[Kernel], expected: int) -> Iterator[str]:
    """`kernels` are those that ptxas has reported for this program, and `expected` how many it should have."""
    multiple = GRADIENT_MULTIPLE if job.is_gradient() else MULTIPLE
    if program.temporary_bytes > multiple * program.data_bytes + SPARE_BYTES:
        yield f"its temporaries exceed {multiple} times its arguments and results"
    if program.float_atomics and not job.is_gradient():
        yield "it adds floats in no fixed order"
    if sum(kernel.instructions > 0 for kernel in kernels) < expected:
        yield "a kernel gave no machine code"
    if any(kernel.spilled_bytes for kernel in kernels):
        yield "a kernel spills registers"


def _compile(job: Job, device: jax.Device) -> Program:
    place = jax.sharding.make_single_device_sharding(device)
    shapes = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=place), job.arguments())
    return read_program(jax.jit(job.function, out_shardings=place).lower(*shapes).compile())


def inspect_jobs(jobs: Sequence[Job], chip: str) -> Iterator[Row]:
    # This import tells Mosaic where nvdisasm is, in a variable that would not outlast the patch below.
    importlib.import_module("jax.experimental.mosaic.gpu")
    device, known = absent_device(chip), set[str]()  # Mosaic compiles a kernel only once
    for job in jobs:
        with tempfile.TemporaryDirectory() as dumps, mock.patch.dict(os.environ, _DUMPS, MOSAIC_GPU_DUMP_TO=dumps):
            program = _compile(job, device)
            kernels = [read_kernel(report) for report in sorted(pathlib.Path(dumps).glob("*.ptxas"))]
        sizes = (f"{size / 2**20:.0f}" for size in (program.data_bytes, program.temporary_bytes))
        code = "; ".join(f"{kernel.registers}, {kernel.share:.0%}" for kernel in kernels)
        found = list(faults(job, program, kernels, len(program.kernels - known)))
        yield Row(job.name, [*sizes, program.open_loops, program.branches, len(program.kernels), code], found)
        known |= program.kernels


def run_inspection(names: Sequence[str], out: pathlib.Path, chip: str, shrink: int) -> None:
    jax.config.update("jax_platforms", "cpu")  # or JAX would look for a driver
    jax.config.update("jax_enable_compilation_cache", False)  # a stored program would show no machine code
    jobs = [job for job in chosen_jobs(names, CHIPS[chip].implementation, shrink) if not job.on_host]
    remark = (
        "Nothing here has been run. A kernel's registers and its share of adds and maxima stand where it is first used."
    )
    publish(out, f"tropicortex, compiled for an {chip}", remark, _COLUMNS, inspect_jobs(jobs, chip))
