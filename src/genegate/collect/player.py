"""What each worker holds: its share of the actors, and instances for whole episodes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from genegate.collect.actors import Actors
from genegate.collect.episodes import Episode, Rules, play_episodes
from genegate.envs.gymnasium_envs import Env, Instance
from genegate.evolution.populations import Population
from genegate.networks.spec import Parameters, PolicySpec

_EPISODES_AT_ONCE = 16


class Player:
    def __init__(self, build: Callable[[], Env], spec: PolicySpec) -> None:
        self._build, self._spec = build, spec
        self._actors: Actors | None = None
        self._instances: list[Instance] = []  # apart from the actors', whose episodes go on

    def start_actors(self, seed: int, indices: range) -> None:
        self._actors = Actors([self._new_instance() for _ in indices], seed, indices)

    def actors(self, method: str, *arguments: Any) -> Any:
        return getattr(self._actors, method)(*arguments)

    def episodes(
        self,
        parameters: Parameters,
        population: Population | None,
        seeds: Sequence[int],
        rules: Rules,
    ) -> list[Episode]:
        """One for each seed, and for each candidate if there is a `population`.

        A candidate's weights are those of `parameters`, followed by its own vector.
        """
        if population is not None:
            fixed = np.broadcast_to(parameters.weights, (len(population), len(parameters.weights)))
            weights = np.concatenate([fixed, population.vectors()], axis=1, dtype=np.float32)
        count, episodes = len(seeds) * (len(population) if population else 1), []
        for batch in np.array_split(np.arange(count), math.ceil(count / _EPISODES_AT_ONCE)):
            if population is not None:
                parameters = parameters._replace(weights=weights[batch // len(seeds)])
            missing = len(batch) - len(self._instances)
            self._instances += [self._new_instance() for _ in range(missing)]
            its_seeds = [seeds[index] for index in (batch % len(seeds)).tolist()]
            episodes += play_episodes(self._instances[: len(batch)], parameters, its_seeds, rules)
        return episodes

    def close(self) -> None:
        for instance in [*self._instances, *(self._actors.instances if self._actors else ())]:
            instance.env.close()

    def _new_instance(self) -> Instance:
        return Instance(self._build(), self._spec)
