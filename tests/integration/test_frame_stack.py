import runpy

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

import genegate
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import PolicySpec
from genegate.policy.policy import Policy


class Recall(gymnasium.Env):
    """Pays for naming the card before last. Its mission has no fixed size, as in MiniGrid."""

    observation_space = spaces.Dict({"card": spaces.Discrete(2), "mission": spaces.Text(9)})
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cards = []
        return self.dealt(), {}

    def dealt(self):
        self.cards.append(int(self.np_random.integers(2)))
        return {"card": self.cards[-1], "mission": "recall"}

    def step(self, action):
        reward = len(self.cards) > 1 and action == self.cards[-2]
        return self.dealt(), float(reward), len(self.cards) == 12, False, {}


@pytest.mark.parametrize(("algo", "steps"), [("ars", 2000), ("dqn", 1500)])
def test_a_stack_remembers_and_text_is_left_out(algo, steps, caplog, tmp_path):
    run = genegate.train(Recall, algo, steps=steps, frame_stack=2, workers=1, out=tmp_path)
    assert run.score == 10
    assert caplog.text.count("observation['mission'] has no fixed size") == 1
    policy, env = genegate.load(tmp_path), Recall()
    observation, total = env.reset(seed=1)[0], 0
    for _ in range(11):
        observation, reward, *_ = env.step(policy.act(observation))
        total += reward
    assert total == 10


def test_a_stacked_run_resumes_exactly(tmp_path):
    settings = {"steps": 6400, "frame_stack": 3, "workers": 1, "horizon": 100, "hidden": (4,)}
    whole = genegate.train(Recall, "a2c", **settings)
    genegate.train(Recall, "a2c", out=tmp_path, time_limit=1e-9, **settings)
    resumed = genegate.resume(tmp_path, Recall, workers=1, time_limit=None)
    assert np.array_equal(resumed.policy.parameters.weights, whole.policy.parameters.weights)


def test_init_brings_its_stack():
    policy = genegate.train(Recall, "ars", steps=10, frame_stack=3, workers=1).policy
    assert (
        genegate.train(
            Recall, "ars", steps=10, init=policy, workers=1
        ).policy.spec.observations.frames
        == 3
    )
    with pytest.raises(genegate.InputError, match="frame_stack cannot be 2"):
        genegate.train(Recall, "ars", init=policy, frame_stack=2)


def random_policy(space, frames, kinds=(), network="mlp"):
    codec = ObservationCodec(space, kinds, frames)
    spec = PolicySpec.of(codec, spaces.Box(-9, 9, (2,)), (8,), False, network)
    return Policy(spec, spec.initial(0, False, 0, 1.0))


def test_it_sees_what_gymnasiums_wrapper_would_show():
    plain, wrapped = (gymnasium.make("Pendulum-v1") for _ in range(2))
    wrapped = FrameStackObservation(wrapped, 3)
    envs, policies = (plain, wrapped), []
    for env, frames in zip(envs, (3, 1), strict=True):
        policies.append(random_policy(env.observation_space, frames))
    seen = [env.reset(seed=0)[0] for env in envs]
    for _ in range(5):
        assert np.array_equal(*map(Policy.act, policies, seen))
        seen = [env.step([1.0])[0] for env in envs]


MIXED = spaces.Dict(
    {
        "at": spaces.Box(-1, 1, (3,)),
        "card": spaces.Discrete(3),
        "mission": spaces.Text(5),
        "view": spaces.Box(0, 255, (6, 5, 3), np.uint8),
    },
    seed=0,
)


@pytest.mark.parametrize(("network", "state"), [("mlp", 0), ("gru", 8), ("lstm", 16)])
def test_batches_and_exports_act_as_act_does(network, state, tmp_path):
    policy = random_policy(MIXED, 3, ["values", "values", "picture"], network)
    genegate.export(policy, numpy=tmp_path / "p.py", onnx=tmp_path / "p.onnx")
    module = runpy.run_path(tmp_path / "p.py")
    session = onnxruntime.InferenceSession(tmp_path / "p.onnx")
    episodes, expected = [[MIXED.sample() for _ in range(4)] for _ in range(2)], []
    for episode in episodes:
        policy.reset(), module["reset"]()
        memory = {"frames": np.zeros((1, policy.spec.observations.size + 1))}
        memory |= {"state": np.zeros((1, state), np.float32)} if state else {}
        for seen in episode:
            expected.append(policy.act(seen))
            assert module["act"](seen) == pytest.approx(expected[-1], abs=1e-4)
            inputs = {f"observation.{key}": np.array([seen[key]]) for key in ("at", "card", "view")}
            names = ["action", *(f"next_{name}" for name in memory)]
            action, *kept = session.run(names, inputs | memory)
            memory = dict(zip(memory, kept, strict=True))
            assert action[0] == pytest.approx(expected[-1], abs=1e-4)
    # The first row plays both episodes in turn, while the second goes on with other observations.
    policy.reset()
    for step, seen in enumerate([*episodes[0], *episodes[1]]):
        batch = {key: np.array([value, MIXED[key].sample()]) for key, value in seen.items()}
        actions = policy.act_batch(batch, first=[step == 4, step == 2])
        assert np.array_equal(actions[0], expected[step])


def test_a_batch_obeys_masks_and_refuses_a_single_observation():
    policy = genegate.train("CartPole-v1", "ars", steps=10, workers=1).policy
    masks = np.array([[1, 0], [0, 1], [1, 0]])
    assert policy.act_batch(np.zeros((3, 4)), masks).tolist() == [0, 1, 0]
    with pytest.raises(genegate.InputError, match="observation has shape"):
        policy.act_batch(np.zeros(4))
