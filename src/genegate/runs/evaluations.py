"""One evaluation of a search: as a line of the record that resuming reads, and as a row of CSV."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from genegate.errors import InputError, RunError
from genegate.objectives.calls import Outcome
from genegate.runs.files import EVALUATIONS_FILE, RESULT_FILE
from genegate.runs.spreadsheet import cell

_COLUMNS = ("evaluation", "value", "seconds", "failure")
_LONGEST_FAILURE = 500


class Evaluation(NamedTuple):
    number: int
    point: list[float]
    outcome: Outcome
    late: bool = False  # it worked only after the strategy had been told that it failed
    imported: bool = False  # it was made by version 0.1.0, whose searches never rescaled


class EvaluationFormat:
    """Formats text itself, as `json` and `csv` would take longer than a cheap function's call."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        parameters = config.get("parameters", {})
        names = list(parameters) or [f"x{index}" for index in range(len(config["x0"]))]
        self.header = ",".join([*_COLUMNS, *names])
        self.variables = len(names)
        self._option_cells = {
            column: [cell(option) for option in options]
            for column, (kind, *options) in enumerate(parameters.values())
            if kind == "choice"
        }

    def lines(self, evaluation: Evaluation) -> tuple[str, str]:
        """Its line of the record, and its row."""
        number, point, (value, seconds, failure), late, imported = evaluation
        cells = list(map(repr, point))
        x, took, result = ",".join(cells), f"{seconds:.6f}", repr(value)
        if failure is None:
            cause, fields = "", f'"value":{result}'
        else:
            text = " ".join(str(failure).split())[:_LONGEST_FAILURE].rstrip()
            cause, fields = cell(text), f'"failure":{json.dumps(text)}'
        fields += ',"late":true' * late + ',"imported":true' * imported
        in_json = json.dumps(point)[1:-1] if "n" in x else x  # JSON spells inf and nan otherwise
        line = f'{{"evaluation":{number},{fields},"seconds":{took},"x":[{in_json}]}}'
        if self._option_cells:
            for column, options in self._option_cells.items():
                cells[column] = options[int(point[column])]
            x = ",".join(cells)
        return line, f"{number},{result},{took},{cause},{x}"

    def table(self, evaluations: Iterable[Evaluation]) -> list[str]:
        return [self.header, *(self.lines(each)[1] for each in evaluations)]

    def parse(self, entry: Mapping[str, Any]) -> Evaluation:
        """From its line of the record."""
        if len(entry["x"]) != self.variables:
            raise ValueError("its point does not fit the search")
        failure = RunError(entry["failure"]) if "failure" in entry else None
        outcome = Outcome(math.nan if failure else entry["value"], entry["seconds"], failure)
        flags = "late" in entry, "imported" in entry
        return Evaluation(entry["evaluation"], entry["x"], outcome, *flags)

    def point(self, cells: list[str]) -> list[float]:
        """The point that a row's last cells show."""
        options = self._option_cells
        return [
            float(options[column].index(cell(text)) if column in options else text)
            for column, text in enumerate(cells)
        ]


def import_table(folder: Path, form: EvaluationFormat, imported: bool) -> list[Evaluation]:
    """The evaluations of a folder that has no record but `evaluations.csv`, as 0.1.0 left it."""
    path, finished = folder / EVALUATIONS_FILE, (folder / RESULT_FILE).exists()
    text = path.read_bytes().decode("utf-8-sig", errors="replace")
    if not finished and "\r" not in text:  # no spreadsheet has saved it, so its end may be torn
        text = text[: text.rfind("\n") + 1]
    rows, evaluations = csv.reader(io.StringIO(text, newline=None)), []
    try:
        if (header := ",".join(next(rows, [form.header]))) != form.header:
            raise ValueError(f"its columns are {header[:80]!r}, not {form.header[:80]!r}")
        for number, value, seconds, failure, *point in filter(any, rows):
            value = value or "nan"  # a spreadsheet may blank it
            if len(point) != form.variables or math.isfinite(float(value)) == bool(failure):
                raise ValueError(f"line {rows.line_num} does not fit the search")
            outcome = Outcome(float(value), float(seconds), RunError(failure) if failure else None)
            evaluations.append(Evaluation(int(number), form.point(point), outcome, False, imported))
        if finished:
            _check_against_result(evaluations, json.loads((folder / RESULT_FILE).read_bytes()))
    except (ValueError, KeyError, csv.Error) as cause:
        raise InputError(
            f"cannot resume from {path}, which has been changed since it was written: {cause}; "
            "restore it, or choose another out"
        ) from None
    return evaluations


def _check_against_result(evaluations: list[Evaluation], result: Mapping[str, Any]) -> None:
    values = (each.outcome.value for each in evaluations if each.outcome.failure is None)
    # A spreadsheet keeps 15 digits, which is enough.
    if not any(math.isclose(value, result["score"], rel_tol=1e-13) for value in values):
        raise ValueError(f"its best value, {result['score']}, was rounded or removed")
