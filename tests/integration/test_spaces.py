"""Every fixed-size space and action masks: learning."""

import subprocess
import sys
from typing import ClassVar

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import by_leaf

import genegate


def test_the_numpy_export_imports_nothing_else(cli):
    genegate.train("CartPole-v1", "ars", steps=1, workers=1, out="run")
    assert cli("export", "run", "--numpy", "shipped.py")[:2] == (0, "Wrote shipped.py\n")
    code = (
        "import sys; sys.modules.update(genegate=None, gymnasium=None)\n"
        "import shipped; print(shipped.act([0, 0, 0.1, 0]))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert int(printed) == genegate.load("run").act([0, 0, 0.1, 0])


def lit(bit):
    image = np.zeros((6, 6, 1), np.uint8)
    image[:, 3 * bit : 3 * bit + 3] = 255
    return image


# Each kind: its space, and its value for a bit.
KINDS = {
    "box": (spaces.Box(-3e9, 5e9, (2,)), lambda bit: np.full(2, [-3e9, 5e9][bit], "f")),
    "tiny": (spaces.Box(0, 1e-6, (), np.float64), lambda bit: np.array(bit * 1e-6)),
    "whole": (spaces.Box(-2, 1, (1,), np.int8), lambda bit: np.array([3 * bit - 2], np.int8)),
    "half-open": (spaces.Box(5, np.inf, (1,)), lambda bit: np.array([5 + 2 * bit], "f")),
    "discrete": (spaces.Discrete(3, start=-7), lambda bit: -7 + 2 * bit),
    "multi": (spaces.MultiDiscrete([2, 3], start=[4, -1]), lambda bit: np.array([5 - bit, bit])),
    "binary": (spaces.MultiBinary(2), lambda bit: np.array([bit, 1 - bit], np.int8)),
    "image": (spaces.Box(0, 255, (6, 6, 1), np.uint8), lit),
}


def together(*names):
    (first, make_first), (second, make_second) = (KINDS[name] for name in names)
    space = spaces.Dict({"z": first, "a": spaces.Tuple([second])})
    return space, lambda bit: {"z": make_first(bit), "a": (make_second(bit),)}


KINDS |= {"mixed": together("discrete", "box"), "image+vector": together("image", "tiny")}


class Translate(gymnasium.Env):
    """Shows a bit in one space, and pays up to 1 for saying it in another, five times."""

    def __init__(self, seen, acted):
        self.observation_space, self.show = KINDS[seen]
        self.action_space, self.say = KINDS[acted]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.bit = 0, int(self.np_random.integers(2))
        return self.show(self.bit), {}

    def step(self, action):
        assert self.action_space.contains(action)
        said, right, wrong = (
            np.concatenate([part for _, part in by_leaf(self.action_space, value)], axis=None)
            for value in (action, self.say(self.bit), self.say(1 - self.bit))
        )
        reward = 1 - np.mean(abs(said - right) / abs(wrong - right.astype(float)))
        self.time, self.bit = self.time + 1, int(self.np_random.integers(2))
        return self.show(self.bit), reward, self.time == 5, False, {}


@pytest.mark.parametrize("algo", ["g2ppo", "cma-es"])
@pytest.mark.parametrize(
    ("seen", "acted"),
    [
        ("box", "multi"),
        ("tiny", "binary"),
        ("whole", "half-open"),
        ("half-open", "discrete"),
        ("discrete", "tiny"),
        ("multi", "whole"),
        ("binary", "box"),
        ("mixed", "mixed"),
        ("image+vector", "discrete"),
    ],
)
def test_each_kind_of_space_is_learnt_with_default_settings(algo, seen, acted):
    run = genegate.train(lambda: Translate(seen, acted), algo, steps=1e5, target=4.75, workers=1)
    assert run.score >= 4.75


class Doors(gymnasium.Env):
    """A higher door pays more, but only the mask says which are open. Best score: 0."""

    observation_space = spaces.Discrete(1)
    action_space = spaces.Discrete(4, start=1)
    metadata: ClassVar = {}

    def __init__(self, by_method):
        if by_method:
            self.action_masks = lambda: self.open.tolist()
        self.by_method = by_method

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, self._shuffle()

    def step(self, action):
        assert self.open[action - 1]
        reward = action - 1 - np.flatnonzero(self.open)[-1]
        self.time += 1
        return 0, reward, self.time == 5, False, self._shuffle()

    def _shuffle(self):
        self.open = self.np_random.permutation([True, True, False, False])
        return {} if self.by_method else {"action_mask": self.open.astype(np.int8)}


@pytest.mark.parametrize(
    ("algo", "by_method"), [("g2ppo", True), ("a2c", False), ("cma-es", False), ("ars", True)]
)
def test_masks_hold_in_training_and_evaluation(algo, by_method):
    run = genegate.train(lambda: Doors(by_method), algo, steps=1e5, target=0, workers=1)
    assert run.score == 0
    assert genegate.evaluate(run.policy, Doors(by_method), 50, stochastic=True).lengths == [5] * 50
    with pytest.warns(UserWarning, match="learnt with action masks"):
        assert run.policy.act(0) == 4
