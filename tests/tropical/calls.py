"""Every public function, as a function of one matrix without positive cycles."""

import jax.numpy as jnp
import numpy as np

import tropical


def graph(a):
    source, target = np.indices(a.shape).reshape(2, -1)
    transit = 1 + jnp.exp(jnp.maximum(a.T, -9)).ravel()
    return tropical.Graph(source, target, a.ravel(), transit, len(a))


CALLS = {
    "add": lambda a: tropical.add(a, 2 * a.T + 1),
    "matmul": lambda a: tropical.matmul(a, 2 * a.T),
    "matmul_with_argmax": lambda a: tropical.matmul_with_argmax(a, 2 * a.T),
    "matvec": lambda a: tropical.matvec(a, 2 * a[0]),
    "minplus_matmul": lambda a: tropical.minplus_matmul(-a, -2 * a.T),
    "soft_matmul": lambda a: tropical.soft_matmul(a, 2 * a.T, 0.5),
    "soft_matmul, cold": lambda a: tropical.soft_matmul(a, 2 * a.T, 1e-3),
    "power": lambda a: tropical.power(a, 5),
    "residuate": lambda a: tropical.residuate(a, 2 * a[0]),
    "orbit": lambda a: tropical.orbit(a, 2 * a[0], 3, inputs=3 * a[:3]),
    "star": tropical.star,
    "plus": tropical.plus,
    "best_path": lambda a: tropical.best_path(a, 0, 3),
    "cycle_mean": tropical.cycle_mean,
    "cycle_mean, karp": lambda a: tropical.cycle_mean(a, "karp"),
    "min_cycle_mean": tropical.min_cycle_mean,
    "estimate_cycle_mean": lambda a: tropical.estimate_cycle_mean(a, 2),
    "critical_cycle": tropical.critical_cycle,
    "eig": tropical.eig,
    "spectrum": tropical.spectrum,
    "cycle_time": tropical.cycle_time,
    "classes": tropical.classes,
    "critical_graph": tropical.critical_graph,
    "cyclicity": tropical.cyclicity,
    "eigenspace": tropical.eigenspace,
    "cycle_ratio": lambda a: tropical.cycle_ratio(graph(a)),
    "min_cycle_ratio": lambda a: tropical.min_cycle_ratio(graph(a)),
    "critical_arcs": lambda a: tropical.critical_arcs(graph(a)),
    "uncertainty_coefficients": tropical.uncertainty_coefficients,
    "pca": tropical.pca,
    "project": lambda a: tropical.project(tropical.pca(a), 2 * a),
}


def matrices(count, dtype):
    """Reducible, with absent arcs and a node that has none."""
    rng = np.random.default_rng(0)
    a = -rng.uniform(0.1, 2, (count, 13, 13))
    a[rng.random(a.shape) < 0.3] = -np.inf
    a[:, 6:, :6], a[:, 12] = -np.inf, -np.inf
    a[:, :6, :6] -= 0.5
    return a.astype(dtype)
