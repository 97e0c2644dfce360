"""Driving any trainer to its end, as a stream of records."""

import statistics
import time
from collections import deque
from collections.abc import Iterator
from typing import Literal

from genegate.learners.trainer import Trainer
from genegate.policy.policy import Parameters
from genegate.rollout.arena import Arena
from genegate.rollout.episodes import Evaluation
from genegate.runs.metrics import Record
from genegate.settings.jobs import SCORING_SEED, TrainSettings
from genegate.streams import Stream, stream

StopReason = Literal["steps", "target", "time_limit"]

_RECENT_EPISODES = 20
_STEPS_BETWEEN_RECORDS = 2048
_SECONDS_BETWEEN_RECORDS = 2.0  # for slow simulators
_TRAINING_STEPS_FOR_EACH_CHECKED = 10


class TrainingLoop:
    def __init__(
        self, trainer: Trainer, arena: Arena, settings: TrainSettings, started: float
    ) -> None:
        self._trainer = trainer
        self._arena = arena
        self._settings = settings
        self._started = started
        self._recent: deque[float] = deque(maxlen=_RECENT_EPISODES)
        self._episodes = 0
        self._validation = stream(settings.seed, Stream.VALIDATION)
        self._checked_at = self._check_cost = 0
        self._scored: tuple[Parameters, Evaluation] | None = None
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

    def evaluation(self) -> Evaluation:
        """The current policy on the episodes that `evaluate` plays by default."""
        parameters = self._trainer.parameters
        if self._scored is None or self._scored[0] is not parameters:
            rng, episodes = stream(SCORING_SEED, Stream.EVALUATION), self._settings.eval_episodes
            self._scored = parameters, self._arena.evaluate(parameters, rng, episodes)
        return self._scored[1]

    def _training_score(self) -> float | None:
        return statistics.fmean(self._recent) if self._recent else None

    def _stop_reason(self) -> StopReason | None:
        settings = self._settings
        if self._trainer.steps >= settings.steps:
            return "steps"
        if settings.time_limit and time.perf_counter() - self._started >= settings.time_limit:
            return "time_limit"
        if settings.target is not None and self._reached(settings.target):
            return "target"
        return None

    def _reached(self, target: float) -> bool:
        """Whether the policy itself, without exploration noise, scores `target`.

        Checks play a tenth as many steps as training, or as many once training's own score is
        there. The scoring episodes are played only after other episodes have passed, so that
        the run does not stop at its first lucky draw on them.
        """
        score = self._training_score()
        if score is None:
            return False
        spacing = 1 if score >= target else _TRAINING_STEPS_FOR_EACH_CHECKED
        if self._trainer.steps - self._checked_at < spacing * self._check_cost:
            return False
        check = self._arena.evaluate(
            self._trainer.parameters, self._validation, self._settings.eval_episodes
        )
        self._checked_at, self._check_cost = self._trainer.steps, sum(check.lengths)
        return check.mean >= target and self.evaluation().mean >= target
