"""A battery that trades on a table of hourly prices: trained, validated and scored on three years.

    python examples/battery.py

or, from the shell:

    genegate train examples/battery.py:Battery --steps 5e4 --out runs/battery \
        --env-arg year=2022 --validation-env-arg year=2023 --patience 10
    genegate evaluate runs/battery --env-arg year=2024 --episodes 50
    genegate report runs/battery
"""

import gymnasium
import numpy as np
from gymnasium import spaces

import genegate

HOURS = 48  # in an episode
CAPACITY = 4  # kWh; it takes or gives one in an hour
WEAR = 1.5  # cents for each kWh that it takes or gives
WAIT, BUY, SELL = range(3)


def price_table():
    """Made-up cents for a kWh, which stand in for `pandas.read_csv("prices.csv")`."""
    hours = np.arange(3 * 365 * 24)
    year, hour = 2022 + hours // (365 * 24), hours % 24
    evening = 14 * np.exp(-(((hour - 19) / 2.5) ** 2))
    sunshine = (5 + year - 2022) * np.exp(-(((hour - 12) / 3) ** 2))  # more panels each year
    noise = np.random.default_rng(0).normal(0, 1.5, len(hours))
    return np.rec.fromarrays([year, hour, 15 + evening - sunshine + noise], names="year,hour,price")


class Battery(gymnasium.Env):
    """Each episode is two days of `year`. The reward is the cash, less the battery's wear."""

    observation_space = spaces.Box(-np.inf, np.inf, (4,))  # price, charge, and the time of day
    action_space = spaces.Discrete(3)

    def __init__(self, year=2022):
        table = price_table()
        self.rows = table[table["year"] == year].tolist()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.first = self.now = 24 * int(self.np_random.integers((len(self.rows) - HOURS) // 24))
        self.charge = self.traded = self.cash = 0
        return self._observation(), {}

    def action_masks(self):
        return [True, self.charge < CAPACITY, self.charge > 0]

    def step(self, action):
        _, _, price = self.rows[self.now]
        bought = {WAIT: 0, BUY: 1, SELL: -1}[int(action)]
        self.charge += bought
        self.traded += abs(bought)
        self.cash -= bought * price
        self.now += 1
        # genegate reports the numbers in an episode's last info.
        info = {"profit": self.cash, "cycles": self.traded / (2 * CAPACITY)}
        reward = -bought * price - WEAR * abs(bought)
        return self._observation(), reward, False, self.now == self.first + HOURS, info

    def _observation(self):
        _, hour, price = self.rows[self.now]
        angle = 2 * np.pi * hour / 24
        return np.array([price, self.charge, np.sin(angle), np.cos(angle)], np.float32)


if __name__ == "__main__":
    run = genegate.train(
        Battery,
        steps=50_000,
        env_kwargs={"year": 2022},
        validation_env_kwargs={"year": 2023},
        patience=10,
        out="runs/battery",
        progress=True,
    )
    # 2024 has neither taught the policy nor chosen it.
    test = genegate.evaluate(run.policy, Battery, episodes=50, env_kwargs={"year": 2024})
    print(f"score in 2022, trained on: {run.score:.1f}")
    print(f"score in 2023, validated on: {run.validation_score:.1f}")
    print(f"score in 2024, held out: {test.mean:.1f}")
    print(f"profit in 2024: {np.mean(test.info['profit']):.1f}")
    print(f"wrote {genegate.report(run.path)}")
