"""Max-plus algebra in JAX. `a[i, j]` is the weight of the arc from i to j, and −∞ is no arc."""

from tropical import internal
from tropical._algebra.chains import BestSequence, Marginals, soft_viterbi, viterbi
from tropical._algebra.closure import minplus_star, plus, star
from tropical._algebra.contraction import einsum
from tropical._algebra.convolution import convolve, dilate, erode
from tropical._algebra.metric import distance
from tropical._algebra.orbit import orbit
from tropical._algebra.paths import Path, Paths, best_path, heaviest_paths
from tropical._algebra.products import Product, matmul, matmul_with_argmax, matvec
from tropical._algebra.residuation import left_divide, residuate, right_divide
from tropical._algebra.semiring import add, identity, minplus_matmul, power
from tropical._algebra.soft import soft_matmul
from tropical._graphs.circuits import Circuit, critical_circuits
from tropical._graphs.classes import Classes, classes
from tropical._graphs.delays import Delays, propagate_delay, recovery_times
from tropical._graphs.graph import Graph
from tropical._graphs.ratios import CriticalArcs, critical_arcs, cycle_ratio, min_cycle_ratio
from tropical._graphs.schedule import Schedule, schedule
from tropical._learning.affinity import uncertainty_coefficients
from tropical._learning.annealing import Factors
from tropical._learning.centres import class_centres, fermat_weber
from tropical._learning.clustering import Clusters, kmeans
from tropical._learning.density import density_bandwidth, log_density
from tropical._learning.factorisation import factorise, regress
from tropical._learning.pca import Components, pca
from tropical._learning.pooling import learn_pooling
from tropical._learning.projection import merge_levels, project
from tropical._spectral.critical import CriticalGraph, Eigenspace, critical_graph, cyclicity, eigenspace
from tropical._spectral.cycle_time import CycleTime, cycle_time
from tropical._spectral.cycles import Cycle, critical_cycle, cycle_mean, min_cycle_mean
from tropical._spectral.eigen import Eigenpair, Spectrum, eig, spectrum
from tropical._spectral.estimate import Bounds, estimate_cycle_mean

__version__ = "0.3.0.dev0"

__all__ = [
    "BestSequence",
    "Bounds",
    "Circuit",
    "Classes",
    "Clusters",
    "Components",
    "CriticalArcs",
    "CriticalGraph",
    "Cycle",
    "CycleTime",
    "Delays",
    "Eigenpair",
    "Eigenspace",
    "Factors",
    "Graph",
    "Marginals",
    "Path",
    "Paths",
    "Product",
    "Schedule",
    "Spectrum",
    "add",
    "best_path",
    "class_centres",
    "classes",
    "convolve",
    "critical_arcs",
    "critical_circuits",
    "critical_cycle",
    "critical_graph",
    "cycle_mean",
    "cycle_ratio",
    "cycle_time",
    "cyclicity",
    "density_bandwidth",
    "dilate",
    "distance",
    "eig",
    "eigenspace",
    "einsum",
    "erode",
    "estimate_cycle_mean",
    "factorise",
    "fermat_weber",
    "heaviest_paths",
    "identity",
    "kmeans",
    "learn_pooling",
    "left_divide",
    "log_density",
    "matmul",
    "matmul_with_argmax",
    "matvec",
    "merge_levels",
    "min_cycle_mean",
    "min_cycle_ratio",
    "minplus_matmul",
    "minplus_star",
    "orbit",
    "pca",
    "plus",
    "power",
    "project",
    "propagate_delay",
    "recovery_times",
    "regress",
    "residuate",
    "right_divide",
    "schedule",
    "soft_matmul",
    "soft_viterbi",
    "spectrum",
    "star",
    "uncertainty_coefficients",
    "viterbi",
]

__getattr__ = internal.lazy_submodules(__name__, "estimators", "io")
internal.register_pytrees(__name__, [globals()[name] for name in __all__])
internal.open_old_pickles(
    __name__, "_classes _critical _cycle_time _cycles _eigen _estimate _graph _paths _pca _product _ratio"
)
