"""Where a function may be evaluated.

A strategy searches all of space, from the origin, with a sigma of 1. A frame stretches its
candidates into positions, and folds those inside the bounds. A domain turns positions into points,
which hold a number for each of the function's variables, and points into the function's argument.
"""

import copy
from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from genegate.errors import InputError, unknown_name
from genegate.evolution.ranges import Choice, Int, checked_parameter
from genegate.evolution.vectors import checked_bounds, checked_sigma, checked_start

UNBOUNDED_SIGMA = 0.5
_SHARE_OF_RANGE = 0.25
_WIDEST_SHARE_OF_RANGE = 1 / 3  # any wider, and folded samples are uniform


class Domain:
    """Vectors between `low` and `high`, either of which may be infinite."""

    def __init__(
        self,
        start: np.ndarray,
        sigma: np.ndarray,
        low: np.ndarray,
        high: np.ndarray,
        sigma_given: bool,
    ) -> None:
        self.start, self.low, self.high = start, low, high
        self.sigma = np.minimum(sigma, _width(low, high) * _WIDEST_SHARE_OF_RANGE)
        self.sigma_given = sigma_given
        self.least_sigma = np.zeros(len(start))
        self.anchor = start  # near which the minimum probably is, if the bounds say nothing
        self.point_sigma = self.sigma  # the scale of a point's numbers
        self.whole = np.zeros(len(start), bool)  # the axes of whole numbers
        self.choices: list[slice] = []  # the axes of each `Choice`
        self.continuous = low < high  # the axes along which a small step is a small change

    def centred_on(self, start: np.ndarray, sigma: np.ndarray) -> Self:
        """The same, for a search that begins elsewhere."""
        moved = copy.copy(self)
        moved.start, moved.sigma, moved.sigma_given = start, sigma, True
        return moved

    def box(self, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where a global method looks: with the default sigma, all that is within the bounds."""
        reach = self.sigma / _SHARE_OF_RANGE
        return np.maximum(self.low, centre - reach), np.minimum(self.high, centre + reach)

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        """With one position for each whole number and each option."""
        return positions

    def positions(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        return points

    def points(self, positions: np.ndarray) -> np.ndarray:
        """The points [rows, variables] at `positions` [rows, axes]."""
        return positions

    @staticmethod
    def argument(points: np.ndarray) -> Any:
        """A point, or rows of points, as the function takes it."""
        return points.copy()

    def describe(self) -> dict[str, Any]:
        """What must stay the same for a search to be resumed."""
        arrays = {"x0": self.start, "sigma": self.sigma, "low": self.low, "high": self.high}
        return {
            name: array[0].item() if name != "x0" and (array == array[0]).all() else array.tolist()
            for name, array in arrays.items()
        }


class NamedDomain(Domain):
    """Named parameters. Each starts in its middle unless told, and sigma is a share of it."""

    def __init__(self, given: Mapping[str, Any], sigma: Any, start: Any) -> None:
        if not given:
            raise InputError("the parameters are empty: name at least one")
        self.parameters = {name: checked_parameter(name, each) for name, each in given.items()}
        parameters = self.parameters.values()
        counts = [len(each.axes()) for each in parameters]
        self._axes = [slice(*ends) for ends in pairwise(accumulate(counts, initial=0))]
        low, high = np.array([axis for each in parameters for axis in each.axes()], float).T
        share = checked_sigma(_SHARE_OF_RANGE if sigma is None else sigma, len(counts))
        # In halves, as the width itself may be past the largest float.
        spread = np.minimum(share, _WIDEST_SHARE_OF_RANGE).repeat(counts) * (high / 2 - low / 2) * 2
        super().__init__(low / 2 + high / 2, spread, low, high, sigma is not None)
        self.least_sigma = np.repeat([each.LEAST_SIGMA for each in parameters], counts)
        self.anchor = np.clip(0, low, high)
        self.point_sigma = self.sigma[[axes.start for axes in self._axes]]
        self.whole = np.repeat([isinstance(each, Int) for each in parameters], counts)
        axes = dict(zip(self.parameters, self._axes, strict=True))
        self.choices = [axes[n] for n, each in self.parameters.items() if isinstance(each, Choice)]
        self._discrete = self.least_sigma > 0
        self.continuous &= ~self._discrete
        self._start_values = self._checked_start({} if start is None else start)
        for name, value in self._start_values.items():
            position = self.parameters[name].positions(np.array([value]))[0]
            self.start[axes[name]] = position.clip(low[axes[name]], high[axes[name]])
            self.anchor[axes[name]] = self.start[axes[name]]

    def _checked_start(self, start: Any) -> dict[str, float]:
        if not isinstance(start, Mapping):
            raise InputError(f"start must be a dict of some parameters' values, not {start!r}")
        values = {}
        for name, argument in start.items():
            if name not in self.parameters:
                raise unknown_name("parameter in start", str(name), self.parameters)
            if (value := self.parameters[name].value_of(argument)) is None:
                raise InputError(
                    f"{name} cannot start at {argument!r}: it is {self.parameters[name]}"
                )
            values[name] = value
        return values

    def snapped(self, positions: np.ndarray) -> np.ndarray:
        if not self._discrete.any():
            return positions
        return np.where(self._discrete, self.positions(self.points(positions)), positions)

    def positions(self, points: np.ndarray) -> np.ndarray:
        columns = zip(self.parameters.values(), points.T, strict=True)
        return np.hstack([each.positions(column) for each, column in columns])

    def points(self, positions: np.ndarray) -> np.ndarray:
        points = np.empty((len(positions), len(self.parameters)))
        for column, each, axes in zip(points.T, self.parameters.values(), self._axes, strict=True):
            column[:] = each.values(positions[:, axes])
        return points

    def argument(self, points: np.ndarray) -> dict[str, Any]:  # type: ignore[override]
        named = self.parameters.items()
        if points.ndim == 1:
            values = zip(named, points.tolist(), strict=True)
            return {name: each.argument(value) for (name, each), value in values}
        columns = zip(named, points.T, strict=True)
        return {name: each.arguments(column) for (name, each), column in columns}

    def describe(self) -> dict[str, Any]:
        parameters = {name: each.describe() for name, each in self.parameters.items()}
        start = self._start_values or None
        return {"sigma": self.sigma.tolist(), "parameters": parameters, "start": start}


def domain_of(x0: Any, sigma: Any, bounds: Any, start: Any = None) -> Domain:
    if isinstance(x0, Mapping):
        if bounds is not None:
            raise InputError("bounds are for a vector; named parameters carry their own")
        return NamedDomain(x0, sigma, start)
    if start is not None:
        raise InputError("start is for named parameters; a vector starts at x0")
    start = checked_start(x0)
    low, high = checked_bounds(bounds, start)
    if sigma is not None:
        return Domain(start, checked_sigma(sigma, len(start)), low, high, sigma_given=True)
    width = _width(low, high)
    spread = np.where(np.isfinite(width), width * _SHARE_OF_RANGE, UNBOUNDED_SIGMA)
    return Domain(start, spread, low, high, sigma_given=False)


@np.errstate(over="ignore")
def _width(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    width: np.ndarray = high - low
    return width


class Frame:
    """Puts a strategy's origin at `start`, and stretches its unit to `sigma`."""

    @np.errstate(over="ignore")
    def __init__(self, domain: Domain, start: np.ndarray, sigma: np.ndarray) -> None:
        low, high = domain.low, domain.high
        self.sigma = sigma
        self.least_sigma: np.ndarray | None = None  # both in the strategy's units
        self.most_sigma: np.ndarray | None = None
        self._bounded = np.flatnonzero((np.isfinite(low) | np.isfinite(high)) & (low < high))
        self._origin = start.copy()
        if len(at := self._bounded):
            self._fold = _Fold(low[at], high[at], sigma[at])
            self._origin[at] = self._fold.inverse(start[at])
            self.most_sigma = np.full(len(start), np.inf)
            self.most_sigma[at] = (high - low)[at] * _WIDEST_SHARE_OF_RANGE / sigma[at]
        if len(at := np.flatnonzero(domain.least_sigma)):
            self.least_sigma = np.zeros(len(start))
            self.least_sigma[at] = domain.least_sigma[at] / sigma[at]

    def positions(self, candidates: np.ndarray) -> np.ndarray:
        """Turn `candidates` [rows, axes], in place, into positions inside the bounds."""
        candidates *= self.sigma
        candidates += self._origin
        if len(self._bounded) == len(self._origin):
            return self._fold(candidates)
        if len(self._bounded):
            candidates[:, self._bounded] = self._fold(candidates[:, self._bounded])
        return candidates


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

    @np.errstate(over="ignore")  # a width past the largest float works as an infinite one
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
