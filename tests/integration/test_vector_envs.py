from contextlib import contextmanager
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv

import genegate
from genegate.algorithms.replay import steps_of
from genegate.algorithms.transitions import transitions_of
from genegate.cli.main import main
from genegate.collect.collector import Collector
from genegate.envs.sources import env_source
from genegate.networks.exploration import Exploration
from genegate.settings.jobs import TrainSettings

WIDTH = 3


class Walk(gymnasium.Env):
    """Its episodes take turns at a true ending and a time limit. Actions decide their length."""

    observation_space = spaces.Dict({"at": spaces.Box(0, 99, (2,)), "odd": spaces.Discrete(2)})
    action_space = spaces.Discrete(3)
    episode = 0

    def reset(self, *, seed=None, options=None):
        self.episode, self.at = self.episode + 1, self.episode % 3
        return self.seen()

    def seen(self):
        observation = {"at": np.float32([self.at, self.episode]), "odd": self.at % 2}
        mask = np.array([1, 1, self.at % 2], np.int8)
        return observation, {"action_mask": mask, "is_success": self.at > 4, "at": self.at}

    def step(self, action):
        assert action < 2 or self.at % 2
        self.at += 1 + action
        over, cut = self.at >= 4, self.episode % 2 == 0
        observation, info = self.seen()
        return observation, float(self.at), over and not cut, over and cut, info


class Pool(gymnasium.Env):
    """EnvPool's interface: single spaces, no seed at a reset, and next-step autoreset."""

    all_env_ids, is_async = np.arange(WIDTH), False

    def __init__(self, env=Walk):
        self.inner = SyncVectorEnv([env] * WIDTH)
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.step = self.inner.step

    def __len__(self):
        return WIDTH

    def reset(self, env_id=None):
        return self.inner.reset()


def vector(mode, env=Walk):
    return Pool(env) if mode == "pool" else SyncVectorEnv([env] * WIDTH, autoreset_mode=mode)


MODES = [*AutoresetMode, "pool"]


class Repeatable(Exploration):
    def noise(self, spec, parameters, rng, steps):
        return np.zeros((steps, spec.actions.size), np.float32)


@contextmanager
def collecting(env, frames=2):
    source = env_source(env)
    facts = source.probe().stacking(frames)
    spec = facts.policy_spec(TrainSettings(hidden=(4,)))
    parameters = spec.initial(5, False, 0, 3.0)
    with Collector(source, spec, facts, 1) as collector:
        collector.start_actors(WIDTH, 0)
        yield partial(collector.collect, parameters), spec


def learnt_by_first_actor(env):
    """Over several rollouts, so that resets fall at their edges too."""
    found, ends = [], []
    with collecting(env) as (collect, spec):
        for _ in range(12):
            rollout = collect(4, Repeatable())
            seen = transitions_of(rollout, spec.normaliser(None))
            for step in range(4):
                if rollout.idle is None or not rollout.idle[step, 0]:
                    row = seen._replace(real=None)._asdict()
                    row = {n: a[step, 0].tolist() for n, a in row.items() if a is not None}
                    found.append(row | ({"next_inputs": None} if row["terminated"] else {}))
            ends += [(e.score, e.length, e.info) for e in rollout.ends if e.actor == 0]
    return found[:28], ends[:8]


@pytest.mark.parametrize("mode", MODES)
def test_each_autoreset_mode_gives_the_transitions_of_plain_environments(mode):
    plain = learnt_by_first_actor(Walk)
    assert {(row["terminated"], row["ended"]) for row in plain[0]} == {(0, 0), (0, 1), (1, 1)}
    assert learnt_by_first_actor(partial(vector, mode)) == plain


