"""Environments side by side, each writing what it shows into a row of one array."""

import math
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from genegate.errors import InputError, RunError
from genegate.networks.spec import PolicySpec

Env = Any  # a gymnasium.Env
MaskSource = Literal["method", "info"] | None


def mask_reader(env: Env, source: MaskSource) -> Callable[[dict[str, Any]], Any]:
    """From the latest `info` to the action mask, or to None if everything is legal."""
    if source == "method":
        method = env.get_wrapper_attr("action_masks")
        return lambda info: method()
    return lambda info: info.get("action_mask")


class Lane:
    """One environment, and its episode so far."""

    __slots__ = (
        "_mask",
        "_write",
        "env",
        "length",
        "penalties",
        "row",
        "score",
        "seed",
        "spec",
    )

    def __init__(self, env: Env, spec: PolicySpec, masks: MaskSource) -> None:
        self.env, self.spec = env, spec
        self._write = spec.observations.write
        self._mask = mask_reader(env, masks) if masks else None
        self.row: np.ndarray
        self.row = self.penalties = np.empty(0, np.float32)  # until `Lanes` gives it rows
        self.seed, self.score, self.length = 0, 0.0, 0

    def begin(self, seed: int) -> None:
        self.seed, self.score, self.length = seed, 0.0, 0
        observation, info = self.env.reset(seed=seed)
        try:
            self._write(observation, self.row)
            if self._mask is not None:
                self.spec.actions.write_mask(self._mask(info), self.penalties)
        except InputError as cause:
            raise self.fault(str(cause)) from None

    def step(self, action: Any) -> tuple[float, bool, bool]:
        """The reward, whether the episode is over, and whether that is a true ending."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.length += 1
        over = terminated or truncated
        try:
            self._write(observation, self.row)
            if self._mask is not None and not over:
                self.spec.actions.write_mask(self._mask(info), self.penalties)
        except InputError as cause:
            raise self.fault(str(cause)) from None
        try:
            reward = float(reward)
        except (TypeError, ValueError):
            if np.size(reward) != 1 or not isinstance(reward, np.ndarray):
                raise self.fault(f"the reward is {reward!r}, which is not one number") from None
            reward = float(reward.item())
        if not math.isfinite(reward):
            raise self.fault(f"the reward is {reward}")
        self.score += reward
        if over and not np.isfinite(self.row).all():
            self.check_row()
        return reward, over, terminated

    def check_row(self) -> None:
        if problem := self.spec.observations.not_finite(self.row):
            raise self.fault(problem)

    def fault(self, problem: str) -> RunError:
        return RunError(f"{problem}, at step {self.length} of the episode with seed {self.seed}")


class Lanes:
    """Holds the rows of `lanes`: what they last observed and, with masks, what is illegal."""

    def __init__(self, lanes: Sequence[Lane], masked: bool) -> None:
        self.lanes = list(lanes)
        codec, outputs = lanes[0].spec.observations, lanes[0].spec.actions.size
        self.observations = np.zeros((len(lanes), codec.size), codec.dtype)
        self.penalties = np.zeros((len(lanes), outputs), np.float32) if masked else None
        self._zeros = np.zeros_like(self.observations) if codec.dtype.kind == "f" else None
        for place, lane in enumerate(lanes):
            lane.row = self.observations[place]
            if self.penalties is not None:
                lane.penalties = self.penalties[place]

    def only(self, places: list[int]) -> "Lanes":
        fewer = Lanes([self.lanes[place] for place in places], self.penalties is not None)
        fewer.observations[:] = self.observations[places]
        if self.penalties is not None and fewer.penalties is not None:
            fewer.penalties[:] = self.penalties[places]
        return fewer

    def check_finite(self) -> None:
        # Anything finite times zero is zero, and this is a fifth of the cost of np.isfinite.
        if self._zeros is not None and np.vdot(self.observations, self._zeros) != 0:
            for lane in self.lanes:
                lane.check_row()
