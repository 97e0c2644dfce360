"""Reading run folders of any kind, finished or not, without disturbing them."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from genegate.errors import InputError, unknown_name
from genegate.own_metrics import OWN_METRIC, means_of
from genegate.runs import files
from genegate.runs.checkpoints import NEWEST, PREVIOUS, read_if_whole
from genegate.runs.folder import Checkpoint
from genegate.runs.history import read_generations, read_metrics

# Runs that differ only in these keys of `config.toml` used the same method.
_NOT_METHOD = {"env", "env_args", "function", "task", "name", "seed", "workers", "preset"}
_NOT_METHOD |= {"device", *files.RECORD_KEYS}
_SIGNS_OF_A_RUN = {
    files.RESULT_FILE,
    files.METRICS_FILE,
    files.GENERATIONS_FILE,
    files.METRICS_RECORD,
    files.GENERATIONS_RECORD,
}


class Criterion(NamedTuple):
    """What runs are judged by: one of the user's own metrics, or else the score."""

    metric: str | None = None
    lower_is_better: bool = False

    @classmethod
    def checked(cls, metric: str | None, lower_is_better: bool) -> "Criterion":
        if not isinstance(metric, str | None):
            raise InputError(f"metric is a name in the environment's info, not {metric!r}")
        if lower_is_better and metric is None:
            raise InputError("lower_is_better needs a metric, as training raises the score")
        return cls(metric, bool(lower_is_better))


BY_SCORE = Criterion()


@dataclass
class RunRecord:
    path: Path
    config: dict[str, Any]
    result: dict[str, Any]  # empty until it ends
    criterion: Criterion = BY_SCORE

    @classmethod
    def read(cls, path: Path, criterion: Criterion = BY_SCORE) -> "RunRecord":
        result = {}
        try:
            with suppress(FileNotFoundError):
                result = dict(json.loads((path / files.RESULT_FILE).read_bytes()))
        except (OSError, ValueError, TypeError) as cause:
            raise InputError(f"cannot read {path / files.RESULT_FILE}: {cause}") from None
        if result.get("format", 0) > files.RESULT_FORMAT:
            raise InputError(f"{path} has format {result['format']}; upgrade genegate")
        # A run can fail before it has written its settings.
        return cls(path, files.read_config(path) or result.get("config", {}), result, criterion)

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
        unused = _NOT_METHOD | ({"hidden"} if self.config.get("policy") == "linear" else set())
        return {name: value for name, value in self.config.items() if name not in unused}

    @property
    def score(self) -> float | None:
        return self.result.get("score")

    @property
    def own_metrics(self) -> dict[str, float]:
        """Their means over the episodes that gave its score."""
        return means_of(self.result.get("info", {}))

    @property
    def outcome(self) -> float:
        """What a finished run is judged by."""
        if (metric := self.criterion.metric) is None:
            return float(self.result["score"])
        if metric not in self.own_metrics:
            raise InputError(
                f"{unknown_name('metric', metric, self.own_metrics)} "
                f"(no scoring episode of {self.path} had it in its last info)"
            )
        return self.own_metrics[metric]

    @property
    def curve(self) -> np.ndarray:
        """What it is judged by, in each row of its metrics."""
        metric = self.criterion.metric
        return self.column("score" if metric is None else OWN_METRIC + metric)

    def column(self, name: str) -> np.ndarray:
        return self.columns.get(name, np.full(len(self.columns["seconds"]), np.nan))

    @property
    def state(self) -> str:
        return "failed" if "failure" in self.result else "finished" if self.result else "unfinished"

    @property
    def budget(self) -> int:
        return int(self.config.get("budget" if self.is_search else "steps", 0))

    @property
    def stopped_early(self) -> bool:
        """Whether it ended before it had spent its budget."""
        return bool(self.result.get(self.unit, self.budget) < self.budget)

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """Its metrics that are numbers, with NaN for a blank."""
        rows = (read_generations if self.is_search else read_metrics)(self.path)
        columns = {}
        for name in dict.fromkeys(chain((self.unit, "seconds", "score"), *rows)):
            with suppress(ValueError):  # text, such as the phase's name
                columns[name] = np.array([row.get(name) for row in rows], float)
        return columns

    def genes(self) -> np.ndarray | None:
        """A gated run's latest population [individuals, genes]."""
        state = read_if_whole(self.path / NEWEST) or read_if_whole(self.path / PREVIOUS)
        training = state and Checkpoint.of(state, self.config["seed"]).training
        trainer: dict[str, Any] = training["trainer"] if training else {}
        gates = (trainer.get("inner") or trainer).get("gates")
        return gates["population"] if gates else None


def runs_under(folder: Path, criterion: Criterion = BY_SCORE) -> Iterator[RunRecord]:
    if not folder.is_dir():
        raise InputError(f"there is no folder {folder}")
    for root, children, names in os.walk(folder):
        children[:] = sorted((c for c in children if c[0] != "."), key=lambda c: (len(c), c))
        if _SIGNS_OF_A_RUN & {*names}:
            record = RunRecord.read(Path(root), criterion)
            if "algo" in record.config:
                yield record
