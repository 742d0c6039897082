"""One box for each object, of the many windows that answer to it."""

import numpy as np


def suppress_overlaps(boxes: np.ndarray, scores: np.ndarray, overlap: float, of_smaller: bool = False) -> np.ndarray:
    """The indices of the best box (left, top, width, height) of each cluster, the best first.

    A box goes if it and a better one that stays share at least `overlap` of its own area. So a part of a face does not
    hide the whole. With `of_smaller` it does: then the share is of the smaller of the two.
    """
    by_left = np.argsort(boxes[:, 0], kind="stable")
    first, sides = boxes[by_left, :2], boxes[by_left, 2:]
    last, areas, waiting, kept = first + sides, sides.prod(1), np.ones(len(boxes), bool), []
    # Only boxes in a strip can touch one, which keeps a crowd from taking quadratic time.
    starts = np.searchsorted(np.maximum.accumulate(last[:, 0]), first[:, 0], "right")
    ends = np.searchsorted(first[:, 0], last[:, 0])
    for best in np.argsort(by_left)[np.argsort(-scores, kind="stable")].tolist():
        if waiting[best]:
            kept.append(best)
            near = slice(starts[best], ends[best])
            shared = np.maximum(np.minimum(last[best], last[near]) - np.maximum(first[best], first[near]), 0)
            whole = np.minimum(areas[best], areas[near]) if of_smaller else areas[near]
            waiting[near] &= shared[:, 0] * shared[:, 1] < overlap * whole
    return by_left[kept]
