"""Gates for a learner with a replay. They explore for as long as reward is hard to find.

    leave the learner alone, unless it finds nothing for as long as its own random actions last
    draw the explorers' gates, each of which has a random prior; the elite has none
    until enough is found, or three quarters of the budget are spent:
        each actor plays one gate for a whole episode, and the priors fade with each find
    play a few episodes of each gate without priors, and make the best the elite

Explorers are never bred: before a find, the best score is that of the one that tries least.
"""

from functools import cached_property

import numpy as np
from pydantic import Field

from genegate.collect.collector import Collector
from genegate.collect.rollout import Rollout
from genegate.evolution.chromosomes import random_population
from genegate.hybrid.finds import Finds
from genegate.hybrid.fitness import began_within
from genegate.learning.best import clear_gain
from genegate.learning.learner import Metrics, ReplayLearner, RolloutSettings
from genegate.learning.trainer import RolloutTrainer
from genegate.networks.exploration import Exploration
from genegate.networks.network import Network
from genegate.networks.priors import Priors, WithPriors
from genegate.networks.spec import Parameters
from genegate.settings.base import Count, Fraction, Positive
from genegate.state import keys
from genegate.streams import Stream, stream

ELITE, EXPLORING, SELECTING = "elite", "exploring", "selecting"
_LAST_CHANCE, _LONGEST_SELECTION = 0.75, 0.05  # of the budget
_EPISODES_OF_EACH_GATE = 5
_TURNS = 8  # the gates that an actor is given for one rollout, where there are more than actors


class ExplorerSettings(RolloutSettings):
    gates: Count = Field(default=8, ge=2, le=1024, description="the elite and its explorers")
    open_probability: Fraction = Field(
        default=0.5, gt=0, lt=1, description="the chance that a gene starts open"
    )
    prior_scale: Positive = Field(
        default=1.0, le=1000, description="the size of what each explorer adds to its outputs"
    )
    finds: Count = Field(default=32, description="rewarding steps after which exploring ends")


class ExploringTrainer(RolloutTrainer):
    CHECKPOINT = keys(
        **RolloutTrainer.CHECKPOINT,
        phase="_phase",
        rng="_rng",
        finds="_finds",
        drought="_drought",
        population="_population",
        playing="_playing",
        selected_for="_selected_for",
        scores="_scores",
        selection_ends="_selection_ends",
    )
    _learner: ReplayLearner
    _settings: ExplorerSettings

    def __init__(
        self, collector: Collector, learner: ReplayLearner, settings: ExplorerSettings
    ) -> None:
        super().__init__(collector, learner, settings)
        spec, gate = collector.spec, learner.parameters.gate  # a saved policy may have brought one
        self._phase, self._rng = ELITE, stream(settings.seed, Stream.GENES)
        self._finds = Finds(box_actions=spec.actions.log_std_size > 0)
        self._drought = 0  # steps since the last find
        # The elite is first, and alone unless others explore.
        self._population = np.array([np.ones(spec.network.genes) if gate is None else gate], bool)
        self._playing = np.arange(settings.actors) % settings.gates  # each actor's gate
        self._scores: list[list[float]] = []  # of each gate, in the selection
        self._selected_for = 0  # steps of each actor
        self._selection_ends = 0.0  # at this share of the budget

    @property
    def parameters(self) -> Parameters:
        elite = self._population[0]
        return self._learner.parameters._replace(gate=None if elite.all() else elite)

    def metrics(self) -> Metrics:
        finds = min(self._finds.count or 0, self._settings.finds)
        return {"phase": self._phase, "finds": finds, **self._learner.metrics()}

    @cached_property
    def _frozen(self) -> tuple[Network, np.ndarray]:
        """Made late, as a run with dense rewards never needs it."""
        return self._learner.random_network(stream(self._settings.seed, Stream.PRIORS))

    def _priors(self) -> Priors | None:
        if self._phase == ELITE:
            return None
        found, exploring = self._finds.count or 0, self._phase == EXPLORING
        scale = exploring * self._settings.prior_scale * max(0, 1 - found / self._settings.finds)
        return Priors(*self._frozen, self._population[0], scale, blind=exploring and not found)

    def _turns(self) -> np.ndarray:
        """[actors, turns]: each actor's gate, and those of its next episodes."""
        actors, gates = self._settings.actors, self._settings.gates
        return (
            self._playing[:, None] + actors * np.arange(_TURNS if gates > actors else 1)
        ) % gates

    def _acting(self) -> Parameters:
        gate = self.parameters.gate if self._phase == ELITE else self._population[self._turns()]
        return super()._acting()._replace(gate=gate)

    def _exploration(self) -> Exploration:
        if priors := self._priors():
            gain = 1 if self._learner.EVERY_GATE_LEARNS else 1 / self._settings.open_probability
            return WithPriors(self._learner.slight_exploration, priors, gain)
        return super()._exploration()

    def _learn(self, rollout: Rollout, progress: float) -> None:
        if not self._found_enough:
            before = self._finds.count or 0
            self._finds.add(rollout)
            self._drought = (
                0 if (self._finds.count or 0) > before else self._drought + rollout.steps
            )
        self._learner.priors = self._priors()
        if self._phase == ELITE:
            super()._learn(rollout, progress)
        else:
            self._update(rollout, self._population, progress)
            self._follow_episodes(rollout)
        if self._finds.count is not None and not self._learner.warming_up:
            self._change_phase(progress)

    @property
    def _found_enough(self) -> bool:
        return (self._finds.count or 0) >= self._settings.finds

    def _follow_episodes(self, rollout: Rollout) -> None:
        turns = self._turns()
        for end in rollout.ends:
            if self._phase == SELECTING and began_within(end, self._selected_for):
                self._scores[turns[end.actor, 0]].append(end.score)
            turns[end.actor] = np.roll(turns[end.actor], -1)
        self._playing = turns[:, 0]
        self._selected_for += len(rollout.rewards)

    def _change_phase(self, progress: float) -> None:
        wanted = not self._found_enough and progress < _LAST_CHANCE
        if self._phase == ELITE and wanted and self._drought >= self._learner.dithering_steps:
            others, chance = self._settings.gates - 1, self._settings.open_probability
            explorers = random_population(self._rng, others, self._population.shape[1], chance)
            self._phase, self._population = EXPLORING, np.vstack([self._population, explorers])
        elif self._phase == EXPLORING and not wanted:
            self._phase, self._scores = SELECTING, [[] for _ in self._population]
            self._selected_for = 0
            self._selection_ends = progress + _LONGEST_SELECTION * self._learner.EVERY_GATE_LEARNS
        if self._phase == SELECTING and (
            progress >= self._selection_ends
            or min(map(len, self._scores)) >= _EPISODES_OF_EACH_GATE
        ):
            self._phase, self._population = ELITE, self._population[[fittest(self._scores)]]


def fittest(scores: list[list[float]]) -> int:
    """The best gate over equally many episodes. The elite, at 0, yields only to a clear gain."""
    count = min(map(len, scores))
    if count < 2:
        return 0
    best = int(np.argmax([sum(each[:count]) for each in scores]))
    return best if clear_gain(scores[best][:count], scores[0][:count]) else 0
