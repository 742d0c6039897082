"""The working memory of the cycle ratio's kernel."""

from typing import NamedTuple

import numpy as np

from tropical.internal.cpu import Buffer, scratch

WEIGHT, TRANSIT = range(2)  # the columns of `costs`


class Work(NamedTuple):
    """Arcs are sorted by target. Unsigned indices spare Numba's test for negative ones."""

    source: Buffer
    original: Buffer  # the arc's index in the user's list
    costs: Buffer  # weight and transit, side by side
    label: Buffer  # this and the rest are by node
    label_low: Buffer
    choice: Buffer
    visit: Buffer
    first_arc: Buffer
    successor: Buffer
    order: Buffer
    queue: Buffer
    queued: Buffer
    cursor: Buffer
    in_pairs: int  # whether labels have low parts


def working_memory(n: int, m: int, dtype: np.dtype, with_original: bool) -> Work:
    by_arc = scratch(m, np.uint32), scratch(m if with_original else 0, np.int32), scratch((m, 2), dtype)
    signed, unsigned = (scratch(n + 1, kind) for kind in (np.int32, np.uint32))
    in_pairs = dtype == np.float64
    labels = scratch(n, float), scratch(n if in_pairs else 0, float)
    return Work._make([*by_arc, *labels, signed, signed, *[unsigned] * 6, int(in_pairs)])
