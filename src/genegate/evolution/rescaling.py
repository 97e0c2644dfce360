"""Running a strategy at a scale that suits the function, where the first sigma does not.

A quarter of the range is a good sigma only if the bounds say where the minimum is, and if the
function works in most of the space between them. These rules cover the other cases:

    if a range is vast beside the start:
        probe steps of every size, and begin at the size that did best
    if nearly every call fails:
        begin again at the best point, with half the sigma
    if the first generation found a better point, but the centre stayed where it was:
        begin again at that point
    if the candidates have closed in on a point that is tiny beside sigma:
        begin again at that point, with a sigma of its own size
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from genegate.evolution.domains import UNBOUNDED_SIGMA, Domain, Frame, NamedDomain
from genegate.evolution.strategy import Strategy

# Ratios of sigma to a position's size, which counts as at least 1.
_VAST = 2500
_VAST_WITHOUT_START = 250_000  # the user has not said that the minimum is near any point
_AS_GOOD_AS_UNBOUNDED = 1e30
_STEP_GROWTH = 10
_CLOSED_IN = 1e-8  # of sigma; CMA-ES would stop at 1e-11
_FAILURE_WINDOW, _MOST_FAILURES = 32, 0.75  # a minimum at the edge of what works makes half fail
_MOST_HALVINGS = 40
_NO_STEP = 1e-9  # in sigmas

# Makes a strategy for a frame, from a seed and the evaluations that are left.
Build = Callable[[Frame, int, int], Strategy]


class _Probe(NamedTuple):
    positions: np.ndarray
    steps: np.ndarray  # the size of each row's step from the anchor, on each axis


class RescalingStrategy:
    """`ask` gives points of the domain. No rule applies in the first `fixed_for` evaluations."""

    def __init__(
        self, domain: Domain, build: Build, seed: int, budget: int, fixed_for: int = 0
    ) -> None:
        self._domain, self._build = domain, build
        self._budget, self._fixed_for = budget, fixed_for
        self._rng = np.random.default_rng(seed)
        self._evaluations = self._halvings = 0
        self._best, self._best_loss = domain.start, math.inf
        self._probe: _Probe | None = None
        start, sigma = domain.start, domain.sigma
        if not (domain.sigma_given or fixed_for):
            ratio = sigma / _size(domain.anchor)
            unbounded = ratio > _AS_GOOD_AS_UNBOUNDED
            start = np.where(unbounded, domain.anchor, start)
            sigma = np.where(unbounded, _small_sigma(start), sigma)
            limit = _VAST_WITHOUT_START if isinstance(domain, NamedDomain) else _VAST
            if (vast := (ratio > limit) & ~unbounded).any():
                self._probe = self._steps_of_every_size(start, vast)
        self._begin(start, sigma, seed)

    @property
    def sigma(self) -> float:
        """The strategy's sigma, as a multiple of the one with which it last began."""
        return self._strategy.sigma

    def ask(self) -> np.ndarray:
        if self._probe is not None:
            self._positions = self._probe.positions
        else:
            self._positions = self._frame.positions(self._strategy.ask())
        return self._domain.points(self._positions)

    def tell(self, losses: np.ndarray) -> None:
        """Learn from a loss for each point, which is NaN where the call failed."""
        failed = np.isnan(losses)
        losses = np.where(failed, math.inf, losses)
        self._evaluations += len(losses)
        best = losses.argmin()
        if losses[best] < self._best_loss:
            self._best, self._best_loss = self._positions[best].copy(), losses[best]
        if self._probe is not None:
            steps, self._probe = self._probe.steps[best], None
            if losses[best] < losses.max():
                self._begin_after_probe(steps)
            return
        self._strategy.tell(losses)
        if self._evaluations >= self._fixed_for and self._best_loss < math.inf:
            self._escape_failures(failed)
            self._leave_corner(improved=losses[best] < losses[0])
            self._refine()

    def _begin(self, start: np.ndarray, sigma: np.ndarray, seed: int | None = None) -> None:
        seed = int(self._rng.integers(2**63)) if seed is None else seed
        self._start, self._frame = start, Frame(self._domain, start, sigma)
        self._strategy = self._build(self._frame, seed, max(1, self._budget - self._evaluations))
        self._may_be_vast = bool((sigma > _VAST).any())
        self._calls = self._failures = 0

    def _steps_of_every_size(self, start: np.ndarray, vast: np.ndarray) -> _Probe:
        """The start, then a pair of opposite steps from the anchor for each power of ten."""
        domain = self._domain
        anchor = np.where(vast, domain.anchor, start)
        step, largest = _small_sigma(anchor) * vast, domain.sigma * vast
        positions, steps = [start], [np.abs(start - anchor)]
        while (step < largest).any():
            step = np.minimum(step, largest)
            offset = (
                step * self._rng.choice([-1, 1], len(step)) * self._rng.uniform(1, 2, len(step))
            )
            positions += [anchor + offset, anchor - offset]
            steps += [step, step]
            step = step * _STEP_GROWTH
        return _Probe(np.clip(positions, domain.low, domain.high), np.array(steps))

    def _begin_after_probe(self, best_step: np.ndarray) -> None:
        sigma = self._frame.sigma
        probed = np.ptp(self._positions, axis=0) > 0
        # A step that is not far below sigma shows that the bounds were meant.
        too_wide = probed & (best_step < sigma / _STEP_GROWTH**2)
        small = _small_sigma(self._best)
        smaller = np.where(best_step > _STEP_GROWTH * small, best_step, small)
        self._begin(np.where(too_wide, self._best, self._start), np.where(too_wide, smaller, sigma))

    def _escape_failures(self, failed: np.ndarray) -> None:
        # The first row may be the centre, which says nothing of sigma.
        self._calls += len(failed) - 1
        self._failures += int(np.count_nonzero(failed[1:]))
        if self._strategy.generation == 1 and not failed[0] and self._failures == self._calls:
            self._begin(self._best, self._halved_sigma())
        elif self._calls >= _FAILURE_WINDOW:
            if self._failures == self._calls:
                # The function may be down everywhere. The next call, at the best point, will tell.
                self._begin(self._best, self._frame.sigma)
            elif self._failures > _MOST_FAILURES * self._calls:
                self._begin(self._best, self._halved_sigma())
            self._calls = self._failures = 0

    def _halved_sigma(self) -> np.ndarray:
        self._halvings += 1
        sigma, domain = self._frame.sigma, self._domain
        halved: np.ndarray = np.maximum(sigma / 2, np.minimum(sigma, domain.least_sigma))
        if self._halvings % _MOST_HALVINGS == 0:  # smaller steps have not helped, so go back
            halved = np.minimum(halved * 2.0**_MOST_HALVINGS, domain.sigma)
        return halved

    def _leave_corner(self, improved: bool) -> None:
        """Where the start is on every bound, opposite steps fold onto one point and cancel."""
        strategy = self._strategy
        if improved and strategy.generation == 1 and np.abs(strategy.centre).max() < _NO_STEP:
            self._begin(self._best, self._frame.sigma)

    def _refine(self) -> None:
        """Positions are sums of numbers as large as sigma, which have lost a small one's digits."""
        if not (self._may_be_vast and self._strategy.generation):
            return
        sigma, spread = self._frame.sigma, np.ptp(self._positions, axis=0)
        size = np.maximum(_size(self._best), np.abs(self._positions[0] - self._best))
        coarse = (spread < _CLOSED_IN * sigma) & (sigma > _VAST * size)
        if coarse.any():
            self._begin(self._best, np.where(coarse, np.maximum(spread, size), sigma))


def _size(position: np.ndarray) -> np.ndarray:
    size: np.ndarray = np.maximum(np.abs(position), 1)
    return size


def _small_sigma(position: np.ndarray) -> np.ndarray:
    """The sigma of a search without bounds, but not so small that rounding swallows its steps."""
    sigma: np.ndarray = np.maximum(UNBOUNDED_SIGMA, 1e-6 * np.abs(position))
    return sigma
