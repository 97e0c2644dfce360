"""Reading a run's rows of metrics from genegate's own record.

A run of version 0.1.0 has no such record, so its CSV file is read instead.
"""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from genegate.errors import InputError
from genegate.runs.files import GENERATIONS_FILE, GENERATIONS_RECORD, METRICS_FILE, METRICS_RECORD
from genegate.runs.jsonl import read_jsonl

Row = dict[str, Any]
Layouts = Sequence[Sequence[str]]

# The columns that 0.1.0 wrote, by kind of run. Any other is the user's own.
_EVERY_RUN = ("steps", "seconds", "steps_per_second", "episodes", "score")
_POPULATION = ("generation", "population_mean", "population_top")
_GRADIENT = (*_EVERY_RUN, "entropy", "value_loss")
_GATED = (*_GRADIENT, *_POPULATION, "phase", "elite_changes", "population_elite")
_TRAINING_LAYOUTS = (
    _GRADIENT,
    (*_EVERY_RUN, *_POPULATION, "sigma", "population_std"),
    _GATED,
    (*_GATED, "evolution_steps", "evolved_score"),
)
_SEARCH_LAYOUTS = (("evaluations", "seconds", "score", "sigma", "lowest", "median", "highest"),)


def read_metrics(folder: Path) -> list[Row]:
    """A training run's rows, in order. A line that is still being written is left out."""
    return _read(folder / METRICS_RECORD, folder / METRICS_FILE, _TRAINING_LAYOUTS)


def read_generations(folder: Path) -> list[Row]:
    """The same for a search."""
    return _read(folder / GENERATIONS_RECORD, folder / GENERATIONS_FILE, _SEARCH_LAYOUTS)


def _read(record: Path, table: Path, layouts: Layouts) -> list[Row]:
    path = record if record.exists() else table
    try:
        if path is record:
            return read_jsonl(record, dict)
        return _table_rows(table.read_text("utf-8-sig"), layouts)
    except FileNotFoundError:
        return []
    except (OSError, ValueError, csv.Error) as cause:
        raise InputError(
            f"cannot read {path}: {cause}. Mend it, or move it away to go on without its rows"
        ) from None


def _table_rows(text: str, layouts: Layouts) -> list[Row]:
    """The rows as genegate wrote them, though a spreadsheet has sorted them or added columns."""
    lines = text.splitlines(keepends=True)
    reader = csv.reader(lines)
    header = next(filter(any, reader), None)
    if header is None:
        return []
    layout = max(layouts, key=lambda names: (len({*names} & {*header}), -len(names)))
    unit = layout[0]
    if unit not in header:
        raise ValueError(f"its first line must name {unit} and the other columns, between commas")
    for name in layout:
        if header.count(name) != 1:
            raise ValueError(f"it has {header.count(name)} columns named {name}, not one")
    rows: list[Row] = []
    for cells in filter(any, reader):
        try:
            if len(cells) != len(header):
                raise ValueError(f"it has {len(cells)} cells, not {len(header)}")
            named = zip(header, cells, strict=True)
            row = {name: _value(name, cell) for name, cell in named if name in layout}
            if row["seconds"] is None:
                raise ValueError("seconds is blank")
            if not isinstance(row[unit], int):
                raise ValueError(f"{unit} is {cells[header.index(unit)]!r}, not a whole number")
            rows.append(row)
        except ValueError as cause:
            half_written = reader.line_num == len(lines) and not text.endswith("\n")
            if not half_written:
                raise ValueError(f"in line {reader.line_num}, {cause}") from None
    rows.sort(key=lambda row: row[unit])
    return rows


def _value(name: str, cell: str) -> float | str | None:
    if name == "phase" or not cell:
        return cell or None
    try:
        return int(cell) if cell.isdecimal() else float(cell)
    except ValueError:
        raise ValueError(f"{name} is {cell!r}, not a plain number") from None
