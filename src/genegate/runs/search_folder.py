"""A search's folder. It is only read until the search knows that it can go on."""

import bisect
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from genegate.errors import InputError
from genegate.runs.claims import check_unused, claim
from genegate.runs.evaluations import (
    Evaluation,
    EvaluationFormat,
    import_table,
)
from genegate.runs.files import (
    CONFIG_FILE,
    EVALUATIONS_FILE,
    EVALUATIONS_RECORD,
    GENERATIONS_FILE,
    GENERATIONS_RECORD,
    RESULT_FILE,
    is_from_first_release,
    read_config,
    write_config,
    write_result,
)
from genegate.runs.history import Row, read_generations
from genegate.runs.jsonl import read_jsonl, start_jsonl
from genegate.runs.metrics import Record
from genegate.runs.rows import RowWriter
from genegate.runs.spreadsheet import Spreadsheet
from genegate.writing import writing_to

# Opening a CSV file takes longer than a quick call, so the rows of such calls are batched.
_SECONDS_OF_A_QUICK_CALL = 0.001
_SECONDS_BETWEEN_BATCHES = 0.1
# These decide when a search stops and where it runs, and never which points it tries.
_FREE_TO_CHANGE = {"target", "time_limit", "timeout", "workers", "vectorized"}
_DEFAULTS_THEN_AND_NOW = "cma-es", "auto"  # a search that began with the first goes on with it


class OffPathError(InputError):
    """The search asks for another point than the one that was recorded."""


