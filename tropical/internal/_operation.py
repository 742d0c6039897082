"""The one JAX primitive behind every operation that has a kernel, with its rules for `vmap`, `grad` and sharding."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tropical.internal._batching import on_own_shards
from tropical.internal._lowering import Options, batch_shapes, by_definition, lower

Implementation = Literal["auto", "xla", "mosaic"]
IMPLEMENTATIONS = ("auto", "xla", "mosaic")

# A gradient kernel writes one copy of a shared operand's gradient for each problem, and these are summed afterwards.
# If a copy is more than this many times the size of a problem's result, JAX's own transpose takes less memory.
_LARGEST_COPIES = 16
_KEPT_FOR_GRADIENT = 3  # about how many times the temporaries of a definition its gradient takes


@dataclasses.dataclass(frozen=True)
class Operation:
    """A plain JAX definition, and kernels that compute the same.

    Attributes:
        definition: Solves one problem, without batch axes, and returns a tuple of arrays.
        ranks: The rank of each of its operands. Axes in front of these are batch axes, and broadcast.
        cpu_kernel: The name of a module whose `plan(*operands, **options)` gives a `cpu.Plan`. It is imported when
            the operation is first compiled for a CPU, since Numba is slow to load.
        suits_kernel: Given the operands' shapes, with one batch axis, whether the CPU kernels are the faster.
        gpu_kernel: The name of a module with `supports(*operands, **options)` and `run(*operands, **options)`,
            on one batch axis. `uses_gpu_kernels` tells where it runs.
        gradient_kernel: A module like `cpu_kernel`, for a definition with one result. From the operands and that
            result's cotangent it gives a gradient for each operand, which is empty unless the operand is in `moving`.
        largest_temporary: From the same shapes, how many numbers the definition holds in one array for each problem.
            It is given where that is far more than the operands, and then a large batch is solved in chunks.
        results: For a definition that is slow to trace: its results' shapes and types, from the same arguments.
        derivative_of: Only on the operations that `_derivative` makes: its two arguments.
    """

    definition: Callable[..., Sequence[Array]]
    ranks: tuple[int, ...]
    cpu_kernel: str | None = None
    suits_kernel: Callable[..., bool] = lambda *shapes: True
    gpu_kernel: str | None = None
    gradient_kernel: str | None = None
    largest_temporary: Callable[..., int] = lambda *shapes: 0
    results: Callable[..., Sequence[jax.ShapeDtypeStruct]] | None = None
    derivative_of: tuple["Operation", tuple[int, ...]] | None = None

    def __call__(self, *operands: Array, implementation: str, **options: Hashable) -> Sequence[Array]:
        depth = max(x.ndim - rank for x, rank in zip(operands, self.ranks, strict=True))
        aligned = [x.reshape((1,) * (depth + r - x.ndim) + x.shape) for x, r in zip(operands, self.ranks, strict=True)]
        bind = functools.partial(_operation_p.bind, mosaic=implementation == "mosaic")
        run = by_definition if implementation == "xla" else bind
        return on_own_shards(functools.partial(run, operation=self, options=tuple(options.items())), depth, *aligned)


def _result_types(*operands: ShapedArray, operation: Operation, options: Options, mosaic: bool) -> list[ShapedArray]:
    if not all(x.sharding.mesh.empty for x in operands):  # only tracing tells how the results are sharded
        return by_definition.trace(*operands, operation=operation, options=options).jaxpr.out_avals
    batch = jnp.broadcast_shapes(*batch_shapes(operands, operation))
    one = [jax.ShapeDtypeStruct(x.shape[len(batch) :], x.dtype) for x in operands]
    if operation.results:
        results = operation.results(*one, **dict(options))
    else:
        results = by_definition.eval_shape(*one, operation=operation, options=options)
    return [ShapedArray(batch + x.shape, x.dtype) for x in results]


def _batch(
    operands: Sequence[Array], axes: Sequence[int | None], *, operation: Operation, **params: Hashable
) -> tuple[Sequence[Array], list[int]]:
    moved = [x[None] if axis is None else jnp.moveaxis(x, axis, 0) for x, axis in zip(operands, axes, strict=True)]
    depth = len(batch_shapes(moved, operation)[0])
    results = on_own_shards(functools.partial(_operation_p.bind, operation=operation, **params), depth, *moved)
    return results, [0] * len(results)


def _run_eagerly(*operands: Array, **params: Hashable) -> Sequence[Array]:
    with jax.disable_jit(False):
        return jax.jit(_operation_p.bind, static_argnames=tuple(params))(*operands, **params)


def _of_some(
    function: Callable[..., Sequence[Array]], arguments: Sequence[object], places: Sequence[int]
) -> Callable[..., Sequence[Array]]:
    """`function` of the arguments at those places, with the others held fixed."""

    def of_some(*some: Array) -> Sequence[Array]:
        given = dict(zip(places, some, strict=True))
        return function(*(given.get(place, x) for place, x in enumerate(arguments)))

    return of_some


@functools.cache
def _derivative(operation: Operation, moving: tuple[int, ...]) -> Operation:
    """Takes the operands and then the tangents of those at the places `moving`, and gives the results' tangents."""
    count = len(operation.ranks)

    def push(*arguments: Array, **options: Hashable) -> Sequence[Array]:
        function = _of_some(functools.partial(operation.definition, **options), arguments[:count], moving)
        return jax.jvp(function, tuple(arguments[place] for place in moving), arguments[count:])[1]

    ranks = operation.ranks + tuple(operation.ranks[place] for place in moving)
    return Operation(push, ranks, derivative_of=(operation, moving))


