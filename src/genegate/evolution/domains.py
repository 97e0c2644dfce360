"""Where a function may be evaluated.

A strategy searches all of space, from the origin, with a sigma of 1. A domain stretches its
candidates into the function's units, and folds them inside the bounds.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from genegate.errors import InputError
from genegate.evolution.ranges import Int, checked_range

MAX_DIMENSIONS = 10_000_000
_UNBOUNDED_SIGMA = 0.5
_SHARE_OF_RANGE = 0.25
_WIDEST_SHARE_OF_RANGE = 1 / 3  # any wider, and folded samples are uniform
_LEAST_INTEGER_SIGMA = 0.2  # so that neighbouring integers are still tried


class Domain:
    """Vectors between `low` and `high`, either of which may be infinite."""

    def __init__(
        self, start: np.ndarray, sigma: np.ndarray, low: np.ndarray, high: np.ndarray
    ) -> None:
        self.start, self.low, self.high = start, low, high
        self.sigma = np.minimum(sigma, (high - low) * _WIDEST_SHARE_OF_RANGE)
        self.least_sigma: np.ndarray | None = None  # both in the strategy's units
        self.most_sigma: np.ndarray | None = None
        self._bounded = np.flatnonzero((np.isfinite(low) | np.isfinite(high)) & (low < high))
        self._origin = start.copy()
        if len(at := self._bounded):
            self._fold = _Fold(low[at], high[at], self.sigma[at])
            self._origin[at] = self._fold.inverse(start[at])
            self.most_sigma = np.full(len(start), np.inf)
            self.most_sigma[at] = (high - low)[at] * _WIDEST_SHARE_OF_RANGE / self.sigma[at]

    @property
    def names(self) -> list[str]:
        return [f"x{index}" for index in range(len(self.start))]

    def points(self, candidates: np.ndarray) -> np.ndarray:
        """Turn `candidates` [rows, dimensions], in place, into points to evaluate."""
        candidates *= self.sigma
        candidates += self._origin
        if len(self._bounded) == len(self.start):
            return self._fold(candidates)
        if len(self._bounded):
            candidates[:, self._bounded] = self._fold(candidates[:, self._bounded])
        return candidates

    def argument(self, points: np.ndarray) -> Any:
        """A point, or a row of points, as the function takes it."""
        return points.copy()

    def describe(self) -> dict[str, Any]:
        """What must stay the same for a search to be resumed."""
        arrays = {"x0": self.start, "sigma": self.sigma, "low": self.low, "high": self.high}
        return {
            name: array[0].item() if name != "x0" and (array == array[0]).all() else array.tolist()
            for name, array in arrays.items()
        }


class _Fold:
    """Reflects at the bounds, and rounds each corner into a parabola.

    A minimum on a bound is then smooth, and is found as quickly as any other.
    """

    def __init__(self, low: np.ndarray, high: np.ndarray, sigma: np.ndarray) -> None:
        self._low, self._high = low, high
        self._margin = np.minimum(sigma, (high - low) / 20)
        self._floor, self._ceiling = low - self._margin, high + self._margin
        self._inner_low, self._inner_high = low + self._margin, high - self._margin

    def __call__(self, y: np.ndarray) -> np.ndarray:
        near = (y < self._inner_low) | (y > self._inner_high)
        if near.any():
            y[near] = self._fold(y[near], np.nonzero(near)[1])
        return y

    def _fold(self, y: np.ndarray, at: np.ndarray) -> np.ndarray:
        low, high, margin = self._low[at], self._high[at], self._margin[at]
        below = y < self._inner_low[at]
        width = self._ceiling[at] - self._floor[at]
        # How far it lies from the mirror that it is near, once all reflections are taken.
        depth = np.abs(y - np.where(below, self._floor[at], self._ceiling[at])) % (2 * width)
        depth = np.minimum(depth, 2 * width - depth)
        crossed = depth > width / 2
        depth, below = np.where(crossed, width - depth, depth), below ^ crossed
        inset = np.where(depth < 2 * margin, depth * (depth / (4 * margin)), depth - margin)
        folded: np.ndarray = np.where(below, low + inset, high - inset).clip(low, high)
        return folded

    def inverse(self, x: np.ndarray) -> np.ndarray:
        margin, y = self._margin, x.copy()
        for mirror, sign, inset in (
            (self._floor, 1, x - self._low),
            (self._ceiling, -1, self._high - x),
        ):
            near = inset < margin
            y[near] = mirror[near] + sign * 2 * margin[near] * np.sqrt(inset[near] / margin[near])
        return y


class NamedDomain(Domain):
    """Named parameters. The search starts in the middle, and sigma is a share of each range."""

    def __init__(self, ranges: Mapping[str, Any], sigma: Any) -> None:
        if not ranges:
            raise InputError("the parameters are empty: name at least one")
        self._ranges = {name: checked_range(name, given) for name, given in ranges.items()}
        low, high = np.array([each.axis() for each in self._ranges.values()], float).T
        share = _sigma(_SHARE_OF_RANGE if sigma is None else sigma, len(low))
        super().__init__(low / 2 + high / 2, share * (high - low), low, high)
        whole = np.array([isinstance(each, Int) for each in self._ranges.values()])
        if whole.any():
            self.least_sigma = np.zeros(len(low))
            self.least_sigma[whole] = _LEAST_INTEGER_SIGMA / self.sigma[whole]
        self._types = [int if is_whole else float for is_whole in whole]

    @property
    def names(self) -> list[str]:
        return list(self._ranges)

    def points(self, candidates: np.ndarray) -> np.ndarray:
        positions = super().points(candidates)
        for column, each in zip(positions.T, self._ranges.values(), strict=True):
            column[:] = each.values(column)
        return positions

    def argument(self, points: np.ndarray) -> dict[str, Any]:
        if points.ndim == 1:
            named = zip(self._ranges, self._types, points.tolist(), strict=True)
            return {name: kind(value) for name, kind, value in named}
        columns = zip(self._ranges, self._types, points.T, strict=True)
        return {name: column.astype(kind) for name, kind, column in columns}

    def describe(self) -> dict[str, Any]:
        ranges = {
            name: [type(each).__name__.lower(), float(each.low), float(each.high)]
            for name, each in self._ranges.items()
        }
        return {"sigma": self.sigma.tolist(), "parameters": ranges}


def domain_of(x0: Any, sigma: Any, bounds: Any) -> Domain:
    if isinstance(x0, Mapping):
        if bounds is not None:
            raise InputError("bounds are for a vector; named parameters carry their own")
        return NamedDomain(x0, sigma)
    start = checked_start(x0)
    if bounds is None:
        bounds = None, None
    if not (hasattr(bounds, "__len__") and len(bounds) == 2):
        raise InputError("bounds must be one pair, (low, high), of numbers or of vectors")
    low = _vector("the lower bound", -np.inf if bounds[0] is None else bounds[0], len(start))
    high = _vector("the upper bound", np.inf if bounds[1] is None else bounds[1], len(start))
    for at in np.flatnonzero(low > high)[:1]:
        raise InputError(f"bounds are reversed at index {at}: {low[at]} is above {high[at]}")
    for at in np.flatnonzero((start < low) | (start > high))[:1]:
        raise InputError(
            f"x0[{at}] is {start[at]}, outside its bounds of {low[at]} to {high[at]}; "
            "bounds are (all lows, all highs)"
        )
    if sigma is None:
        width = high - low
        spread = np.where(np.isfinite(width), width * _SHARE_OF_RANGE, _UNBOUNDED_SIGMA)
        return Domain(start, spread, low, high)
    return Domain(start, _sigma(sigma, len(start)), low, high)


def checked_start(x0: Any) -> np.ndarray:
    start = np.atleast_1d(_numbers("x0", x0))
    if start.size == 0:
        raise InputError("x0 is empty: it needs at least one number")
    if start.ndim != 1 or len(start) > MAX_DIMENSIONS:
        raise InputError(f"x0 must be a vector of at most {MAX_DIMENSIONS:,}, not {start.shape}")
    for at in np.flatnonzero(~np.isfinite(start))[:1]:
        raise InputError(f"x0 must be finite, and x0[{at}] is {start[at]}")
    return start


def _numbers(name: str, given: Any) -> np.ndarray:
    try:
        return np.array(given, dtype=np.float64)
    except (TypeError, ValueError) as cause:
        raise InputError(f"{name} must be numbers ({cause})") from None


def _vector(name: str, given: Any, size: int) -> np.ndarray:
    values = _numbers(name, given)
    if values.shape not in ((), (1,), (size,)) or np.isnan(values).any():
        raise InputError(f"{name} must be one number or {size} of them, none NaN")
    return np.broadcast_to(values, size)


def _sigma(given: Any, size: int) -> np.ndarray:
    sigma = _vector("sigma", given, size)
    if not ((sigma > 0) & np.isfinite(sigma)).all():
        raise InputError("sigma must be positive and finite")
    return sigma
