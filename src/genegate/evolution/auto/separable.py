"""For a function that is a sum of one term for each variable: a global search along each.

This is Brent-STEP (Baudiš and Pošík, 2015), with a call for every variable in each batch.
"""

import bisect

import numpy as np

from genegate.evolution.archive import Archive, Method, Sample
from genegate.evolution.auto.line_search import vertex

_SPLITS = 2
_ADDS_UP = 1e-7  # of the changes in value
_PATIENCE = 80  # batches without a gain
_LEAST_GAIN = 1e-10  # of a line's range of values
_CLEAR_GAIN = 0.01  # of their median height; any less, and a plateau is halved for ever


def is_separable(archive: Archive, rng: np.random.Generator) -> Method[bool]:
    """Whether the changes that two halves of a long step make add up to that of the whole."""
    base, domain = archive.best, archive.domain
    axes = np.flatnonzero(domain.continuous)
    if len(axes) == 1:
        return True
    far = np.where(domain.continuous, rng.uniform(*domain.box(base.position)), base.position)
    halves = np.zeros((_SPLITS, len(far)), bool)
    for half in halves:
        half[rng.permutation(axes)[::2]] = True
    moved = np.vstack([np.ones(len(far), bool), halves, ~halves])
    changes = (yield np.where(moved, far, base.position)).values - base.value
    mismatch = changes[1:].reshape(2, -1).sum(axis=0) - changes[0]
    return bool(np.abs(mismatch).max() < _ADDS_UP * np.abs(changes).max() < np.inf)


def search_each_axis(archive: Archive, calls: int) -> Method[None]:
    base, domain = archive.best, archive.domain
    low, high = domain.box(base.position)
    axes = np.flatnonzero(domain.continuous & (low < high))  # far out, rounding closes the box
    lines = [_Line(base, axis, low[axis], high[axis]) for axis in axes.tolist()]
    end, batches, gained_at = archive.evaluations + calls, 0, 0
    combined = base.position
    while lines and archive.evaluations < end and batches - gained_at < _PATIENCE:
        batches += 1
        positions = np.tile(base.position, (len(axes), 1))
        positions[np.arange(len(axes)), axes] = [line.next(batches) for line in lines]
        bests = base.position.copy()
        bests[axes] = [line.best for line in lines]
        if not np.array_equal(bests, combined):
            combined, gained_at = bests, batches
            positions = np.vstack([positions, combined])
        values = (yield positions).values
        if np.isinf(values).any():
            return
        for line, x, value in zip(lines, positions[:, axes].diagonal(), values, strict=False):
            line.add(x, value)


class _Line:
    """The values along one axis, with the other variables held."""

    def __init__(self, base: Sample, axis: int, low: float, high: float) -> None:
        self.best = float(base.position[axis])
        self._x, self._y, self._lowest = [self.best], [base.value], base.value
        self._untried_ends = [end for end in (low, high) if end != self.best]

    def add(self, x: float, y: float) -> None:
        if x not in self._x:
            at = bisect.bisect(self._x, x)
            self._x.insert(at, x)
            self._y.insert(at, y)
        if y < self._lowest:
            self.best, self._lowest = x, y

    def next(self, batch: int) -> float:
        if self._untried_ends:
            return self._untried_ends.pop()
        x, y = np.array(self._x), np.array(self._y) - self._lowest
        y = y / (y.max() or 1) + _LEAST_GAIN
        # Refine the dip whose parabola goes lowest, if that would beat the best, and now and then.
        dips = np.flatnonzero((y[1:-1] < y[:-2]) & (y[1:-1] < y[2:])) + 1
        bottoms = []
        for dip in dips.tolist():
            at, curvature = vertex(x[dip - 1 : dip + 2].tolist(), y[dip - 1 : dip + 2].tolist())
            if (gain := curvature * (at - x[dip]) ** 2) > _LEAST_GAIN:
                bottoms.append((y[dip] - gain, at))
        if bottoms and batch % 4 and (min(bottoms)[0] < 0 or batch % 4 == 2):
            return float(min(bottoms)[1])
        # Otherwise halve the interval in which the gentlest curve would clearly beat it.
        depths = np.sqrt(y + _CLEAR_GAIN * np.median(y[y > _LEAST_GAIN] if np.ptp(y) else y))
        easiest = np.argmin((depths[:-1] + depths[1:]) / np.diff(x))
        return float(x[easiest] / 2 + x[easiest + 1] / 2)
