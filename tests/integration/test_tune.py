"""`tune`: its three stages, its answer, its files and resuming."""

import json
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import table

import genegate
from genegate import Choice, InputError, Log, RunError
from genegate.algorithms.registry import TRAIN
from genegate.jobs.trials import median_bars
from genegate.runs.tuning_folder import Trial

REACH = "tiny_envs:Reach"
FIXED = {"eval_episodes": 1, "population": 4, "normalize_observations": False}
SMALL = {"steps": 160, "workers": 1, "seeds": 4} | FIXED
tune = partial(genegate.tune, REACH, "ars", params={"sigma": Log(1e-3, 0.3)}, trials=6, **SMALL)


def test_it_finds_better_settings_tests_them_on_new_seeds_and_leaves_them_for_train(cli):
    flags = [
        word for name, value in SMALL.items() for word in (f"--{name.replace('_', '-')}", value)
    ]
    words = ["tune", REACH, "--algo", "ars", "--param", "step-size=0.05:2:log", "--sigma", 0.02]
    words += [*flags, "--env-arg", "goal=-0.7", "--json"]
    tuned = json.loads(cli(*words, "--trials", 6)[1])
    assert tuned["improved"]
    assert tuned["settings"]["step_size"] > 0.5 == tuned["runs"][0]["step_size"]
    tests = [run for run in tuned["runs"] if run["stage"] == "test"]
    assert tuned["score"] == pytest.approx(np.mean([run["score"] for run in tests[::2]]))
    assert tuned["default_score"] == pytest.approx(np.mean([run["score"] for run in tests[1::2]]))
    assert not {run["seed"] for run in tests} & {
        run["seed"] for run in tuned["runs"][: -len(tests)]
    }
    assert "The tuned settings are better" in Path(tuned["report"]).read_text("utf-8")

    again = cli("train", "--config", tuned["config"], "--seed", tests[0]["seed"], "--json")[1]
    assert json.loads(again)["score"] == tests[0]["score"]

    config = Path(tuned["config"])
    config.write_text(edited := config.read_text() + "seed = 7\n")
    assert json.loads(cli(*words, "--trials", 6)[1]) == tuned  # the runs' seconds too
    assert config.with_name("config.edited-1.toml").read_text() == edited
    more = json.loads(cli(*words, "--trials", 8)[1])
    assert more["runs"][:6] == tuned["runs"][:6]
    assert len(table(config.with_name("trials.csv"))) == len(tuned["runs"]) + 2


def test_the_defaults_can_be_as_good():
    tuned = tune(env_kwargs={"weight": 0}, trials=2, out="out")
    assert "The defaults are as good" in str(tuned)
    assert (tuned.settings, tuned.improved) == (FIXED, False)
    assert "sigma" not in tomllib.loads(Path("out/config.toml").read_text())
    with pytest.raises(InputError, match="whose environment differs"):
        tune(env_kwargs={"weight": 1}, out="out")
    with pytest.raises(InputError, match="whose params differs"):
        tune(env_kwargs={"weight": 0}, params={"sigma": (0.1, 1)}, out="out")


def test_an_interrupted_search_ends_as_a_whole_one_does_on_any_workers():
    def interrupt(record):
        if record["runs"] == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tune(out="out", progress=interrupt, workers=2)
    made = []
    resumed, whole = tune(out="out", progress=made.append), tune()
    assert len(made) == len(whole.runs) - 3
    assert [run | {"seconds": 0} for run in resumed.runs] == [
        run | {"seconds": 0} for run in whole.runs
    ]


def test_poor_trials_stop_early():
    slow = {"steps": 4200, "population": 16, "sigma": 0.005, "side_by_side": 3, "trials": 8}
    tuned = tune(params={"step_size": Log(0.1, 5)}, **slow)
    stopped = [run for run in tuned.runs if run["state"] == "stopped"]
    assert max(run["score"] for run in stopped) < tuned.score
    assert all(run["stage"] == "search" and run["steps"] < 4200 for run in stopped)


def test_each_heat_keeps_the_finalists_with_the_best_means():
    choice = [run for run in tune(trials=12).runs if run["stage"] == "choice"]
    first, last = choice[:6], choice[6:]
    totals = {run["trial"]: 0 for run in first}
    for run in first:
        totals[run["trial"]] += run["score"]
    assert {run["trial"] for run in last} == set(sorted(totals, key=totals.get)[1:])
    assert len({run["seed"] for run in choice}) == len(last) == 4


def test_finalists_differ_in_their_settings_once_those_are_rounded():
    runs = tune(params={"episodes": Log(1, 3)}, trials=12).runs
    finalists = {run["trial"]: run["episodes"] for run in runs if run["stage"] == "choice"}
    assert sorted(finalists.values()) == [1, 2, 3]


def test_the_bar_is_the_median_of_the_trials_that_got_so_far():
    curves = [[1] * 10, [2] * 10, [9] * 5, [None] * 10]
    bars = median_bars([Trial("search", 0, 0, [], curve=curve) for curve in curves])
    assert bars == [None] + [2] * 4 + [None] * 5


def test_a_failed_trial_is_reported_and_all_failing_is_an_error():
    tuned = tune(env_kwargs={"goal": 0, "breaks": True}, params={"sigma": Log(0.01, 30)}, out="out")
    assert "runs failed; at the first" in tuned.summary
    assert "&lt;b&gt;too far" in Path("out/report.html").read_text("utf-8")
    with pytest.raises(RunError, match=r"all 4 trials failed.*too far"):
        tune(env_kwargs={"breaks": True}, params={"sigma": (1e4, 1e5)})


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"params": {"sigmo": (0.1, 1)}}, "did you mean 'sigma'"),
        ({"params": {"seed": (0, 9)}}, "unknown setting to search 'seed'"),
        ({"params": {"sigma": (0, 1)}}, "sigma cannot be 0"),
        ({"params": {"policy": Choice(["mlp", "cnn"])}}, "unknown policy 'cnn'"),
        ({"params": {}}, "nothing to search"),
        ({"sigma": 0.1}, "both a value and a range"),
        ({"gamma": 0.9}, "not of ars"),
        ({"time_limit": 5}, "takes no time_limit"),
        ({"target": 5}, "takes no target"),
        ({"out": "."}, "already holds a config.toml"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message):
    Path("config.toml").write_text("mine = 1")
    with pytest.raises(InputError, match=message):
        tune(**arguments)
    assert Path("config.toml").read_text() == "mine = 1"


@pytest.mark.parametrize("algo", TRAIN.algorithms)
def test_each_algorithm_declares_ranges_that_its_settings_can_take(algo):
    space = TRAIN[algo].search_space
    assert len(space) >= 2
    for name, searched in space.items():
        for end in searched if isinstance(searched, tuple) else (searched.low, searched.high):
            TRAIN.checked(algo, {name: end})
