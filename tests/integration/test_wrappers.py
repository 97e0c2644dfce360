import shutil
from pathlib import Path

import gymnasium
import pytest

import genegate
from genegate.cli.main import main

CODE = """
import pathlib, gymnasium
pathlib.Path("ran").touch()
def doubled(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)
def raised(env):
    return gymnasium.wrappers.TransformReward(env, lambda reward: reward + 1)
def nothing(env):
    pass
"""
FLAGS = "--wrapper shaping.py:doubled --wrapper shaping.py:raised --steps 100 --workers 1"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("shaping.py").write_text(CODE)


def pay(evaluation):
    return sum(evaluation.returns) / sum(evaluation.lengths)


def test_a_runs_wrappers_are_obeyed_in_order_from_anywhere(monkeypatch, tmp_path, caplog):
    main(f"train CartPole-v1 --algo ars {FLAGS} --out run".split())
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert pay(genegate.evaluate("../run", workers=2)) == 3
    assert pay(genegate.evaluate("../run", wrappers=[])) == 1
    assert pay(genegate.resume("../run", total_steps=600, workers=1).evaluation) == 3
    main(["train", "--config", "../run/config.toml", "--out", "again"])
    assert pay(genegate.evaluate("again")) == 3
    assert "changed" not in caplog.text
    (tmp_path / "shaping.py").write_text(CODE.replace("2 *", "5 *"))
    assert pay(genegate.resume("../run", total_steps=1200, workers=1).evaluation) == 6
    assert "have changed" in caplog.text


def test_compare_wraps_every_run_and_refuses_those_of_other_wrappers():
    main(f"compare CartPole-v1 --algos ars --seeds 1 {FLAGS} --out both".split())
    assert pay(genegate.evaluate("both/CartPole-v1/ars/seed-0")) == 3
    with pytest.raises(genegate.InputError, match="choose another out"):
        genegate.compare("CartPole-v1", "ars", 1, steps=100, out="both")


def test_wrappers_that_are_objects_must_be_passed_again():
    wrappers = [lambda env: gymnasium.wrappers.TransformReward(env, lambda reward: 4 * reward)]
    run = genegate.train("CartPole-v1", "ars", steps=10, wrappers=wrappers, out="run", workers=1)
    assert pay(run.evaluation) == 4
    with pytest.raises(genegate.InputError, match="wrappers are Python objects"):
        genegate.evaluate("run", "CartPole-v1")
    assert genegate.evaluate("run", "CartPole-v1", wrappers=wrappers) == run.evaluation


def test_no_wrapper_runs_from_a_policy_file_or_someone_elses_run(capsys):
    main(f"train CartPole-v1 --algo ars {FLAGS} --out run".split())
    shutil.copy("run/policy.safetensors", "alone.safetensors")
    assert b"shaping" not in Path("alone.safetensors").read_bytes()
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace('seal = "', 'seal = "0'))
    Path("ran").unlink()
    Path("shaping.py").write_text(f"{CODE}\n# theirs")
    for command in (
        "evaluate run",
        "evaluate run --env CartPole-v1",
        "resume run",
        "train --config run/config.toml",
        "train CartPole-v1 --config run/config.toml",
    ):
        assert main(command.split()) == 2
        assert f"--wrapper {Path('shaping.py').resolve()}:doubled" in capsys.readouterr().err
    assert not Path("ran").exists()
    assert pay(genegate.evaluate("run", "CartPole-v1", wrappers=["shaping.py:doubled"])) == 2


@pytest.mark.parametrize(
    ("wrappers", "message"),
    [
        ("shaping.py:doubled", "must be a list"),
        (["doubled"], "a wrapper is file.py:Name"),
        (["shaping.py:double"], "doubled"),
        (["shaping.py:nothing"], "nothing must return an environment"),
        (["gymnasium.wrappers:NormalizeReward"], "keeps running statistics"),
    ],
)
def test_bad_wrappers_are_named(wrappers, message):
    with pytest.raises(genegate.InputError, match=message):
        genegate.train("CartPole-v1", "ars", wrappers=wrappers)


def test_a_copied_project_uses_the_wrappers_beside_its_runs(caplog):
    Path("old").mkdir()
    shutil.move("shaping.py", "old")
    wrappers = ["gymnasium.wrappers:TimeAwareObservation", "old/shaping.py:doubled"]
    genegate.train("CartPole-v1", "ars", steps=10, wrappers=wrappers, out="old/run", workers=1)
    shutil.copytree("old", "new")
    Path("old/shaping.py").write_text(CODE.replace("2 *", "5 *"))
    assert pay(genegate.evaluate("new/run")) == 2
    main(["train", "--config", "new/run/config.toml", "--out", "again"])
    assert pay(genegate.evaluate("again")) == 2
    assert pay(genegate.resume("new/run").evaluation) == 2
    assert "changed" not in caplog.text
