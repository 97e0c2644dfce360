"""The user's code as it was at one moment, which any process can run whatever the disk says."""

import importlib
import sys
import threading
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

import psutil

from genegate.errors import InputError
from genegate.usercode.files import (
    Files,
    PinnedFinder,
    SourceFile,
    files_behind,
    module_name,
    with_imports,
)

_swapping = threading.RLock()


class Snapshot(PinnedFinder):
    """While it is active, imports of its modules come from its text.

    They keep their `__file__`, so they find the data beside them. Outside, they are out of
    `sys.modules`, so another project can have modules of the same names.
    """

    def __init__(self, files: Files, folder: str | None = None) -> None:
        self.files = files
        # Later imports may add to `files`, but differently from run to run.
        self.files_at_start = dict(files)
        self._folder = folder
        self._modules: dict[str, ModuleType] = {}
        self._displaced: list[dict[str, ModuleType]] = []  # by each activation

    @classmethod
    def of(cls, location: str) -> "Snapshot":
        folder = str(Path(location).parent) if location.endswith(".py") else None
        return cls(files_behind(location), folder)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (tuple(self.files.items()), self._folder)

    def is_current(self) -> bool:
        return all(SourceFile.at(file.path) == file for file in self.files.values())

    def load(self, location: str) -> ModuleType:
        try:
            with self.active():
                return importlib.import_module(module_name(location))
        except Exception as cause:
            missing = cause.name if isinstance(cause, ModuleNotFoundError) else None
            if missing and f"{location}.".startswith(f"{missing}."):
                raise InputError(f"there is no module {location!r}") from None
            raise InputError.caused_by(cause, f"importing {location}") from None

    @contextmanager
    def active(self) -> Iterator[None]:
        self.activate()
        try:
            yield
        finally:
            self.deactivate()

    def activate(self) -> None:
        """The snapshot that was activated last is the one that imports see."""
        with _swapping:
            displaced = {name: sys.modules.pop(name) for name in self._other_versions()}
            self._displaced.append(displaced)
            sys.modules.update(self._modules)
            sys.meta_path.insert(0, self)
            if self._folder:  # last, so that a neighbour hides no library
                sys.path.append(self._folder)

    def deactivate(self) -> None:
        with _swapping:
            sys.meta_path.remove(self)
            if self._folder in sys.path:
                del sys.path[-1 - sys.path[::-1].index(self._folder)]
            self._modules |= {n: sys.modules[n] for n in self.files if self._has_loaded(n)}
            displaced = self._displaced.pop()
            if not self._displaced:
                for name in filter(self._has_loaded, self._modules):
                    del sys.modules[name]
            sys.modules.update(displaced)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Python's import system calls this."""
        if name not in self.files and self._is_importing():
            # Parsing the imports missed it: its name is computed, or `sys.path` was changed.
            if SourceFile.of(PathFinder.find_spec(name, path)) is None:
                return None
            self.files |= with_imports([name], self._folder) | self.files
        if name not in self.files:
            return None
        file = self.files[name]
        inside = [str(Path(file.path).parent)] if file.is_package else None
        loader = _Loader(name, file, self)
        return spec_from_file_location(
            name, file.path, loader=loader, submodule_search_locations=inside
        )

    def _is_importing(self) -> bool:
        """Whether the import that is under way was asked for by one of these modules."""
        callers = (frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe(2)))
        machinery = ("importlib", "_frozen_importlib")
        names = (str(namespace.get("__name__")) for namespace in callers)
        return self._has_loaded(next((n for n in names if not n.startswith(machinery)), ""))

    def _has_loaded(self, name: str) -> bool:
        loader = getattr(sys.modules.get(name), "__loader__", None)
        return isinstance(loader, _Loader) and loader.snapshot is self

    def _other_versions(self) -> list[str]:
        """The loaded modules that bear these names, unless they surely ran this very text."""
        loaded = [n for n in self.files if n in sys.modules and not self._has_loaded(n)]
        if all(_ran(sys.modules[name], self.files[name]) for name in loaded):
            return [name for name in loaded if name in self._modules]
        return loaded  # all of them, since each may hold values that it took from another


class _Loader(SourceFileLoader):
    def __init__(self, name: str, file: SourceFile, snapshot: Snapshot) -> None:
        super().__init__(name, file.path)
        self.file, self.snapshot = file, snapshot

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.file.text, self.path, "exec", dont_inherit=True)


def _ran(module: ModuleType, file: SourceFile) -> bool:
    if isinstance(getattr(module, "__loader__", None), _Loader):
        return False  # another snapshot's, whose other files may differ
    found = SourceFile.of(getattr(module, "__spec__", None))
    return found == file and not edited_since_start(file)


def edited_since_start(file: SourceFile) -> bool:
    """Whether this process may have imported an earlier version."""
    path = Path(file.path)
    return path.is_file() and path.stat().st_mtime > psutil.Process().create_time()


@lru_cache(maxsize=64)
def _received(files: tuple[tuple[str, SourceFile], ...], folder: str | None) -> Snapshot:
    """However often a worker is sent the same code, it runs it once."""
    return Snapshot(dict(files), folder)


_latest: dict[str, Snapshot] = {}


def snapshot_of(location: str) -> Snapshot:
    """The file or module, imported. Asked for again and unedited, it is not run again."""
    with _swapping:
        snapshot, now = _latest.get(location), Snapshot.of(location)
        if not (snapshot and now.files.items() <= snapshot.files.items() and snapshot.is_current()):
            snapshot = now
            snapshot.load(location)
            snapshot.files_at_start = dict(snapshot.files)
            _latest.clear()  # files can undo each other's work, as by registering one id
            _latest[location] = snapshot
        return snapshot
