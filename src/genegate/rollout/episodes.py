"""Playing whole episodes, several in step so that they share each forward pass."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genegate.errors import RunError
from genegate.policy.normaliser import Moments
from genegate.policy.policy import Blueprint, Forward, Parameters
from genegate.rollout.environments import Env
from genegate.streams import Stream, stream

# Where an environment declares no time limit, this one keeps an endless episode from hanging.
LONGEST_EPISODE = 100_000
_LANES = 16
_VALUES_IN_A_TRAIL = 2**15


class Episode(NamedTuple):
    score: float
    length: int
    cut: bool  # whether genegate ended it, not the environment
    moments: Moments | None  # of its observations, if asked for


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


class Rules(NamedTuple):
    cut_at: int | None  # None where the environment has its own time limit
    stochastic: bool = False
    measure: bool = False  # whether to return each episode's moments


class EpisodePlayer:
    def __init__(self, build: Callable[[], Env], blueprint: Blueprint) -> None:
        self._build = build
        self._blueprint = blueprint
        self._envs: list[Env] = []

    def play(self, parameters: Parameters, seeds: Sequence[int], rules: Rules) -> list[Episode]:
        """One episode for each seed, and for each row if the weights have several."""
        weights = np.atleast_2d(parameters.weights)
        count, episodes = len(weights) * len(seeds), []
        for wave in np.array_split(np.arange(count), math.ceil(count / _LANES)):
            if len(weights) > 1:
                parameters = parameters._replace(weights=weights[wave // len(seeds)])
            else:
                parameters = parameters._replace(weights=weights[0])
            episodes += self._wave(parameters, [seeds[k] for k in wave % len(seeds)], rules)
        return episodes

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _wave(self, parameters: Parameters, seeds: list[int], rules: Rules) -> list[Episode]:
        envs = self._envs
        envs += [self._build() for _ in range(len(seeds) - len(envs))]
        actions, codec = self._blueprint.actions, self._blueprint.observations
        forward, write = Forward(self._blueprint.network, parameters, len(seeds)), codec.write
        current = np.empty((len(seeds), codec.size), codec.dtype)
        rows, lanes = list(current), list(range(len(seeds)))
        for env, seed, row in zip(envs, seeds, rows, strict=False):
            write(env.reset(seed=seed)[0], row)
        rngs = [stream(seed, Stream.EPISODE_ACTIONS) for seed in seeds if rules.stochastic]
        trail = _Trail(current, rules.measure)
        scores = [0.0] * len(seeds)
        finished: dict[int, Episode] = {}
        length = 0
        while lanes:
            length += 1
            trail.add(current)
            samples = forward(current)
            if rules.stochastic:
                samples += np.concatenate(
                    [actions.noise(rngs[lane], 1, parameters.log_std) for lane in lanes]
                )
            ended = {}
            for lane, action, row in zip(lanes, actions.decode(samples), rows, strict=False):
                observation, reward, terminated, truncated, _ = envs[lane].step(action)
                write(observation, row)
                scores[lane] += float(reward)
                if terminated or truncated or length == rules.cut_at:
                    ended[lane] = not (terminated or truncated)
            if ended:
                for lane, cut in ended.items():
                    moments = trail.finish(lanes.index(lane))
                    finished[lane] = Episode(scores[lane], length, cut, moments)
                going = [place for place, lane in enumerate(lanes) if lane not in ended]
                if lanes := [lanes[place] for place in going]:
                    current, forward = current[going], forward.only(going)
                    rows = list(current)
                    trail.keep(going)
        if not all(map(math.isfinite, scores)):
            raise RunError("the environment returned NaN or infinity in a reward")
        return [finished[lane] for lane in range(len(seeds))]


class _Trail:
    """The lanes' latest observations, checked and measured in bulk, in bounded memory.

    Where a trail is cut depends only on the observations' size, so an episode's moments are the
    same whichever episodes ran beside it.
    """

    def __init__(self, current: np.ndarray, measure: bool) -> None:
        lanes, size = current.shape
        self._rows = np.empty((lanes, max(1, _VALUES_IN_A_TRAIL // size), size), current.dtype)
        self._earlier: list[Moments | None] = [None] * lanes
        self._measure = measure
        self._filled = 0

    def add(self, current: np.ndarray) -> None:
        if self._filled == self._rows.shape[1]:
            self._earlier = [self.finish(place) for place in range(len(current))]
            self._filled = 0
        self._rows[:, self._filled] = current
        self._filled += 1

    def finish(self, place: int) -> Moments | None:
        rows, earlier = self._rows[place, : self._filled], self._earlier[place]
        if not np.isfinite(rows).all():
            raise RunError("the environment returned NaN or infinity in an observation")
        if not self._measure:
            return None
        return Moments.of(rows) if earlier is None else earlier.merge(Moments.of(rows))

    def keep(self, places: list[int]) -> None:
        self._rows[: len(places), : self._filled] = self._rows[places, : self._filled]
        self._rows = self._rows[: len(places)]
        self._earlier = [self._earlier[place] for place in places]
