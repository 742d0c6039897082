"""Checks and conversions of what users pass in."""

import numbers
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from tropical.internal._operation import IMPLEMENTATIONS
from tropical.internal._rounding import Numbers, Operand, check_answer, check_underflow, is_traced

# A JAX array, or anything that NumPy can turn into an array, nested lists included.
ArrayLike = jax.Array | npt.ArrayLike

_LARGE_BYTES, _ALIGNMENT = 2**25, 64
_FLOAT32 = np.dtype(np.float32)
_HALVES = np.dtype(jnp.bfloat16), np.dtype(np.float16)
_LEAST_INTEGER_MARKER = 999_999_999


def as_real(x: ArrayLike, name: str, axes: str = "") -> Numbers:
    """`x` as an array of its own integer or float type, with at least the trailing `axes`, such as "m, n"."""
    if not isinstance(x, jax.Array | np.ndarray):
        x = _from_nested(x, name)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; fill the masked entries first, such as with .filled(-np.inf).")
    if axes and x.ndim <= axes.count(","):
        raise ValueError(f"{name} must have shape (..., {axes}), got {x.shape}.")
    if x.dtype.kind not in "iuf" and not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"{name} must hold real numbers, got dtype {x.dtype}.")
    return x


def float_type(x: Numbers) -> np.dtype:
    """The type in which JAX computes with `x`."""
    is_wide = x.dtype.kind in "iu" or x.dtype.itemsize > 4
    return jax.dtypes.canonicalize_dtype(np.float64) if is_wide else np.dtype(np.float32)


def in_half_like[Result](result: Result, *given: object) -> Result:
    """A float32 result in the 16-bit type of all the arrays `given`, if they have one, so that a loop can carry it."""
    dtype = getattr(given[0], "dtype", None)
    if dtype not in _HALVES or any(getattr(x, "dtype", None) != dtype for x in given if not isinstance(x, int | float)):
        return result
    return jax.tree.map(lambda x: x.astype(dtype) if x.dtype == _FLOAT32 else x, result)


def as_operand(x: ArrayLike, name: str, axes: str = "", no_arc: tuple[float, ...] = (-np.inf,)) -> Operand:
    """`x` as float32 or float64. A value too large for that type may only become one of the infinities in `no_arc`."""
    rank = axes.count(",") + 1 if axes else 0
    if isinstance(x, jax.Array) and x.dtype == _FLOAT32 and x.ndim >= rank:  # the usual case, made quick
        return Operand(name, x, rank or x.ndim)
    x = as_real(x, name, axes)
    problem_axes = rank or x.ndim
    if x.dtype == _FLOAT32:
        return Operand(name, _cast(x, x.dtype), problem_axes)
    dtype = float_type(x)
    given = x if isinstance(x, np.ndarray) and dtype.itemsize == 4 and x.dtype.itemsize >= 4 else None
    if x.dtype.kind in "iu":
        return Operand(name, _from_integers(x, name, dtype, no_arc), problem_axes, given)
    faults: list[str] = []
    with np.errstate(over="call", under="call", call=lambda fault, _: faults.append(fault)):
        weights = _cast(x, dtype)
    if not faults:
        return Operand(name, weights, problem_axes, given)
    if "overflow" in faults:
        _check_overflow(np.asarray(x), weights, name, no_arc)
        given = None if given is None else np.where(np.isinf(weights), weights, given)
    return Operand(name, weights, problem_axes, given, given is not None and "underflow" in faults)


def _check_overflow(x: np.ndarray, weights: Numbers, name: str, no_arc: tuple[float, ...]) -> None:
    lost = np.isinf(weights) & np.isfinite(x)
    # If every value overflows and they differ, they are data on a huge scale, and not marks for "no arc".
    is_data = not np.isfinite(weights).any() and len(np.unique(x[lost])) > 2
    if is_data or not np.isin(weights[lost], no_arc).all():
        raise ValueError(f"{name} has values too large for {weights.dtype}. Rescale them, or set jax_enable_x64.")


def as_weights(x: ArrayLike, name: str, axes: str = "") -> Numbers:
    """`x` as float32 or float64, for numbers in which no infinity means "no arc"."""
    return as_operand(x, name, axes, no_arc=()).weights


