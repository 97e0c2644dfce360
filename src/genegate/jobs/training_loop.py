"""Driving any trainer to its end, as a stream of records."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from typing import Literal

from genegate.jobs.judge import Judge
from genegate.learners.trainer import Trainer
from genegate.runs.metrics import Record
from genegate.settings.jobs import TrainSettings

StopReason = Literal["steps", "target", "time_limit"]

_RECENT_EPISODES = 20
_STEPS_BETWEEN_RECORDS = 2048
_SECONDS_BETWEEN_RECORDS = 2.0  # for slow simulators


class TrainingLoop:
    def __init__(
        self, trainer: Trainer, judge: Judge, settings: TrainSettings, started: float
    ) -> None:
        self._trainer = trainer
        self._judge = judge
        self._settings = settings
        self._started = started
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._episodes = 0
        self.stopped_by: StopReason | None = None
        self.steps_per_second = 0.0

    def records(self) -> Iterator[Record]:
        trainer = self._trainer
        # The pace is measured from the end of the first round, which pays for compiling.
        paced_from = last_record = (0, time.perf_counter())
        while self.stopped_by is None:
            first_round = trainer.steps == 0
            scores = trainer.advance()
            self._recent.extend(scores)
            self._episodes += len(scores)
            self.stopped_by = self._stop_reason()
            now = time.perf_counter()
            self.steps_per_second = (trainer.steps - paced_from[0]) / (now - paced_from[1])
            if first_round:
                paced_from = trainer.steps, now
            if (
                self.stopped_by
                or trainer.steps - last_record[0] >= _STEPS_BETWEEN_RECORDS
                or now - last_record[1] >= _SECONDS_BETWEEN_RECORDS
            ):
                last_record = trainer.steps, now
                yield {
                    "steps": trainer.steps,
                    "seconds": round(now - self._started, 3),
                    "steps_per_second": round(self.steps_per_second, 3),
                    "episodes": self._episodes,
                    "score": self._training_score(),
                    **trainer.metrics(),
                }

    def _training_score(self) -> float | None:
        return statistics.fmean(self._recent) if self._recent else None

    def _stop_reason(self) -> StopReason | None:
        settings = self._settings
        if self._trainer.steps >= settings.steps:
            return "steps"
        if settings.time_limit and time.perf_counter() - self._started >= settings.time_limit:
            return "time_limit"
        trainer = self._trainer
        if self._judge.reached_target(trainer.parameters, trainer.steps, self._training_score()):
            return "target"
        return None
