"""What a named parameter may be, and the axes along which it is searched."""

import math
import operator
import re
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np

from genegate.errors import InputError

Axis = tuple[float, float]


@dataclass(frozen=True)
class Range:
    """Any number from `low` to `high`. A tuple of the two means the same."""

    low: float
    high: float
    LEAST_SIGMA: ClassVar[float] = 0.0  # on its axis

    def problem(self) -> str | None:
        ends = self.low, self.high
        if not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            return "its ends must be finite numbers"
        return "its bounds are reversed" if self.low > self.high else None

    def axes(self) -> list[Axis]:
        return [(self.low, self.high)]

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The parameter's values [rows] at `positions` [rows, axes]."""
        return positions[:, 0]

    def positions(self, values: np.ndarray) -> np.ndarray:
        """The inverse of `values`."""
        return values[:, None]

    def value_of(self, argument: Any) -> float | None:
        """The inverse of `argument`, or None for what the parameter cannot be."""
        fits = isinstance(argument, Real) and self.low <= float(argument) <= self.high
        return float(argument) if fits else None

    def argument(self, value: float) -> Any:
        """One of `values`, as the function takes it."""
        return value

    def arguments(self, values: np.ndarray) -> np.ndarray:
        """`values`, as a vectorised function takes them."""
        return values.copy()

    def describe(self) -> list[Any]:
        return [type(self).__name__.lower(), float(self.low), float(self.high)]


class Log(Range):
    """A positive number from `low` to `high`, searched evenly over orders of magnitude."""

    def problem(self) -> str | None:
        return super().problem() or (None if self.low > 0 else "its ends must be positive")

    def axes(self) -> list[Axis]:
        return [(math.log(self.low), math.log(self.high))]

    def values(self, positions: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.exp(positions[:, 0]).clip(self.low, self.high)
        return values

    def positions(self, values: np.ndarray) -> np.ndarray:
        positions: np.ndarray = np.log(values[:, None])
        return positions


class Int(Range):
    """A whole number from `low` to `high`, both included."""

    LEAST_SIGMA = 0.2  # so that neighbouring integers are still tried

    def problem(self) -> str | None:
        if problem := super().problem():
            return problem
        whole = all(end == int(end) and abs(end) < 2**52 for end in (self.low, self.high))
        return None if whole else "its ends must be whole numbers below 2**52"

    def axes(self) -> list[Axis]:
        return [(self.low - 0.5, self.high + 0.5)]  # so that the ends are as likely as the rest

    def values(self, positions: np.ndarray) -> np.ndarray:
        values: np.ndarray = np.rint(positions[:, 0]).clip(self.low, self.high)
        return values

    def value_of(self, argument: Any) -> float | None:
        value = super().value_of(argument)
        return value if value is not None and value.is_integer() else None

    def argument(self, value: float) -> int:
        return int(value)

    def arguments(self, values: np.ndarray) -> np.ndarray:
        return values.astype(int)


@dataclass(frozen=True)
class Choice:
    """One of `options`, which have no order and may be any objects."""

    options: Sequence[Any]
    LEAST_SIGMA: ClassVar[float] = 0.25  # so that the other options are still tried

    def __post_init__(self) -> None:
        options: Any = self.options
        # A set's order, and so a seed's result, would change from one process to the next.
        if isinstance(options, str | bytes) or not isinstance(options, Sequence | np.ndarray):
            raise InputError(f"Choice takes a list, as in Choice(['steel', 'oak']): {options!r}")
        if not len(options):
            raise InputError("Choice needs at least one option")
        object.__setattr__(self, "options", tuple(options))

    def axes(self) -> list[Axis]:
        """An axis for each option. On a shared one, only neighbours in the list would be tried."""
        return [(0, 1)] * len(self.options)

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The index of the option that is furthest along its axis."""
        indices: np.ndarray = positions.argmax(axis=1)
        return indices

    def positions(self, values: np.ndarray) -> np.ndarray:
        """Clear of the axes' ends, so that a step from there can still reach another option."""
        return np.where(values[:, None] == np.arange(len(self.options)), 0.75, 0.25)

    def value_of(self, argument: Any) -> float | None:
        for same in (operator.is_, np.array_equal):  # an option may be an array
            for index, option in enumerate(self.options):
                if same(option, argument):
                    return index
        return None

    def argument(self, value: float) -> Any:
        return self.options[int(value)]

    def arguments(self, values: np.ndarray) -> np.ndarray:
        options = np.fromiter(self.options, object)
        for kind in (str, Real):
            if all(isinstance(option, kind) for option in self.options):
                options = np.array(self.options)
        chosen: np.ndarray = options[values.astype(int)]
        return chosen

    def describe(self) -> list[Any]:
        return ["choice", *(str(storable(option)) for option in self.options)]


Parameter = Range | Choice


def storable(option: Any) -> str | float | None:
    """An option as JSON can hold it: itself, or a name that is the same in every process."""
    if isinstance(option, np.generic):
        option = option.item()
    if option is None or (isinstance(option, int | float) and abs(option) < math.inf):
        return option
    if not isinstance(option, str):
        option = getattr(option, "__name__", None) or re.sub(r" at 0x\w+", "", repr(option))
    return str(option).encode(errors="backslashreplace").decode()


def checked_parameter(name: Any, given: Any) -> Parameter:
    if not (isinstance(name, str) and name.isidentifier()):
        raise InputError(f"the parameter name {name!r} is not a Python identifier")
    if isinstance(given, Choice):
        return given
    if isinstance(given, list) and len(given) == 2:
        raise InputError(
            f"{name} is a list, which could mean two things: write {tuple(given)!r} for the "
            f"range between them, or genegate.Choice({given!r}) for one or the other"
        )
    if isinstance(given, tuple) and len(given) == 2:
        given = Range(*given)
    if not isinstance(given, Range):
        raise InputError(
            f"{name} needs (low, high), Log(low, high), Int(low, high) or Choice([...]): {given!r}"
        )
    if problem := given.problem():
        raise InputError(f"{name} cannot range from {given.low!r} to {given.high!r}: {problem}")
    return given
