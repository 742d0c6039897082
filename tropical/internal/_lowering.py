"""What an `Operation` becomes in a compiled program: a kernel where one suits, and otherwise its definition."""

import functools
import importlib
import math
import os
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, cast

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.interpreters import mlir
from jax.typing import DTypeLike

from tropical.internal._batching import in_chunks

if TYPE_CHECKING:
    from tropical.internal._operation import Operation

Shaped = Array | ShapedArray | jax.ShapeDtypeStruct  # whatever has a shape and a dtype
Options = tuple[tuple[str, Hashable], ...]  # an operation's static keywords

_NUMBERS_AT_ONCE = 2**25  # enough to fill a GPU


def batch_shapes(operands: Sequence[Shaped], operation: "Operation") -> list[tuple[int, ...]]:
    return [x.shape[: x.ndim - rank] for x, rank in zip(operands, operation.ranks, strict=True)]


@jax.jit(static_argnames=("operation", "options"))
def by_definition(*operands: Array, operation: "Operation", options: Options) -> list[Array]:
    batch = jnp.broadcast_shapes(*batch_shapes(operands, operation))
    if not batch:
        return list(operation.definition(*operands, **dict(options)))
    axes = [0 if x.shape[0] == batch[0] else None for x in operands]
    inner = functools.partial(by_definition, operation=operation, options=options)
    return jax.vmap(inner, tuple(axes))(*(x if axis == 0 else x[0] for x, axis in zip(operands, axes, strict=True)))


def _by_cpu_kernel(
    operands: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct], operation: "Operation", options: Options
) -> Sequence[Array] | None:
    if not operation.cpu_kernel or os.name != "posix" or not operation.suits_kernel(*(x.shape for x in operands)):
        return None
    from tropical.internal.cpu import launch

    return launch(importlib.import_module(operation.cpu_kernel).plan(*operands, **dict(options)), operands, results)


def uses_gpu_kernels(implementation: str, dtype: DTypeLike) -> bool:
    """Whether a program for an NVIDIA GPU gets them. They need Hopper, and Mosaic changes with each version of JAX."""
    if implementation != "mosaic" or dtype != jnp.float32 or not jax.__version__.startswith(("0.11.", "0.12.")):
        return False
    gpus = [device for device in jax.local_devices() if device.platform == "gpu"]
    return all(float(gpu.compute_capability) >= 9 for gpu in gpus)  # with none, the program is for another machine


def _by_gpu_kernel(
    operands: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct], operation: "Operation", options: Options
) -> Sequence[Array] | None:
    if not operation.gpu_kernel:
        return None
    kernel = importlib.import_module(operation.gpu_kernel)
    return kernel.run(*operands, **dict(options)) if kernel.supports(*operands, **dict(options)) else None


def _by_chunks(
    operands: Sequence[Array], results: Sequence[jax.ShapeDtypeStruct], operation: "Operation", options: Options
) -> Sequence[Array] | None:
    """The definition on a part of the batch at a time, so that its temporaries do not grow with the batch."""
    count = results[0].shape[0]
    chunks = math.ceil(count * operation.largest_temporary(*(x.shape for x in operands)) / _NUMBERS_AT_ONCE)
    if min(chunks, count) <= 1:
        return None

    def solve(own: Sequence[Array | None]) -> Sequence[Array]:
        given = (x if part is None else part for x, part in zip(operands, own, strict=True))
        return by_definition(*given, operation=operation, options=options)

    return in_chunks(solve, [x if len(x) > 1 else None for x in operands], most=math.ceil(count / chunks))


def _by_first_that_suits(
    *operands: Array,
    calls: Sequence[Callable[..., Sequence[Array] | None]],
    results: Sequence[Shaped],
    operation: "Operation",
    options: Options,
) -> Sequence[Array]:
    """Gives each call the operands with one batch axis. If all return None, the definition takes over."""
    shapes = batch_shapes(operands, operation)
    batch = jnp.broadcast_shapes(*shapes)
    flat = []
    for x, own in zip(operands, shapes, strict=True):
        core = x.shape[len(batch) :]
        # An operand that the whole batch shares is passed once.
        spread = x if math.prod(own) == 1 else jnp.broadcast_to(x, batch + core)
        flat.append(spread.reshape(math.prod(spread.shape[: len(batch)]), *core))
    outputs = [jax.ShapeDtypeStruct((math.prod(batch), *r.shape[len(batch) :]), r.dtype) for r in results]
    for call in calls if all(x.size for x in flat) else ():
        if found := call(flat, outputs, operation, options):
            return [x.reshape(r.shape) for x, r in zip(found, results, strict=True)]
    return by_definition(*operands, operation=operation, options=options)


def _can_call_kernels(context: mlir.ModuleContext) -> bool:
    """Exported programs cannot hold kernels, and XLA would gather a sharded batch to call one."""
    axes: Any = context.axis_context  # of a private type, which differs under shard_map
    if hasattr(axes, "manual_axes"):
        one_device = set(axes.manual_axes) == set(axes.mesh.axis_names)
    else:
        one_device = getattr(axes, "num_devices", 1) == 1
    return one_device and not context.lowering_parameters.for_export


def lower(
    platform: str | None, ctx: mlir.LoweringRuleContext, *operands: mlir.ir.Value, mosaic: bool, **params: Hashable
) -> Sequence[mlir.ir.Value]:
    if not _can_call_kernels(ctx.module_context):
        return mlir.lower_fun(by_definition)(ctx, *operands, **params)
    on_gpu = platform == "cuda" and uses_gpu_kernels(
        "mosaic" if mosaic else "auto", cast(ShapedArray, ctx.avals_in[0]).dtype
    )
    kernels = [_by_cpu_kernel] if platform == "cpu" else [_by_gpu_kernel] if on_gpu else []
    solve = functools.partial(_by_first_that_suits, calls=[*kernels, _by_chunks], results=ctx.avals_out)
    return mlir.lower_fun(solve)(ctx, *operands, **params)
