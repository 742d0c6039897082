"""XLA's GPU compiler and ptxas on a machine without a GPU, and what their output tells."""

import collections
import pathlib
import re
from typing import NamedTuple

import jax
from jax.experimental import topologies


class Chip(NamedTuple):
    """`implementation` takes in the kernels that it can run."""

    capability: str
    multiprocessors: int
    shared_bytes: int
    implementation: str


CHIPS = {
    "A100": Chip("major: 8", 108, 167_936, "auto"),
    "H100": Chip("major: 9 feature_extension: ACCELERATED_FEATURES", 132, 233_472, "mosaic"),
}
# Hopper adds integers with IMAD too.
_ADDS_AND_MAXIMA = {"FADD", "FMNMX", "IADD3", "IMAD", "VIADD", "VIADDMNMX", "VIMNMX", "VIMNMX3"}


def absent_device(name: str) -> jax.Device:
    """A device to compile for. Nothing can run on it."""
    chip = CHIPS[name]
    config = f"""
        platform_name: "CUDA" device_description_str: "{name}" dnn_version_info {{ major: 9 minor: 10 }}
        gpu_device_info {{
          cuda_compute_capability {{ {chip.capability} }} core_count: {chip.multiprocessors}
          fpus_per_core: 128 clock_rate_ghz: 1.98
          shared_memory_per_core: {chip.shared_bytes} shared_memory_per_block: 49152
          shared_memory_per_block_optin: {chip.shared_bytes - 1024}
          registers_per_core_limit: 65536 registers_per_block_limit: 65536
          threads_per_warp: 32 threads_per_block_limit: 1024 threads_per_core_limit: 2048
          thread_dim_limit_x: 1024 thread_dim_limit_y: 1024 thread_dim_limit_z: 64
          block_dim_limit_x: 2147483647 block_dim_limit_y: 65535 block_dim_limit_z: 65535
          memory_bandwidth: 3352320000000 l2_cache_size: 52428800 device_memory_size: 84942979072
          driver_version: "13.0.0" runtime_version: "13.0.0"
        }}"""
    return topologies.get_topology_desc(platform="cuda", target_config=config, topology="1x1x1").devices[0]


class Program(NamedTuple):
    """What a compiled program holds.

    Attributes:
        data_bytes: Of its arguments and results.
        open_loops: Those whose length depends on the data. The GPU waits for its host after each round of one.
        branches: It waits before each of these too.
        float_atomics: Scatters that add floats in no fixed order.
        kernels: A hash of each Mosaic kernel.
    """

    data_bytes: int
    temporary_bytes: int
    open_loops: int
    branches: int
    float_atomics: int
    kernels: frozenset[str]


def _adds_floats(scatter: str, text: str) -> bool:
    combiner = re.findall(r"to_apply=(\S+?),?(?: |$)", scatter)[0]
    body = text.partition(f"\n{combiner} (")[2].partition("\n}")[0]
    return bool(re.search(r"= b?f\d+\[\] add\(", body)) and "unique_indices=true" not in scatter


def read_program(compiled: jax.stages.Compiled) -> Program:
    text, memory = str(compiled.as_text()), compiled.memory_analysis()
    assert memory is not None
    lines = text.splitlines()
    return Program(
        memory.argument_size_in_bytes + memory.output_size_in_bytes,
        memory.temp_size_in_bytes,
        sum(" while(" in line and "known_trip_count" not in line for line in lines),
        text.count(" conditional("),
        sum(" scatter(" in line and _adds_floats(line, text) for line in lines),
        frozenset(re.findall(r'kernel_hash = "((?:[^"\\]|\\.)*)"', text)),
    )


class Kernel(NamedTuple):
    """A Mosaic kernel's machine code. `share` is that of adds and maxima in the inner loop that has most."""

    registers: int
    spilled_bytes: int
    instructions: int
    share: float


def read_kernel(report: pathlib.Path) -> Kernel:
    """From the report of ptxas, and the listing that Mosaic leaves beside it."""
    names, labels, loops = list[str](), dict[str, int](), [(0, 0.0)]
    last_loop_end = 0
    for line in "".join(path.read_text() for path in report.parent.glob(f"{report.stem}.sass*")).splitlines():
        if line.startswith(".L_"):
            labels[line.rstrip(": ")] = len(names)
        elif found := re.search(r"/\*[0-9a-f]{4,}\*/ +(?:@\S+ )?([A-Z0-9_]+)(?:.*`\((\S+)\))?", line):
            names.append(found[1])
            if found[1] == "BRA" and labels.get(found[2], -1) >= last_loop_end:
                counts, last_loop_end = collections.Counter(names[labels[found[2]] :]), len(names)
                useful = sum(counts[name] for name in _ADDS_AND_MAXIMA)
                loops.append((useful, useful / counts.total()))
    text = report.read_text()
    registers, spills = (re.findall(pattern, text) for pattern in (r"Used (\d+) registers", r"(\d+) bytes spill"))
    return Kernel(max(map(int, registers)), sum(map(int, spills)), len(names), max(loops)[1])
