"""A kernel density in the tropical metric."""

import math

import jax
import jax.numpy as jnp
from jax import Array
from jaxtyping import Float

from tropical._algebra.metric import distance
from tropical.internal import (
    ArrayLike,
    Implementation,
    Operand,
    as_samples,
    as_weights,
    batched,
    check_batches,
    check_implementation,
    check_scalar,
    in_chunks,
    keeping_differences,
    promote,
)

_DISTANCES_AT_ONCE = 2**22
_SAMPLES_FOR_BANDWIDTH = 256


def _as_sample(samples: ArrayLike) -> Operand:
    operand = as_samples(samples, "samples", "m, d")
    if operand.weights.shape[-1] < 2:
        raise ValueError("samples need two coordinates or more, since with one all points are the same.")
    return operand


@jax.jit(static_argnames="implementation")
@batched(2)
def _bandwidth(samples: Array, *, implementation: Implementation) -> Array:
    some = samples[:: -(-len(samples) // _SAMPLES_FOR_BANDWIDTH)]
    distances = distance(some, implementation=implementation).ravel()
    ordered = jnp.sort(jnp.where(distances > 0, distances, jnp.inf), stable=False)
    near = ordered[((distances > 0).sum(dtype=samples.dtype) / math.sqrt(len(samples) + 1)).astype(jnp.int32)]
    return jnp.where(jnp.isfinite(samples).all(), jnp.where(near < jnp.inf, near, 1), jnp.nan)


def density_bandwidth(samples: ArrayLike, *, implementation: Implementation = "auto") -> Float[Array, "*batch"]:
    """The default bandwidth of `log_density`: the distance within which a sample has about √m others.

    Identical samples do not count. In many dimensions this is broader than likelihood would choose, which suits
    outliers.

    Args:
        samples: Finite points (..., m, d). If all are the same point, it is 1.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> tropical.density_bandwidth([[0, 0], [0, 2], [0, 4], [0, 6], [0, 90]]).tolist()
        4.0
    """
    check_implementation(implementation)
    return keeping_differences(lambda x: _bandwidth(x, implementation=implementation), _as_sample(samples))


@jax.jit(static_argnames="implementation")
@batched(2, 2, 0)
def _log_density(samples: Array, x: Array | None, bandwidth: Array | None, *, implementation: Implementation) -> Array:
    (m, d), leaves_out = samples.shape, x is None
    samples, x = promote(samples, samples if x is None else x)
    bandwidth = _bandwidth(samples, implementation=implementation) if bandwidth is None else bandwidth.astype(x.dtype)

    @jax.checkpoint
    def of_rows(rows: tuple[Array, Array]) -> Array:
        logs = -distance(rows[0], samples, implementation=implementation) / bandwidth
        is_own = leaves_out & (rows[1][:, None] == jnp.arange(m, dtype=jnp.int32)[None, :])
        return jax.nn.logsumexp(jnp.where(is_own, -jnp.inf, logs), 1)

    sums = in_chunks(of_rows, (x, jnp.arange(len(x), dtype=jnp.int32)), most=max(1, _DISTANCES_AT_ONCE // m))
    # A ball of radius r has the volume d rᵈ⁻¹, so the kernel's integral is d! hᵈ⁻¹.
    logs = sums - (math.log(m - leaves_out) + math.lgamma(d + 1) + (d - 1) * jnp.log(bandwidth))
    valid = jnp.isfinite(samples).all() & jnp.isfinite(x).all(1) & (bandwidth > 0) & (bandwidth < jnp.inf)
    return jnp.where(valid, logs, jnp.nan)


def log_density(
    samples: ArrayLike,
    x: ArrayLike | None = None,
    bandwidth: ArrayLike | None = None,
    *,
    implementation: Implementation = "auto",
) -> Float[Array, "*batch n"]:
    """The logarithm of `mean_i exp(−distance(x, samples[i]) / h) / (d! hᵈ⁻¹)`. Outliers have the lowest.

    It integrates to 1 over the points whose first coordinate is 0. It takes O(nmd) time, and linear memory.

    Args:
        samples: Finite points (..., m, d).
        x: Where to evaluate it, (..., n, d). By default at each sample, with that sample left out.
        bandwidth: h, above 0. By default, `density_bandwidth(samples)`.
        implementation: "auto" uses the CPU kernels, "xla" plain JAX alone, and "mosaic" the GPU kernels too.

    Example:
        >>> int(tropical.log_density([[0, 0], [70, 72], [0, 30], [0, 4]]).argmin())
        2
    """
    check_implementation(implementation)
    points = [_as_sample(samples)] + ([] if x is None else [as_samples(x, "x", "n, d")])
    known, asked = points[0].weights.shape, points[-1].weights.shape
    if known[-1] != asked[-1]:
        raise ValueError(f"Expected shapes (..., m, d) and (..., n, d), got {known} and {asked}.")
    if x is None and known[-2] < 2:
        raise ValueError("To leave a sample out there must be two or more. Pass the points x.")
    if bandwidth is not None:
        check_scalar(bandwidth, "bandwidth", positive=True)
        bandwidth = as_weights(bandwidth, "bandwidth")
    check_batches(samples=known[:-2], x=asked[:-2], bandwidth=jnp.shape(1 if bandwidth is None else bandwidth))
    return keeping_differences(
        lambda samples, x=None: _log_density(samples, x, bandwidth, implementation=implementation), *points
    )
