"""The folder of `tune`: the question, a record of each run as it ends, and the answer."""

import json
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tomli_w

from genegate.errors import InputError
from genegate.runs.claims import check_absent, check_unused, claim, holds_json_with
from genegate.runs.files import CONFIG_FILE
from genegate.runs.jsonl import read_jsonl, start_jsonl
from genegate.runs.spreadsheet import Spreadsheet
from genegate.writing import write_atomically, writing_to

FORMAT = 1
TUNING_FILE, TRIALS_FILE, REPORT_FILE = "tuning.json", "trials.csv", "report.html"
_RECORD = ".trials.jsonl"
MARKS = 10  # a curve has the training score at each tenth of the steps

Stage = Literal["search", "choice", "test"]


class Trial(NamedTuple):
    """One run of `train`, planned or made."""

    stage: Stage
    number: int | None  # of the search's trial whose settings it has; None for the defaults
    seed: int
    point: list[float] | None
    score: float | None = None
    steps: int = 0
    seconds: float = 0.0
    curve: tuple[float | None, ...] = ()  # as far as it got
    stopped: bool = False  # early, for doing poorly
    failure: str | None = None

    @property
    def key(self) -> tuple[Stage, int | None, int]:
        return self.stage, self.number, self.seed


class TuningFolder:
    """Opens a new folder, or that of the same `question` asked earlier."""

    def __init__(self, path: Path, question: Mapping[str, Any]) -> None:
        self.path = path
        self._written: dict[str, list[str]] = {}  # the lines of each file that users may edit
        self._question = json.loads(json.dumps(question))
        self.earlier: list[Trial] = []
        with ExitStack() as stack, writing_to(path):
            stack.enter_context(claim(path))
            if holds_json_with(path / TUNING_FILE, "format", "question"):
                self._read(json.loads((path / TUNING_FILE).read_bytes()))
            else:
                check_absent(path, (TUNING_FILE, TRIALS_FILE, REPORT_FILE, CONFIG_FILE, _RECORD))
                check_unused(path)
            self._write_summary({})
            lines = (json.dumps(each._asdict()) for each in self.earlier)
            self._record = stack.enter_context(start_jsonl(path / _RECORD, lines))
            self.close = stack.pop_all().close

    def _read(self, stored: dict[str, Any]) -> None:
        if stored["format"] != FORMAT:
            raise InputError(f"{self.path} has format {stored['format']}; upgrade genegate")
        self._written = stored.get("written", {})
        if (self.path / _RECORD).exists():
            self.earlier = read_jsonl(self.path / _RECORD, lambda entry: Trial(**entry))
        # Where no run has worked nothing can be lost, so any search may begin afresh.
        if all(each.failure for each in self.earlier):
            self.earlier = []
            return
        then, now = stored["question"], self._question
        for name in [*now, *then]:
            # As text, since the order of the searched settings is that of a point's numbers.
            if json.dumps(then.get(name)) != json.dumps(now.get(name)):
                what = "environment" if name == "fingerprint" else name
                raise InputError(
                    f"{self.path} holds a search whose {what} differs; choose another out"
                )

    def add(self, trial: Trial) -> None:
        with writing_to(self.path):
            self._record.write(f"{json.dumps(trial._asdict())}\n")

    def finish(
        self, result: Mapping[str, Any], config: Mapping[str, Any], table: bytes, page: bytes
    ) -> None:
        """The settings and the table invite edits, so an edited one is kept aside."""
        stated = {name: value for name, value in config.items() if value is not None}
        with writing_to(self.path):
            for name, text in ((CONFIG_FILE, tomli_w.dumps(stated)), (TRIALS_FILE, table.decode())):
                lines = text.splitlines()
                Spreadsheet(self.path / name, lines.copy, self._written.get(name, [])).close()
                self._written[name] = lines
            write_atomically(self.path / REPORT_FILE, page)
            self._write_summary({"result": result})

    def _write_summary(self, more: Mapping[str, Any]) -> None:
        summary = {"format": FORMAT, **more, "question": self._question, "written": self._written}
        write_atomically(self.path / TUNING_FILE, json.dumps(summary, indent=1).encode())
