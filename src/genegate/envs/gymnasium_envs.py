"""Gymnasium environments as a `VecEnv`, with all that they return checked as it comes."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from genegate.envs.vector import EpisodeEnd, TimeStep, numbers_in
from genegate.errors import InputError, RunError
from genegate.networks.actions import MASK_KEY
from genegate.networks.spec import PolicySpec

Env = Any  # a gymnasium.Env


class Instance:
    """One environment, and its episode so far. It writes what it observes into `row`."""

    def __init__(self, env: Env, spec: PolicySpec, dtype: DTypeLike) -> None:
        self.env, self.spec = env, spec
        self._write = spec.observations.write
        self._maskable = len(spec.actions.mask_columns) > 0
        by_method = self._maskable and env.has_wrapper_attr("action_masks")
        self._mask_method = env.get_wrapper_attr("action_masks") if by_method else None
        self._masks_outside_info = by_method or spec.observes_mask
        self._plain_shape = spec.observations.plain_shape
        self.row = np.zeros(spec.observations.size, dtype)
        self.logit_mask = np.zeros(spec.actions.size, np.float32)
        self.gave_mask = False  # in this episode
        self.seed, self.score, self.length = 0, 0.0, 0
        self.info: Any = None  # of its last step

    def reset(self, seed: int) -> None:
        self.seed, self.score, self.length = seed, 0.0, 0
        if self.gave_mask:
            self.logit_mask[:] = self.gave_mask = False
        self._observe(*self.env.reset(seed=seed))
        self.spec.observations.begin(self.row)

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """The reward, whether the episode is over, and whether that is a true ending."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.length += 1
        self.info, over = info, terminated or truncated
        masks = self._maskable and (info or self.gave_mask or self._masks_outside_info)
        # On a cheap environment, skipping the calls for a plain vector is worth a tenth of a step.
        if not masks and getattr(observation, "shape", ()) == self._plain_shape:
            self.row[...] = observation
        else:
            self._observe(observation, info, terminated, truncated)
        try:
            reward = float(reward)
        except (TypeError, ValueError):
            reward = self._only_number(reward)
        if not math.isfinite(reward):
            raise self._fault(f"the reward is {reward}")
        self.score += reward
        if over and not np.isfinite(self.row).all():
            self.check_row()
        return reward, over, terminated

    def check_row(self) -> None:
        if problem := self.spec.observations.not_finite(self.row):
            raise self._fault(problem)

    def _observe(
        self, observation: Any, info: Any, terminated: bool = False, truncated: bool = False
    ) -> None:
        try:
            self._write(observation, self.row)
            if self._maskable and not (terminated or truncated):
                self._read_mask(observation, info)
            elif self._maskable and not terminated:
                with suppress(Exception):  # no action follows, so it owes no mask
                    self._read_mask(observation, info)
        except InputError as cause:
            raise self._fault(str(cause)) from None

    def _read_mask(self, observation: Any, info: Any) -> None:
        if self._mask_method:
            mask = self._mask_method()
        elif self.spec.observes_mask:
            mask = observation[MASK_KEY]
        else:
            mask = info.get(MASK_KEY) if info else None
        if mask is not None or self.gave_mask:
            self.gave_mask = True
            self.spec.actions.write_mask(mask, self.logit_mask)

    def _only_number(self, reward: Any) -> float:
        try:
            (number,) = np.ravel(reward)
            return float(number)
        except (TypeError, ValueError):
            raise self._fault(f"the reward is {reward!r}, which is not one number") from None

    def _fault(self, problem: str) -> RunError:
        return RunError(f"{problem}, at step {self.length} of the episode with seed {self.seed}")


class GymnasiumEnvs:
    """Goes on from where `instances` are. Each stays idle once its `seeds` have run out.

    An episode that reaches `cut_at` steps ends as it would at a time limit.
    """

    def __init__(
        self,
        instances: Sequence[Instance],
        seeds: Sequence[Iterator[int]],
        cut_at: int | None = None,
    ) -> None:
        self._playing: list[Instance | None] = list(instances)
        self._seeds, self._cut_at = seeds, cut_at
        self._decode = instances[0].spec.actions.decode
        self.observations = np.array([instance.row for instance in instances])
        self._masks = np.array([instance.logit_mask for instance in instances])
        for instance, row, mask in zip(instances, self.observations, self._masks, strict=True):
            instance.row, instance.logit_mask = row, mask
        self.logit_masks = self._masks if any(each.gave_mask for each in instances) else None
        self.finished = False
        floats = self.observations.dtype.kind == "f"
        self._zeros = np.zeros_like(self.observations) if floats else None
        self._check_finite()

    def step(self, raw_actions: np.ndarray) -> TimeStep:
        rewards: list[float] = []
        ends = []
        for instance, action in zip(self._playing, self._decode(raw_actions), strict=False):
            if instance is None:
                rewards.append(0.0)
                continue
            reward, over, terminated = instance.step(action)
            if over or instance.length == self._cut_at:
                ends.append(self._end_episode(len(rewards), instance, terminated))
            if instance.gave_mask:
                self.logit_masks = self._masks
            rewards.append(reward)
        self._check_finite()
        return TimeStep(rewards, ends)

    def _end_episode(self, actor: int, instance: Instance, terminated: bool) -> EpisodeEnd:
        row, mask = (
            (None, None) if terminated else (instance.row.copy(), instance.logit_mask.copy())
        )
        info = numbers_in(instance.info) if instance.info else {}
        end = EpisodeEnd(0, actor, instance.score, instance.length, row, mask, info)
        if (seed := next(self._seeds[actor], None)) is None:
            self._playing[actor] = None
            self.finished = not any(self._playing)
        else:
            instance.reset(seed)
        return end

    def _check_finite(self) -> None:
        # Anything finite times zero is zero, and this is a fifth of the cost of np.isfinite.
        if self._zeros is not None and np.vdot(self.observations, self._zeros) != 0:
            for instance in filter(None, self._playing):
                instance.check_row()
