"""Finding the user's own code from `file.py:Name` or `package.module:Name`."""

import importlib
import importlib.util
import sys
from functools import cache
from pathlib import Path
from types import ModuleType

from genegate.errors import InputError


def absolute(reference: str) -> str:
    """`reference` in a form that means the same from any working folder."""
    location, _, name = reference.rpartition(":")
    if location.endswith(".py"):
        return f"{Path(location).expanduser().resolve()}:{name}"
    return reference


def load_module(location: str) -> ModuleType:
    try:
        if location.endswith(".py"):
            path = Path(location)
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
    # Under its own name, a file such as `random.py` would replace a library.
    spec = importlib.util.spec_from_file_location(f"_genegate_user_{path.stem}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
