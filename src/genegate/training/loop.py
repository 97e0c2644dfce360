"""Stepping any algorithm, one iteration at a time, and keeping count of how it goes."""

import statistics
import time
from typing import Literal

from genegate.collect.collector import Collector
from genegate.learning.algorithm import Algorithm
from genegate.learning.best import BestPolicy
from genegate.learning.learner import Metrics
from genegate.networks.spec import Parameters
from genegate.settings.jobs import TrainSettings
from genegate.state import State, Stateful, keys
from genegate.training.evaluator import Evaluator

StopReason = Literal["steps", "target", "time_limit"]

_RECENT_EPISODES = 20
_STEPS_BETWEEN_ROWS = 2048


class Training(Stateful):
    """`start` is the policy to train, and `held` a better one to keep until that beats it."""

    CHECKPOINT = keys(
        steps="steps",
        episodes="_episodes",
        recent_scores="_recent_scores",
        target_met="_target_met",
        best="best",
        trainer="trainer",
        collector="_collector",
        evaluator="_evaluator",
    )

    def __init__(
        self,
        algorithm: Algorithm,
        collector: Collector,
        settings: TrainSettings,
        start: Parameters,
        held: Parameters | None,
        started: float,
    ) -> None:
        self.best = BestPolicy(held)
        self.trainer = algorithm.trainer(collector, settings, start, self.best)
        self._collector, self._settings, self._started = collector, settings, started
        self._evaluator = Evaluator(collector, settings, self.best)
        self._earlier_seconds = 0.0  # before the run was resumed
        self.steps = self._episodes = 0
        self._recent_scores: list[float] = []
        self._target_met: float | None = None
        self._paced_from: tuple[int, float] | None = None
        self.stopped_by: StopReason | None = None
        self.steps_per_second = 0.0

    def state(self) -> State:
        return super().state() | {"seconds": self._seconds()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._earlier_seconds = state["seconds"]
        if self.steps >= self._settings.steps:
            self.stopped_by = "steps"
        elif self._target_met is not None and self._target_met == self._settings.target:
            self.stopped_by = "target"

    def step(self) -> bool:
        """One iteration. Returns whether it gets a row of metrics, which no clock decides."""
        before = self.steps, time.perf_counter()
        played = self.trainer.iterate(self.steps)
        self.steps += played.steps
        self._episodes += len(played.scores)
        self._recent_scores = (self._recent_scores + played.scores)[-_RECENT_EPISODES:]
        self.stopped_by = self._stop_reason()
        # The pace is measured from the end of the first iteration, which pays for compiling.
        now = self.steps, time.perf_counter()
        first_steps, first_time = self._paced_from or before
        self._paced_from = self._paced_from or now
        self.steps_per_second = (self.steps - first_steps) / (now[1] - first_time)
        rows_before, rows_now = (steps // _STEPS_BETWEEN_ROWS for steps, _ in (before, now))
        return bool(self.stopped_by) or rows_now > rows_before

    def finish(self) -> Parameters:
        """The run's policy, once the latest has had its chance to become that."""
        self._evaluator.finish(self.trainer.parameters, self.steps)
        return self.best.of(self.trainer.parameters)

    def record(self) -> Metrics:
        return {
            "steps": self.steps,
            "seconds": round(self._seconds(), 3),
            "steps_per_second": round(self.steps_per_second, 3),
            "episodes": self._episodes,
            "score": self._training_score(),
            **self.trainer.metrics(),
        }

    def _seconds(self) -> float:
        return self._earlier_seconds + time.perf_counter() - self._started

    def _training_score(self) -> float | None:
        return statistics.fmean(self._recent_scores) if self._recent_scores else None

    def _stop_reason(self) -> StopReason | None:
        settings, latest = self._settings, self.trainer.parameters
        if self.steps >= settings.steps:
            return "steps"
        if self._evaluator.reached_target(latest, self.steps, self._training_score()):
            self._target_met = settings.target
            return "target"
        if settings.time_limit and time.perf_counter() - self._started >= settings.time_limit:
            return "time_limit"
        return None
