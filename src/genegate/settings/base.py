"""Field types, and validation that reports one line in the user's own terms."""

import re
from collections.abc import Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Annotated, Any, ClassVar, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from genegate.errors import InputError, unknown_name

A_FUNCTION = "a Python function"


def _whole(value: Any) -> Any:
    """Let a count be typed as `1e6`."""
    if isinstance(value, str):
        with suppress(ArithmeticError):
            if abs(number := Decimal(value)) < 2**64:
                return number
    return value


def _listed(value: Any) -> Any:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _widths(value: Any) -> Any:
    if isinstance(value, str):
        return re.split(r"\s*[, ]\s*|(?<=\d)x", value.strip("[](), "))
    return (value,) if isinstance(value, int) else value


Whole = Annotated[int, BeforeValidator(_whole)]
Count = Annotated[Whole, Field(ge=1)]
Seed = Annotated[Whole, Field(ge=0, lt=2**63)]
Positive = Annotated[float, Field(gt=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Episodes = Annotated[Count, Field(le=1_000_000)]
Workers = Annotated[Count, Field(le=1024)]
Label = Annotated[str, Field(min_length=1, max_length=500)]
Names = Annotated[tuple[str, ...], BeforeValidator(_listed)]
Widths = Annotated[
    tuple[Annotated[Count, Field(le=8192)], ...],
    BeforeValidator(_widths),
    Field(min_length=1, max_length=16),
]


def ranges(**range_by_setting: Any) -> Mapping[str, Any]:
    """Declares what `tune` searches. A subclass adds to its parents' ranges, or replaces some."""
    return range_by_setting


class Settings(BaseModel):
    SEARCH_SPACE: ClassVar[Mapping[str, Any]] = {}
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        try:
            settings = cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
            if not problem["loc"]:  # a rule over several settings, which words its own message
                raise InputError(str(problem["ctx"]["error"])) from None
            name = str(problem["loc"][0])
            if problem["type"] == "extra_forbidden":
                raise unknown_name("setting", name, cls.model_fields) from None
            if problem["type"] == "literal_error":
                options = problem["ctx"]["expected"].split("'")[1::2]
                raise unknown_name(name, str(values[name]), options) from None
            reason = problem["msg"].removeprefix("Value error, ")
            raise InputError(
                f"{name} cannot be {values[name]!r}: {reason[0].lower()}{reason[1:]}"
            ) from None
        for name, value in values.items():  # pydantic would read true as 1
            if isinstance(value, bool) and not isinstance(getattr(settings, name), bool):
                raise InputError(f"{name} cannot be {value}: it is no switch")
        return settings

    def stored(self) -> dict[str, Any]:
        """For a TOML file, which can only say of a function that there was one."""
        return {name: A_FUNCTION if callable(value) else value for name, value in self}
