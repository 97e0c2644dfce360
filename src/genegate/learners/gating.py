"""The two phases of a Genetic-Gated Network (the paper's Algorithm 1), for any learner.

The learner asks which gates act, which gate to learn under, and whether to learn at all.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from genegate.envs.steps import Ending
from genegate.evolution.chromosomes import next_generation, random_population
from genegate.settings.gradient import GatedSettings
from genegate.state import Stateful, keys
from genegate.streams import Stream, stream

ELITE_PHASE, GA_PHASE = "elite", "ga+elite"
_GENERATIONS_WANTED = 12
_MOST_GA_EPISODES = 5


class PhaseLengths(NamedTuple):
    """All for one actor."""

    elite_steps: int
    ga_episodes: int
    ga_step_limit: int  # so that an environment that never ends cannot stall the phase

    @classmethod
    def of(cls, settings: GatedSettings, episode_limit: int | None) -> "PhaseLengths":
        budget = settings.steps // settings.actors
        elite_steps = settings.elite_steps or max(1, budget // _GENERATIONS_WANTED * 2 // 3)
        affordable = elite_steps // 2 // episode_limit if episode_limit else _MOST_GA_EPISODES
        ga_episodes = settings.ga_episodes or min(max(1, affordable), _MOST_GA_EPISODES)
        return cls(elite_steps, ga_episodes, max(elite_steps, budget // 5))


class FitnessTable(Stateful):
    """The scores of the episodes that each actor both began and ended in one GA+elite phase."""

    CHECKPOINT = keys(
        steps="steps", scores="_scores", rewards="_rewards", episodes_touched="_episodes_touched"
    )

    def __init__(self, actors: int) -> None:
        self.steps = 0
        self._scores: list[list[float]] = [[] for _ in range(actors)]
        self._rewards = np.zeros(actors)
        self._episodes_touched = np.ones(actors)

    def record(self, rewards: np.ndarray, endings: Sequence[Ending]) -> None:
        for ending in endings:
            if ending.length <= self.steps + ending.step + 1:
                self._scores[ending.actor].append(ending.score)
            self._episodes_touched[ending.actor] += 1
        self._rewards += rewards.sum(axis=0)
        self.steps += len(rewards)

    @property
    def episodes(self) -> int:
        """How many every actor has finished."""
        return min(map(len, self._scores))

    def fitness(self, wanted: int) -> np.ndarray:
        """The mean score over the same number of episodes for each actor.

        If some actor has finished none, all are judged on the phase's reward for each episode
        that they touched, whole or not.
        """
        count = min(wanted, self.episodes)
        if count == 0:
            return self._rewards / self._episodes_touched
        return np.array([np.mean(scores[:count]) for scores in self._scores])

    def noise(self, wanted: int) -> float:
        """The standard error of the difference between two actors' fitness.

        With one episode each, luck cannot be told from merit, and all their spread counts as luck.
        """
        count = min(wanted, self.episodes)
        if count < 2:
            return float(np.sqrt(2 * self.fitness(wanted).var(ddof=1)))
        variances = [np.var(scores[:count], ddof=1) for scores in self._scores]
        return float(np.sqrt(2 * np.mean(variances) / count))


class GatedPhases(Stateful):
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
        self._table = FitnessTable(settings.actors)
        self._last_fitness: np.ndarray | None = None
        self.population = self._random_population(genes)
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
    def acting_gates(self) -> np.ndarray | None:
        """A gate for each actor, or None while all play the elite's."""
        return None if self._phase == ELITE_PHASE else self.population

    @property
    def learning(self) -> bool:
        return self._phase == ELITE_PHASE or self._settings.ablation != "separated"

    def observe(self, rewards: np.ndarray, endings: Sequence[Ending]) -> None:
        """Account for one horizon, with `rewards` [steps, actors], and change phase when due."""
        lengths, table = self._lengths, self._table
        if self._phase == ELITE_PHASE:
            self._elite_steps_done += len(rewards)
            if self._elite_steps_done >= lengths.elite_steps:
                self._phase, self._table = GA_PHASE, FitnessTable(len(self.population))
            return
        table.record(rewards, endings)
        if table.episodes >= lengths.ga_episodes or table.steps >= lengths.ga_step_limit:
            self._end_generation(
                table.fitness(lengths.ga_episodes), table.noise(lengths.ga_episodes)
            )

    def metrics(self) -> dict[str, float | str | None]:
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

    def _end_generation(self, fitness: np.ndarray, noise: float) -> None:
        settings, before = self._settings, self.elite
        if settings.ablation == "random":
            self.population = self._random_population(len(before))
        else:
            head_start = np.zeros_like(fitness)
            head_start[0] = settings.margin * noise
            self.population = self._bred(self.population, fitness + head_start)
        self.elite_changes += not np.array_equal(before, self.elite)
        self.generation += 1
        self._last_fitness, self._phase, self._elite_steps_done = fitness, ELITE_PHASE, 0

    def _bred(self, parents: np.ndarray, fitness: np.ndarray) -> np.ndarray:
        settings = self._settings
        return next_generation(self._rng, parents, fitness, settings.crossover, settings.mutation)

    def _random_population(self, genes: int) -> np.ndarray:
        settings = self._settings
        return random_population(self._rng, settings.actors, genes, settings.open_probability)
