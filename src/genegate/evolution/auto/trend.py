"""The shape of a function at the scale of sigma, where ripples and steps hardly show."""

import numpy as np

from genegate.evolution.archive import Archive, Method
from genegate.evolution.auto.line_search import line_search

_FIRST_RADIUS, _LONGEST_STEP = 0.85, 3.0  # in sigmas
_MOST_ROUNDS = 5
_AS_PROMISED = 0.6  # the share of its promised gain that earns the model another round
_WORTH_A_CALL = 0.05
_LINE = np.linspace(0.5, 1, 9)[:, None]
_MOST_TURNS = 2


def follow_trend(archive: Archive, width: int) -> Method[None]:
    """Fit a parabola along each axis, and go to their lowest point; again, closer, if that paid."""
    for halvings in range(_MOST_ROUNDS):
        if not (yield from _jump(archive, _FIRST_RADIUS / 2**halvings, width)) >= _AS_PROMISED:
            return


def _jump(archive: Archive, radius: float, width: int) -> Method[float]:
    """Returns the share of the promised gain that came true."""
    here, domain = archive.best, archive.domain
    axes = np.flatnonzero(domain.continuous)
    x, sigma = here.position, domain.sigma[axes]
    units = np.eye(len(x))[axes] * domain.sigma
    # Next to a bound, both points lie on the other side.
    first = np.where(x[axes] + radius * sigma > domain.high[axes], -2 * radius, radius)
    second = np.where(x[axes] - radius * sigma < domain.low[axes], 2 * radius, -radius)
    offsets = np.vstack([first[:, None] * units, second[:, None] * units])
    rises = (yield (x + offsets).clip(domain.low, domain.high)).values - here.value
    first_slope, second_slope = rises.reshape(2, -1) / [first, second]
    curvature = (first_slope - second_slope) / (first - second)
    slope = first_slope - curvature * first
    worked = np.isfinite(slope)
    slope, curvature = np.where(worked, slope, 0), np.where(worked, curvature, 0)
    step = np.where(curvature > 0, -slope / (2 * curvature), -2 * radius * np.sign(slope))
    step = step.clip(-_LONGEST_STEP, _LONGEST_STEP)
    if not slope @ step < 0:
        return 0.0
    yield from line_search(
        here,
        lambda length: (x + length * step @ units).clip(domain.low, domain.high),
        lambda sample: sample.value,
        float(slope @ step),
        _WORTH_A_CALL,
        width,
        longest=4,
    )
    return float((archive.best.value - here.value) / (slope @ step + curvature @ step**2))


def is_rugged(archive: Archive, rng: np.random.Generator) -> Method[bool]:
    """Whether the curvature keeps changing sign along a line, away from the best point."""
    best = archive.best.position
    values = (yield best + _LINE * (rng.uniform(*archive.domain.box(best)) - best)).values
    bends = np.sign(np.diff(values, 2))
    return bool(np.isinf(values).any() or np.count_nonzero(np.diff(bends)) > _MOST_TURNS)
