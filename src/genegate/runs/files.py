"""What every kind of run folder needs: a lock, `config.toml`, and writes that survive a crash."""

import json
import os
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import filelock
import tomli_w

from genegate.errors import InputError, RunError
from genegate.settings.config import CONFIG_FORMAT, read_toml

CONFIG_FILE = "config.toml"
POLICY_FILE = "policy.safetensors"
METRICS_FILE = "metrics.csv"
EVALUATIONS_FILE = "evaluations.csv"
GENERATIONS_FILE = "generations.csv"
RESULT_FILE = "result.json"
RESULT_FORMAT = 1
_LIBRARIES = (
    "genegate",
    "numpy",
    "jax",
    "jaxlib",
    "optax",
    "cma",
    "gymnasium",
    "mujoco",
    "box2d",
    "ale-py",
)


def slug(text: str) -> str:
    """`text` as one harmless part of a path."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60]


def unused_folder(env: str, algo: str) -> Path:
    """`runs/ENV-ALGO-N`, with the lowest N that is free."""
    stem = slug(f"{env.rpartition(':')[2]}-{algo}")
    return next(path for n in count(1) if not (path := Path("runs", f"{stem}-{n}")).exists())


def check_unused(folder: Path) -> None:
    for name in (CONFIG_FILE, METRICS_FILE, POLICY_FILE, EVALUATIONS_FILE):
        if (folder / name).exists():
            raise InputError(
                f"{folder} already holds a run ({name}); resume it, or choose another out"
            )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other writers out. The lock goes with the process if it dies."""
    lock = filelock.FileLock(folder / ".lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except filelock.Timeout:
        raise InputError(f"another process is writing to {folder}") from None
    except OSError as cause:
        raise InputError(f"cannot start a run in {folder}: {cause.strerror}") from cause
    try:
        yield
    finally:
        lock.release()


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # an extra that is not installed
            versions[library] = metadata.version(library)
    stated = {name: value for name, value in config.items() if value is not None}
    text = tomli_w.dumps({"format": CONFIG_FORMAT, **stated, "versions": versions})
    write_atomically(folder / CONFIG_FILE, text.encode())


def read_config(folder: Path) -> dict[str, Any] | None:
    return read_toml(folder / CONFIG_FILE) if (folder / CONFIG_FILE).exists() else None


def write_result(folder: Path, result: Mapping[str, Any]) -> None:
    """How a run ended. A folder without one is still going, or was stopped."""
    with writing_to(folder):
        text = json.dumps({"format": RESULT_FORMAT, **result})
        write_atomically(folder / RESULT_FILE, f"{text}\n".encode())


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace `path` only once `content` is safely on disk. The old file may be kept."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            path.replace(keep_as)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def drop_unfinished_line(path: Path) -> None:
    """Cut off what a killed process had written of its last line."""
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise RunError(f"cannot write to {folder}: {cause.strerror}") from cause
