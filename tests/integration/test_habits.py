"""Environments that are not independent, plentiful or fixed by their seed."""

import random
from contextlib import closing
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from awkward_envs import HABITS, Awkward, Licence, Licensed
from gymnasium.wrappers import NormalizeObservation
from tiny_envs import Counter, Harvest

import genegate
from genegate.settings.jobs import SCORING_SEED
from genegate.streams import scoring_seeds


def plain_loop(env, policy, episodes):
    """What anyone would write to score a policy."""
    returns = []
    with closing(env):
        for seed in scoring_seeds(SCORING_SEED, episodes):
            np.random.seed(seed)  # noqa: NPY002
            random.seed(seed)
            (observation, info), total, over = env.reset(seed=seed), 0.0, False
            while not over:
                action = policy.act(observation, info.get("action_mask"), deterministic=True)
                observation, reward, *ends, info = env.step(action)
                total, over = total + reward, any(ends)
            returns.append(total)
    return returns


def drawn_habits(seed):
    rng = np.random.default_rng(seed)
    return sorted(rng.choice(HABITS, rng.integers(2, 5), replace=False).tolist())


def weights_of(run):
    return run.policy.parameters.weights.tolist()


@pytest.mark.filterwarnings("ignore:this policy learnt with action masks")
@pytest.mark.parametrize(
    ("seed", "habits"),
    list(enumerate([[habit] for habit in HABITS] + [*map(drawn_habits, range(40))])),
    ids=str,
)
def test_the_score_is_a_plain_loops_whatever_the_habits(seed, habits):
    algo, settings = ("g2ac", {"hidden": 8}) if seed % 18 == 10 else ("ars", {"population": 4})
    settings |= {"steps": 300, "seed": seed, "eval_episodes": 4, "workers": 1}
    run = genegate.train(Awkward, algo, env_kwargs={"habits": habits}, **settings)
    expected = plain_loop(Awkward(habits), run.policy, 4)
    assert len(set(expected)) == 4
    again = partial(genegate.evaluate, run.policy, Awkward, 4, env_kwargs={"habits": habits})
    assert again(stochastic=False).returns == expected
    # No plain loop draws the same actions as a policy that has been saved as sampling.
    assert run.evaluation.returns == (again().returns if run.policy.spec.sampled else expected)


@pytest.mark.parametrize("habit", ["table at reset", "hidden table at the end", "shared late"])
def test_two_workers_score_as_a_plain_loop_too(habit):
    kwargs = {"habits": [habit]}
    policy = genegate.train(Awkward, "ars", env_kwargs=kwargs, steps=1, workers=1).policy
    result = genegate.evaluate(policy, Awkward, 2, env_kwargs=kwargs, workers=2, stochastic=False)
    assert result.returns == plain_loop(Awkward([habit]), policy, 2)


def test_a_factory_that_returns_one_object_is_refused():
    env = gymnasium.make("CartPole-v1")
    with pytest.raises(genegate.InputError, match="the same environment every time"):
        genegate.train(lambda: env, steps=1, out="run")
    assert not Path("run").exists()


def test_a_wrapper_with_running_statistics_is_refused_by_name():
    with pytest.raises(genegate.InputError, match="NormalizeObservation keeps running statistics"):
        genegate.train(lambda: NormalizeObservation(gymnasium.make("CartPole-v1")), steps=1)


def test_a_walker_that_keeps_its_world_is_evaluated_as_it_was_scored():
    limit = {"max_episode_steps": 40}
    settings = {"steps": 200, "population": 4, "eval_episodes": 4, "workers": 1}
    run = genegate.train("BipedalWalker-v3", "ars", env_kwargs=limit, **settings)
    assert genegate.evaluate(run.policy, episodes=4) == run.evaluation
    assert plain_loop(gymnasium.make("BipedalWalker-v3", **limit), run.policy, 4) == (
        pytest.approx(run.evaluation.returns)
    )


@pytest.mark.parametrize(
    ("algo", "habit"),
    [("ars", "numpy"), ("ars", "random late"), ("a2c", "random"), ("a2c", "numpy late")],
)
def test_global_generators_give_one_run_on_any_number_of_workers(algo, habit):
    settings = {"env_kwargs": {"habits": [habit]}, "steps": 1000, "hidden": 8, "eval_episodes": 2}
    before = np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002
    one, two = (genegate.train(Awkward, algo, workers=n, **settings) for n in (1, 2))
    assert (weights_of(one), one.evaluation) == (weights_of(two), two.evaluation)
    assert (np.random.get_state()[1].tolist(), random.getstate()) == before  # noqa: NPY002


def test_a_first_draw_after_thousands_of_steps_repeats_too():
    class Distant(Counter):
        def step(self, action):
            observation, _, *rest = super().step(action)
            return observation, random.random() if self.time > 4700 else 0.0, *rest

    settings = {"actors": 2, "horizon": 256, "steps": 10_240, "hidden": 8, "eval_episodes": 1}
    one, two = (genegate.train(Distant(4900), "a2c", workers=n, **settings) for n in (1, 2))
    assert weights_of(one) == weights_of(two)


@pytest.mark.parametrize("algo", ["g2ppo", "ppo", "g2ac", "a2c", "ars", "cma-es"])
def test_one_instance_is_enough_to_reach_a_target(algo):
    settings = {} if algo in ("ars", "cma-es") else {"horizon": 64, "hidden": 16}
    run = genegate.train(Licensed, algo, steps=50_000, target=10, workers=2, **settings)
    assert run.stopped_by == "target"
    assert run.score == genegate.evaluate(run.policy, Licensed, workers=2).mean == 10


@pytest.mark.parametrize("algo", ["g2ac", "ars"])
def test_one_instance_is_enough_to_resume_exactly(algo, caplog):
    def stop(record):
        if record["steps"] > 3000:
            raise KeyboardInterrupt

    settings = {"steps": 6000, "target": 11, "hidden": 16, "workers": 1}
    whole = genegate.train(Licensed, algo, **settings)
    with pytest.raises(KeyboardInterrupt):
        genegate.train(Licensed, algo, out="run", progress=stop, **settings)
    assert weights_of(genegate.resume("run", Licensed)) == weights_of(whole)
    assert not caplog.text


def test_one_instance_is_enough_for_the_output_search():
    class OneField(Licence, Harvest):
        pass

    settings = {"steps": 30_000, "gamma": 0, "hidden": 16, "workers": 1}
    assert genegate.train(OneField, "g2ac", **settings).score == 60


def test_one_instance_is_enough_to_compare():
    result = genegate.compare(Licensed, ["ars", "a2c"], seeds=2, steps=300)
    assert (len(result.runs), result.failures) == (4, [])


def test_several_actors_are_refused_one_instance():
    with pytest.raises(genegate.InputError, match="actors must be 1"):
        genegate.train(Licensed, actors=2, steps=1)
