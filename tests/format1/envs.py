"""The tasks of the stored runs. Frozen: resuming replays their episodes, so any edit breaks it."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Follow(gymnasium.Env):
    """Shows two numbers, and charges for the action's distance from the first, twenty times."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.owed = 0, 0.0
        return self.show(), {}

    def step(self, action):
        reward = self.pay(action)
        self.time += 1
        return self.show(), reward, self.time == 20, False, {}

    def show(self):
        self.shown = self.np_random.uniform(-1, 1, 2).astype(np.float32)
        return self.shown.copy()

    def pay(self, action):
        return -abs(float(action[0] - self.shown[0]))


class Delayed(Follow):
    """Pays a step late, so that with no discount only evolution can learn it."""

    def pay(self, action):
        reward, self.owed = self.owed - 0.1 * abs(float(action[0])), super().pay(action)
        return reward


class Halves(Follow):
    """Pays for saying which half of a small picture is the brighter."""

    observation_space = spaces.Box(0, 255, (4, 6, 3), np.uint8)
    action_space = spaces.Discrete(2)

    def show(self):
        self.side = int(self.np_random.integers(2))
        picture = self.np_random.integers(0, 128, (4, 6, 3), np.uint8)
        np.split(picture, 2, axis=1)[self.side][:] += 127
        return picture

    def pay(self, action):
        return float(action == self.side)


class Menu(Follow):
    """A Dict observation, and four actions of which one is forbidden."""

    observation_space = spaces.Dict(dish=spaces.Discrete(4), taste=Follow.observation_space)
    action_space = spaces.Discrete(4)

    def show(self):
        self.dish, self.forbidden = map(int, self.np_random.integers(4, size=2))
        return {"dish": self.dish, "taste": super().show()}

    def action_masks(self):
        return np.arange(4) != self.forbidden

    def pay(self, action):
        return float(action == self.dish)


def bowl(x):
    return float(np.sum((x - 3) ** 2))
