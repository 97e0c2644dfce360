"""genegate's own records, which have one JSON object on each line and grow at the end."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TextIO, TypeVar

from genegate.errors import InputError
from genegate.writing import joined_lines, write_atomically

Entry = TypeVar("Entry")


def read_jsonl(path: Path, parse: Callable[[Any], Entry]) -> list[Entry]:
    """An unfinished last line, of a process that was killed or is still writing, is left out."""
    entries = []
    for number, line in enumerate(path.read_bytes().split(b"\n")[:-1], 1):
        try:
            entries.append(parse(json.loads(line)))
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"cannot read {path}: line {number} is damaged. Mend it, or move the file away"
            ) from None
    return entries


def start_jsonl(path: Path, lines: Iterable[str]) -> TextIO:
    """Replace the file with `lines`, and open it for more, each flushed as it is written."""
    write_atomically(path, joined_lines(lines))
    return path.open("a", buffering=1, encoding="utf-8", newline="")
