"""SAC and DQN as a user meets them."""

import runpy
import signal
import threading
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformAction
from helpers import table
from tiny_envs import Aim, Echo, Spot, Treadmill

import genegate
from genegate.algorithms.replay import Replay

SMALL = {"hidden": (32, 32), "minibatch": 32, "workers": 1}


@pytest.mark.parametrize(("algo", "env", "score"), [("g2sac", Aim, -0.15), ("g2dqn", Echo, 10)])
def test_a_tiny_task_is_learnt_and_exported(algo, env, score):
    run = genegate.train(env, algo, steps=4000, gamma=0.5, **SMALL)
    assert run.score >= score
    genegate.export(run.policy, numpy="shipped.py", onnx="shipped.onnx")
    observation = np.asarray(env().reset(seed=0)[0])
    (onnx,) = onnxruntime.InferenceSession("shipped.onnx").run(
        None, {"observation": observation[None]}
    )
    for action in (runpy.run_path("shipped.py")["act"](observation), onnx[0]):
        assert action == pytest.approx(run.policy.act(observation), abs=1e-4)


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_known_values_are_learnt(ending, value):
    # One step pays 1. If the world would go on, that is worth 1 / (1 - gamma). Rewards are scaled
    # so that the returns seen, which are all 1, come to 5.
    policy = genegate.train(
        lambda: Treadmill(1, ending), "dqn", steps=3000, gamma=0.5, **SMALL
    ).policy
    network = policy.spec.network
    values, _ = network.apply(np, network.unflatten(policy.parameters.weights), np.zeros((1, 1)))
    assert values[0] == pytest.approx([5 * value] * 2, rel=0.05)


def test_sac_learns_where_a_time_limit_comes_long_before_the_discount_fades():
    # Never moving scores -0.1.
    run = genegate.train(Aim, "sac", steps=4000, env_kwargs={"max_episode_steps": 1}, **SMALL)
    assert run.score > -0.02


class Trap(gymnasium.Env):
    """Going left pays 1 and ends. Going right leads to 10 or 0, and there 10 is mostly masked.

    The mask is not observed, so only a target that obeys it sees that right is worth 0.5.
    """

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.mask = 0, [True, True]
        return 0, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action]
        if self.place == 1 or action == 0:
            return 0, 10.0 * action if self.place else 1.0, True, False, {}
        self.place, self.mask = 1, [True, self.np_random.random() < 0.05]
        return 1, 0.0, False, False, {"action_mask": self.mask}


def test_without_endings_sac_takes_longer_returns_at_first(monkeypatch):
    drawn, sample = [], Replay.sample

    def noted(self, rng, shape, n_steps, *rest):
        drawn.append(n_steps)
        return sample(self, rng, shape, n_steps, *rest)

    monkeypatch.setattr(Replay, "sample", noted)
    genegate.train("Pendulum-v1", "sac", steps=320, hidden=8, workers=1, eval_episodes=1)
    assert drawn == [4] + [1] * 9


def test_masks_hold_in_acting_and_in_the_targets():
    run = genegate.train(Trap, "dqn", steps=6000, n_steps=1, epsilon=0.5, eval_episodes=30, **SMALL)
    assert run.evaluation.returns == [1] * 30


def test_pictures_are_learnt():
    assert genegate.train(Spot, "dqn", steps=3000, gamma=0.5, workers=1).score == 5


def test_sac_takes_pictures_and_dicts_of_boxes():
    space = spaces.Dict({"a": spaces.Box(0, 1, ()), "b": spaces.Box(-5, 5, (2,))})
    env = lambda: TransformAction(Spot(), lambda action: int(action["a"] > 0.5), space)  # noqa: E731
    assert genegate.train(env, "sac", steps=6000, gamma=0.5, hidden=32, workers=1).score == 5


class Bits(gymnasium.Env):
    """Flip 12 bits to match a goal, which chance does once in about 400 episodes."""

    observation_space = spaces.Dict(
        {name: spaces.MultiBinary(12) for name in ("achieved_goal", "desired_goal")}
    )
    action_space = spaces.Discrete(12)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, (self.bits, self.goal) = (
            0,
            self.np_random.integers(2, size=(2, 12), dtype=np.int8),
        )
        return self.observe(), {}

    def step(self, action):
        self.time += 1
        self.bits[action] ^= 1
        reward = self.compute_reward(self.bits, self.goal, {})
        return self.observe(), reward, reward == 1, self.time == 12, {}

    def observe(self):
        return {"achieved_goal": self.bits.copy(), "desired_goal": self.goal}

    def compute_reward(self, achieved, desired, info):
        return float((achieved == desired).all())

    def compute_terminated(self, achieved, desired, info):
        return (achieved == desired).all()


