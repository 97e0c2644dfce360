"""Stopping at a target and starting from a saved policy: what is reported chose nothing."""

import math

import pytest
from tiny_envs import Aim

import genegate
from genegate.settings.jobs import SCORING_SEED
from genegate.streams import scoring_seeds

REPORTED = scoring_seeds(SCORING_SEED, 10)


def paying(on_reported, elsewhere):
    """An `Aim` whose reported episodes pay otherwise than all others."""

    class Biased(Aim):
        def step(self, action):
            observation, reward, *rest = super().step(action)
            pay = on_reported if self.np_random_seed in REPORTED else elsewhere
            return observation, pay(reward), *rest

    return Biased


@pytest.mark.parametrize(("reported", "others", "stopped_by"), [(1, 0, "steps"), (0, 1, "target")])
def test_a_target_is_met_on_other_episodes_than_the_reported(reported, others, stopped_by):
    env = paying(lambda _: reported, lambda _: others)
    run = genegate.train(env, "ars", steps=3000, target=10, workers=1)
    assert (run.stopped_by, run.score) == (stopped_by, 10 * reported)


def test_a_saved_policy_is_displaced_on_other_episodes_than_the_reported():
    env = paying(lambda reward: -reward, lambda reward: reward)
    before = genegate.train(env, "ars", steps=1, sigma=1e-9, workers=1)
    after = genegate.train(env, "ars", init=before.policy, steps=8000, workers=1)
    assert not after.kept_init
    assert after.score < before.score


@pytest.mark.parametrize(("given", "log_std"), [({}, -1), ({"initial_log_std": -3}, -3)])
def test_a_saved_policy_keeps_its_spread_unless_another_is_given(given, log_std):
    saved, records = genegate.train(Aim, "ars", steps=1, workers=1).policy, []
    genegate.train(Aim, "a2c", init=saved, steps=1, workers=1, progress=records.append, **given)
    assert records[0]["entropy"] == pytest.approx(log_std + math.log(2 * math.pi * math.e) / 2)
