"""What every kind of run folder needs: a lock, `config.toml`, and writes that survive a crash."""

import json
import logging
import os
import platform
import re
import shlex
import sys
import time
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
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
CHECKPOINT_FILE = "checkpoint.safetensors"
# The keys of `config.toml` that record what made a run, beside `env` and `env_args`.
RECORD_KEYS = (
    *("env_name", "env_from_run", "env_args_not_stored", "seal"),
    *("fingerprint", "method_fingerprint", "earlier"),
)
_RUNS = Path("runs")
_PAGE_MARK = b"""content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">"""
_LOCK_FILE = ".lock"
_SECONDS_TO_WAIT_FOR_A_READER = 60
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


def shell_word(text: str) -> str:
    """`text` as one word of a command that the user can paste."""
    if sys.platform != "win32":
        return shlex.quote(text)
    # cmd.exe knows only double quotes, and expands %NAME% even inside them.
    quoted = '"' + re.sub(r"(\\+)$", r"\1\1", text).replace('"', '""').replace("%", '"^%"') + '"'
    return text if re.fullmatch(r"[\w./\\:-]+", text) else quoted


@contextmanager
def reserved_folder(env: str, algo: str) -> Iterator[Path]:
    """`runs/ENV-ALGO-N`, with the lowest N that no other process has. It goes if it stays empty."""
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
    """How genegate knows a file of its own from a user's file of the same name."""
    with suppress(OSError, ValueError):
        content = json.loads(path.read_bytes())
        return isinstance(content, dict) and all(key in content for key in keys)
    return False


def is_page(path: Path) -> bool:
    """Whether it is one of genegate's reports."""
    with suppress(OSError):
        return _PAGE_MARK in path.read_bytes()[:1000]
    return False


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Create `folder` and keep other writers out. The lock goes with the process if it dies."""
    lock = filelock.FileLock(folder / _LOCK_FILE, blocking=False)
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
    if not (folder / CONFIG_FILE).exists():
        return None
    config = read_toml(folder / CONFIG_FILE)
    if "horizon" in config:  # in the first release, only gated runs had this setting
        config.setdefault("output_search", False)
    return config


def is_a_runs_config(path: Path) -> bool:
    """As against a settings file that the user wrote. It has been read as TOML already."""
    in_a_run = path.name == CONFIG_FILE and any(
        (path.parent / name).exists() for name in (POLICY_FILE, METRICS_FILE, CHECKPOINT_FILE)
    )
    keys = tomllib.loads(path.read_text("utf-8-sig")).keys()
    return in_a_run or bool(keys & {"versions", "fingerprint", "seal"})


def write_result(folder: Path, result: Mapping[str, Any]) -> None:
    """How a run ended. A folder without one is still going, or was stopped."""
    with writing_to(folder):
        text = json.dumps({"format": RESULT_FORMAT, **result})
        write_atomically(folder / RESULT_FILE, f"{text}\n".encode())


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """Replace `path` only once `content` is safely on disk. The old file may be kept."""
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        with unfinished.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if keep_as is not None and path.exists():
            once_released(path, partial(path.replace, keep_as))
        once_released(path, partial(unfinished.replace, path))
    finally:
        unfinished.unlink(missing_ok=True)


def once_released(path: Path, change: Callable[[], object]) -> None:
    """Windows refuses to replace or delete a file while any reader has it open."""
    pause, waited = 0.01, 0.0
    while True:
        try:
            change()
            return
        except PermissionError:
            if waited >= _SECONDS_TO_WAIT_FOR_A_READER:
                raise
        if waited < 1 <= waited + pause:
            logging.getLogger("genegate").warning("waiting for another program to close %s", path)
        time.sleep(pause)
        pause, waited = min(2 * pause, 1), waited + pause


def drop_unfinished_line(path: Path) -> None:
    """Cut off what a killed process had written of its last line."""
    os.truncate(path, path.read_bytes().rfind(b"\n") + 1)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise RunError(f"cannot write to {folder}: {cause.strerror}") from cause
