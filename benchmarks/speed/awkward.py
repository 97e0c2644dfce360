"""Environments that are awkward to train on quickly. Importing this registers them."""

import time

import gymnasium
import numpy as np
from gymnasium import spaces


class Noise(gymnasium.Env):
    """Episodes last `length` steps or, if `uneven`, one in ten does and the rest last 5.

    A step takes `seconds` of a core's work.
    """

    action_space = spaces.Box(-1, 1, (2,))

    def __init__(self, values=8, seconds=0.0, length=200, uneven=False):
        self.observation_space = spaces.Box(0, 1, (values,))
        self.seconds, self.length, self.uneven = seconds, length, uneven

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = 5 if self.uneven and self.np_random.random() > 0.1 else self.length
        return self._observe(), {}

    def step(self, action):
        until = time.process_time() + self.seconds
        while time.process_time() < until:
            pass
        self.left -= 1
        return self._observe(), float(action[0]), self.left == 0, False, {}

    def _observe(self):
        return self.np_random.random(self.observation_space.shape, np.float32)


gymnasium.register("Wide-v0", Noise, kwargs={"values": 1000})
gymnasium.register("Wider-v0", Noise, kwargs={"values": 10_000})
gymnasium.register("Slow-v0", Noise, kwargs={"seconds": 0.01})
gymnasium.register("Uneven-v0", Noise, kwargs={"seconds": 1e-4, "length": 2000, "uneven": True})
