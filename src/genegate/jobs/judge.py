"""Scoring a run's policy on fresh episodes: against a target, and against where it began."""

from genegate.collect.arena import Arena
from genegate.collect.episodes import Evaluation, clear_gain
from genegate.networks.spec import Parameters
from genegate.settings.jobs import SCORING_SEED, TrainSettings
from genegate.state import Stateful, keys
from genegate.streams import Stream, episode_seeds, stream

_TRAINING_STEPS_FOR_EACH_CHECKED = 10


class Judge(Stateful):
    """Checks play episodes of their own, never training's, so they change nothing it learns.

    A run that began from a saved policy has a *champion*: the latest policy that clearly beat
    the one before it. That is what the run keeps, since learning can also make a policy worse.
    """

    CHECKPOINT = keys(
        kept_init="kept_init", rng="_rng", checked_at="_checked_at", check_cost="_check_cost"
    )

    def __init__(self, arena: Arena, settings: TrainSettings, champion: Parameters | None) -> None:
        self._arena = arena
        self._settings = settings
        self.champion = champion
        self.kept_init = champion is not None
        self._rng = stream(settings.seed, Stream.VALIDATION)
        self._checked_at = self._check_cost = 0
        self._scored: tuple[Parameters, Evaluation] | None = None

    def kept(self, latest: Parameters) -> Parameters:
        return self.champion or latest

    def score(self, parameters: Parameters) -> Evaluation:
        """Play the episodes that `evaluate` plays by default."""
        if self._scored is None or self._scored[0] is not parameters:
            rng = stream(SCORING_SEED, Stream.EVALUATION)
            seeds = episode_seeds(rng, self._settings.eval_episodes)
            self._scored = parameters, self._arena.evaluate(parameters, seeds)
        return self._scored[1]

    def reached_target(self, latest: Parameters, steps: int, training_score: float | None) -> bool:
        """Check `latest` if a check is due, and say whether the kept policy scores the target.

        Checks play a tenth as many steps as training, or as many once training's own score is
        at the target. The scoring episodes are played only after others have passed, so that
        the run does not stop at its first lucky draw on them.
        """
        target = self._settings.target
        if training_score is None or (target is None and self.champion is None):
            return False
        promising = target is not None and training_score >= target
        spacing = 1 if promising else _TRAINING_STEPS_FOR_EACH_CHECKED
        if steps - self._checked_at < spacing * self._check_cost:
            return False
        self._checked_at = steps
        checked = self._check(latest)
        return (
            target is not None
            and checked >= target
            and self.score(self.kept(latest)).mean >= target
        )

    def final(self, latest: Parameters, steps: int) -> Parameters:
        if self.champion is not None and steps > self._checked_at:
            self._checked_at = steps
            self._check(latest)
        return self.kept(latest)

    def _check(self, latest: Parameters) -> float:
        """Let `latest` challenge the champion, if any. Return the kept policy's mean score."""
        seeds = episode_seeds(self._rng, self._settings.eval_episodes)
        challenge = self._arena.evaluate(latest, seeds)
        self._check_cost = sum(challenge.lengths)
        if self.champion is None:
            return challenge.mean
        defence = self._arena.evaluate(self.champion, seeds)
        self._check_cost += sum(defence.lengths)
        if clear_gain(challenge.returns, defence.returns):
            standard = self.score(self.champion).mean
            if self.score(latest).mean >= standard:
                self._check_cost *= 2
                self.champion, self.kept_init = latest, False
                return challenge.mean
        return defence.mean
