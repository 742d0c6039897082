"""The glue between JAX and the kernels: batching, derivatives, sharding and the choice of implementation."""

import dataclasses
import functools
import importlib
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tropical._arrays import per_shard

Implementation = Literal["auto", "xla", "mosaic"]
IMPLEMENTATIONS = ("auto", "xla", "mosaic")


@dataclasses.dataclass(frozen=True)
class Operation:
    """A plain JAX definition, and kernels that compute the same.

    Attributes:
        definition: Solves one problem, without batch axes, and returns a tuple of arrays.
        ranks: The rank of each of its operands. Axes in front of these are batch axes, and broadcast.
        kernel: A module with a function `plan`, imported when the operation is first compiled for a CPU.
        suits_kernel: Given the operands' shapes, with one batch axis, whether that kernel is the faster.
        gpu_kernel: A module like those of `tropical._mosaic`.
    """

    definition: Callable[..., Sequence[jax.Array]]
    ranks: tuple[int, ...]
    kernel: str | None = None
    suits_kernel: Callable[..., bool] = lambda *shapes: True
    gpu_kernel: str | None = None

    def __call__(self, *operands: jax.Array, implementation: str, **options: Any) -> Sequence[jax.Array]:
        depth = max(x.ndim - rank for x, rank in zip(operands, self.ranks, strict=True))
        aligned = [x.reshape((1,) * (depth + r - x.ndim) + x.shape) for x, r in zip(operands, self.ranks, strict=True)]
        bind = functools.partial(_operation_p.bind, mosaic=implementation == "mosaic")
        run = _by_definition if implementation == "xla" else bind
        return per_shard(functools.partial(run, operation=self, options=tuple(options.items())), depth)(*aligned)


def _batch_shapes(operands: Sequence[Any], operation: Operation) -> list[tuple[int, ...]]:
    return [x.shape[: x.ndim - rank] for x, rank in zip(operands, operation.ranks, strict=True)]


@jax.jit(static_argnames=("operation", "options"))
def _by_definition(*operands: jax.Array, operation: Operation, options: tuple) -> list[jax.Array]:
    batch = jnp.broadcast_shapes(*_batch_shapes(operands, operation))
    if not batch:
        return list(operation.definition(*operands, **dict(options)))
    axes = [0 if x.shape[0] == batch[0] else None for x in operands]
    inner = functools.partial(_by_definition, operation=operation, options=options)
    return jax.vmap(inner, tuple(axes))(*(x if axis == 0 else x[0] for x, axis in zip(operands, axes, strict=True)))


def _by_cpu_kernel(operands: Sequence[jax.Array], results: Sequence[Any], operation: Operation, options: tuple) -> Any:
    if not operation.kernel or os.name != "posix" or not operation.suits_kernel(*(x.shape for x in operands)):
        return None
    from tropical._kernels.launch import launch

    return launch(importlib.import_module(operation.kernel).plan(*operands, **dict(options)), operands, results)


def _by_gpu_kernel(operands: Sequence[jax.Array], results: Sequence[Any], operation: Operation, options: tuple) -> Any:
    """Mosaic GPU needs Hopper or later, and its interface changes with each version of JAX."""
    is_hopper = float(getattr(jax.devices()[0], "compute_capability", "9")) >= 9  # no GPU: lowering for another host
    is_supported = is_hopper and jax.__version__.startswith("0.11.") and operands[0].dtype == "float32"
    if not operation.gpu_kernel or not is_supported:
        return None
    kernel = importlib.import_module(operation.gpu_kernel)
    definition = functools.partial(_by_definition, operation=operation, options=options)
    return kernel.run(definition, *operands, **dict(options)) if kernel.supports(*operands, **dict(options)) else None


def _by_kernel(
    *operands: jax.Array, call: Callable[..., Any], results: Sequence[Any], operation: Operation, options: tuple
) -> Any:
    """Gives `call` the operands with one batch axis. If it returns None, the definition takes over."""
    shapes = _batch_shapes(operands, operation)
    batch = jnp.broadcast_shapes(*shapes)
    flat = []
    for x, own in zip(operands, shapes, strict=True):
        core = x.shape[len(batch) :]
        # An operand that the whole batch shares is passed once.
        spread = x if math.prod(own) == 1 else jnp.broadcast_to(x, batch + core)
        flat.append(spread.reshape(math.prod(spread.shape[: len(batch)]), *core))
    outputs = [jax.ShapeDtypeStruct((math.prod(batch), *r.shape[len(batch) :]), r.dtype) for r in results]
    found = call(flat, outputs, operation, options) if all(x.size for x in flat) else None
    if found is None:
        return _by_definition(*operands, operation=operation, options=options)
    return [x.reshape(r.shape) for x, r in zip(found, results, strict=True)]


def _can_call_kernels(context: Any) -> bool:
    """Exported programs cannot hold kernels, and XLA would gather a sharded batch to call one."""
    axes = context.axis_context
    if hasattr(axes, "manual_axes"):
        one_device = set(axes.manual_axes) == set(axes.mesh.axis_names)
    else:
        one_device = getattr(axes, "num_devices", 1) == 1
    return one_device and not context.lowering_parameters.for_export


def _lower(platform: str | None, ctx: Any, *operands: Any, mosaic: bool, **params: Any) -> Any:
    call = _by_cpu_kernel if platform == "cpu" else _by_gpu_kernel if platform == "cuda" and mosaic else None
    if call and _can_call_kernels(ctx.module_context):
        return mlir.lower_fun(functools.partial(_by_kernel, call=call, results=ctx.avals_out))(ctx, *operands, **params)
    return mlir.lower_fun(_by_definition)(ctx, *operands, **params)


def _batch(operands: Sequence[Any], axes: Sequence[int | None], **params: Any) -> tuple[Any, list[int]]:
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    depth = len(_batch_shapes(moved, params["operation"])[0])
    results = per_shard(functools.partial(_operation_p.bind, **params), depth)(*moved)
    return results, [0] * len(results)


def _run_eagerly(*operands: jax.Array, **params: Any) -> Any:
    with jax.disable_jit(False):
        return jax.jit(_operation_p.bind, static_argnames=tuple(params))(*operands, **params)


def _jvp(primals: Sequence[Any], tangents: Sequence[Any], mosaic: bool, **params: Any) -> Any:
    filled = [ad.instantiate_zeros(tangent) for tangent in tangents]
    return jax.jvp(functools.partial(_by_definition, **params), list(primals), filled)


_operation_p = Primitive("tropicortex_operation")
_operation_p.multiple_results = True
_operation_p.def_impl(_run_eagerly)
_operation_p.def_abstract_eval(lambda *avals, mosaic, **params: _by_definition.trace(*avals, **params).jaxpr.out_avals)
for _platform in (None, "cpu", "cuda"):
    mlir.register_lowering(_operation_p, functools.partial(_lower, _platform), platform=_platform)
batching.primitive_batchers[_operation_p] = _batch
ad.primitive_jvps[_operation_p] = _jvp
