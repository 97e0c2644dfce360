"""The ranges of named parameters, each with the axis along which it is searched."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from genegate.errors import InputError


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`. A plain pair means the same."""

    low: float
    high: float

    def problem(self) -> str | None:
        ends = self.low, self.high
        if not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            return "its ends must be finite numbers"
        return "its bounds are reversed" if self.low > self.high else None

    def axis(self) -> tuple[float, float]:
        return self.low, self.high

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The parameter's values at `positions` on its axis."""
        return positions


class Log(Range):
    """A positive number from `low` to `high`, searched evenly over orders of magnitude."""

    def problem(self) -> str | None:
        return super().problem() or (None if self.low > 0 else "its ends must be positive")

    def axis(self) -> tuple[float, float]:
        return math.log(self.low), math.log(self.high)

    def values(self, positions: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.exp(positions).clip(self.low, self.high)
        return values


class Int(Range):
    """A whole number from `low` to `high`, both included."""

    def problem(self) -> str | None:
        if problem := super().problem():
            return problem
        whole = all(end == int(end) and abs(end) < 2**52 for end in (self.low, self.high))
        return None if whole else "its ends must be whole numbers below 2**52"

    def axis(self) -> tuple[float, float]:
        return self.low - 0.5, self.high + 0.5  # so that the ends are as likely as the rest

    def values(self, positions: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.rint(positions).clip(self.low, self.high)
        return values


def checked_range(name: Any, given: Any) -> Range:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"the parameter name {name!r} is not a Python identifier")
    if isinstance(given, tuple | list) and len(given) == 2:
        given = Range(*given)
    if not isinstance(given, Range):
        raise InputError(f"{name} needs (low, high), Log(low, high) or Int(low, high): {given!r}")
    if problem := given.problem():
        raise InputError(f"{name} cannot range from {given.low!r} to {given.high!r}: {problem}")
    return given
