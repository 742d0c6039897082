"""Every public function, as a function of one matrix without positive cycles."""

import functools
import inspect
import types

import jax
import jax.numpy as jnp
import numpy as np

import tropical


def graph(a, transit=None):
    source, target = np.indices(a.shape).reshape(2, -1)
    transit = 1 + jnp.exp(jnp.maximum(a.T, -9)).ravel() if transit is None else np.float32(transit(source, target))
    return tropical.Graph(source, target, a.ravel(), transit, len(a))


def points(a):
    """Finite, and constant where `a` has no arc."""
    return jnp.where(a > -jnp.inf, a, np.cos(np.arange(a.size, dtype="float32") ** 2).reshape(a.shape))


def calls(implementation):
    def chosen(function):
        takes_it = "implementation" in inspect.signature(function).parameters
        return functools.partial(function, implementation=implementation) if takes_it else function

    t = types.SimpleNamespace(**{name: chosen(getattr(tropical, name)) for name in tropical.__all__})
    return {
        "add": lambda a: t.add(a, 2 * a.T + 1),
        "matmul": lambda a: t.matmul(a, 2 * a.T),
        "matmul_with_argmax": lambda a: t.matmul_with_argmax(a, 2 * a.T),
        "matvec": lambda a: t.matvec(a, 2 * a[0]),
        "minplus_matmul": lambda a: t.minplus_matmul(-a, -2 * a.T),
        "soft_matmul": lambda a: t.soft_matmul(a, 2 * a.T, 0.5),
        "soft_matmul, cold": lambda a: t.soft_matmul(a, 2 * a.T, 1e-3),
        "power": lambda a: t.power(a, 5),
        "residuate": lambda a: t.residuate(a, 2 * a[0]),
        "left_divide": lambda a: t.left_divide(a, 2 * a.T),
        "right_divide": lambda a: t.right_divide(2 * a.T, a),
        "orbit": lambda a: t.orbit(a, 2 * a[0], 3, inputs=3 * a[:3]),
        "star": t.star,
        "plus": t.plus,
        "best_path": lambda a: t.best_path(a, 0, 3),
        "minplus_star": lambda a: t.minplus_star(-a),
        "heaviest_paths": lambda a: t.heaviest_paths(a, np.array([0, 7])),
        "cycle_mean": t.cycle_mean,
        "cycle_mean, karp": lambda a: t.cycle_mean(a, "karp"),
        "min_cycle_mean": t.min_cycle_mean,
        "estimate_cycle_mean": lambda a: t.estimate_cycle_mean(a, 2),
        "critical_cycle": t.critical_cycle,
        "eig": t.eig,
        "spectrum": t.spectrum,
        "cycle_time": t.cycle_time,
        "classes": t.classes,
        "critical_graph": t.critical_graph,
        "cyclicity": t.cyclicity,
        "eigenspace": t.eigenspace,
        "cycle_ratio": lambda a: t.cycle_ratio(graph(a)),
        "min_cycle_ratio": lambda a: t.min_cycle_ratio(graph(a)),
        "critical_arcs": lambda a: t.critical_arcs(graph(a)),
        "schedule": lambda a: t.schedule(graph(a + 1)),
        "recovery_times": lambda a: t.recovery_times(graph(a + 1), 1, 2 + jnp.exp(a[0, 1])),
        "propagate_delay": lambda a: t.propagate_delay(graph(a + 1, np.greater_equal), jnp.exp(a[0] + 2), 3),
        "eig, graph": lambda a: t.eig(graph(a)),
        "cycle_time, graph": lambda a: t.cycle_time(graph(a)),
        "critical_graph, graph": lambda a: t.critical_graph(graph(a)),
        "orbit, graph": lambda a: t.orbit(graph(a, lambda source, _: source**0), 2 * a[0], 3),
        "best_path, graph": lambda a: t.best_path(graph(a), 0, 3),
        "heaviest_paths, graph": lambda a: t.heaviest_paths(graph(a), 0),
        "uncertainty_coefficients": t.uncertainty_coefficients,
        "pca": t.pca,
        "project": lambda a: t.project(t.pca(a), 2 * a),
        "merge_levels": lambda a: t.merge_levels([t.pca(a), t.pca(a[:6, :6])]),
        "learn_pooling": lambda a: t.learn_pooling(points(a), 1, points(a)),
        "einsum": lambda a: t.einsum("ij,kj,k->ji", a, 2 * a.T, 3 * a[0]),
        "convolve": lambda a: t.convolve(a, 2 * a[0, :4]),
        "dilate": lambda a: t.dilate(a[:, :4], 2 * a[:12, 7:9].reshape(3, 4, 2)),
        "erode": lambda a: t.erode(-a, 2 * a[:2, :3]),
        "distance": lambda a: t.distance(points(a), 2 * points(a).T),
        "viterbi": lambda a: t.viterbi(2 * points(a)[:4], a),
        "soft_viterbi": lambda a: t.soft_viterbi(2 * a[:4], a, 0.5),
        "fermat_weber": lambda a: t.fermat_weber(points(a)[:, :2]),
        "class_centres": lambda a: t.class_centres(points(a)[:12, :2], np.arange(12) % 4, 4),
        "kmeans": lambda a: t.kmeans(
            jax.random.key(0), points(a)[:, :2] + np.outer(np.arange(13) % 2, [0, 50]).astype("f"), 2, restarts=1
        ),
        "density_bandwidth": lambda a: t.density_bandwidth(points(a)),
        "log_density": lambda a: t.log_density(points(a)),
        "regress": lambda a: t.regress(points(a)[:, :3], points(a)[:, 3]),
        "factorise": lambda a: t.factorise(jax.random.key(0), a[:6], 2, a[:6] > -jnp.inf, restarts=1),
    }


CALLS = calls("auto")


def matrices(count, dtype):
    """Reducible, with absent arcs and a node that has none."""
    rng = np.random.default_rng(0)
    a = -rng.uniform(0.1, 2, (count, 13, 13))
    a[rng.random(a.shape) < 0.3] = -np.inf
    a[:, 6:, :6], a[:, 12] = -np.inf, -np.inf
    a[:, :6, :6] -= 0.5
    return a.astype(dtype)
