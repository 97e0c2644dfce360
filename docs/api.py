"""Writes api.md from the public names' signatures and docstrings."""

import dataclasses
import inspect
from pathlib import Path

import genegate

PAGE = Path(__file__).with_suffix(".md")
SECTIONS = {
    "Policies": "train resume Run Event load Policy evaluate Evaluation export",
    "Functions": "minimize Minimum Log Int Choice strategy Strategy",
    "Experiments": "compare Comparison tune Tuned report reproduce",
    "Errors": "Error InputError RunError",
}
METHODS = {
    "Policy": ["act", "act_batch", "reset"],
    "Strategy": ["ask", "tell"],
    "Comparison": ["as_dict"],
    "Tuned": ["as_dict"],
}
INTRODUCTION = """# Python API

Every name is an attribute of `genegate`, and has type annotations. `**settings` are those of the
[settings reference](settings.md).
"""


def call(name, function):
    parameters = inspect.signature(function).parameters.values()
    plain = [p.replace(annotation=p.empty) for p in parameters if p.name != "self"]
    return f"{name}{inspect.Signature(plain)}"


def prose(thing):
    """The docstring, with its `Args:` as a list."""
    summary, _, arguments = (inspect.getdoc(thing) or "").partition("Args:\n")
    lines = []
    for line in arguments.splitlines():
        name, _, meaning = line.strip().partition(":")
        lines.append(f"  {line.strip()}" if line.startswith(" " * 8) else f"- `{name}`:{meaning}")
    return summary + "\n".join(lines)


def entry(name):
    thing = getattr(genegate, name)
    if not inspect.isclass(thing):
        return [f"### {name}", f"`{call(name, thing)}`", prose(thing)]
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    attributes = [field.name for field in fields if not field.name.startswith("_")]
    attributes += [key for key, value in vars(thing).items() if isinstance(value, property)]
    parts = [f"### {name}", prose(thing)]
    if attributes:
        parts.append(f"Attributes: {', '.join(f'`{each}`' for each in attributes)}.")
    for method in (getattr(thing, each) for each in METHODS.get(name, ())):
        parts.append(f"`{call(method.__name__, method)}`: {prose(method)}")
    return parts


def text():
    assert sorted(" ".join(SECTIONS.values()).split()) == sorted(genegate.__all__)
    parts = [INTRODUCTION.strip()]
    for title, names in SECTIONS.items():
        parts += [f"## {title}", *(part for name in names.split() for part in entry(name))]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
