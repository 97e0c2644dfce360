"""Finding a good length of step along one direction, by parabolas."""

import math
from collections.abc import Callable

import numpy as np

from genegate.evolution.archive import Method, Sample

_MOST_TRIES = 12
_GROWTH = 6.0


def line_search(
    start: Sample,
    path: Callable[[float], np.ndarray],
    merit: Callable[[Sample], float],
    slope: float,
    worth: float,
    width: int,
    longest: float = math.inf,
    first: Sample | None = None,
) -> Method[Sample]:
    """The best sample found, which is `start` if none beat it.

    Args:
        start: The sample at length 0.
        path: The position at a length.
        merit: What is minimised.
        slope: The merit's derivative by the length, at 0.
        worth: Another call is made if it promises this share of the gain so far.
        width: How many lengths are tried side by side.
        longest: No longer step is tried.
        first: The sample at length 1, if that is known.
    """
    samples = {0.0: start} | ({1.0: first} if first else {})
    base, guess = merit(start), 1.0
    rungs = np.arange(width)
    ladder = 2.0 ** ((rungs + 1) // 2 * (-1) ** rungs)  # 1, 1/2, 2, 1/4, ...
    for _ in range(_MOST_TRIES):
        if guess not in samples:
            tried = np.unique(np.minimum(guess * ladder, longest)).tolist()
            results = yield np.array([path(length) for length in tried])
            samples |= {length: results.row(row) for row, length in enumerate(tried)}
        lengths = sorted(samples)
        rises = [merit(samples[length]) - base for length in lengths]
        best = rises.index(min(rises))
        guess, promised = _next_length(lengths, rises, best, slope)
        guess = float(min(guess, longest))
        is_known = (
            guess in samples
            or not guess > 0
            or np.array_equal(path(guess), samples[lengths[best]].position)
        )
        if is_known or (best and promised <= worth * -rises[best]):
            break
    return samples[lengths[best]]


def _next_length(
    lengths: list[float], rises: list[float], best: int, slope: float
) -> tuple[float, float]:
    """The length to try next, and how much more it promises to gain than the best so far."""
    at, is_last = lengths[best], best == len(lengths) - 1
    if best == 0 or (is_last and best == 1):  # the slope at 0 stands in for a third point
        length, rise = lengths[1], rises[1]
        curvature = (rise / length - slope) / length
        lowest = -slope / (2 * curvature) if curvature > 0 else math.inf
        if best == 0:
            return (max(lowest, length / 20) if rise < math.inf else length / 4), math.inf
    else:
        trio = slice(best - 1 - is_last, best + 2)
        if not all(
            map(math.isfinite, rises[trio])
        ):  # the edge of what works is for another method to follow
            return at, 0.0
        lowest, curvature = vertex(lengths[trio], rises[trio])
    if is_last and lowest > _GROWTH * at:
        return _GROWTH * at, math.inf
    return (
        (lowest, curvature * (lowest - at) * (lowest - at)) if 0 < lowest < math.inf else (at, 0.0)
    )


def vertex(x: list[float], y: list[float]) -> tuple[float, float]:
    """Where the parabola through three points is lowest, and its leading coefficient."""
    left, right = (y[1] - y[0]) / (x[1] - x[0]), (y[2] - y[1]) / (x[2] - x[1])
    curvature = (right - left) / (x[2] - x[0])
    return (x[0] + x[1] - left / curvature) / 2 if curvature > 0 else math.inf, curvature
