"""The replay buffer: a ring of rows, in which each step is followed by what it led to."""

from typing import Any, NamedTuple

import numpy as np

from genegate.collect.rollout import Rollout
from genegate.errors import InputError
from genegate.networks.layers import Array
from genegate.networks.normaliser import Normaliser
from genegate.networks.spec import PolicySpec
from genegate.state import Ring, State, Stateful, keys

MOST_BYTES = 2**31
# What a row holds: a step, a step that no reward can follow, or only an observation.
STEP, TERMINAL, OBSERVATION = range(3)


class Steps(NamedTuple):
    """Rows in the order that they were played. The last is no `STEP`."""

    observations: np.ndarray  # [rows, size], raw
    legal: np.ndarray  # [rows, options]: the action mask that came with each observation
    raw_actions: np.ndarray  # [rows, outputs]
    rewards: np.ndarray
    kinds: np.ndarray


class Samples(NamedTuple):
    """Arrays are [updates, minibatch, ...]."""

    inputs: Array
    raw_actions: Array
    rewards: Array  # discounted and summed over up to `n_steps`
    discounts: Array  # of the value at `next_inputs`; 0 after a true ending
    next_inputs: Array
    next_legal: Array


class Replay(Stateful):
    """Pictures and one-hot codes are kept as bytes, and other values in single precision.

    Those are offsets from an origin, so that a timestamp keeps its last digits.
    """

    CHECKPOINT = keys(origin="_origin", forgotten="_forgotten")

    def __init__(self, spec: PolicySpec, size: int) -> None:
        fields = spec.observations.fields
        as_bytes = [
            not f.continuous and (not f.pixels or f.space.dtype == np.uint8) for f in fields
        ]
        self._is_byte = np.repeat(as_bytes, [field.size for field in fields])
        row = np.dtype(
            [
                ("values", np.float32, (int((~self._is_byte).sum()),)),
                ("raw_action", np.float32, (spec.actions.size,)),
                ("reward", np.float32),
                ("bytes", np.uint8, (int(self._is_byte.sum()),)),
                ("legal", bool, (len(spec.actions.mask_columns),)),
                ("kind", np.uint8),
            ],
            align=True,
        )
        self._pictures_only = spec.observations.dtype == np.uint8
        self._rows = np.zeros(max(2, min(size, MOST_BYTES // row.itemsize)), row)  # paged in on use
        self._origin: np.ndarray | None = None
        self.added = 0
        self._forgotten = 0  # of the rows added: those from before the environment changed

    def add(self, steps: Steps) -> None:
        steps = Steps(*(array[-len(self._rows) :] for array in steps))
        values = steps.observations[:, ~self._is_byte]
        if self._origin is None:
            self._origin = np.median(values, axis=0).astype(np.float64)
        rows, at = self._rows, (self.added + np.arange(len(values))) % len(self._rows)
        largest = np.finfo(np.float32).max
        rows["values"][at] = np.clip(values - self._origin, -largest, largest)
        rows["bytes"][at] = steps.observations[:, self._is_byte]
        for name, array in zip(("legal", "raw_action", "reward", "kind"), steps[1:], strict=True):
            rows[name][at] = array
        self.added += len(at)

    def sample(
        self,
        rng: np.random.Generator,
        shape: tuple[int, int],
        n_steps: int,
        gamma: float,
        recency: float,
        normalise: Normaliser,
    ) -> Samples:
        """A return sums rewards until `n_steps` are in, or its episode or its rollout ends.

        A row's chance is its place, counted from the oldest, to the power of `recency`.
        """
        rows, first = self._rows, self._draw(rng, shape[0] * shape[1], recency)
        rewards, discounts = np.zeros(len(first), np.float32), np.ones(len(first), np.float32)
        at, going = first.copy(), np.ones(len(first), bool)
        for _ in range(n_steps):
            rewards += going * discounts * rows["reward"][at]
            terminal = rows["kind"][at] == TERMINAL
            discounts *= np.where(going, np.float32(gamma) * ~terminal, np.float32(1))
            at = (at + (going & ~terminal)) % len(rows)
            going &= ~terminal & (rows["kind"][at] != OBSERVATION)
        inputs, next_inputs = (self._inputs(each, normalise) for each in (first, at))
        parts = (
            inputs,
            rows["raw_action"][first],
            rewards,
            discounts,
            next_inputs,
            rows["legal"][at],
        )
        return Samples(*(part.reshape(*shape, *part.shape[1:]) for part in parts))

    def state(self) -> State:
        rows = self._rows.view(np.uint8).reshape(len(self._rows), -1)
        return super().state() | {"ring": Ring(rows, self.added)}

    def restore(self, state: State) -> None:
        super().restore(state)
        ring = state["ring"]
        if ring.rows.shape != (len(self._rows), self._rows.itemsize):
            raise InputError("the saved replay does not fit the run's settings; were they edited?")
        self._rows, self.added = ring.rows.view(self._rows.dtype)[:, 0], ring.added
        if ring.outdated:
            self._forgotten = self.added

    def _draw(self, rng: np.random.Generator, count: int, recency: float) -> np.ndarray:
        held = min(self.added - self._forgotten, len(self._rows))
        drawn, missing = np.empty(count, int), np.arange(count)
        while len(missing):
            places = (held * rng.random(len(missing)) ** (1 / (1 + recency))).astype(int)
            drawn[missing] = (self.added - held + np.minimum(places, held - 1)) % len(self._rows)
            missing = missing[self._rows["kind"][drawn[missing]] == OBSERVATION]
        return drawn

    def _inputs(self, at: np.ndarray, normalise: Normaliser) -> np.ndarray:
        as_bytes: np.ndarray = self._rows["bytes"][at]
        if self._pictures_only:
            return as_bytes
        assert self._origin is not None
        values = normalise.offsets(self._rows["values"][at], self._origin, ~self._is_byte)
        if not as_bytes.size:
            return values
        inputs = np.empty((len(at), len(self._is_byte)), np.float32)
        inputs[:, self._is_byte], inputs[:, ~self._is_byte] = as_bytes, values
        return inputs


def steps_of(rollout: Rollout, mask_columns: np.ndarray) -> Steps:
    """Each actor's steps in turn, with a row for each observation that no step was taken from."""
    length, actors = rollout.rewards.shape

    def by_actor(array: np.ndarray) -> np.ndarray:
        padded = np.concatenate([array, np.zeros_like(array[:1])])[: length + 1]
        return padded.swapaxes(0, 1).reshape(actors * (length + 1), *array.shape[2:])

    masks = rollout.with_masks().logit_masks
    assert masks is not None
    kinds = np.concatenate([rollout.flags()[0] * TERMINAL, np.full((1, actors), OBSERVATION)])
    arrays = rollout.observations, masks[..., mask_columns] == 0, rollout.raw_actions
    steps = Steps(*map(by_actor, (*arrays, rollout.rewards, kinds)))
    cut = [end for end in rollout.ends if end.final_observation is not None]
    after = np.array([end.actor * (length + 1) + end.step + 1 for end in cut], int)
    if rollout.idle is not None:
        idle = np.flatnonzero(by_actor(rollout.idle))
        steps = Steps(*(np.delete(array, idle, axis=0) for array in steps))
        after -= idle.searchsorted(after)
    if not cut:
        return steps
    last_masks = np.array([end.final_logit_mask for end in cut])
    legal = last_masks[:, mask_columns] == 0
    finals: list[Any] = [[end.final_observation for end in cut], legal, 0, 0, OBSERVATION]
    return Steps(
        *(np.insert(old, after, new, axis=0) for old, new in zip(steps, finals, strict=True))
    )
