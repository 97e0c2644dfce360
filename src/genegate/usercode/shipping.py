"""Copying the user's modules to a cluster's nodes."""

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from genegate.usercode.files import is_library
from genegate.usercode.snapshots import Snapshot


def sources() -> dict[str, bytes]:
    """The user's modules that this process has imported, by their paths below an import root."""
    modules = {}
    for name, module in list(sys.modules.items()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        ours = path.suffix == ".py" and not is_library(str(path))
        if ours and not name.startswith("__") and path.is_file():
            ending = "/__init__.py" if path.stem == "__init__" else ".py"
            modules[name.replace(".", "/") + ending] = path.read_bytes()
    return modules


@contextmanager
def installed(shipped: dict[str, bytes]) -> Iterator[None]:
    """Make another machine's `sources` importable here."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in shipped.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        sys.path.insert(0, folder)
        try:
            yield
        finally:  # the next job may bring other versions
            for finder in [each for each in sys.meta_path if isinstance(each, Snapshot)]:
                finder.deactivate()
            sys.path.remove(folder)
            for name, module in list(sys.modules.items()):
                if str(getattr(module, "__dict__", {}).get("__file__")).startswith(folder):
                    del sys.modules[name]
