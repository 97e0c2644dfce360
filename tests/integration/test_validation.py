"""Choosing on held-out episodes: the policy to keep, when to stop, and the way to act."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import table
from project_envs import Dial, LoneDial, Wall
from projects import QUICK, project
from tiny_envs import Harvest

import genegate

DIAL = f"{Path(__file__).parents[1]}/project_envs.py:Dial"
# Training turns the dial from 0 to 0.9, and so past what is best for validation.
PASSING = {"steps": 8000, "workers": 1, "eval_episodes": 2, "validation_env_kwargs": {"best": 0.3}}


def setting_of(policy):
    return float(policy.act(np.zeros(1))[0])


def validations(folder):
    cells = [row["validation_score"] for row in table(f"{folder}/metrics.csv")]
    return [float(cell) for cell in cells if cell]


def without_clocks(folder):
    return [row | {"seconds": 0, "steps_per_second": 0} for row in table(f"{folder}/metrics.csv")]


def test_the_best_is_kept_and_scored_where_it_was_trained():
    run = genegate.train(DIAL, "ars", out="run", **PASSING)
    setting, scores = setting_of(genegate.load("run")), validations("run")
    assert setting == pytest.approx(0.3, abs=0.06)
    assert run.validation_score == max(scores) == pytest.approx(-5 * abs(setting - 0.3), abs=1e-5)
    assert scores[-1] < -2.5
    assert run.score == genegate.evaluate("run").mean == pytest.approx(-5 * (0.9 - setting))
    assert "Validation score" in genegate.report("run").read_text("utf-8")


def test_patience_stops_the_run_until_it_is_raised(cli):
    words = ["--algo", "ars", "--steps", 8000, "--workers", 1, "--out", "run", "--patience", 3]
    out = cli("train", DIAL, *words, "--validation-env-arg", "best=0.3")[1]
    assert "until validation no longer improved" in out
    assert "10 fresh episodes of the training environment" in out
    scores = validations("run")
    assert np.argmax(scores) == len(scores) - 4
    assert (genegate.resume("run").stopped_by, validations("run")) == ("patience", scores)
    cli("resume", "run", "--patience", 5)
    assert len(validations("run")) == len(scores) + 2
    assert cli("train", "--config", "run/config.toml", "--out", "again")[0] == 0
    assert without_clocks("again") == without_clocks("run")


def test_patience_alone_validates_on_the_training_environment():
    run = genegate.train(Dial, "ars", steps=40_000, patience=2, workers=1, eval_episodes=2)
    assert (run.stopped_by, run.validation_score) == ("patience", pytest.approx(run.score))
    assert run.steps < 40_000


def test_a_resumed_run_validates_as_it_would_have():
    def crash(event):
        assert event.steps < 3000

    whole = genegate.train(Dial, "ars", out="whole", patience=15, **PASSING)
    with pytest.raises(AssertionError):
        genegate.train(Dial, "ars", out="cut", patience=15, callbacks=[crash], **PASSING)
    resumed = genegate.resume("cut", Dial)
    assert without_clocks("cut") == without_clocks("whole")
    assert (resumed.stopped_by, resumed.evaluation) == ("patience", whole.evaluation)


def test_the_kept_policy_earns_its_score_again_on_another_validation_environment():
    generous = PASSING | {"validation_env_kwargs": {"best": 0.3, "pay": 100}}
    genegate.train(Dial, "ars", out="run", patience=3, **generous)
    run = genegate.resume("run", Dial, validation_env_kwargs={"best": 0.9, "pay": 0})
    assert setting_of(run.policy) > 0.8
    assert run.validation_score == pytest.approx(run.score)


def test_init_is_judged_on_the_validation_environment():
    first = genegate.train(Dial, "ars", **PASSING).policy
    run = genegate.train(
        Dial, "ars", init=first, **PASSING | {"validation_env_kwargs": {"best": 0}}
    )
    assert (run.kept_init, setting_of(run.policy)) == (True, setting_of(first))


class Taxed(Harvest):
    def __init__(self, sign=1):
        self.sign = sign

    def step(self, wait):
        observation, reward, *rest = super().step(wait)
        return observation, self.sign * reward, *rest


@pytest.mark.parametrize(("sign", "kept"), [(0.01, True), (-100, False)])
def test_an_evolved_policy_is_kept_only_if_it_validates(sign, kept):
    """The learner is too short-sighted to wait, and scores under 45. Evolution finds 60."""
    settings = {"steps": 20_000, "gamma": 0.5, "workers": 1, "output_search": True}
    run = genegate.train(Taxed, "a2c", out="run", validation_env_kwargs={"sign": sign}, **settings)
    assert run.score == 60 if kept else run.score < 45
    assert run.validation_score == pytest.approx(sign * run.score)
    rows = table("run/metrics.csv")
    assert max(float(row["score"]) for row in rows) == 60
    assert all(20 <= float(row["evolved_score"]) <= 60 for row in rows if row["evolved_score"])


def test_a_simulator_that_allows_one_instance_takes_turns_and_learns_the_same():
    settings = {"steps": 1500, "horizon": 64, "workers": 1, "eval_episodes": 2}
    genegate.train(LoneDial, "a2c", out="plain", **settings)
    genegate.train(LoneDial, "a2c", out="run", validation_env_kwargs={"best": 0.3}, **settings)
    assert len(validations("run")) > 10
    assert table("run/metrics.csv")[-1]["score"] == table("plain/metrics.csv")[-1]["score"]


def test_arguments_that_text_cannot_hold_are_asked_for_again():
    held_out = {"best": np.full(3, 0.3)}
    genegate.train(DIAL, "ars", steps=200, workers=1, out="run", validation_env_kwargs=held_out)
    with pytest.raises(genegate.InputError, match=r"\(best\): pass them again in validation_env"):
        genegate.resume("run")
    assert genegate.resume("run", total_steps=400, validation_env_kwargs=held_out).steps >= 400


def test_someone_elses_text_is_no_argument_until_the_user_gives_it(cli):
    genegate.train("FrozenLake-v1", "ars", steps=100, workers=1, out="run")
    config = Path("run/config.toml")
    config.write_text("validation_env_args = [\"map_name='4x4'\"]\n" + config.read_text())
    for words in (["resume", "run"], ["train", "--config", config]):
        status, _, err = cli(*words)
        assert (status, "name it yourself: --validation-env-arg" in err) == (2, True)
    assert cli("resume", "run", "--validation-env-arg", "map_name=4x4")[0] == 0
    assert cli("resume", "run")[0] == 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [("map_name=8x8", "with the validation arguments, the policy observes"), ("mop=1", "'mop'")],
)
def test_a_wrong_validation_environment_is_refused_before_any_work(cli, argument, message):
    status, _, err = cli("train", "FrozenLake-v1", "--validation-env-arg", argument, "--out", "run")
    assert (status, message in err, Path("run").exists()) == (2, True, False)


def test_a_comparison_validates_and_ranks_runs_that_patience_stopped():
    entries, settings = ["ars", "ars:patience=2"], PASSING | {"out": "out"}
    summary = genegate.compare(Dial, entries, 1, **settings).verdicts[0].summary
    assert summary.startswith("No clear difference")
    assert "Patience stopped runs of ars:patience=2 short" in summary
    assert max(validations("out/Dial/ars/seed-0")) > -0.3
    with pytest.raises(genegate.InputError, match="validation_env_args is"):
        genegate.compare(Dial, entries, 1, **settings | {"validation_env_kwargs": {"best": 0.4}})


@pytest.mark.parametrize("validation", [None, {"pay": 0.5}])
def test_a_policy_that_is_stuck_on_its_likeliest_action_samples(cli, validation):
    settings = {"steps": 2000, "workers": 1, "validation_env_kwargs": validation}
    run = genegate.train(Wall, "a2c", out="run", **settings)
    assert run.score == genegate.evaluate("run", Wall).mean > 7
    assert genegate.evaluate("run", Wall, stochastic=False).mean == 0
    assert validation is None or run.validation_score > 3.5
    assert json.loads(Path("run/result.json").read_text())["sampled"]
    shutil.copytree("run", "copy")
    out = cli("resume", "copy", "--env", DIAL.replace("Dial", "Wall"))[1]
    assert "The policy samples its actions" in out


def test_a_policy_is_scored_by_sampling_if_asked_also_from_a_saved_one():
    settings = {"steps": 256, "workers": 1}
    first = genegate.train(Dial, "a2c", **settings).policy
    assert not first.spec.sampled
    for init in (None, first):
        run = genegate.train(Dial, "a2c", sampled=True, init=init, **settings)
        assert run.policy.spec.sampled


def test_a_policy_that_needs_no_sampling_plays_no_episode_to_find_out(monkeypatch):
    seeds, reset = [], Dial.reset

    def noted(self, *, seed=None, options=None):
        seeds.append(seed)
        return reset(self, seed=seed)

    monkeypatch.setattr(Dial, "reset", noted)
    run = genegate.train(Dial, "ars", steps=2000, workers=1, callbacks=[lambda _: seeds.clear()])
    assert not run.policy.spec.sampled
    assert 10 <= len(seeds) <= 12  # the score's, and two that check the environment's habits


def test_a_finished_run_is_validated_afresh_on_other_arguments():
    held_out = {"validation_env_kwargs": {"extra": 10}}
    assert genegate.train(project(), **QUICK, **held_out, out="run").validation_score == 11
    assert genegate.resume("run", validation_env_kwargs={"extra": 20}).validation_score == 21
