"""The source files behind `file.py:Name` or `package.module:Name`, found without running them."""

import ast
import importlib.util
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import NamedTuple

from genegate.errors import InputError

# Under its own name, a file such as `random.py` would replace a library.
_PREFIX = "_genegate_user_"
_PACKAGE_FOLDER = re.compile(r"[/\\](site|dist)-packages[/\\]")
_ENTRY_POINT = re.compile(r"([\w.]+):\w+")


class SourceFile(NamedTuple):
    path: str
    text: bytes

    @classmethod
    def at(cls, path: str) -> "SourceFile":
        """A package that is only a folder gets an empty `__init__.py`."""
        return cls(path, Path(path).read_bytes() if Path(path).is_file() else b"")

    @classmethod
    def of(cls, spec: ModuleSpec | None) -> "SourceFile | None":
        """None unless the module is the user's own, and in Python."""
        if spec is None:
            return None
        folders = list(spec.submodule_search_locations or ())
        path = spec.origin or (str(Path(folders[0], "__init__.py")) if len(folders) == 1 else "")
        return cls.at(path) if path.endswith(".py") and not is_library(path) else None

    @property
    def is_package(self) -> bool:
        return Path(self.path).stem == "__init__"

    def parsed(self) -> ast.Module | None:
        try:
            return ast.parse(self.text)
        except (SyntaxError, ValueError):  # importing it gives the error, if it is ever imported
            return None


Files = dict[str, SourceFile]  # by module name


class PinnedFinder:
    """The base of `Snapshot`, so that a search for files on the disk can skip those hooks."""


def absolute(reference: str) -> str:
    """`reference` in a form that means the same from any working folder."""
    location, _, name = reference.rpartition(":")
    if location.endswith(".py"):
        return f"{Path(location).expanduser().resolve()}:{name}"
    return reference


def module_name(location: str) -> str:
    return _PREFIX + Path(location).stem.replace(".", "_") if location.endswith(".py") else location


def is_library(path: str) -> bool:
    return path.startswith(_library_folders()) or _PACKAGE_FOLDER.search(path) is not None


@cache
def _library_folders() -> tuple[str, ...]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return tuple(f"{folder}{os.sep}" for folder in [*folders, Path(__file__).parents[1]])


def files_behind(location: str) -> Files:
    """A file or module, and all of the user's own that it can import."""
    if not location.endswith(".py"):
        if "" not in sys.path:  # as `python -m` would, and a console script does not
            sys.path.append("")
        return with_imports([location])
    if not Path(location).is_file():
        raise InputError(f"there is no file {location}")
    try:
        name, file = module_name(location), SourceFile.at(location)
    except OSError as cause:
        raise InputError(f"cannot read {location}: {cause.strerror}") from None
    return with_imports(_imports(name, file), str(Path(location).parent)) | {name: file}


def with_imports(names: Iterable[str], folder: str | None = None) -> Files:
    """The user's own among these modules and their imports. Those in `folder` come first."""
    importlib.invalidate_caches()
    found: Files = {}
    waiting, seen = list(names), set()
    while waiting:
        name = waiting.pop()
        if name in seen or not name or name.startswith("__"):
            continue
        seen.add(name)
        waiting.append(name.rpartition(".")[0])
        if file := _find(name, folder):
            found[name] = file
            waiting += _imports(name, file)
    return found


def loaded_files(names: Iterable[str]) -> Files:
    """The files that these modules were imported from, and all that those can import."""
    specs = {name: getattr(sys.modules.get(name), "__spec__", None) for name in names}
    own = {name: SourceFile.of(spec) for name, spec in specs.items() if name != "__main__"}
    files = with_imports(specs)
    for name, file in own.items():
        if file and files.get(name) != file:
            files |= with_imports(_imports(name, file), str(Path(file.path).parent)) | {name: file}
    return files


def _find(name: str, folder: str | None) -> SourceFile | None:
    package, _, last = name.rpartition(".")
    if package:
        parent = _find(package, folder)
        if parent is None or not parent.is_package:
            return None
        return SourceFile.of(PathFinder.find_spec(last, [str(Path(parent.path).parent)]))
    # Not `importlib.util.find_spec`, which answers with whatever was loaded under this name.
    finders = [finder for finder in sys.meta_path if not isinstance(finder, PinnedFinder)]
    usual = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    if usual is None:  # it may have been imported from a folder that has left `sys.path`
        usual = getattr(sys.modules.get(name), "__spec__", None)
    own = SourceFile.of(usual)
    if folder is None or (usual is not None and own is None):  # a library hides a neighbour
        return own
    return SourceFile.of(PathFinder.find_spec(name, [folder])) or own


def _imports(name: str, file: SourceFile) -> Iterator[str]:
    """Each name that may be a module which the file imports, at its top or in a function."""
    tree = file.parsed()
    if tree is None:
        return
    package = name if file.is_package else name.rpartition(".")[0]
    imports_by_name = b"import_module" in file.text or b"__import__" in file.text
    for node in ast.walk(ast.Module(without_main_block(tree.body), [])):
        match node:
            case ast.Import(names=aliases):
                yield from (alias.name for alias in aliases)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                with suppress(ImportError):
                    base = importlib.util.resolve_name("." * level + (module or ""), package)
                    yield from (f"{base}.{alias.name}" for alias in aliases)
            case ast.Constant(value=str(text)):
                if entry_point := _ENTRY_POINT.fullmatch(text):
                    yield entry_point[1]
                elif imports_by_name and all(map(str.isidentifier, text.split("."))):
                    yield text


def without_main_block(statements: list[ast.stmt]) -> list[ast.stmt]:
    """What an import runs."""
    kept: list[ast.stmt] = []
    for each in statements:
        if isinstance(each, ast.If) and ast.unparse(each.test) == "__name__ == '__main__'":
            kept += each.orelse
        else:
            kept.append(each)
    return kept
