"""`train` and `evaluate` as a Python user meets them."""

import csv
import subprocess
import sys
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from helpers import live_workers, tensorboard_events
from tiny_envs import Aim, Counter, Echo

import genegate
from genegate.envs.arguments import format_env_args, parse_env_args
from genegate.workers.backends import LOCAL


def python(code):
    Path("script.py").write_text(code)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("env", "algo"), [("Hopper-v5", "g2ppo"), ("CartPole-v1", "g2ac"), ("LunarLander-v3", "g2ac")]
)
def test_the_number_of_workers_changes_nothing(env, algo):
    runs = [
        genegate.train(
            env, algo, steps=6000, actors=5, seed=3, eval_episodes=3, workers=n, out=f"run{n}"
        )
        for n in (1, 2)
    ]
    one, two = ((run.path / "policy.safetensors").read_bytes() for run in runs)
    assert one == two
    assert runs[0].evaluation == runs[1].evaluation
    assert sorted(path.name for path in Path().iterdir()) == ["run1", "run2"]  # no MuJoCo log
    assert not live_workers()


def test_another_seed_gives_another_policy_and_no_out_writes_nothing():
    one, two = (genegate.train(Aim, steps=100, seed=seed, workers=1) for seed in (0, 1))
    assert (one.policy.parameters.weights != two.policy.parameters.weights).any()
    assert not list(Path().iterdir())


def test_the_policy_file_alone_in_a_new_process_scores_what_the_run_reported():
    run = genegate.train("Pendulum-v1", steps=8000, env_kwargs={"g": 2.0}, out="run", workers=1)
    Path("run/policy.safetensors").rename("shipped.safetensors")
    printed = python(
        "import sys, genegate\n"
        "policy = genegate.load('shipped.safetensors')\n"
        "print(repr(genegate.evaluate(policy).mean))\n"
        "assert not {'jax', 'mujoco', 'matplotlib'} & set(sys.modules)\n"
    )
    assert float(printed) == run.score


def test_evaluation_is_what_a_plain_loop_over_act_scores():
    policy, seeds = genegate.train("CartPole-v1", steps=4000, workers=1).policy, []

    class Spy(gymnasium.Wrapper):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    result = genegate.evaluate(policy, lambda: Spy(gymnasium.make("CartPole-v1")), episodes=13)
    env, returns = gymnasium.make("CartPole-v1"), []
    for seed in dict.fromkeys(seed for seed in seeds if seed > 2):  # 0 to 2 try it out
        (observation, _), total, done = env.reset(seed=seed), 0, False
        while not done:
            observation, reward, *ends, _ = env.step(policy.act(observation))
            total, done = total + reward, any(ends)
        returns.append(total)
    assert result.returns == returns
    assert len(set(returns)) > 1


def test_stochastic_evaluation_differs_but_repeats():
    policy = genegate.train(Aim, steps=100, workers=1).policy
    sampled = genegate.evaluate(policy, Aim, stochastic=True)
    assert sampled == genegate.evaluate(policy, Aim, stochastic=True, workers=2)
    assert sampled != genegate.evaluate(policy, Aim)


def test_a_policy_is_refused_an_environment_that_it_does_not_fit():
    policy = genegate.train(Aim, steps=100, workers=1).policy
    with pytest.raises(genegate.InputError, match=r"observes Box.*gives Discrete"):
        genegate.evaluate(policy, Echo)
    with pytest.raises(genegate.InputError, match=r"acts in Box.*takes Discrete"):
        genegate.evaluate(policy, Counter)


def test_a_script_without_a_main_guard_trains_its_own_class_on_workers():
    printed = python(
        "import sys, gymnasium, genegate\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "print('started')\n"
        "class Mine(CartPoleEnv):\n"
        "    def step(self, action):\n"
        "        assert 'jax' not in sys.modules\n"
        "        return super().step(action)\n"
        "gymnasium.register('Mine-v0', Mine, max_episode_steps=20)\n"
        "print(genegate.train('Mine-v0', steps=2048, workers=2).steps)\n"
    )
    assert printed.split() == ["started", "2048"]


def test_the_run_folder():
    run = genegate.train("CartPole-v1", steps=30_000, out="a/run", workers=1)
    config = tomllib.loads(Path("a/run/config.toml").read_text())
    assert (config["format"], config["env"], config["algo"]) == (1, "CartPole-v1", "g2ppo")
    assert (config["steps"], config["mutation"]) == (30_000, 0.01)
    assert config["versions"]["gymnasium"] == gymnasium.__version__
    rows = list(csv.DictReader(Path("a/run/metrics.csv").read_text().splitlines()))
    assert int(rows[-1]["steps"]) == run.steps
    assert all(float(rows[-1][f"population_{name}"]) > 0 for name in ("mean", "elite", "top"))
    (events,) = run.path.glob("events.out.tfevents.*")
    _, *logged = tensorboard_events(events)
    assert [event.step for event in logged] == [int(row["steps"]) for row in rows]
    values = {value.tag: value.simple_value for value in logged[-1].summary.value}
    assert values["score"] == pytest.approx(float(rows[-1]["score"]))


def test_a_run_is_never_overwritten():
    genegate.train(Echo, steps=100, out="run", workers=1)
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    with pytest.raises(genegate.InputError, match="already holds a run"):
        genegate.train(Echo, steps=100, seed=1, out="run", workers=1)
    assert before == {path: path.read_bytes() for path in Path("run").iterdir()}


def test_a_target_stops_the_run_once_the_policy_scores_it():
    run = genegate.train("CartPole-v1", target=400, workers=1)
    assert run.stopped_by == "target"
    assert run.score >= 400
    assert run.steps < 200_000


def test_checking_for_a_target_does_not_disturb_training():
    plain, checked = (genegate.train(Aim, steps=8000, target=t, workers=1) for t in (None, 1))
    assert checked.stopped_by == "steps"
    np.testing.assert_array_equal(
        plain.policy.parameters.weights, checked.policy.parameters.weights
    )


def test_a_time_limit_stops_the_run_and_keeps_its_policy():
    run = genegate.train(Echo, steps=1e9, time_limit=0.01, out="run", workers=1)
    assert run.stopped_by == "time_limit"
    assert genegate.evaluate("run", Echo).mean == run.score


def test_an_instance_is_copied_unless_copies_would_lose_its_changes():
    assert genegate.train(Counter(length=7), steps=100, workers=2).score == 7
    env = gymnasium.make("InvertedPendulum-v5")
    env.unwrapped.model.opt.gravity[2] = -1
    with pytest.raises(genegate.InputError, match="lose changes"):
        genegate.train(env)


@pytest.mark.skipif(not hasattr(psutil.Process, "cpu_affinity"), reason="needs affinity masks")
def test_usable_cores_follow_the_affinity_mask():
    process = psutil.Process()
    allowed = process.cpu_affinity()
    process.cpu_affinity(allowed[:1])
    try:
        assert LOCAL.cores() == 1
    finally:
        process.cpu_affinity(allowed)


def test_environment_arguments_are_read_as_typed_and_survive_as_text():
    typed = ["a=false", "b=1e-3", "c=(0.7, inf)", "d=4x4", "e=None", "f='5'", "g=x=y", "h-i=-2"]
    kwargs = parse_env_args(typed)
    assert list(kwargs.values()) == [False, 0.001, (0.7, np.inf), "4x4", None, "5", "x=y", -2]
    assert parse_env_args(format_env_args(kwargs)) == kwargs
    assert format_env_args({"table": np.ones(3)}) is None
