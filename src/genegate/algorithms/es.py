"""Training a policy's weights with an evolution strategy, on episode scores alone."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from genegate.collect.collector import Collector
from genegate.collect.episodes import LONGEST_EPISODE
from genegate.envs.probing import EnvFacts
from genegate.evolution.ranges import Log
from genegate.evolution.strategies import Problem, StrategySettings
from genegate.learning.algorithm import Algorithm
from genegate.learning.best import BestPolicy
from genegate.learning.learner import Metrics
from genegate.learning.trainer import Played, Trainer
from genegate.networks.layers import Recurrent
from genegate.networks.network import POLICY_HELP, NetworkKind
from genegate.networks.normaliser import Moments
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Count, Positive, ranges
from genegate.settings.jobs import TrainSettings
from genegate.state import keys
from genegate.streams import Stream, episode_seeds, stream

_LOG_STD = -1.0  # evolution learns none, but `stochastic` and `init` need one
_KEEPING_BIAS = 2  # a memory starts by remembering, as no gradient can show that it should
# Where episodes never end, they are cut to leave this many generations in the budget.
_FEWEST_GENERATIONS = 5
_SHORTEST_CUT = 1000


class PolicySearchSettings(TrainSettings):
    SEARCH_SPACE = ranges(sigma=Log(0.01, 1))
    policy: NetworkKind = Field(default="linear", description=POLICY_HELP)
    sigma: Positive = Field(default=0.05, description="the first standard deviation of weights")
    episodes: Count = Field(default=1, le=1000, description="episodes that score each candidate")


class Evolved(Algorithm):
    runs_on_ray = True

    def __init__(self, strategy: type[StrategySettings], **defaults: Any) -> None:
        defaults = {"population": 16, "hidden": (16,), **defaults}
        super().__init__((PolicySearchSettings, strategy), defaults)

    def defaults_for(self, facts: EnvFacts, given: Mapping[str, Any], steps: int) -> dict[str, Any]:
        network = {"policy": "mlp"} if "hidden" in given or facts.observations.images else {}
        width = (facts.num_envs or 0) // 2 * 2  # a candidate for each environment, in pairs
        return network | ({"population": width} if width > self.defaults["population"] else {})

    def first_policy(self, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]:
        spec = facts.policy_spec(settings, settings.policy)
        # Evolution starts from no preference at all.
        first = spec.initial(settings.seed, settings.normalize_observations, _LOG_STD, 0.0)
        for layer, tensors in zip(
            spec.network.layers, spec.network.unflatten(first.weights), strict=True
        ):
            if isinstance(layer, Recurrent):
                layer.keeping_bias(tensors)[:] = _KEEPING_BIAS
        return spec, first

    def parallelism(self, spec: PolicySpec, facts: EnvFacts, settings: Any) -> int:
        return int(settings.population_size(spec.network.size))

    def trainer(
        self, collector: Collector, settings: Any, start: Parameters, best: BestPolicy
    ) -> Trainer:
        return PolicySearch(collector, settings, start)


class PolicySearch(Trainer):
    """The policy is the strategy's centre."""

    CHECKPOINT = keys(rng="_rng", strategy="_strategy")

    def __init__(self, collector: Collector, settings: Any, start: Parameters) -> None:
        self._collector, self._settings = collector, settings
        self._rng = stream(settings.seed, Stream.GENERATION_EPISODES)
        centre = start.weights.astype(np.float64)
        problem = Problem(centre, settings.sigma, settings.seed, settings.steps, noisy=True)
        self._strategy = settings.strategy(problem)
        self._unevolved = start._replace(weights=start.weights[:0])
        self._scores = np.empty(0)

    @property
    def parameters(self) -> Parameters:
        return self._unevolved._replace(weights=self._strategy.centre.astype(np.float32))

    def iterate(self, steps: int) -> Played:
        settings, moments = self._settings, self._unevolved.moments
        population = self._strategy.propose(progress=steps / settings.steps)
        # The same episodes for every candidate, so that luck cancels in their comparison.
        seeds = episode_seeds(self._rng, settings.episodes)
        affordable = settings.steps // (_FEWEST_GENERATIONS * len(population) * len(seeds))
        cut_at = min(max(affordable, _SHORTEST_CUT), LONGEST_EPISODE)
        began = time.perf_counter()
        episodes = self._collector.population_episodes(
            self._unevolved, population, seeds, cut_at, measure=moments is not None
        )
        played = Played(
            sum(each.length for each in episodes), episodes, time.perf_counter() - began
        )
        returns = [episode.score for episode in episodes]
        self._scores = np.reshape(returns, (len(population), -1)).mean(axis=1)
        self._strategy.tell(-self._scores)
        if moments is not None:
            seen = Moments.pooled([episode.moments for episode in episodes if episode.moments])
            self._unevolved = self._unevolved._replace(moments=moments.merge(seen))
        return played

    def metrics(self) -> Metrics:
        return {
            "generation": self._strategy.generation,
            "sigma": self._strategy.sigma,
            "population_mean": float(self._scores.mean()),
            "population_top": float(self._scores.max()),
            "population_std": float(self._scores.std()),
        }
