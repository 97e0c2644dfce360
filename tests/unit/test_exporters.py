"""Every fixed-size space, with action masks: acting and exporting."""

import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from helpers import by_leaf

import genegate
from genegate.networks.normaliser import Moments
from genegate.networks.observations import ObservationCodec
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
    seen.seed(0)
    codec = ObservationCodec(seen)
    rows = np.empty((20, codec.size), codec.dtype)
    for row in rows:
        codec.write(seen.sample(), row)
    codec = codec.having_seen(rows)
    kind = ["gru", "lstm", "mlp", "mlp", "mlp"][int(5 * rng.random())] if hidden else "linear"
    spec = PolicySpec.of(codec, acted, hidden, True, kind)
    network = spec.network
    parameters = Parameters(
        network.initial(rng, 1.0),
        np.zeros(spec.actions.log_std_size, "f"),
        rng.random(network.genes) < 0.8 if hidden else None,
        Moments.of(rows) if codec.continuous else None,
    )
    masked = len(spec.actions.mask_columns) > 0 and rng.random() < 0.5
    return Policy(replace(spec, masked=bool(masked)), parameters)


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
        # A Box that its own dtype would blur is taken in double precision.
        doubles = [port.type == "tensor(double)" for port in inputs]
        values = [v.astype(float) if d else v for v, d in zip(values, doubles, strict=False)]
        values += state + ([mask[None]] if flags else [])
        outputs = session.run(None, {p.name: v for p, v in zip(inputs, values, strict=True)})
        state = outputs[len(outputs) - len(state) :]
        for (leaf, ours), (_, theirs), onnx in zip(
            by_leaf(acted, action), by_leaf(acted, exported), outputs, strict=False
        ):
            assert_same_action(leaf, ours, theirs)
            assert_same_action(leaf, ours, onnx[0])


def test_a_mask_may_be_nested_like_the_space():
    space = spaces.Dict(
        {
            "gear": spaces.MultiDiscrete([2, 3]),
            "horn": spaces.Discrete(2),
            "push": spaces.Box(-3e9, 5e9, (2,)),
        }
    )
    spec = PolicySpec.of(ObservationCodec(spaces.Discrete(1)), space, (), True)
    policy = Policy(spec, Parameters(np.zeros(18, "f"), np.zeros(2, "f"), None, None))
    genegate.export(policy, numpy="exported.py")
    for act in (policy.act, runpy.run_path("exported.py")["act"]):
        action = act(0, {"gear": ([0, 1], np.array([0, 0, 1]))})
        assert (action["gear"].tolist(), action["horn"]) == ([1, 2], 0)
