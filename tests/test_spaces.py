"""Every fixed-size space and action masks: acting, exporting and learning."""

import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces

import genegate
from genegate.networks.normaliser import Moments
from genegate.networks.spaces import choices, leaves
from genegate.networks.spec import Parameters, PolicySpec
from genegate.policy.policy import Policy
from genegate.policy.storage import policy_bytes

KEYS = ["b", "a", "it's", 'x"\n$y', "{0}", "a.b"]


def random_box(rng):
    shape = [(), (3,), (2, 2)][rng.integers(3)]
    dtype = [np.float32, np.float64, np.int16, np.uint8][rng.integers(4)]
    if np.issubdtype(dtype, np.integer):
        low = rng.integers(9, size=shape)
        return spaces.Box(np.asarray(low), np.asarray(low + 7), shape, dtype)
    low = np.asarray(rng.normal(size=shape) * 10.0 ** rng.integers(-6, 10), dtype)
    high = low + abs(low)
    low, high = (
        np.where(rng.random(shape) < 0.2, dtype(far), end)
        for end, far in ((low, -np.inf), (high, np.inf))
    )
    return spaces.Box(low, high, shape, dtype)


def random_space(rng, images, depth=2):
    match rng.integers(5 + 4 * (depth > 0)):
        case 0:
            return spaces.Discrete(rng.integers(1, 5), start=rng.integers(-3, 4))
        case 1:
            shape = [(3,), (2, 2)][rng.integers(2)]
            return spaces.MultiDiscrete(rng.integers(1, 5, shape), start=rng.integers(-3, 4, shape))
        case 2:
            return spaces.MultiBinary([3, (2, 2)][rng.integers(2)])
        case 3 if images:
            return spaces.Box(0, 255, [(2, 23, 21), (7, 9, 3)][rng.integers(2)], np.uint8)
        case 3 | 4:
            return random_box(rng)
        case kind:
            children = [random_space(rng, images, depth - 1) for _ in range(rng.integers(1, 4))]
            keys = rng.permutation(KEYS).tolist()
            pairs = list(zip(keys, children, strict=False))
            return spaces.Tuple(children) if kind % 2 else spaces.Dict(pairs)


def random_policy(rng):
    seen, acted = random_space(rng, images=True), random_space(rng, images=False)
    hidden = [(), (7,), (9, 7)][rng.integers(3)]
    spec = PolicySpec.of(seen, acted, hidden, True, bool(hidden) and rng.random() < 0.4)
    codec, network = spec.observations, spec.network
    seen.seed(0)
    rows = np.empty((20, codec.size), codec.dtype)
    for row in rows:
        codec.write(seen.sample(), row)
    parameters = Parameters(
        network.initial(rng, 1.0),
        np.zeros(spec.actions.log_std_size, "f"),
        rng.random(network.genes) < 0.8 if hidden else None,
        Moments.of(rows) if codec.continuous else None,
    )
    masked = len(spec.actions.mask_columns) > 0 and rng.random() < 0.5
    return Policy(replace(spec, masked=bool(masked)), parameters)


def by_leaf(space, value):
    for _, path, leaf in leaves(space, ""):
        part = value
        for key in path:
            part = part[key]
        yield leaf, np.asarray(part)


def random_mask(rng, space):
    """A list of flags for each discrete choice, in order."""
    discrete = [leaf for _, _, leaf in leaves(space, "") if not isinstance(leaf, spaces.Box)]
    counts = [n for leaf in discrete for n in choices(leaf)[0]]
    return [(rng.random(n) < 0.5) | (np.arange(n) == rng.integers(n)) for n in counts]


def options_taken(space, action):
    parts = [(leaf, a) for leaf, a in by_leaf(space, action) if not isinstance(leaf, spaces.Box)]
    return [option for leaf, part in parts for option in part.ravel() - choices(leaf)[1]]


def assert_same_action(leaf, ours, theirs):
    """Within 1e-5, on the scale of the space."""
    scale = 1.0
    if isinstance(leaf, spaces.Box) and ours.dtype.kind == "f":
        width = leaf.high - leaf.low
        scale = np.where(np.isfinite(width), width, np.maximum(abs(ours), 1))
    assert np.shape(theirs) == ours.shape
    assert (abs(np.asarray(theirs, float) - ours) <= 1e-5 * scale).all()


@pytest.mark.parametrize("seed", range(150))
def test_actions_are_legal_and_every_export_acts_as_the_policy_does(seed):
    rng = np.random.default_rng(seed)
    original = random_policy(rng)
    Path("policy.safetensors").write_bytes(policy_bytes(original))
    genegate.export("policy.safetensors", onnx="policy.onnx", numpy="exported.py")
    policy, explorer = genegate.load("policy.safetensors"), original
    seen, acted = original.observation_space, original.action_space
    assert (policy.observation_space, policy.action_space) == (seen, acted)
    module, session = runpy.run_path("exported.py"), onnxruntime.InferenceSession("policy.onnx")
    inputs = session.get_inputs()
    state = [np.zeros((1, port.shape[1]), "f") for port in inputs if port.name == "state"]
    for _ in range(8):
        observation = seen.sample()
        flags = random_mask(rng, acted) if policy.spec.masked else []
        mask = np.concatenate(flags) if flags else None
        action, exported = policy.act(observation, mask), module["act"](observation, mask)
        for each in (action, exported, explorer.act(observation, mask, deterministic=False)):
            assert acted.contains(each)
            assert all(
                legal[i] for legal, i in zip(flags, options_taken(acted, each), strict=False)
            )
        values = [part[None].astype(leaf.dtype) for leaf, part in by_leaf(seen, observation)]
        values += state + ([mask[None]] if flags else [])
        outputs = session.run(None, {p.name: v for p, v in zip(inputs, values, strict=True)})
        state = outputs[len(outputs) - len(state) :]
        for (leaf, ours), (_, theirs), onnx in zip(
            by_leaf(acted, action), by_leaf(acted, exported), outputs, strict=False
        ):
            assert_same_action(leaf, ours, theirs)
            assert_same_action(leaf, ours, onnx[0])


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
    assert genegate.evaluate(run.policy, Doors(by_method), 50, stochastic=True).mean <= 0
    with pytest.warns(UserWarning, match="learnt with action masks"):
        assert run.policy.act(0) == 4


def test_a_mask_may_be_nested_like_the_space():
    space = spaces.Dict(
        {"gear": spaces.MultiDiscrete([2, 3]), "horn": spaces.Discrete(2), "push": KINDS["box"][0]}
    )
    spec = PolicySpec.of(spaces.Discrete(1), space, (), True)
    policy = Policy(spec, Parameters(np.zeros(18, "f"), np.zeros(2, "f"), None, None))
    genegate.export(policy, numpy="exported.py")
    for act in (policy.act, runpy.run_path("exported.py")["act"]):
        action = act(0, {"gear": ([0, 1], np.array([0, 0, 1]))})
        assert (action["gear"].tolist(), action["horn"]) == ([1, 2], 0)
