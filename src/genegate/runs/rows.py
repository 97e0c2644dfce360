"""Writing rows of named values: to genegate's own record and, for people, to a CSV file."""

import json
import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from genegate.runs.jsonl import read_jsonl, start_jsonl
from genegate.runs.spreadsheet import Spreadsheet, cell

Rows = Sequence[Mapping[str, Any]]


class RowWriter:
    """Begins both files again with `rows`, in place of `earlier`. A row may bring new columns."""

    def __init__(self, record: Path, table: Path, rows: Rows, earlier: Rows) -> None:
        self._columns = _columns(rows)
        with ExitStack() as stack:
            self._record = stack.enter_context(start_jsonl(record, map(_json, rows)))
            sheet = Spreadsheet(table, lambda: _table(read_jsonl(record, dict)), _table(earlier))
            self.table = stack.enter_context(closing(sheet))
            self.close = stack.pop_all().close

    def add(self, row: Mapping[str, Any]) -> None:
        line = _json(row)
        self._record.write(f"{line}\n")
        if row.keys() <= self._columns.keys():
            self.table.add(_csv(json.loads(line), self._columns))  # as a resumed run will read it
        else:
            self._columns |= _columns([row])
            self.table.rewrite()

    def sync(self) -> None:
        os.fsync(self._record.fileno())


def _json(row: Mapping[str, Any]) -> str:
    return json.dumps(dict(row), default=float)  # NumPy's scalars need `default`


def _columns(rows: Rows) -> dict[str, None]:
    return dict.fromkeys(name for row in rows for name in row)


def _csv(row: Mapping[str, Any], columns: dict[str, None]) -> str:
    return ",".join(cell(row.get(name)) for name in columns)


def _table(rows: Rows) -> list[str]:
    columns = _columns(rows)
    return [",".join(map(cell, columns)), *(_csv(row, columns) for row in rows)] if rows else []
