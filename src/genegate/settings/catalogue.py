"""Algorithms by name, and how their defaults and a preset combine with a user's settings."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar

from pydantic.fields import FieldInfo

from genegate.errors import InputError, unknown_name
from genegate.settings.base import Settings
from genegate.settings.presets import PRESETS

CUSTOM = "custom"  # what a run folder calls a strategy that is the user's own class


class Entry:
    """An algorithm's settings are those of all its `parts`."""

    takes_presets = False

    def __init__(self, parts: tuple[type[Settings], ...], defaults: Mapping[str, Any]) -> None:
        self.parts = parts
        self.defaults = defaults  # where they differ from the declared ones

    @cached_property
    def fields(self) -> dict[str, FieldInfo]:
        return {name: field for part in self.parts for name, field in part.model_fields.items()}

    @cached_property
    def search_space(self) -> dict[str, Any]:
        declared = (vars(each).get("SEARCH_SPACE", {}) for each in reversed(self.model.__mro__))
        return {name: searched for space in declared for name, searched in space.items()}

    @cached_property
    def model(self) -> type[Settings]:
        return type("Settings", self.parts[::-1], {"__module__": __name__})


AnEntry = TypeVar("AnEntry", bound=Entry, covariant=True)


@dataclass(frozen=True)
class Catalogue(Generic[AnEntry]):
    """The algorithms that one job offers."""

    algorithms: Mapping[str, AnEntry]
    custom: AnEntry

    def __getitem__(self, algo: str) -> AnEntry:
        if algo == CUSTOM:
            return self.custom
        if not isinstance(algo, str) or algo not in self.algorithms:
            raise unknown_name("algorithm", str(algo), self.algorithms)
        return self.algorithms[algo]

    def owners(self, setting: str) -> list[str]:
        return [name for name, entry in self.algorithms.items() if setting in entry.fields]

    def checked(
        self,
        algo: str,
        given: Mapping[str, Any],
        preset: str | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> Any:
        """Given settings beat the preset's, which beat `defaults`, which beat the algorithm's."""
        entry = self[algo]
        for name in given:
            if name not in entry.fields and (owners := self.owners(name)):
                raise InputError(f"{name} is a setting of {', '.join(owners)}, not of {algo}")
        implied = {**entry.defaults, **(defaults or {})}
        if preset is not None:
            if preset not in PRESETS:
                raise unknown_name("preset", str(preset), PRESETS)
            if not entry.takes_presets:
                owners = [name for name, each in self.algorithms.items() if each.takes_presets]
                raise InputError(f"{preset} is a preset of {', '.join(owners)}, not of {algo}")
            implied |= PRESETS[preset]
        applicable = {name: value for name, value in implied.items() if name in entry.fields}
        return entry.model.checked({**applicable, **given})