def as_samples(x: ArrayLike, name: str, axes: str, seen: Numbers | bool = True, hint: str = "") -> Operand:
    """Data to learn from: not empty and, where it is `seen`, finite. A traced value is left for the caller to flag."""
    operand = as_operand(x, name, axes, no_arc=())
    if 0 in operand.weights.shape[-operand.axes :]:
        raise ValueError(f"{name} must have the shape (..., {axes}) with no empty axis, got {operand.weights.shape}.")
    if not is_traced(operand.weights, seen) and (~np.isfinite(operand.weights) & np.asarray(seen)).any():
        raise ValueError(f"{name} holds NaN or ±∞. {hint or 'Remove those samples, or fill them in.'}")
    check_underflow([operand], -np.inf)
    return operand


def _cast(x: Numbers, dtype: np.dtype) -> Numbers:
    """Large arrays are also aligned. JAX on a CPU then uses them without a copy of its own, which would be slower."""
    is_large = isinstance(x, np.ndarray) and x.nbytes >= _LARGE_BYTES and x.flags.c_contiguous
    if not is_large or jax.default_backend() != "cpu":
        return x if x.dtype == dtype else x.astype(dtype)
    if x.dtype == dtype and np.asarray(x).ctypes.data % _ALIGNMENT == 0:
        return x
    room = np.empty(x.size + _ALIGNMENT, dtype)
    aligned = room[-room.ctypes.data % _ALIGNMENT // dtype.itemsize :][: x.size].reshape(x.shape)
    aligned[...] = x
    return aligned


def _from_nested(x: ArrayLike, name: str) -> Numbers:
    if hasattr(x, "has_transit_times"):
        raise TypeError(
            f"{name} is a Graph, but this function needs a matrix; use its .to_dense(). These take a Graph as it is: "
            "cycle_ratio, critical_arcs, eig, cycle_time, classes, critical_graph, matvec, orbit, best_path, "
            "heaviest_paths and schedule."
        )
    if is_traced(x):
        return jnp.asarray(x)
    if hasattr(x, "tocoo"):
        raise TypeError(f"{name} is a sparse matrix; use Graph.from_scipy({name}), and its .to_dense() for a matrix.")
    try:
        x = np.asarray(x)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array, but its rows differ in length.") from None
    # A Python int beyond 64 bits, such as -10**30, gives an array of objects.
    return x.astype(float) if x.dtype == object and all(type(item) in (int, float) for item in x.flat) else x


def _from_integers(x: Numbers, name: str, dtype: np.dtype, no_arc: tuple[float, ...]) -> Numbers:
    floats = x.astype(dtype)
    with np.errstate(invalid="ignore"):
        # The type's largest value rounds up, and converting back clips it to itself, so it needs a check of its own.
        exact = (floats.astype(x.dtype) == x) & (floats < float(np.iinfo(x.dtype).max + 1))
    if not isinstance(x, jax.core.Tracer) and exact.all():
        return floats
    for infinity in no_arc if x.size else ():
        # One huge value that stands for "no arc" needs no exact digits.
        is_extreme = x == (x.min() if infinity < 0 else x.max())
        exact |= is_extreme & ((-floats if infinity < 0 else floats) >= _LEAST_INTEGER_MARKER)
    if isinstance(x, jax.core.Tracer):
        return jnp.where(exact, floats, jnp.nan)
    if not exact.all():
        raise ValueError(
            f"{name} holds the integer {x[~exact].ravel()[0]}, which {dtype} cannot represent. "
            "Set jax_enable_x64 if it is off, or convert to floats to accept the rounding."
        )
    return floats


def check_square(a: Numbers, name: str, allow_empty: bool = True) -> None:
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name} must be square, with shape (..., n, n), got {a.shape}.")
    if not allow_empty and a.shape[-1] == 0:
        raise ValueError(f"{name} must have at least one node, got shape {a.shape}.")


