"""CSV files for people, who may open, edit or delete one while the run goes on."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from genegate.writing import joined_lines, write_atomically


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        try:
            float(value)
        except ValueError:
            return f"'{value}"
    return value


def cell(value: Any) -> str:
    """`value` as one cell on one line."""
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text: str = inert(" ".join(value.split()))
    return '"' + text.replace('"', '""') + '"' if "," in text or '"' in text else text


class Spreadsheet:
    """Keeps the file at `path` up to date. One that someone has edited is first kept aside.

    `lines` gives the whole table at any time. `earlier` is what the last process had written.
    """

    def __init__(
        self, path: Path, lines: Callable[[], Iterable[str]], earlier: Iterable[str]
    ) -> None:
        self._path, self._lines, self._earlier = path, lines, joined_lines(earlier)
        self._pending: list[str] = []
        self._was_locked = False  # at the last write, so the file lacks rows
        self._stamp: tuple[int, int] | None = None  # of the file, as this process left it
        self.rewrite()

    def add(self, line: str) -> None:
        """It reaches the file at the next `flush`."""
        self._pending.append(line)

    def flush(self) -> None:
        if self._was_locked or self._stamp != _stamp(self._path):
            self.rewrite()
        elif self._pending:
            self._was_locked = True
            with suppress(PermissionError):  # Excel locks the files that it shows
                with self._path.open("ab") as file:
                    file.write(joined_lines(self._pending))
                self._stamp, self._was_locked = _stamp(self._path), False
            self._pending.clear()

    def rewrite(self) -> None:
        path, self._was_locked = self._path, True
        self._pending.clear()
        with suppress(PermissionError):
            with path.open("a+b") as file:  # for writing, so that a lock shows before any work
                file.seek(0)
                found = file.read()
            content = joined_lines(self._lines())
            is_ours = content.startswith(found) or self._earlier.startswith(found)
            if not is_ours and self._stamp != _stamp(path):
                self._keep_aside()
            write_atomically(path, content)
            self._stamp, self._was_locked, self._earlier = _stamp(path), False, b""

    def close(self) -> None:
        self.flush()
        if self._was_locked:
            logging.getLogger("genegate").warning(
                "%s is locked, so it lacks rows; close it, and resume the run to write them",
                self._path,
            )

    def _keep_aside(self) -> None:
        path = self._path
        names = (path.with_stem(f"{path.stem}.edited-{n}") for n in count(1))
        aside = path.rename(next(name for name in names if not name.exists()))
        logging.getLogger("genegate").warning("%s was edited, and is kept as %s", path, aside.name)


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns
