"""Playing whole episodes, several in step so that they share each forward pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genegate.errors import RunError
from genegate.policy.policy import Blueprint, Forward, Parameters
from genegate.rollout.environments import Env
from genegate.streams import Stream, stream

# Where an environment declares no time limit, this one keeps an endless episode from hanging.
LONGEST_EPISODE = 100_000
_LANES = 10


class Episode(NamedTuple):
    score: float
    length: int
    cut: bool  # whether genegate ended it, not the environment


@dataclass(frozen=True)
class Evaluation:
    """The raw, undiscounted return and the length of each episode."""

    returns: list[float]
    lengths: list[int]

    @property
    def mean(self) -> float:
        return float(np.mean(self.returns))

    @property
    def std(self) -> float:
        return float(np.std(self.returns))


class EpisodePlayer:
    def __init__(self, build: Callable[[], Env], blueprint: Blueprint, limit: int | None) -> None:
        self._build = build
        self._blueprint = blueprint
        self._limit = limit or LONGEST_EPISODE
        self._envs: list[Env] = []

    def play(self, parameters: Parameters, seeds: Sequence[int], stochastic: bool) -> list[Episode]:
        """One episode for each seed."""
        waves = (seeds[start : start + _LANES] for start in range(0, len(seeds), _LANES))
        return [episode for wave in waves for episode in self._wave(parameters, wave, stochastic)]

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _wave(
        self, parameters: Parameters, seeds: Sequence[int], stochastic: bool
    ) -> list[Episode]:
        envs = self._envs
        envs += [self._build() for _ in range(len(seeds) - len(envs))]
        actions, codec = self._blueprint.actions, self._blueprint.observations
        forward = Forward(self._blueprint.network, parameters, len(seeds))
        current = np.empty((len(seeds), codec.size), codec.dtype)
        for env, seed, row in zip(envs, seeds, current, strict=False):
            codec.write(env.reset(seed=seed)[0], row)
        rngs = [stream(seed, Stream.EPISODE_ACTIONS) for seed in seeds if stochastic]
        lanes = list(range(len(seeds)))
        scores = [0.0] * len(seeds)
        finished: dict[int, Episode] = {}
        length = 0
        while lanes:
            length += 1
            if not np.isfinite(current).all():
                raise RunError("the environment returned NaN or infinity in an observation")
            samples = forward(current)
            if stochastic:
                samples += np.concatenate(
                    [actions.noise(rngs[lane], 1, parameters.log_std) for lane in lanes]
                )
            for lane, action, row in zip(lanes, actions.decode(samples), current, strict=False):
                observation, reward, terminated, truncated, _ = envs[lane].step(action)
                codec.write(observation, row)
                scores[lane] += float(reward)
                if terminated or truncated or length == self._limit:
                    finished[lane] = Episode(scores[lane], length, not (terminated or truncated))
            if len(finished) + len(lanes) > len(seeds):
                going = [lane not in finished for lane in lanes]
                current, lanes = current[going], [lane for lane in lanes if lane not in finished]
                forward = Forward(self._blueprint.network, parameters, len(lanes))
        if not all(map(math.isfinite, scores)):
            raise RunError("the environment returned NaN or infinity in a reward")
        return [finished[lane] for lane in range(len(seeds))]
