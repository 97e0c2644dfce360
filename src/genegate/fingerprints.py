"""A short name for code and data, which changes when they could give another result.

It is the same in any process and wherever the project lies. It covers the user's own code, and
installed libraries by name. It leaves out what the code itself changes as it runs, and whatever
it reads from other files.
"""

import copyreg
import dis
import hashlib
import io
import os
import random
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

from genegate.usercode.canonical import canonical
from genegate.usercode.files import absolute, files_behind, is_library, module_name, with_imports
from genegate.usercode.mutations import Mutations, nested

_LENGTH = 16
_PLAIN = {type(None), type(...), bool, int, float, complex, bytes, range, slice}
# Using one of these changes it, so only its type counts.
_CONSUMED = (Iterator, io.IOBase, np.random.Generator, np.random.RandomState, random.Random)
_CALLED_IN_A_RUN = ("__call__", "reset", "step", "render", "close")
_GYMNASIUM_CACHES = ("_np_random", "_np_random_seed", "_cached_spec", "low_repr", "high_repr")
_TABLES_REMEMBERED = 64
_first_seen: dict[int, tuple[list[Any], Any]] = {}


@dataclass(frozen=True)
class Reference:
    """Marks text as `file.py:name` or `package.module:name`.

    It stands for that file and the user's others that it imports. None of them is run.
    """

    text: str


class Survey(NamedTuple):
    fingerprint: str
    modules: set[str]  # the user's own, on which the things depend


def fingerprint(*things: Any) -> str:
    """Of functions, classes, instances, `Reference`s, plain data and arrays, nested at will."""
    return survey(*things).fingerprint


def survey(*things: Any) -> Survey:
    mutations = Mutations()
    digest = (walk := _Walk(mutations)).digest(things)
    if mutations:  # the first walk may have hashed a value before it saw the code change it
        digest = (walk := _Walk(mutations)).digest(things)
    return Survey(digest[:_LENGTH], walk.modules)


def _hashed(*parts: Any) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()


