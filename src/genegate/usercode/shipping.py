"""Loading the user's code for good, and copying it to a cluster's nodes."""

import json
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

from genegate.usercode.files import is_library
from genegate.usercode.snapshots import Snapshot, snapshot_of

# On a cluster's node: where the copy of each file is. A variable, so that subprocesses know too.
_COPIES = "GENEGATE_SHIPPED_FILES"
_files_run: set[Path] = set()
_in_use: list[Snapshot] = []


def load_module(location: str) -> ModuleType:
    """Import `file.py` or `package.module`. Its imports stay its own until another is loaded."""
    location = json.loads(os.environ.get(_COPIES, "{}")).get(location, location)
    while _in_use:
        _in_use.pop().deactivate()
    snapshot = snapshot_of(location)
    snapshot.activate()
    _in_use.append(snapshot)
    if location.endswith(".py"):
        _files_run.add(Path(location))
    return snapshot.load(location)


class Sources(NamedTuple):
    modules: dict[str, bytes]  # by their paths below an import root
    files: dict[str, bytes]  # those named as `file.py`, by their full paths


def sources() -> Sources:
    """The Python files that this process has imported, but for installed libraries and itself."""
    modules = {}
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        ours = path.suffix == ".py" and not is_library(str(path))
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
            _in_use.clear()
            for finder in [each for each in sys.meta_path if isinstance(each, Snapshot)]:
                finder.deactivate()
            sys.path.remove(folder)
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder):
                    del sys.modules[name]
