"""Which solver finds a cycle mean, by the user's word or else by the size and the device."""

from typing import Literal

from jax import Array, lax

from tropical._policies.solver import solve
from tropical._spectral.karp import MOST_NODES_ON_CHIP, karp
from tropical.internal import uses_gpu_kernels

Method = Literal["auto", "karp", "howard"]

# Without a kernel, Karp's fixed steps beat Howard's gathers up to about here. See docs/performance.md.
_MOST_NODES_FOR_KARP = 64


def mean_by_method(a: Array, method: str, implementation: str) -> Array:
    def by_howard() -> Array:
        return solve(a, implementation, detail="mean").mean

    def by_karp() -> Array:
        return karp(a, implementation)

    if method != "auto":
        return {"howard": by_howard, "karp": by_karp}[method]()
    if len(a) > (MOST_NODES_ON_CHIP if uses_gpu_kernels(implementation, a.dtype) else _MOST_NODES_FOR_KARP):
        return by_howard()
    return by_karp() if implementation == "xla" else lax.platform_dependent(cpu=by_howard, default=by_karp)
