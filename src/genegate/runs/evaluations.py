"""One evaluation of a search: as a line of the record that resuming reads, and as a row of CSV."""

import csv
import io
import json
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_json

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
    repeat: bool = False  # it measures a noisy search's result


def spelt(numbers: list[float]) -> list[str]:
    """Each one's `repr`, in a third of the time. Without an exponent, Pydantic spells alike."""
    texts = to_json(numbers)[1:-1].decode().split(",")
    pairs = zip(numbers, texts, strict=True)
    return [text if 1e-4 <= abs(number) < 1e15 else repr(number) for number, text in pairs]


class EvaluationFormat:
    """Formats text itself, as `json` and `csv` would take longer than a cheap function's call."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        parameters = config.get("parameters", {})
        names = list(parameters) or [f"x{index}" for index in range(len(config["x0"]))]
        self._is_constrained, self._is_noisy = (
            bool(config.get(n)) for n in ("constraints", "noisy")
        )
        extras = ["feasible", "constraints"] * self._is_constrained + ["repeat"] * self._is_noisy
        self.header = ",".join([*_COLUMNS, *extras, *names])
        self.variables = len(names)
        self._option_cells = {
            column: [cell(option) for option in options]
            for column, (kind, *options) in enumerate(parameters.values())
            if kind == "choice"
        }

    def lines(self, evaluation: Evaluation) -> tuple[str, str]:
        """Its line of the record, and its row."""
        number, point, (value, seconds, failure, constraints), late, imported, repeat = evaluation
        cells = spelt(point)
        x, took, result = ",".join(cells), f"{seconds:.6f}", repr(value)
        if failure is None:
            cause, fields = "", f'"value":{result}'
        else:
            text = " ".join(str(failure).split())[:_LONGEST_FAILURE].rstrip()
            cause, fields = cell(text), f'"failure":{json.dumps(text)}'
        fields += ',"late":true' * late + ',"imported":true' * imported + ',"repeat":true' * repeat
        if self._is_constrained:
            listed = " ".join(map(repr, constraints))
            fields += f',"constraints":[{listed.replace(" ", ",")}]'
            is_feasible = failure is None and not evaluation.outcome.violation
            cause += f",{is_feasible},[{listed}]"
        if self._is_noisy:
            cause += f",{repeat}"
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
        value, constraints = math.nan if failure else entry["value"], entry.get("constraints", ())
        outcome = Outcome(value, entry["seconds"], failure, tuple(constraints))
        flags = "late" in entry, "imported" in entry, "repeat" in entry
        return Evaluation(entry["evaluation"], entry["x"], outcome, *flags)

    def parse_row(self, row: list[str], imported: bool) -> Evaluation:
        if len(row) != self.header.count(",") + 1:
            raise ValueError("it has another number of cells")
        number, value, seconds, cause, *extras = row[: -self.variables]
        value = value or "nan"  # a spreadsheet may blank it
        if math.isfinite(float(value)) == bool(cause):
            raise ValueError("it needs either a value or a failure")
        listed = extras[1].strip("[]").split() if self._is_constrained else []
        failure = RunError(cause) if cause else None
        outcome = Outcome(float(value), float(seconds), failure, tuple(map(float, listed)))
        options = self._option_cells
        point = [
            float(options[column].index(cell(text)) if column in options else text)
            for column, text in enumerate(row[-self.variables :])
        ]
        repeat = self._is_noisy and extras[-1].lower() == "true"
        return Evaluation(int(number), point, outcome, False, imported, repeat)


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
        for row in filter(any, rows):
            try:
                evaluations.append(form.parse_row(row, imported))
            except ValueError as cause:
                raise ValueError(
                    f"line {rows.line_num} does not fit the search ({cause})"
                ) from None
        if finished:
            _check_against_result(evaluations, json.loads((folder / RESULT_FILE).read_bytes()))
    except (ValueError, KeyError, csv.Error) as cause:
        raise InputError(
            f"cannot resume from {path}, which has been changed since it was written: {cause}; "
            "restore it, or choose another out"
        ) from None
    return evaluations


def _check_against_result(evaluations: list[Evaluation], result: Mapping[str, Any]) -> None:
    if "failure" in result or "interval" in result:  # its score is no single call's
        return
    values = (each.outcome.value for each in evaluations if each.outcome.failure is None)
    # A spreadsheet keeps 15 digits, which is enough.
    if not any(math.isclose(value, result["score"], rel_tol=1e-13) for value in values):
        raise ValueError(f"its best value, {result['score']}, was rounded or removed")
