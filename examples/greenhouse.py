"""A greenhouse as a Gymnasium environment: Dict observations, mixed actions and a mask.

    genegate train examples/greenhouse.py:Greenhouse --steps 2e5

Each step is an hour, and an episode is three days. Plants grow in daylight if they are warm and
watered, and heating costs what electricity costs at that hour. Nothing here is for genegate's
sake: values are in their natural units, from litres to lux.
"""

import gymnasium
import numpy as np
from gymnasium import spaces

HOURS = 72
WAIT, WATER, REFILL = range(3)
TANK_LITRES, LITRES_A_WATERING = 200, 50


class Greenhouse(gymnasium.Env):
    observation_space = spaces.Dict(
        {
            "celsius": spaces.Box(-30, 70, (2,)),  # inside, outside
            "lux": spaces.Box(0, 1e5, ()),
            "moisture": spaces.Box(0, 1, ()),
            "tank_litres": spaces.Box(0, TANK_LITRES, (), np.int32),
            "hour": spaces.Discrete(24),
        }
    )
    action_space = spaces.Dict(
        {
            "heater_watts": spaces.Box(0, 6000, ()),
            "vent": spaces.Discrete(2),
            "pump": spaces.Discrete(3),
        }
    )

    def __init__(self, coldest=4.0):
        self.coldest = coldest

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.inside, self.moisture, self.tank = 0, 15.0, 0.5, TANK_LITRES
        self.clearness = self.np_random.uniform(0.4, 1)
        self._weather()
        return self._observation(), {}

    def action_masks(self):
        """The pump cannot water from an empty tank, and the mains refill it only at night."""
        return {"pump": [True, self.tank >= LITRES_A_WATERING, self.sun == 0]}

    def step(self, action):
        assert self.action_masks()["pump"][action["pump"]]
        kilowatts = float(action["heater_watts"]) / 1000
        leak = 0.6 if action["vent"] else 0.25
        self.inside += kilowatts + 6 * self.sun + leak * (self.outside - self.inside)
        self.moisture *= 0.98 - 0.1 * self.sun
        if action["pump"] == WATER:
            self.tank -= LITRES_A_WATERING
            self.moisture = min(1.0, self.moisture + 0.25)
        elif action["pump"] == REFILL:
            self.tank = TANK_LITRES
        comfort = np.exp(-(((self.inside - 24) / 6) ** 2) - ((self.moisture - 0.6) / 0.3) ** 2)
        price = 0.05 if 17 <= self.time % 24 < 21 else 0.02
        frost = 0.1 * max(0.0, 8 - self.inside)
        reward = 2 * self.sun * comfort - price * kilowatts - frost
        self.time += 1
        self._weather()
        return self._observation(), reward, False, self.time == HOURS, {}

    def _weather(self):
        day = -np.cos(2 * np.pi * self.time / 24)
        self.sun = self.clearness * max(0.0, day)
        self.outside = self.coldest + 6 * (1 + day) + self.np_random.normal()

    def _observation(self):
        return {
            "celsius": np.array([self.inside, self.outside], np.float32),
            "lux": np.array(1e5 * self.sun, np.float32),
            "moisture": np.array(self.moisture, np.float32),
            "tank_litres": np.array(self.tank, np.int32),
            "hour": self.time % 24,
        }
