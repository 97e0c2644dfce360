"""Stepping any algorithm, one iteration at a time, and keeping count of how it goes."""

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
from genegate.training.recent import RecentEpisodes
from genegate.training.validator import Validator

StopReason = Literal["steps", "target", "time_limit", "patience", "callback"]

_STEPS_BETWEEN_ROWS = 2048


class Training(Stateful):
    """`start` is the policy to train, and `held` a better one to keep until that beats it."""

    CHECKPOINT = keys(
        steps="steps",
        episodes="_episodes",
        recent="_recent",
        target_met="_target_met",
        best="best",
        trainer="trainer",
        collector="_collector",
        evaluator="_evaluator",
        validator="_validator",
    )

    def __init__(
        self,
        algorithm: Algorithm,
        collector: Collector,
        settings: TrainSettings,
        start: Parameters,
        held: Parameters | None,
        started: float,
        held_out: Collector | None,
    ) -> None:
        self.best = BestPolicy(held)
        self.trainer = algorithm.trainer(collector, settings, start, self.best)
        self._collector, self._settings, self._started = collector, settings, started
        self._evaluator = Evaluator(collector, settings, self.best)
        self._validator = Validator(collector, held_out, settings, self.best)
        self._earlier_seconds = 0.0  # before the run was resumed
        self.steps = self._episodes = 0
        self._recent = RecentEpisodes()
        self._target_met: float | None = None
        self._paced_from: tuple[int, float] | None = None
        self.stopped_by: StopReason | None = None
        self.steps_per_second = 0.0
        self.paced_seconds = self.playing_seconds = 0.0  # all that the pace covers, and a part

    def state(self) -> State:
        return super().state() | {"seconds": self._seconds()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._earlier_seconds = state["seconds"]
        if self.steps >= self._settings.steps:
            self.stopped_by = "steps"
        elif self._target_met is not None and self._target_met == self._settings.target:
            self.stopped_by = "target"
        elif self._validator.out_of_patience:
            self.stopped_by = "patience"

    def step(self) -> bool:
        """One iteration. Returns whether it gets a row of metrics, which no clock decides."""
        before = self.steps, time.perf_counter()
        played = self.trainer.iterate(self.steps)
        self.steps += played.steps
        self._episodes += len(played.episodes)
        self._recent.add(played.episodes)
        self._validator.validate_if_due(self.trainer.parameters, self.steps)
        self.stopped_by = self._stop_reason()
        # The pace is measured from the end of the first iteration, which pays for compiling.
        now = self.steps, time.perf_counter()
        first_steps, first_time = self._paced_from or before
        if self._paced_from:
            self.paced_seconds = now[1] - first_time
            self.playing_seconds += played.seconds
        self._paced_from = self._paced_from or now
        self.steps_per_second = (self.steps - first_steps) / (now[1] - first_time)
        rows_before, rows_now = (steps // _STEPS_BETWEEN_ROWS for steps, _ in (before, now))
        validated = self._validator.validated_at == self.steps
        return bool(self.stopped_by) or validated or rows_now > rows_before

    @property
    def kept(self) -> Parameters:
        """The run's policy so far."""
        return self.best.of(self.trainer.parameters)

    def finish(self) -> Parameters:
        """The run's policy, once the latest has had its chance to become that."""
        self._evaluator.finish(self.trainer.parameters, self.steps)
        self._validator.finish(self.trainer.parameters, self.steps)
        return self.kept

    def prefers_sampling(self, score: float) -> bool:
        """Whether the run's policy, whose likeliest actions give `score`, should sample."""
        return self._validator.prefers_sampling(self.kept, score, self._recent.scores)

    def record(self) -> Metrics:
        return {
            "steps": self.steps,
            "seconds": round(self._seconds(), 3),
            "steps_per_second": round(self.steps_per_second, 3),
            "episodes": self._episodes,
            "score": self._recent.score,
            **self._validator.metrics(self.steps),
            **self.trainer.metrics(),
            **self._recent.own_metrics(),
        }

    def _seconds(self) -> float:
        return self._earlier_seconds + time.perf_counter() - self._started

    def _stop_reason(self) -> StopReason | None:
        settings, latest = self._settings, self.trainer.parameters
        if self.steps >= settings.steps:
            return "steps"
        if self._evaluator.reached_target(latest, self.steps, self._recent.score):
            self._target_met = settings.target
            return "target"
        if self._validator.out_of_patience:
            return "patience"
        if settings.time_limit and time.perf_counter() - self._started >= settings.time_limit:
            return "time_limit"
        return None
