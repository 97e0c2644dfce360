"""Finding the user's own code from `file.py:Name` or `package.module:Name`, and shipping it."""

import importlib
import importlib.util
import json
import os
import site
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from genegate.errors import InputError

# Under its own name, a file such as `random.py` would replace a library.
_PREFIX = "_genegate_user_"
# On a cluster's node: where the copy of each file is. A variable, so that subprocesses know too.
_COPIES = "GENEGATE_SHIPPED_FILES"
_files_run: set[Path] = set()


def absolute(reference: str) -> str:
    """`reference` in a form that means the same from any working folder."""
    location, _, name = reference.rpartition(":")
    if location.endswith(".py"):
        return f"{Path(location).expanduser().resolve()}:{name}"
    return reference


def load_module(location: str) -> ModuleType:
    try:
        if location.endswith(".py"):
            path = Path(json.loads(os.environ.get(_COPIES, "{}")).get(location, location))
            return _run_file(path, path.stat().st_mtime_ns)
        if "" not in sys.path:  # as `python -m` would, and a console script does not
            sys.path.append("")
        return importlib.import_module(location)
    except Exception as cause:
        if isinstance(cause, FileNotFoundError) and cause.filename == location:
            raise InputError(f"there is no file {location}") from None
        if isinstance(cause, ModuleNotFoundError) and f"{location}.".startswith(f"{cause.name}."):
            raise InputError(f"there is no module {location!r}") from None
        raise InputError.caused_by(cause, f"importing {location}") from None


@cache
def _run_file(path: Path, modified: int) -> ModuleType:
    """Run a file once, and again after it is edited."""
    if str(path.parent) not in sys.path:  # so that it can import its neighbours
        sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(_PREFIX + path.stem, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    _files_run.add(path)
    return module


class Sources(NamedTuple):
    modules: dict[str, bytes]  # by their paths below an import root
    files: dict[str, bytes]  # those named as `file.py`, by their full paths


def sources() -> Sources:
    """The Python files that this process has imported, but for installed libraries and itself."""
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    libraries.append(str(Path(__file__).parents[1]))
    modules = {}
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        ours = path.suffix == ".py" and not any(map(path.is_relative_to, libraries))
        if ours and not name.startswith("__") and path.is_file():
            ending = "/__init__.py" if path.stem == "__init__" else ".py"
            modules[name.replace(".", "/") + ending] = path.read_bytes()
    return Sources(modules, {str(path): path.read_bytes() for path in _files_run if path.is_file()})


@contextmanager
def installed(shipped: Sources) -> Iterator[None]:
    """Make another machine's `sources` importable here."""
    with tempfile.TemporaryDirectory() as folder:
        copies = {name: f"{folder}/{i}/{Path(name).name}" for i, name in enumerate(shipped.files)}
        contents = shipped.modules | {copies[name]: text for name, text in shipped.files.items()}
        for name, content in contents.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        os.environ[_COPIES] = json.dumps(copies)
        sys.path.insert(0, folder)
        try:
            yield
        finally:  # the next job may bring other versions
            sys.path.remove(folder)
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder):
                    del sys.modules[name]
