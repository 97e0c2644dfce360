"""A search's folder. It is only read until the search knows that it can go on."""

import json
from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from genegate.errors import InputError
from genegate.runs.evaluations import (
    Evaluation,
    EvaluationFormat,
    finished_lines,
    import_table,
    read_record,
)
from genegate.runs.files import (
    CONFIG_FILE,
    EVALUATIONS_FILE,
    GENERATIONS_FILE,
    RESULT_FILE,
    check_unused,
    claim,
    read_config,
    write_atomically,
    write_config,
    write_result,
    writing_to,
)
from genegate.runs.history import GENERATIONS_RECORD
from genegate.runs.metrics import Record
from genegate.runs.sheets import Sheet

EVALUATIONS_RECORD = ".evaluations.jsonl"
_GENERATIONS_HEADER = "evaluations,seconds,score,sigma,lowest,median,highest"
# These decide when a search stops and where it runs, and never which points it tries.
_FREE_TO_CHANGE = {"target", "time_limit", "timeout", "workers", "vectorized"}


class SearchFolder:
    """Opens a new search's folder, or that of the same search begun earlier."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path, self._config = path, dict(config)
        self._format = EvaluationFormat(config)
        self._earlier: dict[int, Evaluation] = {}
        self._our_rows = {self._format.header}  # that evaluations.csv may have, if not edited
        self._summaries: list[Record] = []  # of the generations replayed before writing begins
        self._writing = self._has_stale_rows = False
        with ExitStack() as stack, writing_to(path):
            stack.enter_context(claim(path))
            stored = read_config(path) or {}
            if _is_search(stored):
                self._read(stored)
            else:
                _check_unused(path)
            self._stack = stack.pop_all()
        valid = [each for each in self._earlier.values() if each.outcome.failure is None]
        # How many evaluations reach to the last that worked, and to the last of those imported.
        self.extent = max((each.number + 1 for each in valid), default=0)
        self.imported_extent = max((each.number + 1 for each in valid if each.imported), default=0)

    def _read(self, stored: dict[str, Any]) -> None:
        form = EvaluationFormat(stored)
        evaluations = []
        if (self.path / EVALUATIONS_RECORD).exists():
            evaluations = read_record(self.path / EVALUATIONS_RECORD, form.variables)
        elif (self.path / EVALUATIONS_FILE).exists():
            evaluations = import_table(self.path, form, imported="fingerprint" not in stored)
        self._our_rows |= {form.header, *(form.lines(each)[1] for each in evaluations)}
        # Where no call has worked nothing can be lost, so any search may begin afresh.
        if any(each.outcome.failure is None for each in evaluations):
            _check_same_search(self.path, stored, self._config)
            self._config["budget"] = max(self._config["budget"], stored["budget"])
            self._earlier = {each.number: each for each in evaluations}

    def recall(self, number: int, point: np.ndarray, sigma: np.ndarray) -> Evaluation | None:
        """Evaluation `number`, if it was made at `point`, which then takes its last digits."""
        earlier = self._earlier.get(number)
        if earlier is None:
            return None
        if earlier.point == point.tolist() or _is_close(np.array(earlier.point), point, sigma):
            point[:] = earlier.point
            return earlier
        if earlier.outcome.failure is not None:  # the search has taken a better path since
            return None
        raise InputError(
            f"evaluation {number} in {self.path} is not the point that this search asks for, so "
            "its numbers were rounded or edited, or the schedule or a library has changed; "
            "choose another out"
        )

    def begin_writing(self) -> None:
        if self._writing:
            return
        with writing_to(self.path):
            lines = [self._format.lines(each) for each in self._earlier.values()]
            our_summaries = self._our_summaries()
            # In this order, a kill leaves no record beside the config of another search.
            self._record = self._replaced(EVALUATIONS_RECORD, [line for line, _ in lines])
            write_config(self.path, self._config)
            (self.path / RESULT_FILE).unlink(missing_ok=True)
            rows = [self._format.header, *(row for _, row in lines)]
            self._table = self._sheet(EVALUATIONS_FILE, rows, self._our_rows)
            rows = [_GENERATIONS_HEADER, *map(_summary_row, self._summaries)]
            self._generations_table = self._sheet(GENERATIONS_FILE, rows, our_summaries)
            entries = [*map(json.dumps, self._summaries)]
            self._generations_record = self._replaced(GENERATIONS_RECORD, entries)
        self._writing = True

    def add(self, evaluation: Evaluation) -> None:
        self.begin_writing()
        self._has_stale_rows |= evaluation.number in self._earlier
        line, row = self._format.lines(evaluation)
        with writing_to(self.path):
            self._record.write(f"{line}\n")
            self._table.add(row)

    def add_generation(self, summary: Record) -> None:
        if not self._writing:
            self._summaries.append(summary)
            return
        with writing_to(self.path):
            self._generations_record.write(f"{json.dumps(summary)}\n")
            self._generations_table.add(_summary_row(summary))

    def finish(self, result: Mapping[str, Any]) -> None:
        self.begin_writing()
        write_result(self.path, result)

    def close(self) -> None:
        with writing_to(self.path), self._stack:
            if self._has_stale_rows:
                self._drop_stale_rows()

    def _drop_stale_rows(self) -> None:
        """Leave one row for each evaluation, where a failed one was made again."""
        evaluations = read_record(self.path / EVALUATIONS_RECORD, self._format.variables)
        header, rows = self._format.header, [self._format.lines(each)[1] for each in evaluations]
        latest = {each.number: row for each, row in zip(evaluations, rows, strict=True)}
        self._table.close()
        self._sheet(EVALUATIONS_FILE, [header, *latest.values()], {header, *rows})

    def _our_summaries(self) -> set[str]:
        record, table = self.path / GENERATIONS_RECORD, self.path / GENERATIONS_FILE
        if record.exists():
            rows = [_summary_row(json.loads(line)) for line in finished_lines(record)]
        else:  # 0.1.0 kept no record, so only an edited header shows
            rows = finished_lines(table)[1:] if table.exists() else []
        return {_GENERATIONS_HEADER, *rows}

    def _replaced(self, name: str, lines: list[str]) -> TextIO:
        write_atomically(self.path / name, "".join(f"{line}\n" for line in lines).encode())
        return self._stack.enter_context((self.path / name).open("a", 1, "utf-8", newline=""))

    def _sheet(self, name: str, rows: list[str], ours: set[str]) -> Sheet:
        return self._stack.enter_context(closing(Sheet(self.path / name, rows, ours)))


def _summary_row(summary: Record) -> str:
    return ",".join("" if value is None else str(value) for value in summary.values())


@np.errstate(all="ignore")
def _is_close(stored: np.ndarray, point: np.ndarray, sigma: np.ndarray) -> bool:
    """Whether they differ only as two machines' arithmetic may."""
    return bool((np.abs(stored - point) <= 1e-6 * (sigma + np.abs(point))).all())


