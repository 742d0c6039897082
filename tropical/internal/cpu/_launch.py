"""Compiles a kernel once, registers it with XLA and calls it."""

import functools
import math
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import jax
import numba
import numpy as np
from jax.typing import DTypeLike
from numba import types
from numba.core.ccallback import CFunc
from numba.core.dispatcher import Dispatcher
from numpy.typing import NDArray

from tropical.internal import Shaped, thread_count
from tropical.internal.cpu import _handler as handler
from tropical.internal.cpu._identity import identify

# Kernels allocate nothing and raise nothing, so they need neither Numba's runtime nor Python wrappers.
kernel = functools.partial(numba.njit, _nrt=False, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
inlined = kernel(forceinline=True)

Buffer = NDArray[Any]  # an array inside a kernel
Buffers = tuple[Buffer, ...]

_STEPS_PER_TASK = 40_000  # about what it costs to wake a thread
_TASKS_PER_THREAD = 8
_FALSE_SHARING_BYTES = 256
_registration = threading.Lock()


class _Scratch(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


def scratch(shape: int | tuple[int, ...], dtype: DTypeLike) -> Buffer:
    """Asks for working memory, which the kernel gets as an uninitialised array. Every thread has its own."""
    return cast(Buffer, _Scratch((shape,) if isinstance(shape, int) else shape, np.dtype(dtype)))


class Plan(NamedTuple):
    """How to run `kernel(first, last, operands, results, work)` over `range(items)`.

    Attributes:
        kernel: Does the items from `first` up to `last`. Operands and results are tuples of arrays with one batch axis.
        items: The number of independent pieces of work.
        steps: Roughly how many processor cycles one item takes.
        work: Named tuples, nested at will. The kernel gets each `scratch` as an array and each float as it is.
            It is compiled anew for each value of an int.
        operands: What the kernel gets in place of the operation's own operands, such as padded copies.
        tasks_per_thread: More even out the threads' work. Fewer suit a kernel whose items each help the next.
    """

    kernel: Dispatcher
    items: int
    steps: int
    work: tuple[object, ...]
    operands: Sequence[jax.Array] | None = None
    tasks_per_thread: int = _TASKS_PER_THREAD


def batch_size(*operands: Shaped) -> int:
    return max(x.shape[0] for x in operands)


@kernel(inline="always")  # without Numba's runtime, a compiled function cannot return an array
def entry(operand: Buffer, z: int) -> Buffer:
    """Problem z's part of an operand. One that the whole batch shares has a batch axis of length 1."""
    return operand[min(z, len(operand) - 1)]


@kernel()
def clear(array: Buffer) -> None:
    """For a contiguous array of any rank."""
    for i in range(array.size):
        array.flat[i] = 0


def launch(plan: Plan, operands: Sequence[jax.Array], results: Sequence[jax.ShapeDtypeStruct]) -> Sequence[jax.Array]:
    """Emits the call of a kernel."""
    operands = plan.operands or operands
    tasks = max(1, min(plan.items, plan.items * plan.steps // _STEPS_PER_TASK, plan.tasks_per_thread * thread_count()))
    threads = min(tasks, thread_count())
    fields = jax.tree.leaves(plan.work, is_leaf=lambda field: isinstance(field, _Scratch))
    memory = [_per_thread(field, threads) for field in fields if isinstance(field, _Scratch)]
    floats = np.array([field for field in fields if isinstance(field, float)], np.float64)
    with _registration:
        target, _ = _register(plan.kernel, _numba_type((tuple(operands), tuple(results), plan.work)))
    schedule = np.array([*divmod(plan.items, tasks), tasks, threads, *floats.view(np.int32)], np.int32)
    return jax.ffi.ffi_call(target, [*results, *memory])(schedule, *operands)[: len(results)]


def _numba_type(value: Any) -> types.Type:
    if hasattr(value, "dtype"):
        return types.Array(numba.from_dtype(np.dtype(value.dtype)), len(value.shape), "C")
    if isinstance(value, tuple):
        members = list(map(_numba_type, value))
        return types.NamedTuple(members, type(value)) if hasattr(value, "_fields") else types.Tuple(members)
    return types.float64 if isinstance(value, float) else types.literal(int(value))


def _per_thread(request: _Scratch, threads: int) -> jax.ShapeDtypeStruct:
    """Small arrays get unused copies between the threads' own, so that no two threads write to one cache line."""
    size = max(1, math.prod(request.shape) * request.dtype.itemsize)
    copies = 1 + -(-_FALSE_SHARING_BYTES // size) if size < 16 * _FALSE_SHARING_BYTES else 1
    return jax.ShapeDtypeStruct((threads * copies, *request.shape), request.dtype)


@functools.cache
def _register(function: Dispatcher, arguments: types.Type) -> tuple[str, CFunc]:
    """Returns the name of the XLA target, and its code, which this cache keeps alive."""
    identity = identify(function, arguments)
    code = handler.compile_handler(identity, function, arguments)
    jax.ffi.register_ffi_target(identity.name, jax.ffi.pycapsule(code.ctypes), platform="cpu")
    return identity.name, code
