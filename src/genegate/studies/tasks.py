"""Environments that others wrote, for the studies. They need the `studies` extra."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import Any

import gymnasium
import numpy as np

from genegate.errors import missing_extra

_MINATAR = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}


def minatar_games() -> dict[str, Callable[[], Any]]:
    """Young and Tian's five games, each with only the actions that it has."""
    game = _library("minatar.gym").BaseEnv
    return {
        title: partial(game, name, use_minimal_action_set=True) for title, name in _MINATAR.items()
    }


class DeepSea(gymnasium.Env[np.ndarray, np.int64]):
    """bsuite's, with its own mapping of the actions. Chance solves it once in 2^size episodes."""

    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, size: int = 20) -> None:
        self._sea = _library("bsuite.environments.deep_sea").DeepSea(size, mapping_seed=42)
        self.observation_space = gymnasium.spaces.Box(0, 1, (size * size,))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, Any]:
        super().reset(seed=seed)
        return self._sea.reset().observation.ravel(), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, Any]:
        step = self._sea.step(action)
        return step.observation.ravel(), step.reward, step.last(), False, {}


def _library(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise missing_extra(module.partition(".")[0], "studies") from None