@functools.cache
def _gradient(operation: Operation, result_rank: int) -> Operation:
    """The definition that `operation.gradient_kernel` follows."""

    def pull(*arguments: Array, moving: tuple[int, ...], **options: Hashable) -> Sequence[Array]:
        function = _of_some(functools.partial(operation.definition, **options), arguments[:-1], moving)
        found = iter(jax.vjp(function, *(arguments[place] for place in moving))[1](arguments[-1:]))
        empties = [jnp.zeros((0,) * rank, arguments[-1].dtype) for rank in operation.ranks]
        return [next(found) if place in moving else empty for place, empty in enumerate(empties)]

    return Operation(
        pull,
        (*operation.ranks, result_rank),
        operation.gradient_kernel,
        lambda *shapes: operation.suits_kernel(*shapes[:-1]),
        largest_temporary=lambda *shapes: _KEPT_FOR_GRADIENT * operation.largest_temporary(*shapes[:-1]),
    )


def _jvp(
    primals: Sequence[Array],
    tangents: Sequence[Array | ad.Zero],
    *,
    operation: Operation,
    options: Options,
    mosaic: bool,
) -> tuple[Sequence[Array], Sequence[Array]]:
    moving = tuple(place for place, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero))
    changes = tuple(tangents[place] for place in moving)
    if operation.gradient_kernel:
        bind = functools.partial(_operation_p.bind, *primals, options=options, mosaic=mosaic)
        return bind(operation=operation), bind(*changes, operation=_derivative(operation, moving))
    function = _of_some(functools.partial(by_definition, operation=operation, options=options), primals, moving)
    return jax.jvp(function, tuple(primals[place] for place in moving), changes)


def _by_gradient_kernel(
    cotangent: Array, operands: Sequence[Any], derivative: Operation, options: Options
) -> list[Array] | None:
    """The gradients of the moving operands, or None if JAX's own transpose is the better."""
    if not derivative.derivative_of or not jax.typeof(cotangent).sharding.mesh.empty:
        return None
    operation, moving = derivative.derivative_of
    primals, tangents = operands[: -len(moving)], operands[-len(moving) :]
    if not all(map(ad.is_undefined_primal, tangents)):
        return None
    depth, shapes = primals[0].ndim - operation.ranks[0], [tangent.aval.shape for tangent in tangents]
    shared = sum(math.prod(shape[depth:]) for shape in shapes if shape[:depth] != cotangent.shape[:depth])
    if shared > _LARGEST_COPIES * math.prod(cotangent.shape[depth:]):
        return None
    gradient = _gradient(operation, cotangent.ndim - depth)
    found = gradient(*primals, cotangent, moving=moving, implementation="auto", **dict(options))
    axes = [tuple(axis for axis in range(depth) if shape[axis] != cotangent.shape[axis]) for shape in shapes]
    return [found[place].sum(spread, keepdims=True) for place, spread in zip(moving, axes, strict=True)]


def _transpose(
    cotangents: Sequence[Array], *operands: Any, operation: Operation, options: Options, mosaic: bool
) -> list[Array | None]:
    cotangents = [ad.instantiate_zeros(cotangent) for cotangent in cotangents]
    linear = [place for place, x in enumerate(operands) if ad.is_undefined_primal(x)]
    found = _by_gradient_kernel(cotangents[0], operands, operation, options)
    if found is None:
        function = _of_some(functools.partial(by_definition, operation=operation, options=options), operands, linear)
        found = jax.linear_transpose(function, *(operands[place].aval for place in linear))(cotangents)
    gradients = dict(zip(linear, found, strict=True))
    return [gradients.get(place) for place in range(len(operands))]


_operation_p = Primitive("tropicortex_operation")
_operation_p.multiple_results = True
_operation_p.def_impl(_run_eagerly)
_operation_p.def_abstract_eval(_result_types)
for _platform in (None, "cpu", "cuda"):
    mlir.register_lowering(_operation_p, functools.partial(lower, _platform), platform=_platform)
batching.primitive_batchers[_operation_p] = _batch
ad.primitive_jvps[_operation_p] = _jvp
ad.primitive_transposes[_operation_p] = _transpose
