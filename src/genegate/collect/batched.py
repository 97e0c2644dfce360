"""Actors whose policy acts beside the learner, on all their observations at once."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from genegate.collect.rollout import ForwardPass, Rollout, play
from genegate.envs.vector import TimeStep, VecEnv
from genegate.networks.spec import Parameters, PolicySpec
from genegate.state import Stateful, keys
from genegate.streams import Stream, stream


class SteppedEnvs(VecEnv, Protocol):
    def resume(self, rng: np.random.Generator) -> None:
        """Catch up with a run that has been restored."""


class BatchedActors(Stateful):
    CHECKPOINT = keys(rng="_rng")

    def __init__(
        self,
        envs: SteppedEnvs,
        spec: PolicySpec,
        forward_pass: Callable[[Parameters], ForwardPass],
        seed: int,
    ) -> None:
        self.envs = envs
        self._actions, self._forward_pass = spec.actions, forward_pass
        self._rng = stream(seed, Stream.BATCHED_ACTIONS)

    def collect(self, parameters: Parameters, steps: int) -> Rollout:
        actors = len(self.envs.observations)
        noise = self._actions.noise(self._rng, steps * actors, parameters.log_std)
        return play(self.envs, self._forward_pass(parameters), noise.reshape(steps, actors, -1))

    def resume(self) -> None:
        self.envs.resume(self._rng)


class WorkerEnvs:
    """The workers' environments as one `VecEnv`, at a message a step."""

    finished = False

    def __init__(self, follow: Callable[[np.ndarray], Rollout], actors: int, outputs: int) -> None:
        self._follow = follow
        self._no_steps = np.empty((0, actors, outputs), np.float32)
        self._take(self._no_steps)

    def resume(self, rng: np.random.Generator) -> None:
        self._take(self._no_steps)  # the workers have replayed their episodes, or begun new ones

    def step(self, raw_actions: np.ndarray) -> TimeStep:
        rollout = self._take(raw_actions[None])
        idle = None if rollout.idle is None else rollout.idle[0]
        return TimeStep(rollout.rewards[0], rollout.ends, idle=idle)

    def _take(self, raw_actions: np.ndarray) -> Rollout:
        rollout = self._follow(raw_actions)
        self.observations: np.ndarray = rollout.observations[-1]
        self.logit_masks = None if rollout.logit_masks is None else rollout.logit_masks[-1]
        return rollout
