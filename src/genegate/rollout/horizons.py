"""Actors that play a fixed number of steps, carrying their episodes over to the next horizon."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from genegate.errors import RunError
from genegate.policy.policy import Blueprint, Forward, Parameters
from genegate.rollout.environments import Env
from genegate.streams import Stream, episode_seeds, stream


class Ending(NamedTuple):
    """An episode that ended within a horizon."""

    step: int  # the index of its last step in the horizon
    actor: int
    score: float
    length: int
    final_observation: np.ndarray | None  # where a time limit cut it; None for a true ending


class Horizon(NamedTuple):
    observations: np.ndarray  # [steps + 1, actors, size]; after an ending, the next episode's
    samples: np.ndarray  # [steps, actors, outputs]
    rewards: np.ndarray  # [steps, actors]
    endings: list[Ending]  # by step, then by actor

    @classmethod
    def join(cls, parts: Sequence["Horizon"]) -> "Horizon":
        if len(parts) == 1:
            return parts[0]
        observations, samples, rewards, endings = zip(*parts, strict=True)
        return cls(
            np.concatenate(observations, axis=1),
            np.concatenate(samples, axis=1),
            np.concatenate(rewards, axis=1),
            sorted(ending for part in endings for ending in part),
        )


@dataclass(slots=True)
class _Actor:
    index: int
    env: Env
    rng: np.random.Generator  # its own, so that it plays the same in any worker
    seed: int = 0
    score: float = 0.0
    length: int = 0


class Actors:
    """One worker's share of a run's actors."""

    def __init__(
        self, build: Callable[[], Env], blueprint: Blueprint, seed: int, indices: range
    ) -> None:
        self._blueprint = blueprint
        self._actors = [_Actor(i, build(), stream(seed, Stream.ACTOR, i)) for i in indices]
        codec = blueprint.observations
        self._observations = np.empty((len(indices), codec.size), codec.dtype)
        for actor, row in zip(self._actors, self._observations, strict=True):
            self._begin_episode(actor, row)

    def play(self, parameters: Parameters, steps: int) -> Horizon:
        actors, current = self._actors, self._observations
        forward = Forward(self._blueprint.network, parameters, len(actors))
        codec, write = self._blueprint.actions, self._blueprint.observations.write
        observations = np.empty((steps + 1, *current.shape), current.dtype)
        samples = np.stack([codec.noise(a.rng, steps, parameters.log_std) for a in actors], axis=1)
        rewards: list[float] = []
        endings = []
        rows = list(current)
        for step, sample in enumerate(samples):
            observations[step] = current
            sample += forward(current)
            for actor, action, row in zip(actors, codec.decode(sample), rows, strict=False):
                observation, reward, terminated, truncated, _ = actor.env.step(action)
                write(observation, row)
                reward = float(reward)
                rewards.append(reward)
                actor.score += reward
                actor.length += 1
                if terminated or truncated:
                    final = None if terminated else row.copy()
                    endings.append(Ending(step, actor.index, actor.score, actor.length, final))
                    self._begin_episode(actor, row)
        observations[steps] = current
        horizon = Horizon(observations, samples, np.reshape(rewards, (steps, -1)), endings)
        _check_finite(horizon)
        return horizon

    def close(self) -> None:
        for actor in self._actors:
            actor.env.close()

    def _begin_episode(self, actor: _Actor, row: np.ndarray) -> None:
        (actor.seed,) = episode_seeds(actor.rng, 1)
        actor.score, actor.length = 0.0, 0
        self._blueprint.observations.write(actor.env.reset(seed=actor.seed)[0], row)


def _check_finite(horizon: Horizon) -> None:
    """Once a horizon, because a check at every step would cost a tenth of a cheap one."""
    finals = [end.final_observation for end in horizon.endings if end.final_observation is not None]
    fields = {
        "an observation": horizon.observations,
        "an episode's last observation": np.array(finals),
        "a reward": horizon.rewards,
    }
    for name, values in fields.items():
        if not np.isfinite(values).all():
            raise RunError(f"the environment returned NaN or infinity in {name}")
