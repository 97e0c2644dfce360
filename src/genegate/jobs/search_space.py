"""The settings that `tune` searches: from the ranges given, to a point's keywords of `train`."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, get_args

import numpy as np

from genegate.errors import InputError, unknown_name
from genegate.evolution.domains import NamedDomain
from genegate.evolution.ranges import Choice, Int, Parameter, Range, checked_parameter
from genegate.learning.algorithm import Algorithm

# These say how a run is made or judged, and not how it learns.
_NOT_SEARCHED = {"steps", "seed", "workers", "device", "eval_episodes", "name", "task"}
_NOT_SEARCHED |= {"target", "time_limit", "patience"}
_DIGITS = 4
_SIGMA = 0.25  # the default; given, it keeps a wide range from being probed for its scale


class SearchSpace:
    """`check` takes some settings, and gives all of a run's, as `train` would read them."""

    def __init__(
        self,
        algorithm: Algorithm,
        given: Mapping[str, Any] | None,
        fixed: Mapping[str, Any],
        check: Callable[[dict[str, Any]], Any],
    ) -> None:
        self._check = check
        if given is None:
            given = {n: each for n, each in algorithm.search_space.items() if n not in fixed}
        if not (isinstance(given, Mapping) and given):
            raise InputError("there is nothing to search: params must give some setting a range")
        valid = [name for name in algorithm.fields if name not in _NOT_SEARCHED]
        for name in given:
            if name in fixed:
                raise InputError(f"{name} has both a value and a range; give one or the other")
            if name not in valid:
                raise unknown_name("setting to search", str(name), valid)
        self._whole = {name for name in given if _is_whole(algorithm.fields[name].annotation)}
        self.parameters = {name: self._parameter(name, each) for name, each in given.items()}
        defaults = check({})
        self.defaults = {name: getattr(defaults, name) for name in given}
        starts = {name: self._nearest(name, value) for name, value in self.defaults.items()}
        start = {name: value[0] for name, value in starts.items() if value}
        self.domain = NamedDomain(self.parameters, _SIGMA, start)

    def settings(self, point: list[float]) -> dict[str, Any]:
        """Rounded, as nobody wants to read, or type, 17 digits of a learning rate."""
        values = self.domain.argument(np.array(point))
        rounded = {name: self._rounded(name, value) for name, value in values.items()}
        with suppress(InputError):  # these do not go together, which fails that trial alone
            checked = self._check(rounded)
            return {name: getattr(checked, name) for name in rounded}
        return rounded

    def _parameter(self, name: str, given: Any) -> Parameter:
        """Refuses now a range that the setting cannot take, and not at some later trial."""
        parameter = checked_parameter(name, given)
        ends = (
            parameter.options if isinstance(parameter, Choice) else (parameter.low, parameter.high)
        )
        for end in ends:
            self._check({name: end})
        if name in self._whole and type(parameter) is Range:
            return Int(parameter.low, parameter.high)
        return parameter

    def _nearest(self, name: str, default: Any) -> list[Any]:
        """What is nearest to the default, in a list that is empty if nothing is."""
        parameter = self.parameters[name]
        if isinstance(parameter, Choice):
            read = ((each, getattr(self._check({name: each}), name)) for each in parameter.options)
            return [option for option, value in read if value == default][:1]
        if not isinstance(default, int | float):
            return []
        nearest = min(max(default, parameter.low), parameter.high)
        return [round(nearest) if isinstance(parameter, Int) else nearest]

    def _rounded(self, name: str, value: Any) -> Any:
        parameter = self.parameters[name]
        if isinstance(parameter, Choice | Int):
            return value
        if name in self._whole:
            return round(value)
        short = float(f"{value:.{_DIGITS}g}")
        is_near = abs(short - value) <= (parameter.high - parameter.low) / 100
        return short if is_near and parameter.low <= short <= parameter.high else value


def _is_whole(annotation: Any) -> bool:
    """Whether it is `int`, perhaps annotated or optional."""
    return annotation is int or any(map(_is_whole, get_args(annotation)))
