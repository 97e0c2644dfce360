"""Gates that explore for SAC and DQN."""

import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from helpers import table
from tiny_envs import Aim, Echo

import genegate

SMALL = {"hidden": 64, "minibatch": 32, "learning_rate": 3e-3, "updates_per_step": 0.25}
SMALL |= {"gamma": 0.93, "workers": 1, "output_search": False}


class Lock(gymnasium.Env):
    """Pays 1 for 12 right choices in a row, each of which costs a little. Chance: 1 in 4,096."""

    CODE = (0, 1, 1, 0, 1, 0, 0, 0, 1, 1, 1, 0)
    observation_space = spaces.Discrete(len(CODE) + 1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = self.place = 0
        return 0, {}

    def step(self, action):
        right = self.place == self.time and action == self.CODE[self.time]
        self.time, self.place = self.time + 1, self.place + 1 if right else -1
        opened = self.place == len(self.CODE)
        shown = len(self.CODE) if self.place < 0 else self.place
        return shown, opened - 0.001 * right, self.time == len(self.CODE), False, {}


class Far(gymnasium.Env):
    """Pushing costs, and only a push forwards for most of an episode reaches the goal."""

    observation_space = spaces.Box(-30, 30, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.place = 0, np.zeros(1, np.float32)
        return self.place, {}

    def step(self, action):
        self.time, self.place = self.time + 1, self.place + action
        there = self.place[0] > 22
        return self.place, there - 0.003 * action[0] ** 2, there, self.time == 30, {}


@pytest.mark.parametrize(("env", "algo", "steps"), [(Lock, "dqn", 12_000), (Far, "sac", 8000)])
def test_gates_find_what_the_plain_learner_does_not(env, algo, steps):
    records, settings = [], {"steps": steps, **SMALL}
    assert genegate.train(env, f"g2{algo}", progress=records.append, **settings).score > 0.85
    assert (records[-1]["phase"], records[-1]["finds"]) == ("elite", 32)
    assert genegate.train(env, algo, **settings).score <= 0


@pytest.mark.parametrize(("env", "algo"), [(Echo, "dqn"), (Aim, "sac")])
def test_where_rewards_are_dense_gates_change_nothing(env, algo):
    plain, gated = (
        genegate.train(env, name, steps=1000, **SMALL).policy.parameters
        for name in (algo, f"g2{algo}")
    )
    assert gated.gate is None
    np.testing.assert_array_equal(gated.weights, plain.weights)


def test_gates_wait_until_the_learners_own_random_actions_have_failed(monkeypatch):
    monkeypatch.setattr("genegate.training.loop._STEPS_BETWEEN_ROWS", 1)
    seen = []

    def until_exploring(event):
        seen.append(event.steps)
        return event.metrics["phase"] == "exploring"

    genegate.train(Lock, "g2dqn", steps=5000, callbacks=[until_exploring], **SMALL)
    assert seen[-2] < 1000 <= seen[-1]  # epsilon falls over a fifth of the budget


def test_a_run_resumes_exactly_from_each_phase_with_any_number_of_workers(monkeypatch):
    monkeypatch.setattr("genegate.training.loop._STEPS_BETWEEN_ROWS", 1)
    settings = {"steps": 12_000, **SMALL}
    genegate.train(Lock, "g2dqn", out="alone", **settings)
    rows = table("alone/metrics.csv")
    stops = [
        [row for row in rows if row["phase"] == p][1] for p in ("elite", "exploring", "selecting")
    ]

    def interrupt(record):
        if any(record["steps"] == int(row["steps"]) for row in stops):
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        genegate.train(Lock, "g2dqn", out="run", progress=interrupt, **settings)
    for workers in (2, 1):
        with pytest.raises(KeyboardInterrupt):
            genegate.resume("run", Lock, progress=interrupt, workers=workers)
    genegate.resume("run", Lock, workers=1)
    first, second = (Path(each, "policy.safetensors").read_bytes() for each in ("run", "alone"))
    assert first == second


def test_a_lone_actor_plays_the_gates_in_turn():
    run = genegate.train(Lock, "g2dqn", steps=12_000, actors=1, **SMALL)
    assert run.score > 0.85


def test_a_run_that_gave_up_explores_again_with_a_larger_budget():
    genegate.train(Lock, "g2dqn", steps=1000, out="run", **SMALL)
    assert table("run/metrics.csv")[-1]["phase"] == "elite"
    records = []
    genegate.resume("run", Lock, 8000, workers=1, progress=records.append)
    assert "exploring" in {record["phase"] for record in records}
