"""What each worker holds: its share of the actors, and instances for whole episodes."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from typing import Any

import numpy as np

from genegate.collect.actors import Actors
from genegate.collect.episodes import Episode, Rules, candidates_weights, play_episodes
from genegate.envs import generators
from genegate.envs.gymnasium_envs import Env, Instance
from genegate.envs.habits import trace
from genegate.envs.probing import EnvFacts
from genegate.evolution.populations import Population
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import State

_EPISODES_AT_ONCE = 16


class Player:
    def __init__(self, build: Callable[[], Env], spec: PolicySpec, facts: EnvFacts) -> None:
        self._build, self._spec, self._facts = build, spec, facts
        self._actors: Actors
        self._actor_instances: list[Instance] = []
        self._paused: list[State] | None = None  # the actors, while they have no instances
        self._episode_instances: list[Instance] = []
        self._most_at_once = 1 if facts.one_instance else _EPISODES_AT_ONCE
        self._global_generators: set[str] = set()  # those that the environment draws from

    def start_actors(self, seed: int, indices: range) -> None:
        self._seats = seed, indices
        self._actor_instances += [self._new_instance() for _ in indices]
        self._actors = self._watched(lambda: Actors(self._actor_instances, seed, indices))

    def actors(self, method: str, *arguments: Any) -> Any:
        if self._paused is not None:
            if method == "state":
                return self._paused
            _close(self._episode_instances)
            self.start_actors(*self._seats)
            self._watched(lambda: self._actors.restore(self._paused or []))
            self._paused = None
        call = getattr(self._actors, method)
        return self._watched(lambda: call(*arguments), self._actors.bookmark())

    def episodes(
        self,
        parameters: Parameters,
        population: Population | None,
        seeds: Sequence[int],
        rules: Rules,
    ) -> list[Episode]:
        """One for each seed, and for each candidate if there is a `population`."""
        if population is not None:
            weights = candidates_weights(parameters, population)
        count = len(seeds) * (len(population) if population else 1)
        instances = self._instances_for(count)

        def play(batch: np.ndarray) -> list[Episode]:
            rows = parameters.weights if population is None else weights[batch // len(seeds)]
            its_seeds = [seeds[index] for index in (batch % len(seeds)).tolist()]
            its_own = parameters._replace(weights=rows)
            return play_episodes(instances[: len(batch)], its_own, its_seeds, rules)

        batches = np.array_split(np.arange(count), math.ceil(count / len(instances)))
        episodes: list[Episode] = self._watched(lambda: [e for b in batches for e in play(b)])
        return episodes

    def episodes_if_fixed(
        self, parameters: Parameters, seeds: Sequence[int], rules: Rules
    ) -> list[Episode] | None:
        """`episodes`, or None if it then turns out that more than their seeds may decide them."""
        episodes = self.episodes(parameters, None, seeds, rules)
        if self._global_generators:
            return None
        if rules.replay_one:
            longest, seed = max(zip(episodes, seeds, strict=True), key=lambda pair: pair[0].length)
            (again,) = self.episodes(parameters, None, [seed], rules)
            if (again.score, again.length) != (longest.score, longest.length):
                return None
        after_use = trace(self._episode_instances[0].env, self._facts.bare_spec())
        return episodes if after_use.signature == self._facts.signature else None

    def episodes_in_order(
        self, parameters: Parameters, seeds: Sequence[int], rules: Rules
    ) -> list[Episode]:
        """As a plain loop would play them: one after another, on one new instance."""
        _close(self._episode_instances)
        instance, episodes = self._spare_instance(own_generators=False), []
        with closing(instance.env), generators.borrowed():
            for seed in seeds:
                generators.seed_globals(seed)
                episodes += play_episodes([instance], parameters, [seed], rules)
        return episodes

    def close_instances(self) -> None:
        if self._actor_instances:
            self._paused = self._actors.state()
        self.close()

    def close(self) -> None:
        _close(self._episode_instances)
        _close(self._actor_instances)

    def _watched(self, play: Callable[[], Any], undo: Callable[[], Any] = lambda: None) -> Any:
        """If playing draws from a global generator, each instance gets its own and plays again."""
        before = generators.global_state()
        result = play()
        if not (used := generators.used_since(before) - self._global_generators):
            return result
        generators.put(before)
        if not self._global_generators:
            for instance in (*self._actor_instances, *self._episode_instances):
                instance.env = generators.OwnGenerators(
                    instance.env, self._global_generators, instance.seed
                )
        self._global_generators |= used
        undo()
        return self._watched(play, undo)

    def _instances_for(self, count: int) -> list[Instance]:
        instances = self._episode_instances
        if not instances:
            instances.append(self._spare_instance())
        try:
            while len(instances) < min(count, self._most_at_once):
                instances.append(self._new_instance())
        except Exception:  # a simulator may allow only so many
            self._most_at_once = len(instances)
        return instances[:count]

    def _spare_instance(self, own_generators: bool = True) -> Instance:
        """One more instance. If there is no room for it, the actors give theirs up for now."""
        if self._actor_instances:
            if not self._facts.one_instance:
                with suppress(Exception):
                    return self._new_instance(own_generators)
            self._paused = self._actors.state()
            _close(self._actor_instances)
        return self._new_instance(own_generators)

    def _new_instance(self, own_generators: bool = True) -> Instance:
        with generators.borrowed(self._facts.generators):
            env = self._build()
        if own_generators and self._global_generators:
            env = generators.OwnGenerators(env, self._global_generators)
        return Instance(env, self._spec, self._facts.row_dtype(self._spec))


def _close(instances: list[Instance]) -> None:
    while instances:
        instances.pop().env.close()
