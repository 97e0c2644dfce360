"""The variables of `minimize`, from flags such as `--param` and `--x0`, or from TOML."""

import re
from typing import Any

from genegate.envs.arguments import parse_env_args
from genegate.errors import InputError
from genegate.evolution.ranges import Choice, Int, Log, Parameter, Range
from genegate.evolution.vectors import Bounds

_RANGES = {"": Range, "log": Log, "int": Int}
# A range that was typed with decimal commas, such as 0,5:1,5, must not pass for a choice.
_NUMBERS_ROUND_A_COLON = re.compile(r"[-+\d.,e\s]+:[-+\d.,e\s]+(:\w+)?")


def with_variables(options: dict[str, Any]) -> dict[str, Any]:
    """`options`, with their variables as `genegate.minimize` takes them."""
    options = dict(options)
    if ("param" in options) == ("x0" in options):
        raise InputError("give either --param NAME=LOW:HIGH for each keyword, or --x0 for a vector")
    if "param" in options:
        options["x0"] = parameters_of(options.pop("param"))
    elif isinstance(table := options["x0"], dict):  # TOML has no tuples, so a list is a range
        options["x0"] = {n: tuple(v) if isinstance(v, list) else v for n, v in table.items()}
    if isinstance(options.get("start"), list):
        options["start"] = dict(map(_start, options["start"]))
    if isinstance(options.get("bounds"), str):
        options["bounds"] = _bounds(options["bounds"])
    for name in ("x0", "sigma"):
        if isinstance(options.get(name), str):
            options[name] = _listed(options[name])
    return options


def _listed(text: str) -> list[str]:
    return text.strip("[]() ").replace(",", " ").split()


def _start(pair: Any) -> tuple[str, Any]:
    name, equals, text = (part.strip() for part in str(pair).partition("="))
    if not equals:
        raise InputError(f"--start takes NAME=VALUE, not {pair!r}")
    return name, _literal(text)


def _literal(text: str) -> Any:
    """A Python literal, or else the text."""
    return parse_env_args([f"value={text}"])["value"]


def _bounds(text: str) -> Bounds:
    if text.count(":") != 1:
        raise InputError(f"--bounds takes LOW:HIGH or LOW,LOW,...:HIGH,HIGH,..., not {text!r}")
    return Bounds(*(_listed(end) or None for end in text.split(":")))


def parameters_of(params: list[Any]) -> dict[str, Parameter]:
    parameters = {}
    for param in map(str, params):
        name, _, text = (part.strip() for part in param.partition("="))
        if name in parameters:
            raise InputError(f"--param {name} is given twice")
        try:
            parameters[name] = _parameter(text)
        except (ValueError, KeyError):
            raise InputError(
                f"--param takes NAME=LOW:HIGH[:log|:int] or NAME=A,B,C, not {param!r}"
            ) from None
    return parameters


def _parameter(text: str) -> Parameter:
    words = [word.strip() for word in text.split(",")]
    if len(words) > 1 and all(words) and not _NUMBERS_ROUND_A_COLON.fullmatch(text):
        return Choice([_literal(word) for word in words])
    low, high, *kind = text.split(":")
    return _RANGES[":".join(kind).strip().lower()](float(low), float(high))
