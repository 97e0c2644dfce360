"""Driving any trainer, round by round, and keeping count of how it goes."""

import statistics
import time
from typing import Literal

from genegate.jobs.judge import Judge
from genegate.learners.trainer import Trainer
from genegate.runs.metrics import Record
from genegate.settings.jobs import TrainSettings
from genegate.state import State, Stateful, keys

StopReason = Literal["steps", "target", "time_limit"]

_RECENT_EPISODES = 20
_STEPS_BETWEEN_ROWS = 2048


class TrainingLoop(Stateful):
    CHECKPOINT = keys(
        trainer="trainer",
        judge="judge",
        recent="_recent",
        episodes="_episodes",
        target_met="_target_met",
    )

    def __init__(
        self, trainer: Trainer, judge: Judge, settings: TrainSettings, started: float
    ) -> None:
        self.trainer = trainer
        self.judge = judge
        self._settings = settings
        self._started = started
        self._earlier_seconds = 0.0  # before the run was resumed
        self._recent: list[float] = []
        self._episodes = 0
        self._target_met: float | None = None
        self._paced_from: tuple[int, float] | None = None
        self.stopped_by: StopReason | None = None
        self.steps_per_second = 0.0

    def state(self) -> State:
        return super().state() | {"seconds": self._seconds()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._earlier_seconds = state["seconds"]
        if self.trainer.steps >= self._settings.steps:
            self.stopped_by = "steps"
        elif self._target_met is not None and self._target_met == self._settings.target:
            self.stopped_by = "target"

    def advance(self) -> bool:
        """One round. Returns whether it gets a row of metrics, which the clock never decides."""
        before = self.trainer.steps, time.perf_counter()
        scores = self.trainer.advance()
        self._recent = (self._recent + scores)[-_RECENT_EPISODES:]
        self._episodes += len(scores)
        self.stopped_by = self._stop_reason()
        steps, now = self.trainer.steps, time.perf_counter()
        # The pace is measured from the end of the first round, which pays for compiling.
        first_steps, first_time = self._paced_from or before
        self._paced_from = self._paced_from or (steps, now)
        self.steps_per_second = (steps - first_steps) / (now - first_time)
        return (
            bool(self.stopped_by) or steps // _STEPS_BETWEEN_ROWS > before[0] // _STEPS_BETWEEN_ROWS
        )

    def record(self) -> Record:
        return {
            "steps": self.trainer.steps,
            "seconds": round(self._seconds(), 3),
            "steps_per_second": round(self.steps_per_second, 3),
            "episodes": self._episodes,
            "score": self._training_score(),
            **self.trainer.metrics(),
        }

    def _seconds(self) -> float:
        return self._earlier_seconds + time.perf_counter() - self._started

    def _training_score(self) -> float | None:
        return statistics.fmean(self._recent) if self._recent else None

    def _stop_reason(self) -> StopReason | None:
        settings, trainer = self._settings, self.trainer
        if trainer.steps >= settings.steps:
            return "steps"
        if self.judge.reached_target(trainer.parameters, trainer.steps, self._training_score()):
            self._target_met = settings.target
            return "target"
        if settings.time_limit and time.perf_counter() - self._started >= settings.time_limit:
            return "time_limit"
        return None