def test_hindsight_finds_a_goal_that_chance_does_not():
    settings = {"steps": 16_000, "gamma": 0.9, "updates_per_step": 0.4, "eval_episodes": 30}
    assert genegate.train(Bits, "dqn", **settings, workers=1).score > 0.6


def interrupt(record):
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("env", "algo", "more"), [("Pendulum-v1", "g2sac", {"replay_size": 1500}), (Bits, "g2dqn", {})]
)
def test_a_run_resumes_exactly_with_any_number_of_workers(env, algo, more):
    settings = {**SMALL, "steps": 4500, "updates_per_step": 0.1, "eval_episodes": 2, **more}
    genegate.train(env, algo, out="alone", **settings)
    with pytest.raises(KeyboardInterrupt):
        genegate.train(env, algo, out="run", progress=interrupt, **settings)
    genegate.resume("run", env, workers=2)
    files = [Path(folder, "policy.safetensors").read_bytes() for folder in ("run", "alone")]
    assert files[0] == files[1]
    losses = [[row["value_loss"] for row in table(f"{f}/metrics.csv")] for f in ("run", "alone")]
    assert losses[0] == losses[1]
    assert "unfinished" not in genegate.report("run").read_text("utf-8")


@pytest.mark.parametrize(("first", "then"), [("ppo", "sac"), ("sac", "ppo"), ("sac", "ars")])
def test_a_policy_passes_between_sac_and_other_algorithms(first, then):
    before = genegate.train(Aim, first, steps=40, workers=1)  # so that much is left to learn
    steps = 4000 if then == "sac" else 20_000
    after = genegate.train(Aim, then, init=before.policy, steps=steps, workers=1)
    assert after.score > before.score / 2


@pytest.mark.parametrize(
    ("algo", "space", "message"),
    [
        ("sac", spaces.Discrete(2), "only Box actions; g2dqn or g2ppo"),
        ("g2dqn", spaces.Box(-1, 1), "only discrete actions; g2sac or g2ppo"),
        ("dqn", spaces.Tuple([spaces.Box(-1, 1), spaces.Discrete(2)]), "actions; g2ppo can"),
        ("g2sac", spaces.Box(0, np.inf), "needs bounds on action"),
    ],
)
def test_actions_that_it_cannot_take_are_refused_with_an_algorithm_that_can(algo, space, message):
    with pytest.raises(genegate.InputError, match=message):
        genegate.train(lambda: TransformAction(Treadmill(), lambda _: 0, space), algo, out="run")
    assert not Path("run").exists()


def test_a_run_that_fails_leaves_no_update_running():
    class Failing(Echo):
        steps = 0

        def step(self, action):
            self.steps += 1
            assert self.steps < 300
            return super().step(action)

    before = set(threading.enumerate())
    with pytest.raises(genegate.RunError):
        genegate.train(Failing, "dqn", steps=4000, **SMALL)
    assert set(threading.enumerate()) <= before


def test_dqn_takes_its_best_action_though_the_policy_in_init_sampled():
    first = genegate.train(Echo, "dqn", steps=1, **SMALL).policy
    first = genegate.Policy(replace(first.spec, sampled=True), first.parameters)
    assert genegate.train(Echo, "dqn", init=first, steps=4000, gamma=0.5, **SMALL).score == 10


class Lever(Treadmill):
    def __init__(self, paying=0):
        super().__init__(5)
        self.paying = paying

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, float(action == self.paying), *rest


def test_the_replay_forgets_an_environment_that_has_changed():
    genegate.train(Lever, "dqn", steps=12_000, gamma=0.5, out="run", **SMALL)
    assert genegate.resume("run", Lever, 14_000, env_kwargs={"paying": 1}, workers=1).score == 5


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_lost_replay_file_is_named(spoil):
    genegate.train(Lever, "dqn", steps=1, warmup_steps=100, out="run", **SMALL)
    spoil(Path("run/replay-0.bin"))
    with pytest.raises(genegate.InputError, match=r"replay-0\.bin is missing or damaged; --init"):
        genegate.resume("run", Lever, 100)
