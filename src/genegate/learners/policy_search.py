"""Training a policy's weights with an evolution strategy, on episode scores alone."""

import numpy as np

from genegate.collect.arena import Arena
from genegate.collect.episodes import LONGEST_EPISODE
from genegate.evolution.strategies import build_strategy
from genegate.learners.trainer import Trainer, Value
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Parameters
from genegate.settings.jobs import PolicySearchSettings
from genegate.settings.strategies import StrategySettings
from genegate.state import keys
from genegate.streams import Stream, episode_seeds, stream

# Where an environment declares no limit, episodes are cut to leave this many generations.
_FEWEST_GENERATIONS = 5
_SHORTEST_CUT = 1000


class PolicySearch(Trainer):
    """The policy is the strategy's centre."""

    CHECKPOINT = keys(steps="steps", rng="_rng", strategy="_strategy")

    def __init__(self, arena: Arena, settings: PolicySearchSettings, start: Parameters) -> None:
        assert isinstance(settings, StrategySettings)
        self._arena = arena
        self._settings = settings
        self._rng = stream(settings.seed, Stream.GENERATION_EPISODES)
        self._strategy = build_strategy(
            settings, start.weights.astype(np.float64), settings.sigma, settings.seed, noisy=True
        )
        self._scores = np.empty(0)
        self.parameters = start
        self.steps = 0

    def advance(self) -> list[float]:
        settings, strategy, parameters = self._settings, self._strategy, self.parameters
        population = strategy.propose(progress=self.steps / settings.steps)
        # The same episodes for every candidate, so that luck cancels in their comparison.
        seeds = episode_seeds(self._rng, settings.episodes)
        affordable = settings.steps // (_FEWEST_GENERATIONS * len(population) * len(seeds))
        cut_at = min(max(affordable, _SHORTEST_CUT), LONGEST_EPISODE)
        fixed, measure = (
            parameters._replace(weights=parameters.weights[:0]),
            bool(parameters.moments),
        )
        episodes = self._arena.play_population(fixed, population, seeds, cut_at, measure)
        returns = [episode.score for episode in episodes]
        self._scores = np.reshape(returns, (len(population), -1)).mean(axis=1)
        strategy.tell(-self._scores)
        moments = parameters.moments
        if moments is not None:
            moments = moments.merge(Moments.pooled([e.moments for e in episodes if e.moments]))
        self.parameters = parameters._replace(
            weights=strategy.centre.astype(np.float32), moments=moments
        )
        self.steps += sum(episode.length for episode in episodes)
        return returns

    def metrics(self) -> dict[str, Value]:
        return {
            "generation": self._strategy.generation,
            "sigma": self._strategy.sigma,
            "population_mean": float(self._scores.mean()),
            "population_top": float(self._scores.max()),
            "population_std": float(self._scores.std()),
        }
