"""A search's folder: its settings, and a table of every evaluation from which it resumes."""

import csv
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from genegate.errors import InputError, RunError
from genegate.objectives.calls import Outcome
from genegate.runs.files import (
    EVALUATIONS_FILE,
    GENERATIONS_FILE,
    RESULT_FILE,
    check_unused,
    claim,
    drop_unfinished_line,
    read_config,
    write_config,
    write_result,
    writing_to,
)
from genegate.runs.metrics import Record

_COLUMNS = ("evaluation", "value", "seconds", "failure")
# These decide when a search stops and where it runs, and never which points it tries.
_FREE_TO_CHANGE = {"format", "versions", "target", "time_limit", "timeout", "workers", "vectorized"}


class EvaluationTable:
    """Opens a new search's folder, or that of the same search begun earlier."""

    def __init__(self, folder: Path, config: Mapping[str, Any], names: Sequence[str]) -> None:
        self._folder, path = folder, folder / EVALUATIONS_FILE
        self._earlier: dict[int, tuple[np.ndarray, Outcome]] = {}
        with ExitStack() as stack, writing_to(folder):
            stack.enter_context(claim(folder))
            if path.exists():
                _check_same_search(folder, config)
                drop_unfinished_line(path)
                self._earlier = dict(_read_rows(path, len(names)))
            elif not _is_search(folder):
                check_unused(folder)
            write_config(folder, config)
            self._file = stack.enter_context(path.open("a", newline="", encoding="utf-8"))
            self._rows = csv.writer(self._file, lineterminator="\n")
            if self._file.tell() == 0:
                self._rows.writerow([*_COLUMNS, *names])
                self._file.flush()
            # Written afresh, as a resumed search goes through its generations again.
            path = folder / GENERATIONS_FILE
            self._summaries = stack.enter_context(path.open("w", 1, "utf-8", newline=""))
            (folder / RESULT_FILE).unlink(missing_ok=True)
            self._stack = stack.pop_all()

    def recall(self, index: int, point: np.ndarray, sigma: np.ndarray) -> Outcome | None:
        """The stored outcome of evaluation `index`, whose stored point replaces `point`."""
        if index not in self._earlier:
            return None
        stored, outcome = self._earlier.pop(index)
        if not (np.abs(stored - point) <= 1e-6 * (sigma + np.abs(point))).all():
            raise InputError(
                f"evaluation {index} in {self._folder} is not the point that this search asks for, "
                "so the table, the schedule or a library has changed; choose another out"
            )
        point[:] = stored
        return outcome

    def add(self, index: int, point: np.ndarray, outcome: Outcome) -> None:
        # A failure starts with genegate's own words, so a spreadsheet never takes it for a formula.
        failure = " ".join(str(outcome.failure).split())[:500] if outcome.failure else ""
        with writing_to(self._folder):
            self._rows.writerow(
                [index, outcome.value, f"{outcome.seconds:.6f}", failure, *point.tolist()]
            )
            self._file.flush()

    def add_generation(self, summary: Record) -> None:
        with writing_to(self._folder):
            rows = [summary.values()] if self._summaries.tell() else [summary, summary.values()]
            csv.writer(self._summaries, lineterminator="\n").writerows(rows)

    def finish(self, result: Mapping[str, Any]) -> None:
        write_result(self._folder, result)

    def close(self) -> None:
        with writing_to(self._folder):
            self._stack.close()


def _is_search(folder: Path) -> bool:
    return "function" in (read_config(folder) or {})


def _check_same_search(folder: Path, config: Mapping[str, Any]) -> None:
    stored = read_config(folder) or {}
    # A schedule spreads itself over the budget; any other search can be given more.
    free = _FREE_TO_CHANGE | (set() if "schedule" in config else {"budget"})
    for name in [*config, *stored]:
        if name not in free and stored.get(name) != config.get(name):
            raise InputError(f"{folder} holds a search whose {name} differs; choose another out")


def _read_rows(path: Path, dimensions: int) -> Iterator[tuple[int, tuple[np.ndarray, Outcome]]]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        rows = csv.reader(file)
        try:
            next(rows, None)
            for index, value, seconds, failure, *point in filter(any, rows):
                if len(point) != dimensions or math.isfinite(float(value)) == bool(failure):
                    raise ValueError("the row does not fit the search")
                outcome = Outcome(
                    float(value), float(seconds), RunError(failure) if failure else None
                )
                yield int(index), (np.array(point, np.float64), outcome)
        except (ValueError, csv.Error) as cause:
            raise InputError(f"cannot resume from {path}, line {rows.line_num}: {cause}") from None
