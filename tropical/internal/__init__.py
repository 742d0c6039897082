"""The runtime that `tropical` and `hierarchy` share. It knows nothing of graphs or images.

The names here and in `tropical.internal.cpu` are all that other packages may import from it. They are for building
operations, and may change in any release.
"""

from tropical.internal import wide
from tropical.internal._arrays import (
    anywhere,
    binary_exponent,
    doublings,
    exponent_to_reach,
    first_largest,
    largest_magnitude,
    list_by_position,
    nearly_equal,
    negate_arcs,
    power_of_two,
    promote,
    safe_scale,
    select,
    smallest_magnitude,
)
from tropical.internal._batching import SHARED, batched, data_parallel, in_chunks
from tropical.internal._checksums import verified, with_checksum
from tropical.internal._export import register_pytrees
from tropical.internal._files import check_writable, naming, replacing
from tropical.internal._inputs import (
    ArrayLike,
    as_count,
    as_nodes,
    as_operand,
    as_real,
    as_square,
    as_terms,
    as_tolerance,
    as_weights,
    check_batches,
    check_choice,
    check_implementation,
    check_scalar,
    check_square,
    float_type,
    with_tolerance,
)
from tropical.internal._loops import repeat
from tropical.internal._lowering import Shaped
from tropical.internal._operation import Implementation, Operation
from tropical.internal._package import lazy_submodules, open_old_pickles
from tropical.internal._rounding import (
    FAR,
    Numbers,
    Operand,
    best_of_rows,
    can_undo_rounding,
    check_answer,
    check_underflow,
    in_float64,
    is_big_m,
    is_suspect,
    is_traced,
    refuse,
    without_rounding,
)
from tropical.internal._threads import thread_count

__all__ = [
    "FAR",
    "SHARED",
    "ArrayLike",
    "Implementation",
    "Numbers",
    "Operand",
    "Operation",
    "Shaped",
    "anywhere",
    "as_count",
    "as_nodes",
    "as_operand",
    "as_real",
    "as_square",
    "as_terms",
    "as_tolerance",
    "as_weights",
    "batched",
    "best_of_rows",
    "binary_exponent",
    "can_undo_rounding",
    "check_answer",
    "check_batches",
    "check_choice",
    "check_implementation",
    "check_scalar",
    "check_square",
    "check_underflow",
    "check_writable",
    "data_parallel",
    "doublings",
    "exponent_to_reach",
    "first_largest",
    "float_type",
    "in_chunks",
    "in_float64",
    "is_big_m",
    "is_suspect",
    "is_traced",
    "largest_magnitude",
    "lazy_submodules",
    "list_by_position",
    "naming",
    "nearly_equal",
    "negate_arcs",
    "open_old_pickles",
    "power_of_two",
    "promote",
    "refuse",
    "register_pytrees",
    "repeat",
    "replacing",
    "safe_scale",
    "select",
    "smallest_magnitude",
    "thread_count",
    "verified",
    "wide",
    "with_checksum",
    "with_tolerance",
    "without_rounding",
]
