"""An environment's keyword arguments as `KEY=VALUE` text, the form that is typed and stored."""

import ast
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from genegate.errors import InputError

_WORDS = {"true": True, "false": False, "none": None, "null": None}
_NAMES = _WORDS | {"inf": float("inf")}


class _KnownNames(ast.NodeTransformer):
    def visit_Name(self, node: ast.Name) -> ast.AST:
        name = node.id.lower()
        return ast.Constant(_NAMES[name]) if name in _NAMES else node


def _value(text: str) -> Any:
    """A Python literal, in which `true`, `false`, `none` and `inf` may stand; else the text."""
    with suppress(SyntaxError, ValueError, TypeError):
        return ast.literal_eval(_KnownNames().visit(ast.parse(text.strip(), mode="eval")))
    return text


def parse_env_args(env_args: Iterable[str]) -> dict[str, Any]:
    kwargs = {}
    for pair in env_args:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--env-arg takes KEY=VALUE, not {pair!r}")
        kwargs[key.strip().replace("-", "_")] = _value(text)
    return kwargs


def format_env_args(kwargs: Mapping[str, Any]) -> tuple[str, ...] | None:
    """Text that parses back to `kwargs`, or None where a value has no such text."""
    texts = {key: repr(value) for key, value in kwargs.items()}
    if any(repr(_value(text)) != text for text in texts.values()):
        return None
    return tuple(f"{key}={text}" for key, text in texts.items())
