"""The log-sum-exp product, a smooth upper bound on the max-plus product."""

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from tropical._arrays import anywhere, promote
from tropical._inputs import ArrayLike, check_scalar
from tropical._operation import Implementation
from tropical._product import as_factors, matmul
from tropical._sharding import over_batch

_SUMS_AT_ONCE = 2**21


def _relative_exp(x: Array, reference: Array, temperature: Array) -> Array:
    """exp((x − reference) / temperature), and 0 with no gradient where x is not finite."""
    finite = jnp.isfinite(x) & jnp.isfinite(reference)
    return jnp.where(finite, jnp.exp(jnp.where(finite, x - reference, 0) / temperature), 0)


def _factored(a: Array, b: Array, hard: Array, gap: Array, temperature: Array) -> Array:
    """One ordinary product. It underflows where the winning sum is far below its row's and column's maxima."""
    rows, columns = (_relative_exp(x, _finite_max(x, axis), temperature) for x, axis in ((a, -1), (b, -2)))
    return jnp.matmul(rows, columns, precision="highest") * jnp.exp(gap / temperature)


def _term_by_term(a: Array, b: Array, hard: Array, gap: Array, temperature: Array) -> Array:
    @jax.checkpoint  # the gradient would otherwise keep all m × k × n terms
    def row(pair: tuple[Array, Array], b: Array) -> Array:
        return _relative_exp(pair[0][:, None] + b, pair[1][None, :], temperature).sum(0)

    batch = hard.shape[:-2]
    rows_at_once = max(1, _SUMS_AT_ONCE // (hard.size // hard.shape[-2] * a.shape[-1]))
    product = over_batch(lambda a, b, c: lax.map(lambda x: row(x, b), (a, c), batch_size=rows_at_once), len(batch))
    return product(*(jnp.broadcast_to(x, batch + x.shape[-2:]) for x in (a, b)), hard)


def _finite_max(x: Array, axis: int) -> Array:
    return lax.stop_gradient(jnp.where(jnp.isfinite(x), x, -jnp.inf).max(axis, keepdims=True))


@jax.jit(static_argnums=3)
def _soft_matmul(a: Array, b: Array, temperature: Array, implementation: Implementation) -> Array:
    a, b = promote(a, b)
    temperature = jnp.asarray(temperature).astype(a.dtype)
    hard = lax.stop_gradient(matmul(*map(lax.stop_gradient, (a, b)), implementation=implementation))
    if a.size == 0 or b.size == 0:
        return hard
    a, b = (x.reshape((1,) * (hard.ndim - x.ndim) + x.shape) for x in (a, b))
    finite = jnp.isfinite(hard)
    gap = jnp.where(finite, _finite_max(a, -1) + _finite_max(b, -2) - hard, 0)
    underflows = anywhere(gap > lax.stop_gradient(temperature) * jnp.log(jnp.finfo(a.dtype).max) / 4)
    total = lax.cond(underflows, _term_by_term, _factored, a, b, hard, gap, temperature)
    soft = hard + temperature * jnp.log(jnp.where(finite, total, 1))
    return jnp.where(temperature > 0, soft, jnp.nan)


def soft_matmul(
    a: ArrayLike, b: ArrayLike, temperature: ArrayLike = 1.0, *, implementation: Implementation = "auto"
) -> Float[Array, "*batch m n"]:
    """`c[i, j] = T log Σ_k exp((a[i, k] + b[k, j]) / T)`, which exceeds `matmul` by at most T log k.

    It is differentiable to any order in all three arguments, and needs O(mk + kn + mn) memory.

    >>> round(float(tropical.soft_matmul([[0, 0]], [[0], [0]], temperature=1.0)[0, 0]), 4)
    0.6931
    """
    check_scalar(temperature, "temperature", positive=True)
    if jnp.ndim(temperature):
        raise ValueError(f"temperature must be a scalar, got shape {jnp.shape(temperature)}. Use vmap for several.")
    return _soft_matmul(*as_factors(a, b), temperature, implementation)
