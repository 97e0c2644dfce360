"""The two phases of a Genetic-Gated Network (the paper's Algorithm 1), around any learner."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from genegate.collect.collector import Collector
from genegate.collect.rollout import Rollout
from genegate.envs.vector import EpisodeEnd
from genegate.evolution.chromosomes import next_generation, random_population
from genegate.hybrid.fitness import FitnessTable
from genegate.learning.learner import Learner, Metrics, RolloutSettings
from genegate.learning.trainer import RolloutTrainer
from genegate.networks.spec import Parameters
from genegate.settings.base import Count, Fraction
from genegate.state import Stateful, keys
from genegate.streams import Stream, stream

ELITE_PHASE, GA_PHASE = "elite", "ga+elite"
_GENERATIONS_WANTED = 12
_MOST_GA_EPISODES = 5
_CHROMOSOMES_OF_A_LONE_ACTOR = 8


class GatedSettings(RolloutSettings):
    open_probability: Fraction = Field(
        default=0.95, gt=0, description="the chance that a gene starts open"
    )
    crossover: Fraction = Field(default=0.8, description="the chance that a child has two parents")
    mutation: Fraction = Field(default=0.01, description="the chance that a child's gene flips")
    elite_steps: Count | None = Field(
        default=None,
        description="steps that each actor takes in the elite phase; by default, from the budget",
    )
    ga_episodes: Count | None = Field(
        default=None,
        description="episodes that score each gate in a generation; by default, from the budget",
    )
    margin: float = Field(
        default=3.0, ge=0, description="standard errors by which a gate must beat the elite"
    )
    ablation: Literal["none", "random", "separated"] = Field(
        default="none",
        description="random draws all gates afresh; separated learns only in the elite phase",
    )

    @property
    def heats(self) -> int:
        """Each actor plays one chromosome, but a lone actor plays several, one after another."""
        return 1 if self.actors > 1 else _CHROMOSOMES_OF_A_LONE_ACTOR


class PhaseLengths(NamedTuple):
    elite_steps: int  # of each actor
    ga_episodes: int  # of each chromosome
    ga_step_limit: int  # of each chromosome, so that endless episodes cannot stall the phase

    @classmethod
    def of(cls, settings: GatedSettings, episode_limit: int | None) -> "PhaseLengths":
        budget, heats = settings.steps // settings.actors, settings.heats
        elite_steps = settings.elite_steps or max(1, budget // _GENERATIONS_WANTED * 2 // 3)
        ga_steps = elite_steps // 2 // heats
        affordable = ga_steps // episode_limit if episode_limit else _MOST_GA_EPISODES
        ga_episodes = settings.ga_episodes or min(max(1, affordable), _MOST_GA_EPISODES)
        return cls(elite_steps, ga_episodes, max(elite_steps, budget // 5) // heats)


class GatedPhases(Stateful):
    """The population, and which of its gates act."""

    CHECKPOINT = keys(
        population="population",
        generation="generation",
        elite_changes="elite_changes",
        rng="_rng",
        phase="_phase",
        elite_steps_done="_elite_steps_done",
        table="_table",
        last_fitness="_last_fitness",
    )

    def __init__(self, settings: GatedSettings, genes: int, episode_limit: int | None) -> None:
        self._settings = settings
        self._rng = stream(settings.seed, Stream.GENES)
        self._lengths = PhaseLengths.of(settings, episode_limit)
        self._elite_steps_done = 0
        self._phase = ELITE_PHASE
        self.population = self._random_population(genes)
        self._table = FitnessTable(len(self.population), settings.actors)
        self._last_fitness: np.ndarray | None = None
        self.generation = 1
        self.elite_changes = 0

    def descend_from(self, elite: np.ndarray) -> None:
        """Start from a gate that the weights were trained under, and from its mutants."""
        clones = np.tile(elite, (len(self.population), 1))
        self.population = self._bred(clones, np.zeros(len(clones)))

    @property
    def elite(self) -> np.ndarray:
        gate: np.ndarray = self.population[0]
        return gate

    @property
    def acting_gates(self) -> np.ndarray:
        """The elite's [genes], or one for each actor [actors, genes]."""
        return self.elite if self._phase == ELITE_PHASE else self.population[self._table.playing]

    @property
    def learning(self) -> bool:
        return self._phase == ELITE_PHASE or self._settings.ablation != "separated"

    def observe(self, rewards: np.ndarray, ends: Sequence[EpisodeEnd]) -> None:
        """Account for one rollout, with `rewards` [steps, actors], and change phase when due."""
        lengths, table = self._lengths, self._table
        if self._phase == ELITE_PHASE:
            table.record_elite(ends, self._elite_steps_done)
            self._elite_steps_done += len(rewards)
            if self._elite_steps_done >= lengths.elite_steps:
                self._phase = GA_PHASE
            return
        table.record(rewards, ends)
        heat_is_over = table.episodes >= lengths.ga_episodes or table.steps >= lengths.ga_step_limit
        if heat_is_over and not table.next_heat():
            self._end_generation()

    def metrics(self) -> Metrics:
        """The population's scores are those of the last finished generation."""
        fitness = self._last_fitness
        return {
            "generation": self.generation,
            "phase": self._phase,
            "elite_changes": self.elite_changes,
            "population_mean": None if fitness is None else float(fitness.mean()),
            "population_elite": None if fitness is None else float(fitness[0]),
            "population_top": None if fitness is None else float(fitness.max()),
        }

    def _end_generation(self) -> None:
        settings, before, episodes = self._settings, self.elite, self._lengths.ga_episodes
        fitness = self._table.fitness(episodes)
        if settings.ablation == "random":
            self.population = self._random_population(len(before))
        else:
            head_start = np.zeros_like(fitness)
            head_start[0] = settings.margin * self._table.noise(episodes)
            self.population = self._bred(self.population, fitness + head_start)
        self.elite_changes += not np.array_equal(before, self.elite)
        self.generation += 1
        self._last_fitness, self._phase, self._elite_steps_done = fitness, ELITE_PHASE, 0
        self._table = FitnessTable(len(fitness), settings.actors)

    def _bred(self, parents: np.ndarray, fitness: np.ndarray) -> np.ndarray:
        settings = self._settings
        return next_generation(self._rng, parents, fitness, settings.crossover, settings.mutation)

    def _random_population(self, genes: int) -> np.ndarray:
        size, chance = self._settings.actors * self._settings.heats, self._settings.open_probability
        return random_population(self._rng, size, genes, chance)


class GatedTrainer(RolloutTrainer):
    """`trained`: the learner starts from a saved policy, whose gate is then the first elite."""

    CHECKPOINT = keys(**RolloutTrainer.CHECKPOINT, gates="_phases")

    def __init__(
        self, collector: Collector, learner: Learner, settings: GatedSettings, trained: bool
    ) -> None:
        super().__init__(collector, learner, settings)
        genes, gate = collector.spec.network.genes, learner.parameters.gate
        self._phases = GatedPhases(settings, genes, collector.facts.episode_limit)
        if trained:
            self._phases.descend_from(np.ones(genes, bool) if gate is None else gate)

    @property
    def parameters(self) -> Parameters:
        return self._learner.parameters._replace(gate=self._phases.elite)

    def metrics(self) -> Metrics:
        return {**self._phases.metrics(), **self._learner.metrics()}

    def _acting(self) -> Parameters:
        return super()._acting()._replace(gate=self._phases.acting_gates)

    def _learn(self, rollout: Rollout, progress: float) -> None:
        if self._phases.learning:
            self._update(rollout, self._phases.population, progress)
        else:
            self._learner.skip_rollout()
        self._phases.observe(rollout.rewards, rollout.ends)
