"""From a raw rollout to the transitions that an update reads."""

from typing import Any, NamedTuple

import numpy as np

from genegate.collect.rollout import Rollout
from genegate.lazy import jax
from genegate.networks.layers import Array
from genegate.networks.normaliser import Normaliser

_VALUES_IN_THE_CACHE = 2**16  # normalising makes several passes, in double precision


class Transitions(NamedTuple):
    """Arrays are [steps, actors, ...]."""

    inputs: Any  # what the networks read
    next_inputs: Array  # after the step; at a time limit, from the episode's last observation
    logit_masks: Array | None
    raw_actions: Array
    rewards: Array
    terminated: Array  # no reward can follow: a true ending, or a lost life
    ended: Array  # that, or a time limit
    # [samples] indices: each step's own or, for a step that was spent on a reset, a real one's.
    real: Array | None = None
    # For a recurrent policy: its memory [actors, size] before the rollout, and the steps that
    # began with none.
    carry: Array | None = None
    first: Array | None = None

    @classmethod
    def of(cls, rollout: Rollout, inputs: Any, next_inputs: Array) -> "Transitions":
        masks = None if rollout.logit_masks is None else rollout.logit_masks[:-1]
        rewards = rollout.rewards.astype(np.float32)
        real = None if rollout.idle is None else with_stand_ins(rollout.idle.ravel())
        seen = cls(inputs, next_inputs, masks, rollout.raw_actions, rewards, *rollout.flags(), real)
        if not rollout.carry.size:
            return seen
        return seen._replace(carry=rollout.carry, first=rollout.first_steps())

    def samples(self, arrays: Any) -> Any:
        """Any tree of arrays, from [steps, actors, ...] to the [samples, ...] to learn from."""
        rows = flat(arrays)
        return rows if self.real is None else jax.tree.map(lambda x: x[self.real], rows)


class Minibatch(NamedTuple):
    """Indices into a batch's samples. An update's minibatches are stacked along a first axis."""

    samples: Array  # [samples]: those to learn from
    # For a recurrent policy: the consecutive steps [steps, sequences] that it runs over, and
    # where among those, flattened, each of `samples` is. None is each in its own place.
    sequences: Array | None = None
    places: Array | None = None


def with_stand_ins(idle: np.ndarray) -> np.ndarray:
    """A compiled update's shapes are fixed, so evenly spaced steps count twice instead."""
    indices, real, holes = np.arange(len(idle), dtype=np.int32), np.flatnonzero(~idle), idle.sum()
    indices[idle] = real[(2 * np.arange(holes) + 1) * len(real) // (2 * max(holes, 1))]
    return indices


def transitions_of(rollout: Rollout, normalise: Normaliser) -> Transitions:
    inputs = np.empty(rollout.observations.shape, np.float32)
    block = max(1, _VALUES_IN_THE_CACHE // inputs[0].size)
    for start in range(0, len(inputs), block):
        inputs[start : start + block] = normalise(rollout.observations[start : start + block])
    next_inputs = inputs[1:].copy()
    for end in rollout.ends:
        if end.final_observation is not None:
            next_inputs[end.step, end.actor] = normalise(end.final_observation)
    return Transitions.of(rollout, inputs[:-1], next_inputs)


def rows_at(arrays: Any, indices: Array) -> Any:
    return jax.tree.map(lambda x: x.at[indices].get(mode="promise_in_bounds"), arrays)


def flat(arrays: Any) -> Any:
    """Any tree of arrays, from [steps, actors, ...] to [samples, ...]."""
    return jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), arrays)
