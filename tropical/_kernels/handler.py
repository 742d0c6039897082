"""Wraps a kernel as a handler of XLA's foreign function interface, which runs on XLA's threads without the GIL.

The structures are those of `xla/ffi/api/c_api.h`, read as 64-bit words. A test compiles that header and checks
every offset below.
"""

import itertools
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_OPERANDS, FRAME_RESULT_COUNT, FRAME_RESULTS = 1, 2, 3, 9, 12, 14
BUFFER_DTYPE, BUFFER_DATA, BUFFER_RANK, BUFFER_DIMS = 2, 3, 4, 5
INT32, FLOAT32, FLOAT64 = 4, 11, 12
EXTENSION_TYPE, EXTENSION_METADATA, METADATA_VERSION = 1, 3, 3
API_VERSION, API_DESTROY_ERROR, API_SCHEDULE = 4, 8, 17
_METADATA_REQUEST = 1
_HAS_HUGE_PAGES, _HUGE_PAGE, _MADV_HUGEPAGE = sys.platform == "linux", 2**21, 14

# A job is the state that the threads of one call share. Its first word is 0, where a call frame has its size.
_JOB_FRAME, _JOB_TASKS, _JOB_NEXT_TASK, _JOB_FINISHED, _JOB_NEXT_THREAD, _JOB_USERS, _JOB_WORDS = range(1, 8)

_WORD = ir.IntType(64)
_calloc = types.ExternalFunction("calloc", types.int64(types.int64, types.int64))
_free = types.ExternalFunction("free", types.void(types.int64))
_madvise = types.ExternalFunction("madvise", types.int32(types.int64, types.int64, types.int32))
_yield = types.ExternalFunction("sched_yield", types.int32())
_kernels: dict[str, tuple[Any, "Layout"]] = {}

Field = tuple[str, int] | int | None  # an array's dtype and rank, a constant, or a float that comes with the call


class Layout(NamedTuple):
    """The arguments that a kernel is compiled for."""

    operands: tuple[Field, ...]
    results: tuple[Field, ...]
    work_type: type
    work: tuple[Field, ...]


def compile_handler(name: str, kernel: Any, layout: Layout) -> Any:
    """Returns a `numba.cfunc` that XLA calls with a frame, and that its helper threads call with a job."""
    _kernels[name] = kernel, layout

    def entry(address: int) -> int:
        is_caller = _read(address, 0) != 0
        if is_caller and _answer_metadata_request(address):
            return 0
        job = _start_job(address, _own_address()) if is_caller else address
        thread = _fetch_add(job, _JOB_NEXT_THREAD, 1)
        # A helper that starts after the call has returned finds no task, and so never touches the frame.
        task = _fetch_add(job, _JOB_NEXT_TASK, 1)
        while task < _read(job, _JOB_TASKS):
            frame = _read(job, _JOB_FRAME)
            share, remainder, _, threads = _schedule(frame)
            first, last = task * share + min(task, remainder), (task + 1) * share + min(task + 1, remainder)
            _call_kernel(name, frame, first, last, thread, threads)
            _fetch_add(job, _JOB_FINISHED, 1)
            task = _fetch_add(job, _JOB_NEXT_TASK, 1)
        while is_caller and _fetch_add(job, _JOB_FINISHED, 0) < _read(job, _JOB_TASKS):
            _yield()
        if _fetch_add(job, _JOB_USERS, -1) == 1:
            _free(job)
        return 0

    entry.__qualname__ = name
    try:
        return numba.cfunc("int64(int64)", cache=True, _nrt=False)(entry)
    except RuntimeError:  # neither the install nor the user's cache folder is writable
        return numba.cfunc("int64(int64)", _nrt=False)(entry)


@register_jitable(_nrt=False)
def _answer_metadata_request(frame: int) -> bool:
    extension = _read(frame, FRAME_EXTENSION)
    if extension == 0 or _read(extension, EXTENSION_TYPE) & 0xFFFFFFFF != _METADATA_REQUEST:
        return False
    _write(_read(extension, EXTENSION_METADATA), METADATA_VERSION, _read(_read(frame, FRAME_API), API_VERSION))
    return True


@register_jitable(_nrt=False)
def _schedule(frame: int) -> tuple[int, int, int, int]:
    """Items per task, items left over, tasks and threads: the four 32-bit integers that start the first operand."""
    data = _read(_read(_read(frame, FRAME_OPERANDS), 0), BUFFER_DATA)
    items, counts = _read(data, 0), _read(data, 1)
    return items & 0xFFFFFFFF, items >> 32, counts & 0xFFFFFFFF, counts >> 32


@register_jitable(_nrt=False)
def _start_job(frame: int, entry: int) -> int:
    _, _, tasks, threads = _schedule(frame)
    for index in range(_read(frame, FRAME_RESULT_COUNT) if _HAS_HUGE_PAGES else 0):
        _ask_for_huge_pages(_read(_read(frame, FRAME_RESULTS), index))
    job = _calloc(_JOB_WORDS, 8)
    _write(job, _JOB_FRAME, frame)
    _write(job, _JOB_TASKS, tasks)
    _write(job, _JOB_USERS, threads)
    api = _read(frame, FRAME_API)
    for _ in range(threads - 1):
        error = _call_api(_read(api, API_SCHEDULE), (_read(frame, FRAME_CONTEXT), entry, job))
        if error != 0:  # no thread pool: the caller does all the tasks
            _call_api(_read(api, API_DESTROY_ERROR), (error,))
            _fetch_add(job, _JOB_USERS, -1)
    return job


