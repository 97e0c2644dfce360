"""The one interface through which environments are stepped, whatever they are."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class EpisodeEnd(NamedTuple):
    step: int  # the index of the episode's last step in its rollout
    actor: int
    score: float
    length: int
    final_observation: np.ndarray | None  # where a time limit cut it; None for a true ending
    final_logit_mask: np.ndarray | None = None  # that came with it


class TimeStep(NamedTuple):
    rewards: Sequence[float] | np.ndarray
    ends: list[EpisodeEnd]
    lost_lives: np.ndarray | None = None  # each ends the learner's return, but not the episode


class VecEnv(Protocol):
    """Environments side by side. One that ends an episode begins its next in the same step."""

    observations: np.ndarray  # [envs, size], which the next step may overwrite
    logit_masks: np.ndarray | None  # [envs, outputs]; None until an environment gives a mask
    finished: bool  # whether all have run out of episodes

    def step(self, raw_actions: np.ndarray) -> TimeStep: ...
