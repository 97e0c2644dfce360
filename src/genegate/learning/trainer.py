"""What the training loop steps."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genegate.collect.collector import Collector
from genegate.collect.episodes import Episode
from genegate.collect.rollout import Rollout
from genegate.envs.vector import EpisodeEnd
from genegate.learning.learner import Learner, Metrics, ReplayLearner, RolloutSettings
from genegate.learning.rare_losses import RareLosses
from genegate.networks.exploration import Exploration
from genegate.networks.spec import Parameters
from genegate.state import Stateful, keys

Ended = Episode | EpisodeEnd


class Played(NamedTuple):
    steps: int
    episodes: Sequence[Ended]
    seconds: float  # of playing, without learning


class Trainer(Stateful, ABC):
    @property
    @abstractmethod
    def parameters(self) -> Parameters:
        """The latest policy. A checkpoint holds it, and builds the trainer from it again."""

    @abstractmethod
    def iterate(self, steps: int) -> Played:
        """Play one rollout or generation, and learn from it. The run has taken `steps` so far."""

    @abstractmethod
    def metrics(self) -> Metrics:
        """The algorithm's own columns of `metrics.csv`."""


class RolloutTrainer(Trainer):
    """Collect a rollout, and give it to a learner."""

    CHECKPOINT = keys(learner="_learner", rare_losses="rare_losses")

    def __init__(self, collector: Collector, learner: Learner, settings: RolloutSettings) -> None:
        self._collector, self._learner, self._settings = collector, learner, settings
        self.replays = isinstance(learner, ReplayLearner)
        self.rare_losses = RareLosses(collector.spec.actions)
        collector.start_actors(settings.actors, settings.seed, learner.forward_pass)
        learner.attach(collector)

    @property
    def parameters(self) -> Parameters:
        return self._learner.parameters

    def iterate(self, steps: int) -> Played:
        acting, began = self._acting(), time.perf_counter()
        rollout = self._collector.collect(acting, self._settings.horizon, self._exploration())
        played = Played(rollout.steps, rollout.ends, time.perf_counter() - began)
        if rollout.steps:  # in a horizon of 1, all actors may have been resetting
            self._learn(rollout, steps / self._settings.steps)
        return played

    def metrics(self) -> Metrics:
        return self._learner.metrics()

    def _acting(self) -> Parameters:
        return self._learner.acting

    def _exploration(self) -> Exploration:
        return self._learner.exploration

    def _learn(self, rollout: Rollout, progress: float) -> None:
        gate = self.parameters.gate  # a saved policy may have brought one
        self._update(rollout, None if gate is None else np.atleast_2d(gate), progress)

    def _update(self, rollout: Rollout, gates: np.ndarray | None, progress: float) -> None:
        if self._settings.pool_rare_losses:
            rollout = self.rare_losses.pooled(rollout, self._standardised)
        self._learner.update(rollout, gates, progress)

    def _standardised(self, observation: np.ndarray) -> np.ndarray:
        """Nothing where there are no moments to say what is unusual."""
        moments = self.parameters.moments
        if moments is None or not moments.samples:
            return np.zeros(1)
        return self._collector.spec.normaliser(moments)(observation)