def in_order_of_rows(a: ArrayLike) -> ArrayLike:
    """A pandas frame may name the same nodes in another order along its columns."""
    rows, columns = getattr(a, "index", None), getattr(a, "columns", None)
    if rows is None or columns is None or len(rows) != len(columns) or len(set(rows) & set(columns)) < len(rows):
        return a
    return np.asarray(a)[:, columns.get_indexer(rows)]


def as_square(
    a: ArrayLike,
    name: str = "a",
    allow_empty: bool = True,
    *,
    no_arc: float = -np.inf,
    answer: Callable[[np.ndarray], object] | None = None,
) -> Numbers:
    """`a` as float matrices. Input is refused if rounding it to float32 would destroy `answer(a)`."""
    operand = as_operand(in_order_of_rows(a), name, "n, n", (no_arc,))
    check_square(operand.weights, name, allow_empty)
    if answer is not None and operand.given is not None:
        check_answer(operand, no_arc, answer)
    return operand.weights


def as_terms(*operands: Operand, no_arc: float = -np.inf) -> list[Numbers]:
    """The weights of operands that will be added up. They are refused if underflow leaves nothing of the sums."""
    check_underflow(operands, no_arc)
    return [operand.weights for operand in operands]


def as_count(value: object, name: str, least: int = 0) -> int:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} must be static: pass a Python int, and list it in static_argnames under jit.")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an int, got {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    return int(value)


def check_scalar(value: object, name: str, positive: bool = False) -> None:
    """Refuses a concrete value that is negative, not finite or, if it has to be `positive`, zero."""
    if not isinstance(value, jax.core.Tracer):
        value = np.asarray(value, np.float32 if getattr(value, "dtype", None) in _HALVES else None)
        if value.dtype.kind not in "iuf" or not np.all(np.isfinite(value) & (value > 0 if positive else value >= 0)):
            raise ValueError(f"{name} must be a finite number {'above' if positive else 'of at least'} 0, got {value}.")


def check_choice(value: object, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_implementation(implementation: object) -> None:
    check_choice(implementation, "implementation", IMPLEMENTATIONS)


def check_batches(**batches: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the operands' batch axes broadcast to."""
    try:
        return jnp.broadcast_shapes(*batches.values())
    except (ValueError, TypeError):
        shapes = " and ".join(f"{shape} for {name}" for name, shape in batches.items())
        raise ValueError(f"The batch axes must broadcast, got {shapes}.") from None


def as_tolerance(tolerance: ArrayLike | None, a: Numbers | jax.ShapeDtypeStruct) -> Numbers | None:
    """None, or one tolerance for each of the matrices `a`. For a traced one, call `with_tolerance` too."""
    if tolerance is None:
        return None
    check_scalar(tolerance, "tolerance")
    tolerance = as_real(tolerance, "tolerance")
    check_batches(a=a.shape[:-2], tolerance=tolerance.shape)
    return tolerance.astype(a.dtype)


def with_tolerance(a: jax.Array, tolerance: jax.Array | None) -> jax.Array:
    """One matrix, which becomes NaN if its tolerance is one that `as_tolerance` would refuse."""
    return a if tolerance is None else jnp.where((tolerance >= 0) & (tolerance < jnp.inf), a, jnp.nan)


def as_nodes(x: ArrayLike, name: str, n_nodes: int | None, noun: str = "node") -> Numbers:
    """`x` as int32 indices. Concrete ones stay concrete, also under `jit`, and must lie below `n_nodes`.

    A traced index that is out of range stays out of range, for the caller to turn into NaN.
    """
    x = x if isinstance(x, jax.Array) else _from_nested(x, name)
    if x.size and x.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer {noun} indices, got dtype {x.dtype}.")
    if isinstance(x, jax.core.Tracer):
        nodes = x.astype(np.int32)
        return nodes if x.dtype.itemsize <= 4 else jnp.where(nodes.astype(x.dtype) == x, nodes, -1)
    host, limit = np.asarray(x), 2**31 - 1 if n_nodes is None else n_nodes
    if host.size and (host.min() < 0 or host.max() >= limit):
        outlier = host.min() if host.min() < 0 else host.max()
        raise ValueError(f"{name} holds {noun} {outlier}, but they are numbered from 0 to {limit - 1}.")
    return host.astype(np.int32)
