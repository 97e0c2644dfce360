"""A growing CSV file for people. They may open, edit or delete it, and the run goes on."""

import csv
import io
import logging
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from genegate.runs.files import write_atomically


def inert(value: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe before it."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value


class Spreadsheet:
    """Shows `rows` and those added later. A file that someone edited is first kept aside.

    `earlier` are the rows that an earlier process may have left in the file.
    """

    def __init__(
        self, path: Path, rows: Sequence[Mapping[str, Any]], earlier: Sequence[Mapping[str, Any]]
    ) -> None:
        self._path = path
        self._rows = list(rows)
        self._written = bytearray(_table(earlier))
        self._columns: list[str] = []
        self._stamp: tuple[int, int] | None = None  # of the file, while it holds every row
        self._rewrite()

    def add(self, row: Mapping[str, Any]) -> None:
        self._rows.append(row)
        if self._is_current() and row.keys() <= {*self._columns}:
            self._append(_lines([map(row.get, self._columns)]))
        else:
            self._rewrite()

    def close(self) -> None:
        if not self._is_current():
            self._rewrite()
        if self._stamp is None:
            logging.getLogger("genegate").warning(
                "%s is locked, so it lacks rows; close it, and resume the run to write them",
                self._path,
            )

    def _is_current(self) -> bool:
        return self._stamp is not None and self._stamp == _stamp(self._path)

    def _append(self, line: bytes) -> None:
        self._stamp = None
        with suppress(PermissionError):  # Excel locks what it shows
            with self._path.open("ab") as file:
                file.write(line)
            self._written += line
            self._stamp = _stamp(self._path)

    def _rewrite(self) -> None:
        path, self._stamp = self._path, None
        with suppress(PermissionError):
            with path.open("a+b") as file:  # for writing, so that a lock shows before any work
                file.seek(0)
                edited = not self._written.startswith(file.read())
            if edited:
                self._keep_aside()
            content = _table(self._rows)
            write_atomically(path, content)
            self._written, self._columns = bytearray(content), _columns(self._rows)
            self._stamp = _stamp(path)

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


def _columns(rows: Sequence[Mapping[str, Any]]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row))


def _table(rows: Sequence[Mapping[str, Any]]) -> bytes:
    columns = _columns(rows)
    return _lines([columns, *(map(row.get, columns) for row in rows)]) if rows else b""


def _lines(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(inert, row) for row in rows)
    return text.getvalue().encode()