class _Walk:
    def __init__(self, mutations: Mutations) -> None:
        self.modules: set[str] = set()
        self._mutations = mutations
        self._digests: dict[int, tuple[str, Any]] = {}  # with the thing, so that its id stays taken
        self._folder = ""  # that of the code being read

    def digest(self, thing: Any) -> str:
        if type(thing) in _PLAIN:
            return hex(thing) if type(thing) is int else repr(thing)
        if type(thing) is str or isinstance(thing, PurePath):
            return ascii(self._portable(str(thing)))
        if id(thing) not in self._digests:
            self._digests[id(thing)] = "a cycle", thing
            with suppress(RecursionError):  # past the recursion limit, a chain is cut short
                self._digests[id(thing)] = _hashed(*self._parts(thing)), thing
        return self._digests[id(thing)][0]

    def _portable(self, text: str) -> str:
        """A path that was made from `__file__` moves with the project."""
        if self._folder and f"{text}{os.sep}".startswith(f"{self._folder}{os.sep}"):
            return f"<project>{text.removeprefix(self._folder)}"
        return text

    def _parts(self, thing: Any) -> Iterable[Any]:
        kind = type(thing)
        if self._mutations.fills(thing) and (
            isinstance(thing, dict) or (kind is np.ndarray and self._mutations.was_given(thing))
        ):
            return self._as_first_seen(thing)
        if self._mutations.fills(thing) or isinstance(thing, _CONSUMED):
            return [kind.__name__]
        if kind in (list, tuple):
            return [kind.__name__, *map(self.digest, thing)]
        if kind in (set, frozenset):
            return ["set", *sorted(map(self.digest, thing))]
        if kind is dict:
            return self._entries(thing, thing)
        if kind is np.ndarray or isinstance(thing, np.generic | np.memmap):
            return self._array(np.asarray(thing))
        match thing:
            case Reference():
                location, _, name = absolute(thing.text).rpartition(":")
                files, module = files_behind(location), module_name(location)
                self.modules |= files.keys()
                return [name, canonical(files, module, name) or module]
            case CodeType():
                return self._code(thing)
            case FunctionType():
                return self._function(thing)
            case MethodType():
                self._mutations.follow_method(thing.__self__, getattr(thing, "__name__", ""))
                return map(self.digest, (thing.__func__, thing.__self__))
            case partial():
                if isinstance(thing.func, FunctionType):
                    self._mutations.follow(thing.func, thing.args, thing.keywords)
                return map(self.digest, (thing.func, thing.args, thing.keywords))
            case property():
                return map(self.digest, (thing.fget, thing.fset))
            case cached_property():
                return [self.digest(thing.func)]
            case staticmethod() | classmethod():
                return [self.digest(thing.__func__)]
            case ModuleType():
                return self._module(thing, ())
            case type():
                return self._class(thing)
        return self._instance(thing)

    def _entries(self, owner: Any, entries: Mapping[Any, Any]) -> list[tuple[str, str]]:
        kept = [key for key in entries if not self._mutations.sets(owner, key)]
        named = sorted(((self.digest(key), key) for key in kept), key=lambda pair: pair[0])
        return [(name, self.digest(entries[key])) for name, key in named]

    def _as_first_seen(self, table: dict[Any, Any] | np.ndarray) -> list[Any]:
        """What the code writes to may hold settings or data too, so its first contents count."""
        if id(table) not in _first_seen:
            if len(_first_seen) == _TABLES_REMEMBERED:
                del _first_seen[next(iter(_first_seen))]
            parts = self._entries(table, table) if isinstance(table, dict) else self._array(table)
            _first_seen[id(table)] = parts, table
        return _first_seen[id(table)][0]

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.hasobject:
            return [array.shape, self.digest(array.tolist())]
        content = hashlib.sha256(array.ravel().view(np.uint8).data)
        return [str(array.dtype), array.shape, content.hexdigest()]

    def _code(self, code: CodeType) -> Iterator[Any]:
        """Without its file, its line numbers or its docstring."""
        arguments = code.co_argcount + code.co_kwonlyargcount
        yield code.co_varnames[:arguments]
        for instruction in dis.get_instructions(code):
            if instruction.opcode in dis.hasconst:
                # Python 3.11's `dis` does not look up the names of a call's keywords.
                yield instruction.opname, self.digest(code.co_consts[instruction.arg or 0])
            else:
                yield instruction.opname, instruction.argval

    def _function(self, function: FunctionType) -> list[Any]:
        code, namespace = function.__code__, function.__globals__
        if not self._is_users(namespace):
            # Functions that a library's decorator or factory makes differ only in their closures.
            held = self._closure(function) if "<locals>" in code.co_qualname else []
            return [function.__module__, function.__qualname__, held]
        self._mutations.follow(function)
        outer = self._folder
        if file := namespace.get("__file__"):
            self._folder = str(Path(file).absolute().parent)
        defaults = function.__defaults__, function.__kwdefaults__
        parts: list[Any] = [self.digest(code), self.digest(defaults), self._closure(function)]
        parts += [self._entries(function, _without_dunders(vars(function)))]
        parts += self._globals(function)
        self._folder = outer
        return parts

    def _closure(self, function: FunctionType) -> Iterable[str]:
        digests = []
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            if not self._mutations.sets(cell, name):
                with suppress(ValueError):  # not assigned yet
                    digests.append(self.digest(cell.cell_contents))
        return digests

    def _globals(self, function: FunctionType) -> Iterator[Any]:
        """The globals that it reads, and the modules that it imports when it is called."""
        codes, namespace = list(nested(function.__code__)), function.__globals__
        words = {word for code in codes for word in code.co_names}
        names, imports = set(), set()
        for instruction in (each for code in codes for each in dis.get_instructions(code)):
            if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.add(instruction.argval)
            elif instruction.opname == "IMPORT_NAME":  # which may be relative
                package = namespace.get("__package__")
                for module in (instruction.argval, f"{package}.{instruction.argval}".rstrip(".")):
                    imports |= {f"{module}.{word}" for word in words}
        for name in sorted(names & _without_dunders(namespace).keys()):
            if not self._mutations.sets(namespace, name):
                yield name, self._used_part(namespace[name], words)
        if imports:
            files = with_imports(imports)
            self.modules |= files.keys()
            yield canonical(files, "", "")

    def _used_part(self, thing: Any, words: Iterable[str]) -> Any:
        return self._module(thing, words) if isinstance(thing, ModuleType) else self.digest(thing)

    def _module(self, module: ModuleType, words: Iterable[str]) -> list[Any]:
        """Those of its values that `words` name or, if it is passed around whole, all."""
        namespace = vars(module)
        if not self._is_users(namespace):
            return [module.__name__]
        values = _without_dunders(namespace)
        used = values.keys() & words
        names = sorted(used or values)
        return [
            (name, self._used_part(values[name], {*words} - {name}))
            for name in names
            if not (self._mutations.sets(module, name) or self._mutations.sets(namespace, name))
        ]

    def _class(self, kind: type) -> list[Any]:
        module = sys.modules.get(kind.__module__)
        if module is not None and not self._is_users(vars(module)):
            return [kind.__module__, kind.__qualname__]
        for name in ("__init__", *_CALLED_IN_A_RUN):
            self._mutations.follow_method(kind, name)
        members = {
            name: member
            for name, member in vars(kind).items()
            if isinstance(member, FunctionType) or not (_is_dunder(name) or name == "_abc_impl")
        }
        return [kind.__name__, self.digest(kind.__bases__), self._entries(kind, members)]

    def _instance(self, thing: Any) -> list[Any]:
        """Its class, and the state that pickling would keep."""
        kind = type(thing)
        for name in _CALLED_IN_A_RUN:
            self._mutations.follow_method(thing, name)
        try:
            reducer = copyreg.dispatch_table.get(kind)
            reduced = reducer(thing) if reducer else thing.__reduce_ex__(4)
        except Exception:  # a lock, a socket, a simulator's handle
            reduced = (None, (), getattr(thing, "__dict__", None))
        if isinstance(reduced, str):  # a name, as for a built-in function or one with a cache
            return [reduced, self.digest(getattr(thing, "__wrapped__", None))]
        _, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
        states = [
            self._entries(thing, _without_caches(kind, each))
            if isinstance(each, dict)
            else self.digest(each)
            for each in (state if isinstance(state, tuple) else (state or {},))
        ]
        contents = self.digest(list(items or ())), self._entries(thing, dict(pairs or ()))
        return [self.digest(kind), self.digest(arguments), states, contents]

    def _is_users(self, namespace: Mapping[str, Any]) -> bool:
        """Whether these are the globals of the user's own code, whose module is then noted."""
        name, file = str(namespace.get("__name__")), namespace.get("__file__")
        if name.partition(".")[0] in sys.stdlib_module_names and not file:
            return False
        folders = [file] if file else list(namespace.get("__path__", ()))
        if any(map(is_library, folders)):
            return False
        self.modules.add(name)
        return True


def _is_dunder(name: Any) -> bool:
    return isinstance(name, str) and name.startswith("__") and name.endswith("__")


def _without_dunders(namespace: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in namespace.items() if not _is_dunder(name)}


def _without_caches(kind: type, state: dict[Any, Any]) -> dict[Any, Any]:
    return {
        name: value
        for name, value in state.items()
        if name not in _GYMNASIUM_CACHES
        and not isinstance(getattr(kind, str(name), None), cached_property)
    }
