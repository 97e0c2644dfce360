"""A horizon of play in the form that an update takes, and how small policies collect one."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from genegate.collect.arena import Arena
from genegate.envs.steps import Ending, Horizon
from genegate.networks.layers import Array
from genegate.networks.normaliser import Moments, Normaliser
from genegate.networks.spec import Parameters
from genegate.state import Stateful

_VALUES_IN_THE_CACHE = 2**16  # normalising makes several passes, in double precision


class Experience(NamedTuple):
    """Arrays are [steps, actors, ...]."""

    inputs: Any  # what the networks read
    next_inputs: Array  # what the critic reads after the step; at a time limit, the episode's last
    penalties: Array | None  # added to the outputs, from action masks
    samples: Array
    rewards: Array
    terminated: Array  # nothing follows: a true ending, or a lost life
    ended: Array  # that, or a time limit


class Collected(NamedTuple):
    experience: Experience
    moments: Moments | None  # those that `experience` is normalised by
    rewards: np.ndarray  # raw
    endings: list[Ending]


class Collector(Stateful, ABC):
    @abstractmethod
    def collect(self, parameters: Parameters, gates: np.ndarray | None) -> Collected:
        """Play one horizon. With `gates` [actors, genes], each actor plays under its own."""


def ending_flags(endings: Sequence[Ending], shape: tuple[int, ...]) -> tuple[Array, Array]:
    terminated, ended = np.zeros((2, *shape), bool)
    for ending in endings:
        ended[ending.step, ending.actor] = True
        terminated[ending.step, ending.actor] = ending.final_observation is None
    return terminated, ended


def collected_from(horizon: Horizon, moments: Moments | None, raw: np.ndarray | None) -> Collected:
    if moments is not None:
        # Before the update, so that weights are fitted to the normaliser that they are kept with.
        seen = horizon.observations[:-1].reshape(-1, len(moments.mean))
        moments = moments.merge(Moments.of(seen))
    normalise = Normaliser(moments, raw)
    inputs = np.empty(horizon.observations.shape, np.float32)
    block = max(1, _VALUES_IN_THE_CACHE // inputs[0].size)
    for start in range(0, len(inputs), block):
        inputs[start : start + block] = normalise(horizon.observations[start : start + block])
    next_inputs = inputs[1:].copy()
    for ending in horizon.endings:
        if ending.final_observation is not None:
            next_inputs[ending.step, ending.actor] = normalise(ending.final_observation)
    flags = ending_flags(horizon.endings, horizon.rewards.shape)
    rewards = horizon.rewards.astype(np.float32)
    penalties = None if horizon.penalties is None else horizon.penalties[:-1]
    experience = Experience(inputs[:-1], next_inputs, penalties, horizon.samples, rewards, *flags)
    return Collected(experience, moments, horizon.rewards, horizon.endings)


class WorkerCollector(Collector):
    """The policy acts inside the workers, for a whole horizon at each message."""

    def __init__(self, arena: Arena, actors: int, steps: int, seed: int) -> None:
        self._arena = arena
        self._steps = steps
        arena.seat_actors(actors, seed)

    def collect(self, parameters: Parameters, gates: np.ndarray | None) -> Collected:
        horizon = self._arena.play_horizon(parameters, self._steps, gates)
        return collected_from(horizon, parameters.moments, self._arena.spec.observations.raw)
