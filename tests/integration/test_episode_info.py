import gymnasium
import numpy as np

import genegate


class Shop(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(0, 9, (1,))
    action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.day, self.days = 0, int(self.np_random.integers(2, 5))
        return np.zeros(1, np.float32), {"opening": 1}

    def step(self, action):
        self.day += 1
        info = {
            "profit": np.float32(10 * self.day),
            "ratio": np.array(0.5) if self.day == 2 else np.nan,
            "is_success": np.bool_(self.day > 2),
            "stock": np.ones(3),
            "note": "text",
        }
        return np.zeros(1, np.float32), 1.0, self.day == self.days, False, info


def test_an_evaluation_has_the_numbers_in_each_episodes_last_info():
    evaluation = genegate.train(Shop, "ars", steps=50, workers=1).evaluation
    days = evaluation.lengths
    assert {*days} == {2, 3, 4}
    assert list(evaluation.info.items()) == [
        ("is_success", [float(day > 2) for day in days]),
        ("profit", [10.0 * day for day in days]),
        ("ratio", [0.5 if day == 2 else None for day in days]),
    ]
