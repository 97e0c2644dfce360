"""Actors that play a fixed number of steps, carrying their episodes over to the next horizon."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from genegate.errors import RunError
from genegate.policy.policy import Blueprint, Forward, Parameters
from genegate.rollout.environments import Env
from genegate.rollout.steps import Ending, Horizon
from genegate.streams import Stream, episode_seeds, stream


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
        codec = self._blueprint.actions
        noise = [codec.noise(actor.rng, steps, parameters.log_std) for actor in self._actors]
        forward = Forward(self._blueprint.network, parameters, len(self._actors))
        return self.follow(np.stack(noise, axis=1), forward)

    def follow(self, samples: np.ndarray, forward: Forward | None = None) -> Horizon:
        """Take the actions of `samples` [steps, actors, outputs], once `forward` is added."""
        actors, current, steps = self._actors, self._observations, len(samples)
        decode, write = self._blueprint.actions.decode, self._blueprint.observations.write
        observations = np.empty((steps + 1, *current.shape), current.dtype)
        rewards: list[float] = []
        endings = []
        rows = list(current)
        for step, sample in enumerate(samples):
            observations[step] = current
            if forward is not None:
                sample += forward(current)
            for actor, action, row in zip(actors, decode(sample), rows, strict=False):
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
        horizon = Horizon(observations, samples, np.reshape(rewards, (steps, len(actors))), endings)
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