class SearchFolder:
    """Opens a new search's folder, or that of the same search begun earlier."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path, self._config = path, dict(config)
        self._format = EvaluationFormat(config)
        self._earlier: dict[int, Evaluation] = {}
        self._earlier_table: list[str] = []  # what evaluations.csv holds, unless it was edited
        self._summaries: list[Record] = []  # of the generations replayed before writing begins
        self._writing = self._has_stale_rows = self._calls_are_quick = False
        self._flush_at = 0.0
        self.is_exact = True  # whether its points come from the record, which no spreadsheet rounds
        with ExitStack() as stack, writing_to(path):
            stack.enter_context(claim(path))
            stored = read_config(path) or {}
            if _is_search(stored):
                self._read(stored)
            else:
                check_unused(path)
            self._stack = stack.pop_all()
        valid = [each for each in self._earlier.values() if each.outcome.failure is None]
        # One past the number of the last evaluation that worked: of all, and of those by 0.1.0.
        self.extent = max((each.number + 1 for each in valid), default=0)
        self.imported_extent = max((each.number + 1 for each in valid if each.imported), default=0)

    @property
    def algo(self) -> str:
        return str(self._config["algo"])

    def _read(self, stored: dict[str, Any]) -> None:
        form = EvaluationFormat(stored)
        evaluations = []
        if (self.path / EVALUATIONS_RECORD).exists():
            evaluations = read_jsonl(self.path / EVALUATIONS_RECORD, form.parse)
        elif (self.path / EVALUATIONS_FILE).exists():
            evaluations = import_table(self.path, form, imported=is_from_first_release(stored))
            self.is_exact = False
        self._earlier_table = form.table(evaluations)
        # Where no call has worked nothing can be lost, so any search may begin afresh.
        if any(each.outcome.failure is None for each in evaluations):
            if (stored["algo"], self.algo) == _DEFAULTS_THEN_AND_NOW:
                self._config["algo"] = stored["algo"]
            _check_same_search(self.path, stored, self._config)
            self._config["budget"] = max(self._config["budget"], stored["budget"])
            self._earlier = {each.number: each for each in evaluations}

    def recall(self, number: int, point: np.ndarray, sigma: np.ndarray) -> Evaluation | None:
        """Evaluation `number`, if it was made at `point`, which is then set to the recorded one."""
        earlier = self._earlier.get(number)
        if earlier is None:
            return None
        if earlier.point == point.tolist() or _is_close(np.array(earlier.point), point, sigma):
            point[:] = earlier.point
            return earlier
        if earlier.outcome.failure is not None:  # the search has taken a better path since
            return None
        raise OffPathError(
            f"evaluation {number} in {self.path} is not the point that this search asks for, so "
            "its numbers were rounded or edited, or the schedule or a library has changed; "
            "choose another out"
        )

    def generation_from(self, first: int) -> list[Evaluation | None]:
        """The rest of the recorded generation that holds evaluation `first`, with any gaps."""
        at = bisect.bisect(self._generation_ends, first)
        end = min([*self._generation_ends[at : at + 1], self.extent])
        return [self._earlier.get(number) for number in range(first, end)]

    @cached_property
    def _generation_ends(self) -> list[int]:
        return sorted(int(summary["evaluations"]) for summary in self._earlier_summaries)

    @cached_property
    def _earlier_summaries(self) -> list[Row]:
        with suppress(InputError):  # replaying makes them again
            return read_generations(self.path)
        return []

    def begin_writing(self) -> None:
        if self._writing:
            return
        path, keep = self.path, self._stack.enter_context
        earlier_summaries = self._earlier_summaries
        with writing_to(path):
            # In this order, a kill leaves no record beside the config of another search.
            lines = (self._format.lines(each)[0] for each in self._earlier.values())
            self._record = keep(start_jsonl(path / EVALUATIONS_RECORD, lines))
            write_config(path, self._config)
            (path / RESULT_FILE).unlink(missing_ok=True)
            table = Spreadsheet(path / EVALUATIONS_FILE, self._latest_rows, self._earlier_table)
            self._table = keep(closing(table))
            files = path / GENERATIONS_RECORD, path / GENERATIONS_FILE
            self._generations = keep(closing(RowWriter(*files, self._summaries, earlier_summaries)))
        self._writing = True

    def add(self, evaluation: Evaluation) -> None:
        self.begin_writing()
        self._has_stale_rows |= evaluation.number in self._earlier
        self._calls_are_quick = evaluation.outcome.seconds < _SECONDS_OF_A_QUICK_CALL
        line, row = self._format.lines(evaluation)
        with writing_to(self.path):
            self._record.write(f"{line}\n")
            self._table.add(row)
            self._flush_if_due()

    def add_generation(self, summary: Record) -> None:
        if not self._writing:
            self._summaries.append(summary)
            return
        with writing_to(self.path):
            self._generations.add(summary)
            self._flush_if_due()

    def finish(self, result: Mapping[str, Any]) -> None:
        self.begin_writing()
        write_result(self.path, result)

    def close(self) -> None:
        with writing_to(self.path), self._stack:
            if self._has_stale_rows:
                self._table.rewrite()

    def _flush_if_due(self) -> None:
        if not self._calls_are_quick or time.monotonic() >= self._flush_at:
            self._table.flush()
            self._generations.table.flush()
            self._flush_at = time.monotonic() + _SECONDS_BETWEEN_BATCHES

    def _latest_rows(self) -> list[str]:
        """One for each evaluation, though the record has two where a failed call was made again."""
        evaluations = read_jsonl(self.path / EVALUATIONS_RECORD, self._format.parse)
        return self._format.table({each.number: each for each in evaluations}.values())


@np.errstate(all="ignore")
def _is_close(stored: np.ndarray, point: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether they differ only as two machines' arithmetic may."""
    return bool((np.abs(stored - point) <= 1e-6 * (sigma + np.abs(point))).all())


def _is_search(config: Mapping[str, Any]) -> bool:
    """Whether a search wrote it. A user's own `config.toml` may have some of the same keys."""
    has_domain = "parameters" in config or {"x0", "low", "high"} <= config.keys()
    return has_domain and {"function", "algo", "budget", "sigma"} <= config.keys()


def _check_same_search(folder: Path, stored: dict[str, Any], config: dict[str, Any]) -> None:
    # A schedule spreads itself over the budget; any other search can be given more.
    free = _FREE_TO_CHANGE | {"fingerprint"} | (set() if "schedule" in config else {"budget"})
    for name in [*config, *stored]:
        if name not in free and stored.get(name) != config.get(name):
            raise InputError(f"{folder} holds a search whose {name} differs; choose another out")
    if stored.get("fingerprint", config["fingerprint"]) != config["fingerprint"]:
        raise InputError(
            f"{folder} holds a search of another function, schedule or strategy: its code, a "
            "constraint, or a value that it uses, has changed. Choose another out; or, if it "
            f"still gives the same values, delete the fingerprint line from {folder / CONFIG_FILE}"
        )
