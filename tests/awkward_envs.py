"""Environments with the habits of real simulators."""

import itertools
import random
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from tiny_envs import Echo

HABITS = [
    "numpy",
    "numpy late",
    "random",
    "random late",
    "own generator",
    "table at reset",
    "table at the end",
    "hidden table at the end",
    "one instance",
    "shared",
    "shared late",
    "wild readings",
    "loose bounds",
    "late masks",
]


class Licence:
    """Allows one open instance at a time, among all processes in this folder."""

    def __init__(self):
        Path("licence").touch(exist_ok=False)

    def close(self):
        Path("licence").unlink()


class Licensed(Licence, Echo):
    pass


class Awkward(gymnasium.Env):
    """Twenty steps, in whose rewards each of its `habits` shows. Late ones show in the last few."""

    action_space = spaces.Discrete(3)
    tank = 0.0  # a simulator's global, which every reset empties

    def __init__(self, habits):
        self.habits = habits
        self.licence = Licence() if "one instance" in habits else None
        bound = 1e30 if "loose bounds" in habits else 1
        self.observation_space = spaces.Box(-bound, bound, (2,))
        self.own = np.random.default_rng(7)
        self.day, self.hidden_days = 0, itertools.count()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, Awkward.tank = 0, 0.0
        self.day += "table at reset" in self.habits
        return self._observe(), {}

    def step(self, action):
        assert action != self.illegal
        self.time += 1
        late, over = self.time > 16, self.time == 20
        Awkward.tank += 1 + action

        def has(habit):
            return habit in self.habits or (late and f"{habit} late" in self.habits)

        reward = float(self.shown[0]) * (action - 0.5) + self.day + has("shared") * Awkward.tank
        reward += np.random.normal() if has("numpy") else 0  # noqa: NPY002
        reward += random.random() if has("random") else 0
        reward += self.own.random() if has("own generator") else 0
        reward += next(self.hidden_days) if over and has("hidden table at the end") else 0
        self.day += over and has("table at the end")
        observation, info = self._observe(), {}
        if late and has("late masks"):
            self.illegal = self.time % 3
            info = {"action_mask": np.arange(3) != self.illegal}
        return observation, reward, over, False, info

    def _observe(self):
        self.shown, self.illegal = self.np_random.uniform(-1, 1, 2).astype(np.float32), None
        if "wild readings" in self.habits and self.np_random.random() < 0.03:
            self.shown[1] = 65_535
        return self.shown.copy()

    def close(self):
        if self.licence:
            self.licence.close()
