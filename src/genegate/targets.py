"""Writing the files that a user names, without harming one that genegate did not write."""

import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from genegate.errors import InputError
from genegate.writing import move_over, write_to_disk

_BYTES_AT_EACH_END = 1024


def check_replaceable(path: Path, kind: str, signature: re.Pattern[bytes]) -> None:
    """Refuse what is at `path`, unless it is empty or has `signature` near one of its ends."""
    with _writing(path):
        if not path.exists():
            return
        if not path.is_file():
            raise InputError(f"cannot write {path}: it is not a file")
        with path.open("rb") as file:
            ends = file.read(_BYTES_AT_EACH_END)
            file.seek(max(len(ends), path.stat().st_size - _BYTES_AT_EACH_END))
            ends += file.read()
    if ends and not signature.search(ends):
        raise InputError(
            f"{path} exists, and is not marked as {kind} of genegate's; "
            "choose another name, or delete it first"
        )


@contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yield an empty file beside `path`, which takes its place if the block succeeds."""
    unfinished = path.with_name(f".partial-{uuid.uuid4().hex}")
    try:
        with _writing(path):
            unfinished.touch()
        yield unfinished
        with _writing(path):
            move_over(path, unfinished)
    finally:
        with suppress(OSError):
            unfinished.unlink()


def write_all(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until every new one is on the disk."""
    with ExitStack() as stack:
        for path, content in contents.items():
            with _writing(path):
                write_to_disk(stack.enter_context(staged(path)), content)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as cause:
        raise InputError(f"cannot write {path}: {cause.strerror}") from cause
