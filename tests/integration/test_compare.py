"""`compare`: its runs, its verdict and its files."""

import json
import tomllib
from functools import partial
from pathlib import Path

import faulty_envs
import psutil
import pytest
from helpers import all_gone, started, table, wait_until
from projects import as_released
from tiny_envs import Aim, Echo, Spot

import genegate
from genegate.settings.presets import PLAIN_GATES


def modified(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("*/*/*/*")}


def timeless(path):
    return [{name: row[name] for name in row if "seconds" not in name} for row in table(path)]


def test_the_better_entry_wins_on_the_episodes_that_evaluate_plays():
    entries = {"good": "cma-es", "timid": {"algo": "ars", "sigma": 1e-9}}
    result = genegate.compare(Aim, entries, steps=4800, target=-0.5, out="out")
    (verdict,) = result.verdicts
    good, timid = verdict.standings
    assert (result.winner, good.name, verdict.pairs[0].probability) == ("good", "good", 1)
    assert good.low <= good.iqm <= good.high
    assert (good.reached_target, timid.reached_target, timid.steps_to_target) == (5, 0, None)
    arrivals = [
        next(int(row["steps"]) for row in table(path) if float(row["score"]) >= -0.5)
        for path in Path("out/Aim/good").glob("*/metrics.csv")
    ]
    assert good.steps_to_target == sorted(arrivals)[2]
    assert good.scores[3] == genegate.evaluate("out/Aim/good/seed-3", Aim).mean
    assert good.scores[3] == genegate.train(Aim, "cma-es", steps=4800, seed=3, workers=1).score
    assert {run["steps"] for run in result.runs} == {4800}
    assert "good wins." in str(result)
    assert json.loads(Path("out/verdict.json").read_text())["winner"] == "good"
    assert float(table("out/verdict.csv")[0]["iqm"]) == good.iqm


def test_a_killed_comparison_finishes_with_the_same_table_and_then_trains_nothing(cli):
    words = ["compare", "Pendulum-v1", "--algos", "a2c,ars:sigma=0.1", "--seeds", 2]
    words += ["--steps", "5e3", "--eval-episodes", 2]
    process = started(*words, "--out", "killed")
    wait_until(lambda: any(Path().glob("killed/*/*/*/result.json")), process)
    children = psutil.Process(process.pid).children()
    process.kill()
    assert all_gone(children)
    assert not Path("killed/verdict.csv").exists()
    _, second, _ = cli(*words, "--out", "killed")
    alone = json.loads(cli(*words, "--json")[1])["out"]
    for name in ("verdict.csv", "pairs.csv", "runs.csv"):
        assert timeless(f"killed/{name}") == timeless(f"{alone}/{name}")
    before = modified("killed")
    assert cli(*words, "--out", "killed") == (0, second, "")
    assert modified("killed") == before
    assert "too few seeds" in second
    status, _, err = cli(*words, "--out", "killed", "--gamma", 0.5)
    assert (status, "gamma is 0.99, not 0.5" in err) == (2, True)


@pytest.mark.parametrize(("fault", "cause"), [("raise", "valve is stuck"), ("die", "process died")])
def test_a_failed_run_is_shown_stops_no_other_and_is_tried_again(cli, fault, cause):
    Path("fault.txt").write_text(fault)
    envs = [f"{faulty_envs.__file__}:Faulty", "CartPole-v1"]
    words = ["compare", *envs, "--algos", "ars", "--seeds", 1, "--steps", 100, "--out", "out"]
    status, out, _ = cli(*words)
    assert status == 1
    assert "ars on Faulty, seed 0, failed: " in out
    assert cause in out
    assert cause in Path("out/report.html").read_text()
    assert [row["state"] for row in table("out/runs.csv")] == ["failed", "finished"]
    Path("fault.txt").write_text("mended")
    assert cli(*words)[0] == 0


def test_a_setting_that_is_no_longer_given_is_a_change_too():
    genegate.compare(Echo, {"a": {"algo": "g2ac", "elite_steps": 5}}, 1, steps=10, out="out")
    with pytest.raises(genegate.InputError, match="elite_steps is 5, not None"):
        genegate.compare(Echo, {"a": "g2ac"}, 1, steps=10, out="out")


def test_an_environment_that_fails_at_once_fails_only_its_own_runs():
    class Broken(Echo):
        def reset(self, *, seed=None, options=None):
            raise OSError("no licence")

    result = genegate.compare([Broken, Echo], ["ars"], 1, steps=10)
    assert [run["state"] for run in result.runs] == ["failed", "finished"]
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--algos ppo,g2po", "did you mean 'g2ppo'"),
        ("--algos ppo,ppo", "ppo is in algos twice"),
        ("--algos ppo:steps=5", "cannot have its own steps"),
        ("--algos ppo:gama=0.5", "did you mean 'gamma'"),
        ("--algos ppo:fast", "ALGO:SETTING=VALUE"),
        ("--algos ars --gamma 0.5", "unknown setting of these algorithms 'gamma'"),
        ("--seeds 0", "seeds cannot be"),
        ("Cartpole-v0", "did you mean 'CartPole-v0'"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, words, message):
    status, _, err = cli("compare", "CartPole-v1", *words.split())
    assert status == 2
    assert message in err
    assert not list(Path().iterdir())


def test_runs_of_other_settings_are_refused_while_the_environment_is_down():
    class Licensed(Echo):
        def reset(self, *, seed=None, options=None):
            Path("licence").read_text()
            return super().reset(seed=seed)

    Path("licence").touch()
    call = {"workers": 1, "out": "out"}
    genegate.compare(Licensed, ["ars"], 1, steps=10, **call)
    Path("licence").unlink()
    assert not genegate.compare(Licensed, ["ars"], 1, steps=10, **call).failures
    with pytest.raises(genegate.InputError, match="steps is 10, not 5000"):
        genegate.compare(Licensed, ["ars"], 1, steps=5000, **call)


def test_a_released_comparison_keeps_its_defaults_for_a_small_budget():
    released = {"horizon": 256, "minibatch": 256, "learning_rate": 1e-3}
    released |= {"gamma": 0.995, "gae_lambda": 0.95}
    call = {"steps": 10, "eval_episodes": 1, "workers": 1, "out": "out"}
    genegate.compare("CartPole-v1", "ppo", 1, **released, **call)
    first = Path("out/CartPole-v1/ppo/seed-0")
    as_released(first)
    (first / "result.json").unlink()
    genegate.compare("CartPole-v1", "ppo", 1, **call)  # which gives the run a fingerprint
    assert not genegate.compare("CartPole-v1", "ppo,ppo:clip=0.1", 1, **call).failures
    configs = [tomllib.loads(path.read_text()) for path in Path("out").rglob("config.toml")]
    assert [config.items() >= released.items() for config in configs] == [True, True]


def test_a_released_comparison_keeps_its_network_and_gates_on_images():
    call = {"steps": 1, "eval_episodes": 1, "workers": 1, "out": "out"}
    tasks = {"spot": partial(Spot, (60, 60, 1))}
    genegate.compare(tasks, "g2ac", 1, convolutions="nature", **PLAIN_GATES, **call)
    as_released("out/spot/g2ac/seed-0")
    assert not genegate.compare(tasks, "g2ac", 1, **call).failures
