"""Sending a function to a worker together with the code that it needs, as that was at the start."""

import ast
import pickle
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any, Generic, TypeVar

import cloudpickle

from genegate.usercode.files import SourceFile
from genegate.usercode.mutations import nested
from genegate.usercode.snapshots import Snapshot, edited_since_start

Result = TypeVar("Result")


@dataclass(frozen=True, eq=False)
class Pinned(Generic[Result]):
    """Calls `function`. Unpickled, it brings `code` into use for the rest of that process."""

    function: Callable[..., Result]
    code: Snapshot

    def __call__(self, *args: Any, **kwargs: Any) -> Result:
        return self.function(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpinned, (self.code, self._pickled())

    def _pickled(self) -> bytes:
        """By name as usual, but by value if a file was edited after the caller imported it."""
        loaded = {sys.modules[n]: file for n, file in self.code.files.items() if n in sys.modules}
        if any(_is_outdated(module, file) for module, file in loaded.items()):
            with suppress(TypeError, pickle.PicklingError), ExitStack() as stack:
                for module in loaded:
                    if module.__name__ not in cloudpickle.list_registry_pickle_by_value():
                        cloudpickle.register_pickle_by_value(module)
                        stack.callback(cloudpickle.unregister_pickle_by_value, module)
                return bytes(cloudpickle.dumps(self.function))
        return bytes(cloudpickle.dumps(self.function))


def _unpinned(code: Snapshot, pickled: bytes) -> Pinned[Any]:
    code.activate()
    return Pinned(pickle.loads(pickled), code)


def _is_outdated(module: ModuleType, file: SourceFile) -> bool:
    """Whether one of its functions or constants differs from the file's."""
    if not edited_since_start(file):
        return False
    tree, values = file.parsed(), vars(module)
    if tree is None:
        return True
    for statement in tree.body:
        match statement:
            case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
                with suppress(ValueError, TypeError):  # it is no literal
                    if repr(ast.literal_eval(statement.value or "")) != repr(values.get(name)):
                        return True
    compiled = set(nested(compile(tree, file.path, "exec", dont_inherit=True)))
    classes = [value for value in values.values() if isinstance(value, type)]
    members = [*values.values(), *(member for each in classes for member in vars(each).values())]
    return any(
        member.__code__.co_filename == file.path and member.__code__ not in compiled
        for member in members
        if isinstance(member, FunctionType)
    )
