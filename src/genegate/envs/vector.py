"""The one interface through which environments are stepped, whatever they are."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

_NUMBERS = (float, int, np.floating, np.integer, np.bool_)


class EpisodeEnd(NamedTuple):
    step: int  # the index of the episode's last step in its rollout
    actor: int
    score: float
    length: int
    final_observation: np.ndarray | None  # where a time limit cut it; None for a true ending
    final_logit_mask: np.ndarray | None = None  # that came with it
    info: dict[str, float] = {}  # noqa: RUF012  # the numbers in its last info; never changed


def numbers_in(info: Any) -> dict[str, float]:
    """The entries that are one finite number or boolean."""
    numbers = {}
    for name, value in info.items() if isinstance(info, dict) else ():
        if isinstance(value, np.ndarray) and value.ndim == 0:
            value = value[()]
        if isinstance(value, _NUMBERS) and isinstance(name, str) and math.isfinite(value):
            numbers[name] = float(value)
    return numbers


class TimeStep(NamedTuple):
    rewards: Sequence[float] | np.ndarray
    ends: list[EpisodeEnd]
    lost_lives: np.ndarray | None = None  # each ends the learner's return, but not the episode
    idle: np.ndarray | None = None  # each spent the step on its reset, and ignored the action


class VecEnv(Protocol):
    """Environments side by side. One that ends an episode begins its next in the same step.

    Or else in the following step, which it then reports as idle.
    """

    observations: np.ndarray  # [envs, size], which the next step may overwrite
    logit_masks: np.ndarray | None  # [envs, outputs]; None until an environment gives a mask
    finished: bool  # whether all have run out of episodes

    def step(self, raw_actions: np.ndarray) -> TimeStep: ...
