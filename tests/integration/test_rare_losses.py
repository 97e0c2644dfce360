"""Losses too rare for one rollout to weigh."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import genegate


class Gamble(gymnasium.Env):
    """Action 1 pays 1, but costs `cost` once in 1,000 times. Action 0 pays nothing."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def __init__(self, cost, foretold=False):
        self.cost, self.foretold = cost, foretold

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        self.time += 1
        reward = action * (1.0 - self.cost * self.unlucky)
        return self._show(), reward, self.time == 20, False, {}

    def _show(self):
        self.unlucky = self.np_random.random() < 1e-3
        return np.float32(self.np_random.normal(0, 0.1, 2) + (self.unlucky and self.foretold))


def share_risked(cost, **settings):
    policy = genegate.train(lambda: Gamble(cost, **settings), steps=40_000, workers=1).policy
    return np.mean([policy.act(seen) for seen in np.random.default_rng(0).normal(0, 0.1, (50, 2))])


@pytest.mark.parametrize(("cost", "risked"), [(2000, 0), (300, 1)])
def test_a_risk_is_taken_only_if_it_pays_on_average(cost, risked):
    assert share_risked(cost) == risked


def test_a_loss_that_the_observations_foretell_is_not_charged_to_the_safe_states():
    assert share_risked(2000, foretold=True) == 1
