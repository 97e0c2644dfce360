"""Checking a policy while it trains: against a target, and against the one that it began from."""

from statistics import fmean

from genegate.collect.collector import Collector
from genegate.learning.best import BestPolicy
from genegate.networks.spec import Parameters
from genegate.settings.jobs import TrainSettings
from genegate.state import Stateful, keys
from genegate.streams import Stream, episode_seeds, stream

_TRAINING_STEPS_FOR_EACH_CHECKED = 10


class Evaluator(Stateful):
    """Each check plays new episodes, which are neither training's nor those of the run's score."""

    CHECKPOINT = keys(rng="_rng", checked_at="_checked_at", check_cost="_check_cost")

    def __init__(self, collector: Collector, settings: TrainSettings, best: BestPolicy) -> None:
        self._collector, self._settings, self._best = collector, settings, best
        self._rng = stream(settings.seed, Stream.VALIDATION)
        self._checked_at = self._check_cost = 0  # in steps

    @property
    def _guards_init(self) -> bool:
        return self._best.protected and self._best.validate is None

    def reached_target(self, latest: Parameters, steps: int, training_score: float | None) -> bool:
        """Check `latest` if a check is due, and say whether the best policy scores the target.

        Checks play a tenth as many steps as training, or as many once training's own score is
        at the target. It takes two passes in a row, so that one lucky draw stops no run.
        """
        target = self._settings.target
        if training_score is None or (target is None and not self._guards_init):
            return False
        promising = target is not None and training_score >= target
        spacing = 1 if promising else _TRAINING_STEPS_FOR_EACH_CHECKED
        if steps - self._checked_at < spacing * self._check_cost:
            return False
        self._checked_at, self._check_cost = steps, 0
        score = self._challenge(latest) if self._guards_init else self._score(latest)
        return target is not None and score >= target and self._score(latest) >= target

    def finish(self, latest: Parameters, steps: int) -> None:
        if self._guards_init and steps > self._checked_at:
            self._checked_at = steps
            self._challenge(latest)

    def _challenge(self, latest: Parameters) -> float:
        self._best.challenge(latest, "learner", self._new_seeds(), self._play)
        return fmean(self._best.returns)

    def _score(self, latest: Parameters) -> float:
        return fmean(self._play(self._best.of(latest), self._new_seeds()))

    def _new_seeds(self) -> list[int]:
        return episode_seeds(self._rng, self._settings.eval_episodes)

    def _play(self, parameters: Parameters, seeds: list[int]) -> list[float]:
        evaluation = self._collector.evaluate(parameters, seeds)
        self._check_cost += sum(evaluation.lengths)
        return evaluation.returns
