"""The one loop that steps environments, and the raw record that it makes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from genegate.envs.vector import EpisodeEnd, VecEnv


class Rollout(NamedTuple):
    """What actors saw and did, with nothing normalised or scaled."""

    observations: np.ndarray  # [steps + 1, actors, size]; after an end, the next episode's
    logit_masks: np.ndarray | None  # [steps + 1, actors, outputs], from action masks
    raw_actions: np.ndarray  # [steps, actors, outputs]: outputs plus noise, before decoding
    rewards: np.ndarray  # [steps, actors]
    lost_lives: np.ndarray  # [steps, actors]
    carry: np.ndarray  # [actors, carry size]: the policy's memory before the first step
    ends: list[EpisodeEnd]  # by step, then by actor
    # [steps, actors]: the steps that a vector environment spent on resetting. They are no
    # transitions: each leads from an episode's last observation to the next one's first.
    idle: np.ndarray | None = None

    @property
    def steps(self) -> int:
        return self.rewards.size - (0 if self.idle is None else int(self.idle.sum()))

    def flags(self) -> tuple[np.ndarray, np.ndarray]:
        """[steps, actors]: where no reward can follow, and where that or a time limit came."""
        stops = self.lost_lives if self.idle is None else self.lost_lives | self.idle
        terminated, ended = stops.copy(), stops.copy()
        for end in self.ends:
            ended[end.step, end.actor] = True
            terminated[end.step, end.actor] = end.final_observation is None
        return terminated, ended

    def first_steps(self) -> np.ndarray:
        """[steps, actors]: where a recurrent policy acted with its memory cleared."""
        cleared = np.zeros(self.rewards.shape, bool) if self.idle is None else self.idle.copy()
        for end in self.ends:
            cleared[end.step, end.actor] = True
        return np.vstack([~self.carry.any(axis=1), cleared[:-1]])

    def with_masks(self) -> "Rollout":
        if self.logit_masks is not None:
            return self
        shape = (len(self.observations), *self.raw_actions.shape[1:])
        return self._replace(logit_masks=np.zeros(shape, np.float32))

    @classmethod
    def join(cls, parts: Sequence["Rollout"]) -> "Rollout":
        """Several workers' actors, side by side."""
        if len(parts) == 1:
            return parts[0]
        if any(part.logit_masks is not None for part in parts):
            parts = [part.with_masks() for part in parts]
        *by_step, carries, _, _ = zip(*parts, strict=True)  # only a lone worker has idle steps
        arrays: list[Any] = [None if a[0] is None else np.concatenate(a, axis=1) for a in by_step]
        ends, first = [], 0
        for part in parts:
            ends += [EpisodeEnd(step, first + actor, *rest) for step, actor, *rest in part.ends]  # type: ignore[arg-type]
            first += len(part.carry)
        return cls._make([*arrays, np.concatenate(carries), sorted(ends), None])


class ForwardPass(Protocol):
    """A policy with its parameters, ready to act for a fixed number of environments."""

    @property
    def carry(self) -> np.ndarray: ...

    def act(self, observations: np.ndarray, noise: np.ndarray) -> None:
        """Turn `noise` [envs, outputs] into raw actions, in place."""

    def forget(self, actor: int) -> None: ...


def play(envs: VecEnv, forward: ForwardPass | None, noise: np.ndarray) -> Rollout:
    """Take a step for each row of `noise` [steps, envs, outputs], or until `envs` have finished.

    `noise` becomes the raw actions. Without `forward`, it is those already.
    """
    steps, actors, outputs = noise.shape
    observations = np.empty((steps + 1, *envs.observations.shape), envs.observations.dtype)
    masks = idle = None
    lost_lives = np.zeros((steps, actors), bool)
    carry = np.empty((actors, 0), np.float32) if forward is None else forward.carry.copy()
    rewards, ends = [], []
    for step in range(steps + 1):
        observations[step] = envs.observations
        if envs.logit_masks is not None:
            masks = np.zeros((steps + 1, actors, outputs), np.float32) if masks is None else masks
            masks[step] = envs.logit_masks
        if step == steps or envs.finished:
            break
        raw_actions = noise[step]
        if forward is not None:
            forward.act(envs.observations, raw_actions)
            if masks is not None:
                raw_actions += masks[step]
        reward, ended, lost, resetting = envs.step(raw_actions)
        rewards.append(reward)
        if lost is not None:
            lost_lives[step] = lost
        if resetting is not None:
            idle = np.zeros((steps, actors), bool) if idle is None else idle
            idle[step] = resetting
            if forward is not None and carry.size:
                for actor in np.flatnonzero(resetting).tolist():
                    forward.forget(actor)
        for end in ended:
            ends.append(EpisodeEnd(step, *end[1:]))
            if forward is not None:
                forward.forget(end.actor)
    return Rollout(
        observations[: step + 1],
        None if masks is None else masks[: step + 1],
        noise[:step],
        np.array(rewards, np.float64).reshape(step, actors),
        lost_lives[:step],
        carry,
        ends,
        None if idle is None else idle[:step],
    )
