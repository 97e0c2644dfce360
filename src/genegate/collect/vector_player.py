"""What stands in for `Player` and its actors where the environment is a vector of them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from genegate.collect.episodes import Episode, Rules, candidates_weights, play_first_episodes
from genegate.collect.rollout import Rollout, play
from genegate.envs import generators
from genegate.envs.probing import EnvFacts
from genegate.envs.vector_envs import VectorEnv, VectorEnvs
from genegate.evolution.populations import Population
from genegate.networks.exploration import Exploration
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import State
from genegate.streams import Stream, episode_seeds, stream


class VectorPlayer:
    """It builds one vector environment for the actors, and another for whole episodes."""

    def __init__(self, build: Callable[[], VectorEnv], spec: PolicySpec, facts: EnvFacts) -> None:
        self._build, self._spec, self._facts = build, spec, facts
        self._built: list[VectorEnvs] = []
        self._actors: VectorActors | None = None

    def start_actors(self, seed: int, indices: range) -> None:
        self._actors = VectorActors(self._new_envs(), seed)

    def actors(self, method: str, *arguments: Any) -> Any:
        return getattr(self._actors, method)(*arguments)

    def episodes(
        self,
        parameters: Parameters,
        population: Population | None,
        seeds: Sequence[int],
        rules: Rules,
    ) -> list[Episode]:
        """One for each seed, and for each candidate if there is a `population`."""
        envs, weights, episodes = self._episode_envs, parameters.weights, []
        if population is not None:
            weights = candidates_weights(parameters, population).repeat(len(seeds), axis=0)
            seeds = [*seeds] * len(population)
        for start in range(0, len(seeds), envs.count):
            batch = slice(start, start + envs.count)
            own = parameters._replace(weights=weights if population is None else weights[batch])
            episodes += play_first_episodes(envs, own, seeds[batch], rules)
        if self._actors and self._actors.envs.env.unwrapped is envs.env.unwrapped:
            self._actors.begin_afresh()  # the user has lent one instance, for both
        return episodes

    def episodes_in_order(
        self, parameters: Parameters, seeds: Sequence[int], rules: Rules
    ) -> list[Episode]:
        return self.episodes(parameters, None, seeds, rules)

    def close(self) -> None:
        while self._built:
            self._built.pop().env.close()

    @cached_property
    def _episode_envs(self) -> VectorEnvs:
        return self._new_envs()

    def _new_envs(self) -> VectorEnvs:
        with generators.borrowed(self._facts.generators):
            env = self._build()
        self._built.append(VectorEnvs(env, self._spec, self._facts.row_dtype(self._spec)))
        return self._built[-1]


class VectorActors:
    """A vector environment cannot replay its episodes, so a resumed run begins new ones."""

    def __init__(self, envs: VectorEnvs, seed: int) -> None:
        self.envs, self._rng = envs, stream(seed, Stream.ACTOR)
        self.begin_afresh()

    def begin_afresh(self) -> None:
        self.envs.reset(episode_seeds(self._rng, self.envs.count))
        self._carry = self.envs.spec.network.initial_carry(self.envs.count)

    def collect(self, parameters: Parameters, steps: int, exploration: Exploration) -> Rollout:
        spec = self.envs.spec
        noise = [exploration.noise(spec, parameters, self._rng, steps) for _ in self._carry]
        forward = exploration.forward(spec, parameters, self._carry)
        rollout = play(self.envs, forward, np.stack(noise, axis=1))
        self._carry = forward.carry
        return rollout

    def follow(self, raw_actions: np.ndarray) -> Rollout:
        return play(self.envs, None, raw_actions)

    def state(self) -> list[State]:
        return [{"rng": self._rng.bit_generator.state}]

    def restore(self, states: list[State]) -> bool:
        self._rng.bit_generator.state = states[0]["rng"]
        self.begin_afresh()
        return False