def test_the_step_after_an_ending_reaches_neither_a_gradient_nor_the_replay():
    with collecting(partial(vector, AutoresetMode.NEXT_STEP), frames=1) as (collect, spec):
        rollout = collect(20, Exploration())
    assert rollout.steps == (rollout.rewards > 0).sum() < 20 * WIDTH
    seen = transitions_of(rollout, spec.normaliser(None))
    assert seen.samples(seen.inputs)[:, 0].max() < 4  # no episode goes on from there
    assert len(set(seen.real.tolist())) == rollout.steps
    steps = steps_of(rollout, spec.actions.mask_columns)
    assert (steps.kinds != 2).sum() == rollout.steps
    going = np.flatnonzero(steps.kinds == 0)  # each is followed by what it led to
    assert (steps.observations[going + 1, 0] == steps.rewards[going]).all()


class Wait(gymnasium.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.length = int(self.np_random.choice([1, 30]))
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), 1.0, self.left == 0, False, {"length": self.length}


@pytest.mark.parametrize("mode", AutoresetMode)
def test_scores_favour_no_short_episodes(mode):
    plain = genegate.train(Wait, "ars", steps=10, workers=1)
    assert {*plain.evaluation.lengths} == {1, 30}
    assert genegate.evaluate(plain.policy, partial(vector, mode, Wait)) == plain.evaluation


class Cue(gymnasium.Env):
    """One step, which pays for an action of the cue's sign. Every other step is a reset."""

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = self.np_random.choice([-1, 1])
        return np.float32([self.cue]), {}

    def step(self, action):
        return np.float32([self.cue]), float((action == 1) == (self.cue > 0)), True, False, {}


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("ars", {"steps": 200}),
        ("g2ppo", {"steps": 600, "horizon": 32, "minibatch": 32}),
        ("a2c", {"steps": 300, "horizon": 1, "learning_rate": 0.02}),
        ("dqn", {"steps": 600}),
    ],
)
def test_an_instance_learns_and_stays_open(algo, settings):
    envs = vector(AutoresetMode.NEXT_STEP, Cue)
    assert genegate.train(envs, algo, hidden=(8,), **settings).score == 1
    assert not envs.closed


def test_an_id_is_batched_by_num_envs_and_resumes(tmp_path, caplog):
    run = tmp_path / "run"
    main(f"train CartPole-v1 --env-arg num_envs=32 --algo ars --steps 2000 --out {run}".split())
    assert "population = 32" in (run / "config.toml").read_text()
    resumed = genegate.resume(run, total_steps=20_000)
    assert resumed.score > 100
    assert genegate.evaluate(run) == resumed.evaluation


def test_endless_episodes_are_cut(monkeypatch):
    class Endless(Wait):
        def step(self, action):
            return np.zeros(1, np.float32), 1.0, False, False, {}

    policy = genegate.train(Wait, "ars", steps=10, workers=1).policy
    monkeypatch.setattr("genegate.collect.collector.LONGEST_EPISODE", 70)
    assert genegate.evaluate(policy, partial(vector, "pool", Endless), 4).lengths == [70] * 4


def test_faults_are_named():
    class Broken(Wait):
        def step(self, action):
            return np.zeros(1, np.float32), np.nan, False, False, {}

    with pytest.raises(genegate.RunError, match="the reward is nan in environment 0"):
        genegate.train(vector("pool", Broken), "ars")
    with pytest.raises(genegate.InputError, match="has 3 environments, so actors must be that"):
        genegate.train(vector("pool"), "ppo", actors=8)
    normalised = gymnasium.wrappers.vector.NormalizeReward(gymnasium.make_vec("CartPole-v1", 2))
    with pytest.raises(genegate.InputError, match="NormalizeReward keeps running statistics"):
        genegate.train(normalised, "ars")


def test_info_may_hold_ragged_lists_and_arrays_about_the_whole_vector():
    class Trader(Walk):
        def step(self, action):
            *result, info = super().step(action)
            return *result, info | {"trades": [("buy", [1, 2]), ("sell", [3])]}

    class Market(SyncVectorEnv):
        def step(self, actions):
            *result, info = super().step(actions)
            return *result, info | {"prices": np.ones(WIDTH - 1)}

    run = genegate.train(Market([Trader] * WIDTH), "ars", steps=10)
    assert run.evaluation.info.keys() == {"is_success", "at"}