@register_jitable(_nrt=False)
def _ask_for_huge_pages(buffer: int) -> None:
    """XLA's large results are fresh memory, and faulting that in 4 KiB at a time can take twice the kernel's time."""
    dtype = _read(buffer, BUFFER_DTYPE) & 0xFF
    size = 8 if dtype == FLOAT64 else 4 if dtype in (FLOAT32, INT32) else 1  # never too much
    for axis in range(_read(buffer, BUFFER_RANK)):
        size *= _read(_read(buffer, BUFFER_DIMS), axis)
    start, end = _read(buffer, BUFFER_DATA) + _HUGE_PAGE - 1, _read(buffer, BUFFER_DATA) + size
    if size >= 2 * _HUGE_PAGE:
        _madvise(start & -_HUGE_PAGE, (end & -_HUGE_PAGE) - (start & -_HUGE_PAGE), _MADV_HUGEPAGE)


def _word_pointer(builder: Any, address: Any, index: Any) -> Any:
    offset = _WORD(index) if isinstance(index, int) else index
    return builder.gep(builder.inttoptr(address, _WORD.as_pointer()), [offset])


def _word(builder: Any, address: Any, index: Any) -> Any:
    return builder.load(_word_pointer(builder, address, index))


@intrinsic
def _read(_: Any, address: Any, index: Any) -> Any:
    return types.int64(types.int64, types.int64), lambda context, builder, signature, args: _word(builder, *args)


@intrinsic
def _write(_: Any, address: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _word_pointer(builder, *args[:2]))

    return types.void(types.int64, types.int64, types.int64), generate


@intrinsic
def _fetch_add(_: Any, address: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.atomic_rmw("add", _word_pointer(builder, *args[:2]), args[2], "seq_cst")

    return types.int64(types.int64, types.int64, types.int64), generate


@intrinsic
def _call_api(_: Any, function: Any, fields: Any) -> Any:
    """Calls an XLA function on a structure of its own size, no extension, and `fields`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = [_WORD(8 * (2 + len(fields))), _WORD(0), *cgutils.unpack_tuple(builder, args[1])]
        structure = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, words))
        pointer = builder.inttoptr(args[0], ir.FunctionType(_WORD, [structure.type]).as_pointer())
        return builder.call(pointer, [structure])

    return types.int64(types.int64, fields), generate


@intrinsic
def _own_address(_: Any) -> Any:
    """The C entry point of the `cfunc` that calls this."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        name = context.fndesc.llvm_cfunc_wrapper_name
        return builder.ptrtoint(ir.Function(builder.module, ir.FunctionType(_WORD, [_WORD]), name), _WORD)

    return types.int64(), generate


def _view(context: Any, builder: Any, kind: Any, buffer: Any, share: tuple[Any, Any] | None) -> Any:
    """A Numba array over an XLA buffer or, with `share = (thread, threads)`, over that thread's part of it."""
    dims = [_word(builder, _word(builder, buffer, BUFFER_DIMS), axis) for axis in range(kind.ndim + bool(share))]
    strides = [_WORD(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(dims[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = _word(builder, buffer, BUFFER_DATA)
    if share:
        slot = builder.mul(share[0], builder.sdiv(dims.pop(0), share[1]))
        data = builder.add(data, builder.mul(slot, strides.pop(0)))
    array = context.make_array(kind)(context, builder)
    pointer = builder.inttoptr(data, array.data.type)
    context.populate_array(array, data=pointer, shape=dims, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _numba_type(field: Field) -> Any:
    if isinstance(field, tuple):
        return types.Array(numba.from_dtype(np.dtype(field[0])), field[1], "C")
    return types.float64 if field is None else types.literal(field)


@intrinsic(prefer_literal=True)
def _call_kernel(_: Any, name: Any, frame: Any, first: Any, last: Any, thread: Any, threads: Any) -> Any:
    if not isinstance(name, types.StringLiteral):
        return None
    kernel, layout = _kernels[name.literal_value]
    operands, results = (types.Tuple(list(map(_numba_type, group))) for group in (layout.operands, layout.results))
    work = types.NamedTuple(list(map(_numba_type, layout.work)), layout.work_type)
    argument_types = types.int64, types.int64, operands, results, work
    kernel.compile(argument_types)
    compiled = kernel.overloads[argument_types]

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def words(address: Any, start: int) -> Iterator[Any]:
            return (_word(builder, address, index) for index in itertools.count(start))

        def member(kind: Any, source: Iterator[Any], share: tuple[Any, Any] | None) -> Any:
            if isinstance(kind, types.Array):
                return _view(context, builder, kind, next(source), share)
            return (
                builder.bitcast(next(floats), ir.DoubleType()) if kind == types.float64 else _WORD(kind.literal_value)
            )

        def pack(group: Any, source: Iterator[Any], share: tuple[Any, Any] | None = None) -> Any:
            return context.make_tuple(builder, group, [member(kind, source, share) for kind in group])

        # The first operand holds the schedule and then the floats. The scratch arrays follow the results.
        inputs, outputs = (words(_word(builder, args[1], field), 0) for field in (FRAME_OPERANDS, FRAME_RESULTS))
        floats = words(_word(builder, next(inputs), BUFFER_DATA), 2)
        arguments = [*args[2:4], pack(operands, inputs), pack(results, outputs), pack(work, outputs, args[4:6])]
        context.add_linking_libs([compiled.library])
        context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)

    return types.void(name, *[types.int64] * 5), generate
