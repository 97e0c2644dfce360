"""Writing files so that a crash or a full disk cannot damage what was there."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from genegate.errors import RunError


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise RunError(f"cannot write to {folder}: {cause.strerror}") from cause
