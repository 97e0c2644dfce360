"""Evolution strategies as trainers, and starting any trainer from a saved policy."""

import json
from collections import Counter as Tally

import numpy as np
import pytest
from tiny_envs import Aim, Counter, Echo, Recall

import genegate

STRATEGIES = ["simple-es", "heuristic-es", "cma-es", "ars", "openai-es"]


@pytest.mark.parametrize("algo", STRATEGIES)
def test_tiny_tasks_are_learnt(algo):
    assert genegate.train(Echo, algo, steps=10_000, workers=1).score == 10
    assert (
        genegate.train(Aim, algo, steps=20_000, workers=1, env_kwargs={"offset": 1e6}).score > -0.2
    )


def test_an_lstm_solves_a_memory_task_that_an_mlp_cannot():
    runs = {
        kind: genegate.train(
            Recall,
            "cma-es",
            policy=kind,
            episodes=8,
            steps=20_000,
            eval_episodes=200,
            workers=1,
            out=kind,
        )
        for kind in ("lstm", "mlp")
    }
    assert runs["lstm"].score == 1
    assert runs["mlp"].score < 0.6
    policy, env = genegate.load("lstm"), Recall()
    for seed in range(20):
        policy.reset()
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, reward, over, *_ = env.step(policy.act(observation))
        assert reward == 1


@pytest.mark.parametrize(
    ("algo", "kind"), [("ars", "linear"), ("cma-es", "mlp"), ("simple-es", "lstm")]
)
def test_the_number_of_workers_changes_nothing(algo, kind):
    settings = {"policy": kind, "population": 6, "episodes": 3, "steps": 2000}
    settings["env_kwargs"] = {"max_episode_steps": 50}
    one, two = (
        genegate.train("Hopper-v5", algo, workers=n, out=f"{n}", **settings) for n in (1, 2)
    )
    assert len({(run.path / "policy.safetensors").read_bytes() for run in (one, two)}) == 1
    assert genegate.evaluate("2").mean == one.score


def test_candidates_of_one_generation_meet_the_same_episodes_and_every_step_is_measured():
    seeds = []

    class Spy(Counter):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    run = genegate.train(lambda: Spy(5), "ars", population=6, episodes=2, steps=120, workers=1)
    played = Tally(seed for seed in seeds if seed > 2)  # 0 to 2 only try the environment out
    assert list(played.values())[:4] == [6] * 4
    samples, mean, variance = run.policy.parameters.moments
    assert (samples, run.steps) == (120, 120)
    assert (mean[0], variance[0]) == pytest.approx((2, 2))  # of 0 to 4


def test_an_endless_episode_is_cut_and_measured_in_bounded_pieces():
    run = genegate.train(
        lambda: Counter(ending=None), "ars", population=2, steps=400_000, eval_episodes=1, workers=1
    )
    assert run.steps == 400_000
    assert run.policy.parameters.moments.mean[0] == pytest.approx(39_999 / 2)


@pytest.mark.parametrize(("first", "then"), [("g2ppo", "ars"), ("ars", "g2ppo"), ("a2c", "g2ac")])
def test_any_algorithm_improves_a_saved_policy(first, then):
    before = genegate.train(Aim, first, steps=500, workers=1, out="before")
    after = genegate.train(Aim, then, init="before", steps=40_000, workers=1)
    assert after.score > before.score / 2
    assert after.policy.spec.network == before.policy.spec.network
    assert not after.kept_init


@pytest.mark.parametrize("ruin", ["--algo ars --sigma 100", "--algo ppo --learning-rate 5"])
def test_training_that_ruins_a_saved_policy_hands_it_back(cli, ruin):
    good = genegate.train(Aim, "cma-es", steps=20_000, workers=1, out="good")
    words = ["--init", "good", "--steps", 5000, "--workers", 1, "--out", "bad", "--json"]
    result = json.loads(cli("train", "tiny_envs:Aim", *words, *ruin.split())[1])
    assert (result["score"], result["kept_init"]) == (good.score, True)
    np.testing.assert_array_equal(
        genegate.load("bad").parameters.weights, good.policy.parameters.weights
    )


def test_what_a_saved_policy_cannot_do_is_refused():
    policy = genegate.train(Recall, "ars", policy="lstm", steps=1, workers=1).policy
    for env, algo, settings, message in [
        (Recall, "dqn", {}, "g2ppo, ppo, g2ac, a2c and the evolution strategies can"),
        (Recall, "ars", {"hidden": 5}, r"the policy in init has \(16,\)"),
        (Echo, "ars", {}, "the policy observes"),
    ]:
        with pytest.raises(genegate.InputError, match=message):
            genegate.train(env, algo, init=policy, **settings)
