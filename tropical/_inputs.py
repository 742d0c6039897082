"""Checks and conversions of what users pass in."""

import numbers
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from tropical._operation import IMPLEMENTATIONS

# Anything that NumPy can turn into an array, nested lists included.
ArrayLike = Any

_LARGE_BYTES, _ALIGNMENT = 2**25, 64


def as_weights(x: ArrayLike, name: str, axes: str = "") -> Any:
    """`x` as float32 or float64, with at least the trailing `axes`, such as "m, n"."""
    if not isinstance(x, jax.Array | np.ndarray):
        x = _from_nested(x, name)
    if isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; fill the masked entries first, such as with .filled(-np.inf).")
    if axes and x.ndim <= axes.count(","):
        raise ValueError(f"{name} must have shape (..., {axes}), got {x.shape}.")
    if x.dtype == np.float32:
        return _cast(x, x.dtype)
    widest = jax.dtypes.canonicalize_dtype(np.float64)
    if x.dtype.kind in "iu":
        return _from_integers(x, name, widest)
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise TypeError(f"{name} must hold real numbers, got dtype {x.dtype}.")
    try:
        with np.errstate(over="raise"):
            return _cast(x, widest if x.dtype.itemsize > 4 else np.dtype(np.float32))
    except FloatingPointError:
        raise ValueError(f"{name} has values too large for {widest}. Rescale them, or set jax_enable_x64.") from None


def _cast(x: Any, dtype: np.dtype) -> Any:
    """A CPU computes on an aligned NumPy array in place. JAX's own copy of a large one takes several times NumPy's."""
    is_large = isinstance(x, np.ndarray) and x.nbytes >= _LARGE_BYTES and x.flags.c_contiguous
    if not is_large or (x.dtype == dtype and x.ctypes.data % _ALIGNMENT == 0) or jax.default_backend() != "cpu":
        return x if x.dtype == dtype else x.astype(dtype)
    room = np.empty(x.size + _ALIGNMENT, dtype)
    aligned = room[-room.ctypes.data % _ALIGNMENT // dtype.itemsize :][: x.size].reshape(x.shape)
    aligned[...] = x
    return aligned


def _from_nested(x: ArrayLike, name: str) -> Any:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(x)):
        return jnp.asarray(x)
    if hasattr(x, "tocoo"):
        raise TypeError(f"{name} is a sparse matrix; use Graph.from_scipy({name}), and its .to_dense() for a matrix.")
    try:
        return np.asarray(x)
    except ValueError:
        raise ValueError(f"{name} must be a rectangular array, but its rows differ in length.") from None


def _from_integers(x: Any, name: str, dtype: Any) -> Any:
    floats = x.astype(dtype)
    with np.errstate(invalid="ignore"):
        # The way back saturates, so the type's largest value needs a check of its own.
        exact = (floats.astype(x.dtype) == x) & (floats < float(np.iinfo(x.dtype).max + 1))
    if isinstance(x, jax.core.Tracer):
        return jnp.where(exact, floats, jnp.nan)
    if not exact.all():
        raise ValueError(
            f"{name} holds the integer {x[~exact].ravel()[0]}, which {dtype} cannot represent. "
            "Set jax_enable_x64 if it is off, or convert to floats to accept the rounding."
        )
    return floats


def as_square(a: ArrayLike, name: str = "a", allow_empty: bool = True) -> Any:
    a = as_weights(a, name, "n, n")
    if a.shape[-1] != a.shape[-2]:
        raise ValueError(f"{name} must be square, with shape (..., n, n), got {a.shape}.")
    if not allow_empty and a.shape[-1] == 0:
        raise ValueError(f"{name} must have at least one node, got shape {a.shape}.")
    return a


def as_count(value: Any, name: str, least: int = 0) -> int:
    if isinstance(value, jax.core.Tracer):
        raise TypeError(f"{name} must be static: pass a Python int, and list it in static_argnames under jit.")
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an int, got {value!r}.")
    if value < least:
        raise ValueError(f"{name} must be at least {least}, got {value}.")
    return int(value)


def check_scalar(value: Any, name: str, positive: bool = False) -> None:
    """Refuses a concrete value that is negative, not finite or, if it has to be `positive`, zero."""
    if not isinstance(value, jax.core.Tracer):
        value = np.asarray(value)
        if value.dtype.kind not in "iuf" or not np.all(np.isfinite(value) & (value > 0 if positive else value >= 0)):
            raise ValueError(f"{name} must be a finite number {'above' if positive else 'of at least'} 0, got {value}.")


def check_choice(value: Any, name: str, choices: Sequence[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_implementation(implementation: Any) -> None:
    check_choice(implementation, "implementation", IMPLEMENTATIONS)


def check_batches(**batches: tuple[int, ...]) -> tuple[int, ...]:
    """The shape that the operands' batch axes broadcast to."""
    try:
        return jnp.broadcast_shapes(*batches.values())
    except (ValueError, TypeError):
        shapes = " and ".join(f"{shape} for {name}" for name, shape in batches.items())
        raise ValueError(f"The batch axes must broadcast, got {shapes}.") from None


def check_tolerance(tolerance: Any) -> None:
    if tolerance is not None:
        check_scalar(tolerance, "tolerance")


def as_nodes(x: ArrayLike, name: str, n_nodes: int | None) -> Any:
    """`x` as int32 indices. Concrete ones stay concrete, also under `jit`, and must lie below `n_nodes`."""
    x = x if isinstance(x, jax.Array) else _from_nested(x, name)
    if x.size and x.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integer node indices, got dtype {x.dtype}.")
    if x.size and not isinstance(x, jax.core.Tracer):
        host, limit = np.asarray(x), 2**31 - 1 if n_nodes is None else n_nodes
        if host.min() < 0 or host.max() >= limit:
            outlier = host.min() if host.min() < 0 else host.max()
            raise ValueError(f"{name} holds node {outlier}, but nodes are numbered from 0 to {limit - 1}.")
    return (x if isinstance(x, jax.core.Tracer) else np.asarray(x)).astype(np.int32)
