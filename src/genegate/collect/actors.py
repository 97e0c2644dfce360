"""One worker's actors, which carry their episodes over from one rollout to the next."""

import hashlib
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from genegate.collect.rollout import Rollout, play
from genegate.envs.goals import goal_outcomes
from genegate.envs.gymnasium_envs import GymnasiumEnvs, Instance
from genegate.networks.exploration import Exploration
from genegate.networks.spec import Parameters
from genegate.state import State
from genegate.streams import Stream, episode_seeds, stream

# An episode's actions are kept for replaying it, unless they grow past this many values.
_MOST_VALUES_TO_REPLAY = 2**20


class Actors:
    def __init__(self, instances: Sequence[Instance], seed: int, indices: range) -> None:
        self.instances = instances
        self._spec = instances[0].spec
        # Each has its own, so that it plays the same in any worker.
        self._rngs = [stream(seed, Stream.ACTOR, index) for index in indices]
        self._seeds = [_endless_seeds(rng) for rng in self._rngs]
        self._episode_actions: list[list[np.ndarray]] = [[] for _ in indices]
        self._carry = self._spec.network.initial_carry(len(indices))
        for instance, seeds in zip(instances, self._seeds, strict=True):
            instance.reset(next(seeds))
        self._envs = GymnasiumEnvs(instances, self._seeds)

    def collect(self, parameters: Parameters, steps: int, exploration: Exploration) -> Rollout:
        noise = [exploration.noise(self._spec, parameters, rng, steps) for rng in self._rngs]
        forward = exploration.forward(self._spec, parameters, self._carry)
        rollout = play(self._envs, forward, np.stack(noise, axis=1))
        self._carry = forward.carry
        return self._remembered(rollout)

    def follow(self, raw_actions: np.ndarray) -> Rollout:
        """Take actions that were chosen elsewhere. Only the last observations are returned."""
        rollout = self._remembered(play(self._envs, None, raw_actions))
        return rollout._replace(observations=rollout.observations[-1:])

    def goal_outcomes(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        return goal_outcomes(self.instances[0].env, achieved, desired)

    def state(self) -> list[State]:
        """For each actor, enough to play its episode again. No environment is ever copied."""
        nothing = np.empty((0, self._spec.actions.size), np.float32)
        return [
            {
                "rng": self._rngs[actor].bit_generator.state,
                "seed": instance.seed,
                "raw_actions": np.concatenate([nothing, *self._episode_actions[actor]]),
                "carry": self._carry[actor].copy(),
                "hash": _digest(instance),
            }
            for actor, instance in enumerate(self.instances)
        ]

    def restore(self, states: list[State]) -> bool:
        """Replay each episode, or begin a fresh one. Return whether all were replayed."""
        exact = True
        for actor, (instance, state) in enumerate(zip(self.instances, states, strict=True)):
            self._rngs[actor].bit_generator.state = state["rng"]
            replayed = self._replay(actor, state["seed"], [state["raw_actions"]], state["carry"])
            if not replayed or _digest(instance) != state["hash"]:
                exact = False
                self._begin_afresh(actor)
        self._envs = GymnasiumEnvs(self.instances, self._seeds)
        return exact

    def bookmark(self) -> Callable[[], None]:
        """A way back to this moment. Unlike `state`, it is cheap enough to take at every step."""
        carry = self._carry.copy()
        marks = [  # an episode's list only grows, so its length marks a place in it
            (rng.bit_generator.state, instance.seed, taken, len(taken))
            for rng, instance, taken in zip(
                self._rngs, self.instances, self._episode_actions, strict=True
            )
        ]

        def go_back() -> None:
            for actor, (rng_state, seed, taken, pieces) in enumerate(marks):
                self._rngs[actor].bit_generator.state = rng_state
                if not self._replay(actor, seed, taken[:pieces], carry[actor]):
                    self._begin_afresh(actor)
            self._envs = GymnasiumEnvs(self.instances, self._seeds)

        return go_back

    def _replay(self, actor: int, seed: int, taken: list[np.ndarray], carry: np.ndarray) -> bool:
        """Returns whether the episode is still going after the raw actions `taken`."""
        instance, decode = self.instances[actor], self._spec.actions.decode
        instance.reset(seed)
        self._episode_actions[actor], self._carry[actor] = [*taken], carry
        actions = (action for piece in taken if len(piece) for action in decode(piece))
        return not any(instance.step(action)[1] for action in actions)

    def _begin_afresh(self, actor: int) -> None:
        self.instances[actor].reset(next(self._seeds[actor]))
        self._episode_actions[actor], self._carry[actor] = [], 0

    def _remembered(self, rollout: Rollout) -> Rollout:
        steps, _, outputs = rollout.raw_actions.shape
        for actor, instance in enumerate(self.instances):
            if instance.length <= steps:
                self._episode_actions[actor] = []
            if instance.length * outputs <= _MOST_VALUES_TO_REPLAY:
                taken = rollout.raw_actions[max(0, steps - instance.length) :, actor]
                self._episode_actions[actor].append(taken.copy())
        return rollout


def _endless_seeds(rng: np.random.Generator) -> Iterator[int]:
    while True:
        yield from episode_seeds(rng, 1)


def _digest(instance: Instance) -> str:
    row = instance.row.astype(instance.spec.observations.dtype)
    mask = instance.logit_mask[: None if instance.gave_mask else 0]
    totals = np.array([instance.score, instance.length])
    return hashlib.sha256(b"".join(array.tobytes() for array in (row, mask, totals))).hexdigest()
