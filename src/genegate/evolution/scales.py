"""The start and sigma of a search whose bounds may be far wider than its minimum needs."""

import numpy as np

from genegate.evolution.domains import UNBOUNDED_SIGMA, Domain, NamedDomain

# Ratios of sigma to a position's size, which counts as at least 1.
VAST = 2500
_VAST_WITHOUT_START = 250_000  # the user has not said that the minimum is near any point
_AS_GOOD_AS_UNBOUNDED = 1e30
_STEP_GROWTH = 10


class FirstScale:
    """If there is a `probe`, its positions must be evaluated, and their losses told to `settle`."""

    def __init__(self, domain: Domain, rng: np.random.Generator, fixed: bool = False) -> None:
        self.start, self.sigma = domain.start, domain.sigma
        self.probe: np.ndarray | None = None
        if domain.sigma_given or fixed:
            return
        ratio = self.sigma / size_of(domain.anchor)
        unbounded = ratio > _AS_GOOD_AS_UNBOUNDED
        self.start = np.where(unbounded, domain.anchor, self.start)
        self.sigma = np.where(unbounded, small_sigma(self.start), self.sigma)
        limit = _VAST_WITHOUT_START if isinstance(domain, NamedDomain) else VAST
        if (vast := (ratio > limit) & ~unbounded).any():
            self.probe, self._steps = _steps_of_every_size(domain, self.start, vast, rng)

    def settle(self, losses: np.ndarray) -> bool:
        """Take the size of step that did best. Returns whether the losses told any apart."""
        assert self.probe is not None
        probe, self.probe, at = self.probe, None, losses.argmin()
        if losses[at] == losses.max():
            return False
        best, step = probe[at], self._steps[at]
        # A step that is not far below sigma shows that the bounds were meant.
        too_wide = (np.ptp(probe, axis=0) > 0) & (step < self.sigma / _STEP_GROWTH**2)
        small = small_sigma(best)
        smaller = np.where(step > _STEP_GROWTH * small, step, small)
        self.start = np.where(too_wide, best, self.start)
        self.sigma = np.where(too_wide, smaller, self.sigma)
        return True


def _steps_of_every_size(
    domain: Domain, start: np.ndarray, vast: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """The start, then a pair of opposite steps from the anchor for each power of ten.

    Returns their positions, and the size of each one's step on each axis.
    """
    anchor = np.where(vast, domain.anchor, start)
    step, largest = small_sigma(anchor) * vast, domain.sigma * vast
    positions, steps = [start], [np.abs(start - anchor)]
    while (step < largest).any():
        step = np.minimum(step, largest)
        offset = step * rng.choice([-1, 1], len(step)) * rng.uniform(1, 2, len(step))
        positions += [anchor + offset, anchor - offset]
        steps += [step, step]
        step = step * _STEP_GROWTH
    return np.clip(positions, domain.low, domain.high), np.array(steps)


def size_of(position: np.ndarray) -> np.ndarray:
    size: np.ndarray = np.maximum(np.abs(position), 1)
    return size


def small_sigma(position: np.ndarray) -> np.ndarray:
    """The sigma of a search without bounds, but not so small that rounding swallows its steps."""
    sigma: np.ndarray = np.maximum(UNBOUNDED_SIGMA, 1e-6 * np.abs(position))
    return sigma
