"""What actors report: one step, or a horizon of them."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np


class Ending(NamedTuple):
    """An episode that ended."""

    step: int  # the index of its last step in the horizon
    actor: int
    score: float
    length: int
    final_observation: np.ndarray | None  # where a time limit cut it; None for a true ending


class Step(NamedTuple):
    rewards: np.ndarray  # [actors]
    endings: list[Ending]
    lost_lives: np.ndarray  # [actors]: ends the learner's return, but not the episode


class Stepper(Protocol):
    """Actors that are told each action, for a policy that acts on all of them at once."""

    observations: np.ndarray  # [actors, size]; after an ending, the next episode's
    penalties: np.ndarray | None  # [actors, outputs], from action masks

    def step(self, samples: np.ndarray) -> Step: ...

    def restart(self, rng: np.random.Generator) -> None:
        """Catch up with a restored run."""


class Horizon(NamedTuple):
    observations: np.ndarray  # [steps + 1, actors, size]; after an ending, the next episode's
    penalties: np.ndarray | None  # [steps + 1, actors, outputs], from action masks
    samples: np.ndarray  # [steps, actors, outputs]
    rewards: np.ndarray  # [steps, actors]
    endings: list[Ending]  # by step, then by actor

    @classmethod
    def join(cls, parts: Sequence["Horizon"]) -> "Horizon":
        if len(parts) == 1:
            return parts[0]
        observations, penalties, samples, rewards, endings = zip(*parts, strict=True)
        return cls(
            np.concatenate(observations, axis=1),
            None if penalties[0] is None else np.concatenate(penalties, axis=1),
            np.concatenate(samples, axis=1),
            np.concatenate(rewards, axis=1),
            sorted(ending for part in endings for ending in part),
        )
