"""What the release of format 1 stored still opens, whole. `format1/generate.py` wrote the files."""

import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from format1 import envs
from helpers import table

import genegate
from genegate.collect.collector import Collector
from genegate.hybrid import output_search
from genegate.runs.records import runs_under

STORED = Path(envs.__file__).parent
POLICIES, RUNS, SEARCHES = (
    json.loads((STORED / "expected" / f"{name}.json").read_text())
    for name in ("policies", "runs", "minimize")
)
ROUNDING = 2e-5  # room for another processor, and a ninth of the least that the weights move
CLOCKS = ("seconds", "steps_per_second")


def copied(name):
    return Path(shutil.copytree(STORED / name, Path(name).name))


def env_of(expected):
    return expected["env"] and getattr(envs, expected["env"])


def as_array(value, space):
    if isinstance(value, dict):
        return {key: as_array(part, space[key]) for key, part in value.items()}
    return np.asarray(value, space.dtype)


def assert_acts_as_recorded(actor, expected):
    space = env_of(expected).observation_space
    for episode in expected["episodes"]:
        actor.reset()
        for step in episode:
            action = actor.act(as_array(step["observation"], space), step["mask"])
            assert action == pytest.approx(step["action"], abs=1e-5)


def assert_same_policy(policy, path):
    ours, recorded = policy.parameters, genegate.load(path).parameters
    np.testing.assert_allclose(ours.weights, recorded.weights, rtol=0, atol=ROUNDING)
    np.testing.assert_allclose(ours.log_std, recorded.log_std, rtol=0, atol=ROUNDING)
    np.testing.assert_array_equal(ours.gate, recorded.gate)


def values(row, names):
    return {
        name: float(row[name]) if row[name] and name != "phase" else row[name]
        for name in names
        if name not in CLOCKS
    }


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_acts_scores_and_exports_as_it_did(name):
    expected, path = POLICIES[name], copied("policies") / f"{name}.safetensors"
    assert_acts_as_recorded(genegate.load(path), expected)
    score = genegate.evaluate(path, env_of(expected), episodes=4).mean
    assert score == pytest.approx(expected["score"], abs=1e-3)
    genegate.export(path, numpy="shipped.py", onnx="shipped.onnx")
    assert_acts_as_recorded(runpy.run_path("shipped.py")["Policy"](), expected)

    first = expected["episodes"][0][0]
    observation = as_array(first["observation"], env_of(expected).observation_space)
    parts = observation.items() if isinstance(observation, dict) else ()
    given = {f"observation.{key}": part for key, part in parts}
    given |= {"observation": observation, "mask": np.array(first["mask"], bool)}
    session = onnxruntime.InferenceSession("shipped.onnx")
    inputs = {
        each.name: np.zeros((1, *each.shape[1:]), np.float32)
        if each.name == "state"
        else given[each.name][None]
        for each in session.get_inputs()
    }
    assert session.run(["action"], inputs)[0][0] == pytest.approx(first["action"], abs=1e-5)


def test_training_can_start_from_a_policy():
    path = copied("policies") / "mlp.safetensors"
    run = genegate.train(envs.Follow, "ars", init=path, steps=2000, eval_episodes=4, workers=1)
    assert run.score >= POLICIES["mlp"]["score"] - 1e-3


@pytest.fixture
def _recorded_output_search(monkeypatch):
    """The recorded turns kept their sigma and the learner's moments, which today's do not."""
    play = Collector.population_episodes
    monkeypatch.setattr(output_search, "_NARROWING", 1)
    monkeypatch.setattr(Collector, "population_episodes", lambda *given, measure: play(*given))


@pytest.mark.parametrize("name", RUNS)
def test_a_run_goes_on_as_it_would_have_and_can_be_extended(name, caplog, request):
    if name == "g2ppo-turn":
        request.getfixturevalue("_recorded_output_search")
    expected, folder = RUNS[name], copied(f"runs/{name}")
    run = genegate.resume(folder, env_of(expected), expected["total_steps"])
    assert (run.steps, run.kept_init) == (expected["steps"], expected["kept_init"])
    if "CMA-ES computes differently here" in caplog.text:
        pytest.skip("pycma repeats its past only on a processor that rounds as the recording's did")
    for row, recorded in zip(table(folder / "metrics.csv"), expected["rows"], strict=True):
        assert values(row, recorded) == pytest.approx(values(recorded, recorded), abs=1e-3)
    for policy in (run.policy, genegate.load(folder)):
        assert_same_policy(policy, STORED / "expected" / f"{name}.safetensors")
    assert run.score == pytest.approx(expected["score"], rel=1e-2)

    rows = table(folder / "metrics.csv")
    longer = genegate.resume(folder, env_of(expected), run.steps + 100)
    assert longer.steps >= run.steps + 100
    assert table(folder / "metrics.csv")[: len(rows)] == rows
    assert f"after {longer.steps:,} steps" in genegate.report(folder).read_text("utf-8")


@pytest.mark.parametrize("name", [name for name in RUNS if RUNS[name]["stopped_at"]])
def test_an_unfinished_run_is_reported_and_exported_as_it_lies(name):
    folder, genes = copied(f"runs/{name}"), RUNS[name]["genes_when_stopped"]
    before = {path: path.read_bytes() for path in folder.iterdir()}
    assert "seed 0: unfinished" in genegate.report(folder, out="page.html").read_text("utf-8")
    (record,) = runs_under(folder)
    np.testing.assert_array_equal(record.genes(), genes)
    genegate.export(folder, numpy="shipped.py")
    policy = genegate.load(folder)
    policy.observation_space.seed(0)
    observation = policy.observation_space.sample()
    action = runpy.run_path("shipped.py")["act"](observation)
    assert action == pytest.approx(policy.act(observation), abs=1e-4)
    assert {path: path.read_bytes() for path in before} == before


def test_a_search_gives_its_answer_again_and_goes_on():
    folder = copied("minimize")
    assert "after 60 evaluations" in genegate.report(folder).read_text("utf-8")
    calls = table(folder / "evaluations.csv")
    for budget, expected in SEARCHES.items():
        call = {"budget": int(budget), "workers": 1, "out": folder}
        found = genegate.minimize("format1.envs:bowl", [0.0, 0.0], **call)
        assert [*found.x, found.fun] == pytest.approx([*expected["x"], expected["fun"]])
        # A call that was made again would show another time.
        assert table(folder / "evaluations.csv")[: len(calls)] == calls


def test_a_comparison_keeps_its_runs_and_takes_another_seed():
    folder = copied("compare")
    stored = json.loads((folder / "verdict.json").read_text())
    results = {path: path.read_bytes() for path in folder.rglob("result.json")}
    verdict = stored["verdicts"][0]["summary"].partition(". ")[0]
    assert verdict in genegate.report(folder).read_text("utf-8")
    settings = {"steps": 2500, "eval_episodes": 4, "workers": 1, "out": folder}
    runs = genegate.compare("CartPole-v1", ["ars", "cma-es"], 3, **settings).runs
    assert [run["state"] for run in runs] == ["finished"] * 6
    for run, recorded in zip([r for r in runs if r["seed"] < 2], stored["runs"], strict=True):
        assert run.items() >= recorded.items()
    assert {path: path.read_bytes() for path in results} == results
