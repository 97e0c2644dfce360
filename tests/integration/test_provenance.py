"""A result belongs to the code and arguments that made it."""

import importlib
import json
import shutil
import sys
import tomllib
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from projects import QUICK, QUICK_FLAGS, as_released, contents, project
from tiny_envs import Aim

import genegate
from genegate.envs.sources import env_source
from genegate.reporting.groups import tasks_of
from genegate.runs.records import runs_under


def config(run):
    return tomllib.loads(Path(run, "config.toml").read_text())


def task_sizes(folder):
    return sorted(len(task.runs) for task in tasks_of(runs_under(Path(folder))))


@pytest.fixture
def imported(monkeypatch):
    """The project's class, as a script beside it would import it."""
    project()
    monkeypatch.syspath_prepend(Path.cwd())
    yield importlib.import_module("env").Paid
    for name in ("env", "params", "late"):
        sys.modules.pop(name, None)


def test_an_edit_during_a_run_does_not_reach_its_score():
    def edit(_):
        project(pay=1000, late=1000)
        Path("env.py").write_text("half written (")

    assert genegate.train(project(), **QUICK, progress=edit).score == 1


def test_workers_run_the_class_that_the_caller_imported(imported):
    project(pay=1000)
    run = genegate.train(imported, **QUICK | {"workers": 2})
    assert run.evaluation.returns == [1] * 10


def test_a_comparison_keeps_to_its_code_and_never_mixes_in_other_code(cli):
    env = project()
    edit = lambda _: project(pay=1000, late=1000)  # noqa: E731
    result = genegate.compare(env, "ars", 2, steps=40, workers=1, out="out", progress=edit)
    assert [run["score"] for run in result.runs] == [1, 1]
    before = contents("out")
    with pytest.raises(genegate.InputError, match="change to the code or arguments of Paid"):
        genegate.compare(env, "cma-es", 2, steps=40, out="out")
    project()
    with pytest.raises(genegate.InputError, match=r"env_args are \[\], not \['extra=5'\]"):
        genegate.compare(env, "ars", 2, steps=40, out="out", env_kwargs={"extra": 5})
    assert contents("out") == before
    shutil.move("out", Path(project("moved")).parent)
    again = genegate.compare("moved/env.py:Paid", "ars", 2, steps=40, out="moved/out")
    assert again.runs[0]["seconds"] == result.runs[0]["seconds"]


def test_without_out_edited_code_is_compared_in_a_new_folder(cli):
    def compared(pay):
        words = ["--algos", "ars", "--seeds", 1, "--steps", 40, "--json"]
        result = json.loads(cli("compare", project(pay=pay), *words)[1])
        assert result["runs"][0]["score"] == pay
        return result["out"]

    assert compared(1) != compared(2)
    assert compared(1) != compared(2)
    assert len(list(Path("runs").iterdir())) == 2


def test_runs_that_failed_start_afresh_once_the_code_is_mended():
    def states(late):
        result = genegate.compare(project(late=late), "ars", 1, steps=40, out="out")
        return [run["state"] for run in result.runs]

    assert states("1 / 0") == ["failed"]
    assert states(0) == ["finished"]


def test_a_comparison_from_before_fingerprints_is_extended():
    genegate.compare(project(), "ars", 1, steps=40, out="out")
    as_released("out/Paid/ars/seed-0")
    before = contents("out/Paid/ars/seed-0")
    (verdict,) = genegate.compare(project(), "ars", 2, steps=40, out="out").verdicts
    assert [len(standing.scores) for standing in verdict.standings] == [2]
    assert contents("out/Paid/ars/seed-0") == before
    shutil.rmtree("out/Paid/ars/seed-1")
    with pytest.raises(genegate.InputError, match="choose another out"):
        genegate.compare(project("other", pay=2), "ars", 1, steps=40, out="out")


def test_two_projects_each_import_their_own_neighbours(imported):
    a, b = project("a", 10, 20), project("b", 100, 200)
    assert [genegate.train(env, **QUICK).score for env in (a, b, a)] == [30, 300, 30]
    assert genegate.train(imported, **QUICK).score == 1


def test_a_module_that_is_found_by_changing_the_path_counts_too(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    env, source = project("task"), Path("task/env.py")
    source.write_text(f"import sys; sys.path.append({str(Path.cwd())!r})\n{source.read_text()}")
    Path("task/params.py").rename("params.py")
    first = env_source(env).fingerprint
    assert env_source(env).fingerprint == first
    Path("params.py").write_text("PAY = 2")
    assert env_source(env).fingerprint != first
    assert genegate.train(env, **QUICK).score == 2


def test_a_class_resumes_with_its_recorded_arguments(imported, caplog):
    genegate.train(imported, **QUICK, env_kwargs={"extra": 5}, out="run")
    assert genegate.resume("run", imported).score == genegate.evaluate("run", imported).mean == 6
    assert "changed" not in caplog.text
    assert genegate.resume("run", imported, env_kwargs={"extra": 7}).score == 8
    assert genegate.resume("run", imported).score == 8
    assert len(config("run")["earlier"]) == 1


def test_arguments_that_text_cannot_hold_must_be_given_again(imported):
    kwargs = {"note": np.arange(3)}
    genegate.train(imported, **QUICK, env_kwargs=kwargs, out="run")
    with pytest.raises(genegate.InputError, match=r"\(note\): pass them again"):
        genegate.resume("run", imported)
    genegate.resume("run", imported, env_kwargs=kwargs)
    assert "earlier" not in config("run")


def test_a_copied_project_uses_the_file_beside_its_runs(cli):
    cli("train", project("old"), *QUICK_FLAGS, "--env-arg", "extra=5", "--out", "old/runs/a")
    shutil.copytree("old", "new")
    project("old", pay=1000)
    assert genegate.evaluate("new/runs/a").mean == genegate.resume("new/runs/a").score == 6
    assert "earlier" not in config("new/runs/a")
    Path("new/env.py").rename("new/renamed.py")
    assert "name it with --env" in cli("resume", "new/runs/a")[2]
    for command in ("evaluate", "resume"):
        assert "Score 6" in cli(command, "new/runs/a", "--env", "new/renamed.py:Paid")[1]
    assert genegate.evaluate("new/runs/a").mean == 6
    assert genegate.evaluate("new/runs/a", "old/env.py:Paid").mean == 1000


def test_resuming_after_an_edit_says_so_and_keeps_the_earlier_policy(caplog):
    genegate.train(project(), **QUICK, out="runs/a")
    policy, first = Path("runs/a/policy.safetensors").read_bytes(), config("runs/a")["fingerprint"]
    genegate.train(project(pay=2), **QUICK, out="runs/b", seed=1)
    assert genegate.resume("runs/a", total_steps=200).score == 2
    assert "have changed" in caplog.text
    (earlier,) = config("runs/a")["earlier"]
    assert earlier["fingerprint"] == first != config("runs/a")["fingerprint"]
    assert Path("runs/a", earlier["policy"]).read_bytes() == policy
    assert task_sizes("runs") == [1, 1]


def test_a_report_tells_two_lambdas_apart():
    for seed, env in enumerate([lambda: Aim(pay=1), lambda: Aim(pay=1), lambda: Aim(pay=2)]):
        genegate.train(env, **QUICK, seed=seed, out=f"runs/{seed}")
    assert task_sizes("runs") == [1, 2]


def test_an_atari_instance_keeps_its_step_limit():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    with gymnasium.make("ALE/Pong-v5", max_episode_steps=100) as env:
        assert env_source(env).atari.episode_limit == 100
