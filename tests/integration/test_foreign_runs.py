"""Someone else's run folder runs no code that it names."""

import re
import shutil
from pathlib import Path

import gymnasium
import pytest
from projects import QUICK, as_released, project
from tiny_envs import Echo

import genegate

COMMANDS = [
    ["resume", "run"],
    ["evaluate", "run"],
    ["evaluate", "run/policy.safetensors"],
    ["train", "--config", "run/config.toml"],
]


@pytest.fixture
def become_someone_else(monkeypatch, tmp_path):
    return lambda: monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other"))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_function_that_a_folder_names_is_not_called(cli, command):
    genegate.train("CartPole-v1", **QUICK, out="run")
    path = Path("run/config.toml")
    text = path.read_text().replace('"CartPole-v1"', '"os:mkdir"')
    path.write_text(text.replace("env_args = []", 'env_args = ["path=marker"]'))
    status, _, err = cli(*command)
    assert (status, "not known to be your own" in err) == (2, True)
    with pytest.raises(genegate.InputError, match="not known to be your own"):
        genegate.evaluate(genegate.load("run"))
    genegate.train("CartPole-v1", **QUICK, init="run")
    assert not Path("marker").exists()


def test_their_file_runs_once_the_user_names_it(cli, become_someone_else):
    genegate.train(project(), **QUICK, env_kwargs={"extra": 2}, out="run")
    become_someone_else()
    Path("late.py").write_text("open('marker', 'w').close(); PAY = 0")
    assert [cli(*command)[0] for command in COMMANDS] == [2] * 4
    assert not Path("marker").exists()
    assert "Score 3" in cli("train", "env.py:Paid", "--config", "run/config.toml")[1]
    assert genegate.evaluate("run", "env.py:Paid").mean == 3


def test_an_ids_arguments_are_used_unless_they_could_name_code(cli, become_someone_else):
    seen = []
    gymnasium.register("Plugged-v0", lambda plugin: seen.append(plugin) or Echo())
    genegate.train("Plugged-v0", **QUICK, env_kwargs={"plugin": "their.module"}, out="run")
    genegate.train("FrozenLake-v1", **QUICK, env_kwargs={"map_name": "8x8"}, out="lake")
    assert cli("evaluate", "run")[0] == 0
    become_someone_else()
    seen.clear()
    shutil.copy("run/policy.safetensors", "alone.safetensors")
    named = ["resume", "run", "--env", "Plugged-v0"]
    for command in [*COMMANDS, ["evaluate", "alone.safetensors"], named]:
        assert "--env-arg" in cli(*command)[2]
    assert not seen
    assert cli(*named, "--env-arg", "plugin=their.module")[0] == 0
    assert cli("resume", "lake")[0] == 0


def test_runs_from_before_seals_need_their_file_named_once(cli):
    for run in ("a", "b"):
        genegate.train(project(), **QUICK, env_kwargs={"extra": 2}, out=run)
        as_released(run)
    hint = re.search(r"yourself: (.*)", cli("evaluate", "a")[2])[1]
    assert "Score 3" in cli("evaluate", "a", *hint.split())[1]
    policy = Path("b/policy.safetensors").read_bytes()
    assert genegate.resume("b", total_steps=200).score == 3
    assert Path("b/earlier-0.policy.safetensors").read_bytes() == policy


def test_a_settings_file_that_the_user_wrote_may_name_code(cli):
    Path("config.toml").write_text(f'env = "{project()}"\nalgo = "ars"\nsteps = 40\nworkers = 1')
    assert "Score 1" in cli("train", "--config", "config.toml")[1]
