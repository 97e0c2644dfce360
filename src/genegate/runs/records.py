"""Reading run folders of any kind, finished or not, without disturbing them."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from genegate.errors import InputError
from genegate.runs import files
from genegate.runs.checkpoints import NEWEST, PREVIOUS, read_if_whole

# They tell runs apart, but change nothing that an algorithm does, or only its luck.
_NOT_METHOD = {"env", "env_args", "function", "task", "name", "seed", "workers", "preset"}
_NOT_METHOD |= {*files.RECORD_KEYS}


@dataclass
class RunRecord:
    path: Path
    config: dict[str, Any]
    result: dict[str, Any]  # empty until it ends

    @classmethod
    def read(cls, path: Path) -> "RunRecord":
        result = {}
        try:
            with suppress(FileNotFoundError):
                result = dict(json.loads((path / files.RESULT_FILE).read_bytes()))
        except (OSError, ValueError, TypeError) as cause:
            raise InputError(f"cannot read {path / files.RESULT_FILE}: {cause}") from None
        if result.get("format", 0) > files.RESULT_FORMAT:
            raise InputError(f"{path} has format {result['format']}; upgrade genegate")
        # A run can fail before it has written its settings.
        return cls(path, files.read_config(path) or result.get("config", {}), result)

    @property
    def is_search(self) -> bool:
        return "function" in self.config

    @property
    def unit(self) -> str:
        return "evaluations" if self.is_search else "steps"

    @property
    def task(self) -> str:
        config = self.config
        name = config.get("function") or str(config.get("env")).rpartition(":")[2]
        return str(config.get("task") or " ".join([name, *config.get("env_args", ())]))

    @property
    def method(self) -> dict[str, Any]:
        return {name: value for name, value in self.config.items() if name not in _NOT_METHOD}

    @property
    def score(self) -> float | None:
        return self.result.get("score")

    @property
    def state(self) -> str:
        return "failed" if "failure" in self.result else "finished" if self.result else "unfinished"

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Its metrics, with NaN for a blank. A line that is still being written is left out."""
        path = self.path / (files.GENERATIONS_FILE if self.is_search else files.METRICS_FILE)
        columns = {name: np.empty(0) for name in (self.unit, "seconds", "score")}
        try:
            with suppress(FileNotFoundError):
                rows = filter(any, csv.reader(path.read_text("utf-8-sig").split("\n")[:-1]))
                for name, *cells in zip(*rows, strict=True):
                    if name != "phase":
                        columns[name] = np.array([float(cell or "nan") for cell in cells])
        except (OSError, ValueError, csv.Error) as cause:
            raise InputError(f"cannot read {path}: {cause}") from None
        if "evolved_score" in columns:  # the run keeps that policy, whatever it plays meanwhile
            columns["score"] = np.fmax(columns["score"], columns["evolved_score"])
        return columns

    def genes(self) -> np.ndarray | None:
        """A gated run's latest population [individuals, genes]."""
        state = read_if_whole(self.path / NEWEST) or read_if_whole(self.path / PREVIOUS)
        trainer = state["loop"]["trainer"] if state and state["loop"] else {}
        phases = trainer.get("gradient", trainer).get("phases")
        return phases["population"] if phases else None


def runs_under(folder: Path) -> Iterator[RunRecord]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    for root, children, names in os.walk(folder):
        children[:] = sorted((c for c in children if c[0] != "."), key=lambda c: (len(c), c))
        if {files.RESULT_FILE, files.METRICS_FILE, files.GENERATIONS_FILE} & {*names}:
            record = RunRecord.read(Path(root))
            if "algo" in record.config:
                yield record
