"""Environments with the mistakes that people make."""

import os
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces
from tiny_envs import Counter


class Faulty(gymnasium.Env):
    """Goes wrong at step 40 of its 50, in the way that `fault.txt` names."""

    observation_space = spaces.Dict({"arm": spaces.Box(-1, 1, (2,)), "mode": spaces.Discrete(2)})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.time, self.seed = 0, seed
        return {"arm": np.zeros(2), "mode": 0}, {"action_mask": [1, 1]}

    def step(self, action):
        self.time += 1
        fault = Path("fault.txt").read_text() if self.time == 40 else None
        if fault == "raise":
            raise KeyError("the valve is stuck")
        if fault == "die":
            os._exit(3)
        if fault == "print":
            print("chatter")
            os.write(1, b"chatter from C\n")
        observation = {
            "arm": [0, np.nan if fault == "nan" else 0],
            "mode": 2 * (fault == "outside"),
        }
        reward = {"reward": np.inf, "some seeds": np.nan if self.seed % 7 == 3 else 1}.get(fault, 1)
        return observation, reward, self.time == 50, False, {"action_mask": [fault != "mask", 0]}


class GraphSeen(Counter):
    observation_space = spaces.Dict({"net": spaces.Graph(spaces.Discrete(2), None)})


class SequenceSeen(Counter):
    observation_space = spaces.Sequence(spaces.Discrete(2))


class TextActed(Counter):
    action_space = spaces.Text(5)


class OldGym:
    def step(self, action):
        return 0, 0.0, True, {}


class OldReset(Counter):
    def reset(self):
        return np.zeros(1)


class OldStep(Counter):
    def step(self, action):
        return np.zeros(1), 0.0, True, {}


class NoSpaces(gymnasium.Env):
    pass


class WrongShape(Counter):
    def observe(self):
        return np.zeros(2)


class WrongMask(Counter):
    def action_masks(self):
        return [True] * 3
