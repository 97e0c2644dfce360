"""Replacing a file so that a crash or a full disk leaves the old one whole."""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from genegate.errors import RunError

_SECONDS_TO_WAIT_FOR_A_READER = 60


def write_atomically(path: Path, content: bytes, keep_as: Path | None = None) -> None:
    """The old file is renamed to `keep_as`, if that is given."""
    # The name is always the same, so that the next write clears up after a killed one.
    unfinished = path.with_name(f".{path.name}.partial")
    try:
        write_to_disk(unfinished, content)
        if keep_as is not None and path.exists():
            once_released(path, partial(path.replace, keep_as))
        move_over(path, unfinished)
    finally:
        unfinished.unlink(missing_ok=True)


def write_to_disk(path: Path, content: bytes) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())


def move_over(path: Path, new: Path) -> None:
    once_released(path, partial(new.replace, path))


def joined_lines(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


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


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise RunError(f"cannot write to {folder}: {cause.strerror}") from cause