def _is_search(config: Mapping[str, Any]) -> bool:
    """Whether a search wrote it. A user's own `config.toml` may have some of the same keys."""
    has_domain = "parameters" in config or {"x0", "low", "high"} <= config.keys()
    return has_domain and {"function", "algo", "budget", "sigma"} <= config.keys()


def _check_unused(folder: Path) -> None:
    check_unused(folder)
    for name in (RESULT_FILE, GENERATIONS_FILE):
        if (folder / name).exists():
            raise InputError(
                f"{folder} has a {name} that a search would replace; choose another out"
            )


def _check_same_search(folder: Path, stored: dict[str, Any], config: dict[str, Any]) -> None:
    # A schedule spreads itself over the budget; any other search can be given more.
    free = _FREE_TO_CHANGE | {"fingerprint"} | (set() if "schedule" in config else {"budget"})
    for name in [*config, *stored]:
        if name not in free and stored.get(name) != config.get(name):
            raise InputError(f"{folder} holds a search whose {name} differs; choose another out")
    if stored.get("fingerprint", config["fingerprint"]) != config["fingerprint"]:
        raise InputError(
            f"{folder} holds a search of another function: its code, or a value that it uses, "
            "has changed. Choose another out; or, if it still returns the same values, delete "
            f"the fingerprint line from {folder / CONFIG_FILE}"
        )
