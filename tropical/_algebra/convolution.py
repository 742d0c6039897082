"""Max-plus convolution, which mathematical morphology calls dilation, and erosion, its adjoint."""

from typing import Literal, get_args

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tropical._algebra.window import slide
from tropical.internal import (
    ArrayLike,
    Implementation,
    as_operand,
    as_real,
    as_terms,
    check_choice,
    check_implementation,
    in_half_like,
    negated,
    promote,
)

Mode = Literal["same", "valid", "full"]
_AXES_OF_X = {1: "length", 2: "height, width", 3: "length, channels", 4: "height, width, channels"}


@jax.jit(static_argnums=(2, 3, 4))
def _filter(x: Array, kernel: Array, mode: Mode, erodes: bool, implementation: Implementation) -> Array:
    x, kernel = promote(x, kernel)
    has_channels, is_line = kernel.ndim > 2, kernel.ndim % 2
    if not has_channels:
        x, kernel = x[..., None], kernel[..., None, None]
    if is_line:
        x, kernel = x[..., None, :, :], kernel[None]
    margins = [
        {"same": (k // 2, (k - 1) // 2), "valid": (0, 0), "full": (k - 1, k - 1)}[mode] for k in kernel.shape[:2]
    ]
    x, kernel, margins = (-x, kernel, [m[::-1] for m in margins]) if erodes else (x, kernel[::-1, ::-1], margins)
    planes = jnp.pad(jnp.moveaxis(x, -1, -3), [(0, 0)] * (x.ndim - 2) + margins, constant_values=-jnp.inf)
    y = jnp.moveaxis(slide(planes, kernel.transpose(3, 2, 0, 1), False, implementation)[0], -3, -1)
    y = y[..., 0, :, :] if is_line else y
    y = y if has_channels else y[..., 0]
    return negated(y) if erodes else y


def _check_and_filter(
    x: ArrayLike, kernel: ArrayLike, mode: Mode, erodes: bool, implementation: Implementation
) -> Array:
    check_implementation(implementation)
    check_choice(mode, "mode", get_args(Mode))
    taps = as_operand(kernel, "kernel")
    shape = taps.weights.shape
    if len(shape) not in _AXES_OF_X or 0 in shape:
        raise ValueError(
            f"kernel must have one or two axes, then any inputs and outputs, and no empty one; got {shape}."
        )
    signal, weights = as_terms(as_operand(x, "x", _AXES_OF_X[len(shape)], (jnp.inf if erodes else -jnp.inf,)), taps)
    window = shape[:-2] or shape
    sizes = signal.shape[: signal.ndim - (len(shape) > 2)][-len(window) :]
    if len(shape) > 2 and signal.shape[-1] != shape[-2]:
        raise ValueError(f"A kernel of {shape} takes {shape[-2]} channels in the last axis, but x is {signal.shape}.")
    if any(size < (k if mode == "valid" else 1) for size, k in zip(sizes, window, strict=True)):
        raise ValueError(f"x of {signal.shape} is too small for a kernel of {shape} in the mode {mode!r}.")
    return in_half_like(_filter(signal, weights, mode, erodes, implementation), x, kernel)


def convolve(
    x: ArrayLike, kernel: ArrayLike, mode: Mode = "same", *, implementation: Implementation = "auto"
) -> Float[Array, "..."]:
    """`y[t] = max_s x[t − s] + kernel[s]`, in one or two dimensions, with −∞ outside x.

    −∞ absorbs +∞, and NaN spreads over the windows that hold it. The derivative follows one winning s.

    Args:
        x: Signals (..., length) or images (..., height, width).
        kernel: (k,) or (rows, columns). −∞ leaves a place out. For channels see `dilate`, and for a batch use `vmap`.
        mode: "same" keeps the size, with the kernel's origin at (size − 1) // 2. "valid" keeps the windows that lie
            inside, and "full" all that overlap.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> tropical.convolve([0, 5, 0, 0], [-1, 0, -2]).tolist()
        [4.0, 5.0, 3.0, 0.0]
    """
    if (taps := as_real(kernel, "kernel")).ndim not in (1, 2):
        raise ValueError(f"kernel must have one or two axes, got shape {taps.shape}. For channels, use dilate.")
    return _check_and_filter(x, taps, mode, False, implementation)


def dilate(
    x: ArrayLike, kernel: ArrayLike, mode: Mode = "same", *, implementation: Implementation = "auto"
) -> Float[Array, "..."]:
    """`convolve` across channels: `y[t, o] = max_{s, c} x[t − s, c] + kernel[s, c, o]`.

    Args:
        x: (..., length, inputs) or (..., height, width, inputs).
        kernel: (k, inputs, outputs) or (rows, columns, inputs, outputs). With one or two axes, x has no channels.
        mode: "same" keeps the size, with the kernel's origin at (size − 1) // 2. "valid" keeps the windows that lie
            inside, and "full" all that overlap.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> tropical.dilate([[1, 7], [4, 2]], [[[0], [-4]]]).tolist()
        [[3.0], [4.0]]
    """
    return _check_and_filter(x, kernel, mode, False, implementation)


def erode(
    x: ArrayLike, kernel: ArrayLike, mode: Mode = "same", *, implementation: Implementation = "auto"
) -> Float[Array, "..."]:
    """`y[t, o] = min_{s, c} x[t + s, c] − kernel[s, c, o]`, with +∞ outside x.

    It is the adjoint of `dilate` with the inputs and outputs swapped, so `dilate(erode(x, k), k.mT)` is an opening.

    Args:
        x: (..., length, inputs) or (..., height, width, inputs).
        kernel: (k, inputs, outputs) or (rows, columns, inputs, outputs). With one or two axes, x has no channels.
        mode: "same" keeps the size, with the kernel's origin at (size − 1) // 2. "valid" keeps the windows that lie
            inside, and "full" all that overlap.
        implementation: "auto" uses the CPU kernels, and "xla" plain JAX alone.

    Example:
        >>> tropical.erode([4, 5, 3, 0], [-1, 0, -2]).tolist()
        [4.0, 5.0, 2.0, 0.0]
    """
    return _check_and_filter(x, kernel, mode, True, implementation)
