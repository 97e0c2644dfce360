"""Environments with a real project's needs: metrics of their own, held-out data, a slow step."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces

ODD_NAME = '=1,"x"<img src=x>[red]\x1b[2J'


class Dial(gymnasium.Env):
    """Pays `pay` less the action's distance from `best`, five times. Untrained, that is 0."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, best=0.9, pay=0.0, note=None, delay=0.0):
        self.best, self.pay, self.delay = float(np.mean(best)), pay, delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if self.delay:
            time.sleep(self.delay)
        self.time += 1
        miss = abs(float(action[0]) - self.best)
        info = {"miss": miss, "score": 7, "$array": 8, ODD_NAME: 9, "is_success": miss < 0.2}
        return np.zeros(1, np.float32), self.pay - miss, self.time == 5, False, info


class LoneDial(Dial):
    """Only one can be open."""

    opened = 0

    def __init__(self, best=0.9):
        if LoneDial.opened:
            raise RuntimeError("the licence is in use")
        LoneDial.opened += 1
        super().__init__(best)

    def close(self):
        LoneDial.opened = 0


class Wall(gymnasium.Env):
    """Every state looks the same, and only an action unlike the last one pays."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, pay=1.0):
        self.pay = pay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.last = 0, None
        return np.zeros(1, np.float32), {}

    def step(self, action):
        reward = self.pay * (self.last not in (None, action))
        self.time, self.last = self.time + 1, action
        return np.zeros(1, np.float32), reward, False, self.time == 20, {}
