"""Acting, and the policy file."""

import json
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from gymnasium import spaces

import genegate
from genegate.networks.normaliser import Moments
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import Forward, Parameters, PolicySpec
from genegate.policy.policy import Origin, Policy
from genegate.policy.storage import policy_bytes

SPACES = [
    spaces.Discrete(4, start=-2),
    spaces.Box(-1, 1, (3,)),
    spaces.Box(0.1, 0.3, ()),
    spaces.Box(np.array([-np.inf, 0, 1e-6]), np.array([5, np.inf, 2e-6]), dtype=np.float64),
    spaces.Box(0, 255, (2, 3), np.uint8),
    spaces.Box(np.finfo("f").min, np.finfo("f").max, (2,)),
]


def random_policy(observation_space=SPACES[1], action_space=SPACES[0], origin=None):
    rng, spec = (
        np.random.default_rng(0),
        PolicySpec.of(ObservationCodec(observation_space), action_space, (9, 8), True),
    )
    size = spec.observations.size
    parameters = Parameters(
        rng.normal(size=spec.network.size).astype("f"),
        np.zeros(spec.actions.log_std_size, "f"),
        rng.random(8) < 0.7,
        Moments(10.0, rng.normal(size=size), rng.random(size)),
    )
    return Policy(spec, parameters, origin)


def saved(policy):
    path = Path("policy.safetensors")
    path.write_bytes(policy_bytes(policy))
    return path


def rewrite_header(path, **changes):
    with safetensors.safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()["genegate"]) | changes
    arrays = safetensors.numpy.load(path.read_bytes())
    safetensors.numpy.save_file(arrays, path, {"genegate": json.dumps(header)})


@pytest.mark.parametrize("observation_space", SPACES[:5])
@pytest.mark.parametrize("action_space", SPACES)
def test_actions_are_legal_and_the_same_after_loading(observation_space, action_space):
    policy = random_policy(observation_space, action_space)
    loaded = genegate.load(saved(policy))
    assert (loaded.observation_space, loaded.action_space) == (observation_space, action_space)
    observation_space.seed(0)
    for _ in range(20):
        observation = observation_space.sample()
        assert action_space.contains(policy.act(observation))
        assert action_space.contains(policy.act(observation, deterministic=False))
        np.testing.assert_array_equal(loaded.act(observation), policy.act(observation))


def test_a_rows_outputs_do_not_depend_on_the_rows_beside_it():
    policy = random_policy(spaces.Box(-1, 1, (37,)), spaces.Box(-1, 1, (6,)))
    rows = np.random.default_rng(0).normal(size=(8, 37)).astype("f")
    spec, parameters = policy.spec, policy.parameters
    alone = [Forward(spec, parameters, 1)(row[None])[0] for row in rows]
    np.testing.assert_array_equal(Forward(spec, parameters, 8)(rows), alone)


def test_a_mask_rules_actions_out():
    policy = random_policy()
    for legal in range(4):
        assert policy.act(np.zeros(3), mask=np.arange(4) == legal) == legal - 2
    with pytest.raises(genegate.InputError, match="no legal option"):
        policy.act(np.zeros(3), mask=[0, 0, 0, 0])


@pytest.mark.parametrize(
    ("observation", "message"),
    [([1.0], r"shape \(1,\)"), ([0, np.nan, 0], r"observation\[1\] is nan")],
)
def test_a_bad_observation_is_refused(observation, message):
    with pytest.raises(genegate.InputError, match=message):
        random_policy().act(observation)


def test_damaged_foreign_and_newer_files_are_named_as_such():
    path = saved(random_policy())
    rewrite_header(path, format=99)
    with pytest.raises(genegate.InputError, match=r"format 99.*upgrade"):
        genegate.load(path)
    rewrite_header(path, format=1, layers=[{"kind": "dense", "inputs": 3, "outputs": 9}])
    with pytest.raises(genegate.InputError, match="do not fit"):
        genegate.load(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(genegate.InputError, match="not a whole genegate policy"):
        genegate.load(path)
    safetensors.numpy.save_file({"weight": np.ones(3)}, path)
    with pytest.raises(genegate.InputError, match="not a genegate policy"):
        genegate.load(path)


def test_a_policy_file_neither_names_code_nor_is_believed_when_it_does():
    path = saved(random_policy(origin=Origin("/home/someone/task.py:Task")))
    assert b"someone" not in path.read_bytes()
    rewrite_header(path, origin={"env": "task.py:Task", "env_args": []})
    with pytest.raises(genegate.InputError, match="does not name its environment"):
        genegate.evaluate(path)
