"""Choosing on validation episodes: which policy to keep, when to give up, and how to act."""

from collections.abc import Sequence
from statistics import fmean, pstdev

from genegate.collect.collector import Collector
from genegate.collect.episodes import Evaluation
from genegate.learning.best import BestPolicy, clear_gain
from genegate.learning.learner import Metrics
from genegate.networks.spec import Parameters
from genegate.settings.jobs import TrainSettings
from genegate.state import State, Stateful, keys
from genegate.streams import Stream, episode_seeds, stream

_VALIDATIONS_IN_THE_BUDGET = 40
_TRAINING_STEPS_FOR_EACH_VALIDATED = 2  # at least
_FAR = 0.05  # of a score
_SETS_OF_EPISODES_TO_CHOOSE_A_WAY = 3  # a policy may be stuck in only one episode of ten


class Validator(Stateful):
    """It plays on `held_out` or, without one, on episodes of its own where the run trains."""

    CHECKPOINT = keys(
        validated_at="validated_at",
        cost="_cost",
        score="_score",
        record="_record",
        stale="_stale",
        sampling_helped="_sampling_helped",
    )

    def __init__(
        self,
        training: Collector,
        held_out: Collector | None,
        settings: TrainSettings,
        best: BestPolicy,
    ) -> None:
        self._training, self._held_out = training, held_out
        self._settings, self._best = settings, best
        count = _SETS_OF_EPISODES_TO_CHOOSE_A_WAY * settings.eval_episodes
        self._seeds = episode_seeds(stream(settings.seed, Stream.VALIDATION, 1), count)
        if held_out is not None or settings.patience is not None:
            best.validate = self._returns
        self.validated_at = self._cost = 0  # in steps
        self._score = self._record = 0.0  # of the latest policy and the best, at that time
        self._stale = 0  # validations since the record rose
        self._sampling_helped = False

    def restore(self, state: State) -> None:
        super().restore(state)
        if self.validated_at:  # even if its patience is lifted, or nothing could replace its choice
            self._best.validate = self._returns

    @property
    def out_of_patience(self) -> bool:
        patience = self._settings.patience
        return bool(patience and self._stale >= patience and self._best.validation_returns)

    def validate_if_due(self, latest: Parameters, steps: int) -> None:
        budget, best = self._settings.steps, self._best
        gap = max(
            budget // _VALIDATIONS_IN_THE_BUDGET, _TRAINING_STEPS_FOR_EACH_VALIDATED * self._cost
        )
        if best.validate is None or steps < min(self.validated_at + gap, budget):
            return
        has_record = self.validated_at > 0 and bool(best.validation_returns)
        self.validated_at, self._cost = steps, 0
        self._score = fmean(best.offer(latest, "learner"))
        before, self._record = self._record, fmean(best.validation_returns)
        self._stale = self._stale + 1 if has_record and self._record <= before else 0

    def finish(self, latest: Parameters, steps: int) -> None:
        best = self._best
        if best.validate is None:
            return
        if steps > self.validated_at:
            best.offer(latest, "learner")
        elif best.held is not None and not best.validation_returns:  # the environment has changed
            best.validation_returns = best.validate(best.held)

    def metrics(self, steps: int) -> Metrics:
        if self._best.validate is None:
            return {}
        return {
            "validation_score": self._score if steps == self.validated_at else None,
            "best_validation_score": self._record if self.validated_at else None,
        }

    def prefers_sampling(self, kept: Parameters, score: float, explored: Sequence[float]) -> bool:
        """Whether `kept`, whose likeliest actions give `score`, does far better by sampling.

        That is tried only where validation has seen it, or `score` is far below the scores of
        training's last episodes, which `explored`.
        """
        shortfall = fmean(explored) - score if explored else 0
        far = shortfall > 0 and shortfall > max(_FAR * abs(score), pstdev(explored) / 2)
        if self._training.spec.sampled or not (far or self._sampling_helped):
            return False
        sampled, likeliest = (self._play(kept, self._seeds, way).returns for way in (True, False))
        return _far_better(sampled, likeliest)

    def _returns(self, parameters: Parameters) -> list[float]:
        """In the better way of acting. Sampling is first tried on the worst episode alone."""
        seeds = self._seeds[: self._settings.eval_episodes]
        usual = self._play(parameters, seeds).returns
        worst, seed = min(zip(usual, seeds, strict=True))
        if self._training.spec.sampled:
            return usual
        if not _far_better(self._play(parameters, [seed], True).returns, [worst]):
            return usual
        sampled = self._play(parameters, seeds, True).returns
        if not _far_better(sampled, usual):
            return usual
        self._sampling_helped = True
        return sampled

    def _play(
        self, parameters: Parameters, seeds: list[int], stochastic: bool | None = None
    ) -> Evaluation:
        collector = self._held_out or self._training
        take_turns = self._held_out is not None and self._training.facts.one_instance
        if take_turns:
            self._training.close_instances()
        evaluation = collector.evaluate(parameters, seeds, stochastic)
        if take_turns:
            collector.close_instances()
        self._cost += sum(evaluation.lengths)
        return evaluation


def _far_better(returns: Sequence[float], rival: Sequence[float]) -> bool:
    return fmean(returns) - fmean(rival) > _FAR * abs(fmean(rival)) and clear_gain(returns, rival)
