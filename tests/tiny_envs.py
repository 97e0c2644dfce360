"""Environments small enough that the right value or policy is known."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Echo(gymnasium.Env):
    """Pays 1 for naming the number shown, ten times. Both spaces start away from zero."""

    observation_space = spaces.Discrete(3, start=-1)
    action_space = spaces.Discrete(3, start=5)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = float(action - 5 == self.shown + 1)
        self.time += 1
        return self._show(), reward, self.time == 10, False, {}

    def _show(self):
        self.shown = int(self.np_random.integers(-1, 2))
        return self.shown


class Aim(gymnasium.Env):
    """Shows x from 0 to 1 as `offset + scale * x`; the best action is 10 + 4x. Best score 0."""

    action_space = spaces.Box(10, 14, (1,))

    def __init__(self, scale=1.0, offset=0.0, pay=1.0):
        self.scale, self.offset, self.pay = scale, offset, pay
        self.observation_space = spaces.Box(offset, offset + scale, (1,), np.float64)
        self.shown = np.zeros(1)  # reused, as careless environments do

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        reward = -self.pay * abs(float(action[0]) - 10 - 4 * self.x) / 10
        self.time += 1
        return self._show(), reward, self.time == 10, False, {}

    def _show(self):
        self.x = self.np_random.random()
        self.shown[0] = self.offset + self.scale * self.x
        return self.shown


class Counter(gymnasium.Env):
    """Shows the step's number, pays 1 a step, and ends as told after `length` steps."""

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated"):
        self.length, self.ending = length, ending

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        over = self.time == self.length
        ends = (over and self.ending in (how, "both") for how in ("terminated", "truncated"))
        return self.observe(), 1.0, *ends, {}

    def observe(self):
        return np.array([self.time], np.float32)


class Treadmill(Counter):
    """A `Counter` whose every state looks the same."""

    def observe(self):
        return np.ones(1, np.float32)


class Recall(gymnasium.Env):
    """Shows a bit once, and pays 1 for naming it some steps later. Guessing scores a half."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.wait = int(self.np_random.integers(2)), int(self.np_random.integers(3, 7))
        return np.array([2 * self.bit - 1], np.float32), {}

    def step(self, action):
        self.wait -= 1
        over = self.wait == 0
        return np.zeros(1, np.float32), float(over and action == self.bit), over, False, {}


class Spot(gymnasium.Env):
    """Pays 1 for saying which half of an image is lit, five times. Then time runs out."""

    action_space = spaces.Discrete(2)

    def __init__(self, shape=(8, 12, 3), across=1, dtype=np.uint8, high=255):
        self.observation_space, self.across = spaces.Box(0, high, shape, dtype), across

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        reward = float(action == self.side)
        self.time += 1
        return self._show(), reward, False, self.time == 5, {}

    def _show(self):
        self.side, space = int(self.np_random.integers(2)), self.observation_space
        image = np.zeros(space.shape, space.dtype)
        np.array_split(image, 2, self.across)[self.side][:] = space.high.max()
        return image


class Harvest(gymnasium.Env):
    """Picking pays 1 at once, and waiting pays 3 at the end. The discount decides which is best.

    The best score is 60, and that of always picking 20.
    """

    observation_space = spaces.Box(0, 20, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.waits = 0
        return np.zeros(1, np.float32), {}

    def step(self, wait):
        self.time, self.waits = self.time + 1, self.waits + wait
        over = self.time == 20
        return np.array([self.time], np.float32), 1 - wait + over * 3 * self.waits, over, False, {}


class Reach(gymnasium.Env):
    """Pays for an action near `goal`. If it `breaks`, an episode spent on one bound raises."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, goal=0.8, weight=1, breaks=False):
        self.goal, self.weight, self.breaks = goal, weight, breaks

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = self.travel = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.steps, self.travel = self.steps + 1, self.travel + action[0]
        if self.breaks and abs(self.travel) == 8:
            raise ValueError("<b>too far")
        reward = -self.weight * abs(float(action[0]) - self.goal)
        return np.ones(1, np.float32), reward, self.steps == 8, False, {}
