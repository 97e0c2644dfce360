"""Taking a folder for a job, without replacing a user's file or racing another process."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import filelock

from genegate.errors import InputError
from genegate.runs.escaping import slug
from genegate.runs.files import (
    CONFIG_FILE,
    EVALUATIONS_FILE,
    GENERATIONS_FILE,
    METRICS_FILE,
    POLICY_FILE,
    RESULT_FILE,
)

_RUNS = Path("runs")
_LOCK_FILE = ".lock"


@contextmanager
def reserved_folder(env: str, algo: str) -> Iterator[Path]:
    """`runs/ENV-ALGO-N`, with the lowest N that no other process has. Removed if left empty."""
    stem, had_parent = slug(f"{env.rpartition(':')[2]}-{algo}"), _RUNS.exists()
    for number in count(1):
        path = _RUNS / f"{stem}-{number}"
        try:
            path.mkdir(parents=True)
            break
        except OSError as cause:
            if not os.path.lexists(path):
                raise InputError(f"cannot start a run in {path}: {cause.strerror}") from cause
    try:
        yield path
    finally:
        with suppress(OSError):
            path.rmdir()
            if not had_parent:
                _RUNS.rmdir()


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other writers out. The lock goes with the process if it dies."""
    lock = filelock.FileLock(folder / _LOCK_FILE, blocking=False)
    is_new = not os.path.lexists(folder)
    try:
        if (folder / _LOCK_FILE).is_file() and (folder / _LOCK_FILE).stat().st_size:
            check_absent(folder, [_LOCK_FILE])  # the user's own, which locking would empty
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    except OSError as cause:
        raise InputError(f"cannot start a run in {folder}: {cause.strerror}") from cause
    try:
        yield
    except InputError:
        with suppress(OSError):
            if is_new and {each.name for each in folder.iterdir()} <= {_LOCK_FILE}:
                shutil.rmtree(folder)
        raise
    finally:
        lock.release()


def check_unused(folder: Path) -> None:
    if (folder / CONFIG_FILE).exists():
        raise InputError(
            f"{folder} already holds a run ({CONFIG_FILE}); resume it, or choose another out"
        )
    names = METRICS_FILE, POLICY_FILE, EVALUATIONS_FILE, GENERATIONS_FILE, RESULT_FILE
    check_absent(folder, names)


def check_absent(folder: Path, names: Iterable[str]) -> None:
    for name in names:
        if os.path.lexists(folder / name):
            raise InputError(
                f"{folder} already holds a {name}, which would be replaced; "
                "move it away, or choose another out"
            )


def holds_json_with(path: Path, *keys: str) -> bool:
    """Tells a file of genegate's from a user's file of the same name."""
    with suppress(OSError, ValueError):
        content = json.loads(path.read_bytes())
        return isinstance(content, dict) and all(key in content for key in keys)
    return False
