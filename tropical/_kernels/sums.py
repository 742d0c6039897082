"""Sums that keep their rounding errors, so that a long cycle's mean is right to the last place."""

from tropical._kernels.launch import inlined


@inlined
def add_exactly(total: tuple[float, float], term: float) -> tuple[float, float]:
    """`total` is a rounded sum, and what rounding took from it."""
    high = total[0] + term
    part = high - total[0]
    return high, total[1] + ((total[0] - (high - part)) + (term - part))
