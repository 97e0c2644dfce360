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
from collections import deque
from collections.abc import Callable

import numpy as np

from genegate.evolution.archive import Archive, Method
from genegate.evolution.domains import Domain, Frame
from genegate.evolution.scales import VAST, FirstScale, size_of
from genegate.evolution.strategy import Strategy

_CLOSED_IN = 1e-8  # of sigma; CMA-ES would stop at 1e-11
_FAILURE_WINDOW, _MOST_FAILURES = 32, 0.75  # a minimum at the edge of what works makes half fail
_MOST_HALVINGS = 40
_NO_STEP = 1e-9  # in sigmas
_CENTRES_AVERAGED = 10

# Makes a strategy for a frame, from a seed and the evaluations that are left.
Build = Callable[[Frame, int, int], Strategy]


class RescalingStrategy:
    """`ask` gives positions in the domain. No rule applies in the first `fixed_for` evaluations."""

    def __init__(
        self, domain: Domain, build: Build, seed: int, budget: int, fixed_for: int = 0
    ) -> None:
        self._domain, self._build = domain, build
        self._budget, self._fixed_for = budget, fixed_for
        self._rng = np.random.default_rng(seed)
        self._evaluations = self._halvings = 0
        self._best, self._best_loss = domain.start, math.inf
        self._first = FirstScale(domain, self._rng, fixed=fixed_for > 0)
        self._begin(self._first.start, self._first.sigma, seed)

    @property
    def sigma(self) -> float:
        """The strategy's sigma, as a multiple of the one with which it last began."""
        return self._strategy.sigma

    @property
    def centre(self) -> np.ndarray:
        """The strategy's centre, as a position."""
        centre: np.ndarray = self._frame.positions(np.array([self._strategy.centre], float))[0]
        return centre

    def ask(self) -> np.ndarray:
        if self._first.probe is not None:
            self._positions = self._first.probe
        else:
            self._positions = self._frame.positions(self._strategy.ask())
        return self._positions

    def tell(self, losses: np.ndarray) -> None:
        """Learn from a loss for each position, which is infinite where the call failed."""
        failed = np.isinf(losses)
        self._evaluations += len(losses)
        best = losses.argmin()
        if losses[best] < self._best_loss:
            self._best, self._best_loss = self._positions[best].copy(), losses[best]
        if self._first.probe is not None:
            if self._first.settle(losses):
                self._begin(self._first.start, self._first.sigma)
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
        self._may_be_vast = bool((sigma > VAST).any())
        self._calls = self._failures = 0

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
        size = np.maximum(size_of(self._best), np.abs(self._positions[0] - self._best))
        coarse = (spread < _CLOSED_IN * sigma) & (sigma > VAST * size)
        if coarse.any():
            self._begin(self._best, np.where(coarse, np.maximum(spread, size), sigma))


def follow(
    archive: Archive, strategy: RescalingStrategy, until: Callable[[], bool] = lambda: False
) -> Method[None]:
    """A strategy as a method. Under noise its centre wanders, so its recent mean is a finalist."""
    earlier = archive.finalists[:1]
    centres: deque[np.ndarray] = deque(maxlen=_CENTRES_AVERAGED)
    while not until():
        archive.sigma = strategy.sigma
        strategy.tell(archive.losses((yield strategy.ask())))
        if archive.noisy:
            centres.append(strategy.centre)
            mean = np.mean(centres, axis=0).clip(archive.domain.low, archive.domain.high)
            archive.finalists = [centres[-1], mean, *earlier, archive.best.position]
