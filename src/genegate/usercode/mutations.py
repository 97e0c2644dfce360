"""Which values a function changes when it runs: counters, logs, caches, an episode's state.

They are read from bytecode, since a notebook's or a prompt's functions have no source file.
"""

import dis
import inspect
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

_CONTAINERS = (list, dict, set, deque, bytearray)
_CHANGING_METHODS = {
    *("append", "appendleft", "extend", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear"),
}
_VARIABLES = ("GLOBAL", "DEREF", "FAST")
_ANY_ITEM = "[]"
_UNKNOWN = object()


class _Access(NamedTuple):
    """An expression such as `self.counts["calls"]`, as its names and keys."""

    path: tuple[str, ...]
    stores: bool
    accumulates: bool  # as `+=` does


class Mutations:
    def __init__(self) -> None:
        # By identity. The objects are kept, so that no other can take their ids.
        self._containers: dict[int, Any] = {}
        self._given: set[int] = set()  # of those containers
        self._entries: dict[tuple[int, str], Any] = {}
        self._followed: dict[tuple[int, ...], Any] = {}

    def __bool__(self) -> bool:
        return bool(self._containers or self._entries)

    def fills(self, container: Any) -> bool:
        return id(container) in self._containers

    def was_given(self, container: Any) -> bool:
        """Whether one that it fills is a variable or a setting, and not an object's own state."""
        return id(container) in self._given

    def sets(self, owner: Any, name: Any) -> bool:
        """`owner` is an object, a dict, a function's globals, or a closure's cell."""
        return (id(owner), name) in self._entries

    def follow_method(self, owner: Any, name: str) -> None:
        """In every base class too, as `super()` may call them."""
        for kind in (owner if isinstance(owner, type) else type(owner)).__mro__:
            member = vars(kind).get(name)
            parts = (member.fget, member.fset) if isinstance(member, property) else (member,)
            for part in parts:
                function = part.__func__ if isinstance(part, classmethod | staticmethod) else part
                if isinstance(function, FunctionType):
                    self.follow(function, () if isinstance(part, staticmethod) else (owner,))

    def follow(
        self, function: FunctionType, args: tuple[Any, ...] = (), kwargs: Mapping[str, Any] = {}
    ) -> None:
        """Note what a call changes, given those of its arguments that are known."""
        key = (id(function), *map(id, (*args, *kwargs.values())))
        if key in self._followed:
            return
        self._followed[key] = function, args, kwargs
        if isinstance(wrapped := vars(function).get("__wrapped__"), FunctionType):
            self.follow(wrapped, args, kwargs)
        code = function.__code__
        names = code.co_varnames[: code.co_argcount]
        arguments = dict(zip(names[::-1], (function.__defaults__ or ())[::-1], strict=False))
        arguments |= function.__kwdefaults__ or {}
        arguments |= dict(zip(names, args, strict=False)) | dict(kwargs)
        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        for (scope, name, *steps), stores, accumulates in _accesses(code):
            value = arguments.get(name, _UNKNOWN)
            owner = function.__globals__ if scope == "GLOBAL" else cells.get(name)
            if stores and not steps and owner is not None:
                self._entries[id(owner), name] = owner
            elif scope == "GLOBAL":
                value = function.__globals__.get(name, _UNKNOWN)
            elif name in cells:
                with suppress(ValueError):  # not assigned yet
                    value = cells[name].cell_contents
            if stores and name in arguments and len(steps) == 1 and value is not _UNKNOWN:
                # `self.x = ...` changes nothing when `self` is only known by its class. And an
                # attribute that comes from a constructor's parameter is a setting, so it counts.
                stores = not isinstance(value, type) and (
                    accumulates or steps[0] not in _settings_of(type(value))
                )
            self._follow_path(value, steps, stores)

    def _follow_path(self, value: Any, steps: list[str], stores: bool) -> None:
        given = True
        for position, step in enumerate(steps, 1):
            if value is _UNKNOWN:
                return
            if step == _ANY_ITEM:
                if stores:
                    self._containers[id(value)] = value
                    if given:
                        self._given.add(id(value))
                return
            if step in _CHANGING_METHODS and isinstance(value, _CONTAINERS):
                self._containers[id(value)] = value
                return
            self.follow_method(value, step)
            if stores and position == len(steps):
                self._entries[id(value), step] = value
                return
            if steps[position:] == [_ANY_ITEM] and stores:
                given = step in _settings_of(type(value))
            value = _part(value, step)


def _settings_of(kind: type) -> set[str]:
    """Its constructors' parameters, and the attributes that they compute from those."""
    codes = (getattr(vars(base).get("__init__"), "__code__", None) for base in kind.__mro__)
    return {name for code in codes if code for name in _from_parameters(code)}


def _from_parameters(code: CodeType) -> set[str]:
    settings = set(code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount])
    variables = set(settings)  # with the local ones that are computed from them
    derived = stored = False  # of the statement so far
    for instruction in dis.get_instructions(code):
        action, _, subject = instruction.opname.partition("_")
        name = instruction.argval
        if action == "STORE":
            stored = True
            if derived:
                (settings if subject == "ATTR" else variables).add(name)
            continue
        is_variable = action == "LOAD" and subject.startswith(("FAST", "DEREF", "CLOSURE"))
        goes_on = is_variable and name in code.co_varnames[:1]  # as `self.a, self.b = a, b` does
        if (stored and not goes_on) or instruction.opname == "POP_TOP":
            derived = stored = False
        if is_variable:
            derived |= not variables.isdisjoint(name if isinstance(name, tuple) else [name])
    return settings


def _part(owner: Any, name: str) -> Any:
    """An item or an attribute, without running a property."""
    if isinstance(owner, dict):
        return dict.get(owner, name, _UNKNOWN)
    found = inspect.getattr_static(owner, name, _UNKNOWN)
    return getattr(owner, name, _UNKNOWN) if isinstance(found, MemberDescriptorType) else found


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@lru_cache(maxsize=1024)
def _accesses(code: CodeType) -> list[_Access]:
    return [access for each in nested(code) for access in _own_accesses(each)]


def _own_accesses(code: CodeType) -> Iterator[_Access]:
    """The parts of `a.b[c].d` all begin at one place in the source, which tells them apart."""
    paths: dict[Any, dict[Any, tuple[str, ...]]] = {}  # by where they begin, then where they end
    keys: dict[Any, str] = {}  # constant strings, by where they end
    for instruction in dis.get_instructions(code):
        at, name = instruction.positions, instruction.argval
        if at is None or at.end_col_offset is None:
            continue
        action, _, subject = instruction.opname.partition("_")
        if instruction.argrepr == "[]" or subject == "SLICE":  # as Python 3.14 and 3.12 spell it
            subject = "SUBSCR"
        end = at.end_lineno, at.end_col_offset
        begun = paths.setdefault((at.lineno, at.col_offset), {})
        was_read = end in begun
        shorter = max((other for other in begun if other < end), default=None)
        if subject == "CONST" and isinstance(name, str):
            keys[at.end_lineno, at.end_col_offset + len("]")] = name
            continue
        if subject.startswith(_VARIABLES):
            if isinstance(name, tuple):  # two instructions in one, whose place is the first's
                name = name[0]
            begun[end] = (subject, name)
        elif subject in ("ATTR", "METHOD") and shorter:
            begun[end] = (*begun[shorter], name)
        elif subject == "SUBSCR" and shorter:
            begun[end] = (*begun[shorter], keys.get(end, _ANY_ITEM))
        else:
            continue
        yield _Access(begun[end], action in ("STORE", "DELETE"), was_read)
