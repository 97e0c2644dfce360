"""The command line: its output, its errors and its exit status."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import tiny_envs
from helpers import GENEGATE

import genegate
from genegate.reporting.progress import TrainingStatus, progress_view

ENVS = tiny_envs.__file__


def test_train_then_evaluate_as_json(cli):
    words = ["train", "Pendulum-v1", "--steps", "4e3", "--env-arg", "g=2", "--workers", 1, "--json"]
    status, out, err = cli(*words, "--target", "-1e0")
    trained = json.loads(out)
    assert status == 0
    assert trained.keys() >= {"run", "steps", "seconds", "steps_per_second", "score"}
    assert "steps/s" in err
    assert "\x1b" not in err
    evaluated = json.loads(cli("evaluate", trained["run"], "--json")[1])
    assert evaluated["mean"] == trained["score"]
    assert len(evaluated["returns"]) == 10
    heavier = json.loads(cli("evaluate", trained["run"], "--env-arg", "g=20", "--json")[1])
    assert heavier["mean"] != trained["score"]
    assert json.loads(cli(*words)[1])["run"] != trained["run"]


@pytest.mark.parametrize("env", [f"{ENVS}:Counter", "tiny_envs:Counter"])
def test_a_users_own_environment_is_remembered_by_its_run(cli, env):
    cli("train", env, "--env-arg", "length=4", "--steps", 100, "--out", "run", "--workers", 2)
    assert cli("evaluate", "run")[1].startswith("Score 4 over 10 fresh episodes")


def test_the_preset_has_the_papers_settings_and_flags_beat_it(cli):
    words = ["--preset", "g2n-mujoco", "--steps", 1, "--gamma", 0.9, "--workers", 1]
    configs = {}
    for algo in ("ppo", "g2ppo"):
        cli("train", "CartPole-v1", "--algo", algo, "--out", algo, *words)
        configs[algo] = tomllib.loads(Path(algo, "config.toml").read_text())
    shared = {"actors": 8, "horizon": 512, "minibatch": 64, "learning_rate": 3e-4, "gamma": 0.9}
    assert configs["ppo"].items() >= shared.items()
    assert configs["g2ppo"].items() >= (shared | {"elite_steps": 10_240, "ga_episodes": 5}).items()
    assert "elite_steps" not in configs["ppo"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train Cartpole-v1", "did you mean 'CartPole-v1'"),
        ("train halfcheetah", "did you mean 'HalfCheetah-v5'"),
        ("train LunarLander-v2", "did you mean 'LunarLander-v3'"),
        ("train CartPole-v1 --algo g2po", "did you mean 'g2ppo'"),
        ("train CartPole-v1 --preset mujoco", "did you mean 'g2n-mujoco'"),
        ("train CartPole-v1 --learning-rat 1", "did you mean '--learning-rate'"),
        ("train CartPole-v1 --ablation seperated", "did you mean 'separated'"),
        ("train CartPole-v1 --env-arg render_mod=x", "did you mean 'render_mode'"),
        ("train Hopper-v5 --env-arg healthy_rewad=1", "did you mean 'healthy_reward'"),
        ("train tiny_envs:Ecko", "did you mean 'Echo'"),
        ("trian CartPole-v1", "did you mean 'train'"),
        ("train CartPole-v1 --algo ppo --mutation 0.1", "of g2ppo, g2ac, not of ppo"),
        ("train CartPole-v1 --steps 0", "steps cannot be '0'"),
        ("train CartPole-v1 --steps 2.5", "steps cannot be '2.5'"),
        ("train CartPole-v1 --steps 1e999999999", "steps cannot be"),
        ("train CartPole-v1 --gamma 1.5", "less than or equal to 1"),
        ("train CartPole-v1 --learning-rate nan", "finite"),
        ("train CartPole-v1 --hidden 64,x", "hidden cannot be '64,x'"),
        ("train CartPole-v1 --actors 0", "actors cannot be"),
        ("train CartPole-v1 --actors 4096 --horizon 1e6", "lower actors or horizon"),
        ("train CartPole-v1 --env-arg g", "KEY=VALUE"),
        ("train missing.py:Env", "there is no file"),
        ("train missing.module:Env", "there is no module"),
        ("train", "name an environment"),
        ("evaluate nowhere", "no run folder or policy file"),
        ("evaluate .", "holds no policy.safetensors"),
    ],
)
def test_bad_input_gets_one_line_and_status_2_before_any_work(cli, line, message):
    status, out, err = cli(*line.split())
    assert (status, out) == (2, "")
    assert message in err
    assert err.count("\n") == 1
    assert not list(Path().iterdir())


def test_a_misspelt_setting_in_python():
    with pytest.raises(genegate.InputError, match="did you mean 'learning_rate'"):
        genegate.train("CartPole-v1", learning_rat=1)


@pytest.mark.parametrize(
    ("env", "module", "extra"),
    [("Hopper-v5", "mujoco", "mujoco"), ("LunarLander-v3", "Box2D", "box2d")],
)
def test_a_missing_extra_gives_its_install_line(env, module, extra):
    code = (
        f"import sys; sys.modules['{module}'] = None\n"
        f"from genegate.cli.main import main; sys.exit(main(['train', '{env}']))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 2
    assert (
        done.stderr == f'genegate: {env} needs the {extra} extra: pip install "genegate[{extra}]"\n'
    )


@pytest.mark.parametrize(
    ("words", "shown", "unneeded"),
    [
        ("--help", "train", {"numpy", "jax", "gymnasium", "rich"}),
        ("train --help", "--mutation", {"jax"}),
    ],
)
def test_help_imports_nothing_heavy(words, shown, unneeded):
    command = [sys.executable, "-X", "importtime", *GENEGATE[1:], *words.split()]
    done = subprocess.run(command, capture_output=True, text=True)
    assert shown in done.stdout
    imported = {line.split()[-1] for line in done.stderr.splitlines()}
    assert "genegate" in imported
    assert not imported & unneeded


def test_the_live_view_shows_pace_score_and_phase(capsys, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    record = {"steps": 250_000, "seconds": 10, "steps_per_second": 10_000, "score": 1234.5}
    with progress_view("[bold]name", TrainingStatus(1_000_000, None)) as show:
        show(record | {"generation": 3, "phase": "elite", "elite_changes": 2})
    err = capsys.readouterr().err
    assert "\x1b[" in err
    shown = ["[bold]name", "25%", "10,000 steps/s", "1:15 left", "score 1,234.5", "generation 3"]
    assert all(phrase in err for phrase in [*shown, "(best 1,234.5)", "learning"])
