"""CSV files that are output alone: nothing reads them, so a spreadsheet can harm no run."""

import logging
import os
from collections.abc import Container, Iterable
from itertools import count
from pathlib import Path

from genegate.runs.files import write_atomically


def text_cell(text: str) -> str:
    """`text` as one cell on one line, which no spreadsheet runs as a formula."""
    text = " ".join(text.split())
    if text.startswith(("=", "+", "-", "@")) and not _is_number(text):
        text = f"'{text}"
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


class Sheet:
    """Replaces the file at `path` with `lines`, and adds more as they come.

    A file that has a line which is not among `ours` was edited, and is kept under another name.
    """

    def __init__(self, path: Path, lines: Iterable[str], ours: Container[str]) -> None:
        try:
            kept = _unused_name(path) if _was_edited(path, ours) else None
            write_atomically(path, "".join(f"{line}\n" for line in lines).encode(), kept)
            if kept:
                logging.getLogger("genegate").warning("%s was edited: it is now %s", path, kept)
        except PermissionError:  # on Windows, while a spreadsheet has it open
            logging.getLogger("genegate").warning("%s is locked, so it is not updated", path)
            path = Path(os.devnull)
        self._file = path.open("a", 1, "utf-8", newline="")

    def add(self, line: str) -> None:
        self._file.write(f"{line}\n")

    def close(self) -> None:
        self._file.close()


def _was_edited(path: Path, ours: Container[str]) -> bool:
    if not path.exists():
        return False
    *lines, unfinished = path.read_bytes().decode(errors="replace").split("\n")
    return any(line not in ours for line in lines) or bool(unfinished and not lines)


def _unused_name(path: Path) -> Path:
    names = (path.with_stem(f"{path.stem}-edited-{number}") for number in count(1))
    return next(name for name in names if not name.exists())
