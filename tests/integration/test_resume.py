"""Never losing a run: checkpoints, signals, full disks and settings files."""

import errno
import json
import os
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from helpers import all_gone, started, table, tensorboard_events, wait_until
from tiny_envs import Aim, Counter, Spot

import genegate
from genegate.jobs import execution
from genegate.runs import checkpoints


def outcome(folder):
    """All that a run leaves, but for its timings."""
    rows = table(Path(folder, "metrics.csv"))
    (events,) = Path(folder).glob("events.out.*")
    assert [event.step for event in tensorboard_events(events)][1:] == [
        int(r["steps"]) for r in rows
    ]
    timeless = [{name: row[name] for name in row if "second" not in name} for row in rows]
    return timeless, Path(folder, "policy.safetensors").read_bytes()


def interrupt_at(steps):
    def listen(record):
        if record["steps"] >= steps:
            signal.raise_signal(signal.SIGINT)

    return listen


def interrupted(at, *arguments, **settings):
    with pytest.raises(KeyboardInterrupt):
        genegate.train(*arguments, progress=interrupt_at(at), workers=1, out="run", **settings)


def rows_in(folder):
    path = Path(folder, "metrics.csv")
    return path.read_text().count("\n") - 1 if path.exists() else 0


@pytest.mark.parametrize("algo", ["g2ppo", "g2ac", "ars", "cma-es"])
def test_a_killed_run_ends_as_one_left_alone(algo):
    rng, steps = np.random.default_rng(list(algo.encode())), 12_000
    short = {"env_kwargs": {"max_episode_steps": 100}, "eval_episodes": 2}
    genegate.train("Hopper-v5", algo, steps=steps, workers=1, out="alone", **short)
    total = rows_in("alone")
    words = ["--env-arg", "max_episode_steps=100", "--eval-episodes", 2, "--out", "run"]
    process = started("train", "Hopper-v5", "--algo", algo, "--steps", steps, *words)
    rows = rng.integers(total // 2) + 1
    wait_until(lambda: rows_in("run") >= rows, process)
    time.sleep(0.05 * rng.random())
    children = psutil.Process(process.pid).children()
    process.kill()
    assert process.wait() == -signal.SIGKILL
    genegate.resume("run", workers=1)
    assert outcome("run") == outcome("alone")
    assert all_gone(children)


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("LunarLander-v3", "g2ac", {}),
        ("Pendulum-v1", "g2ppo", {"ablation": "separated", "target": 0}),
        ("Taxi-v4", "ppo", {}),
        (Spot, "g2ac", {}),
        ("CartPole-v1", "simple-es", {"selection": "best", "policy": "lstm"}),
        ("CartPole-v1", "heuristic-es", {"schedule": "h1+h4"}),
        ("CartPole-v1", "openai-es", {}),
        ("CartPole-v1", "cma-es", {}),
        (Aim, "ars", {"init": "first"}),
    ],
)
def test_every_algorithm_resumes_exactly_after_ctrl_c(env, algo, settings, caplog):
    if "init" in settings:
        genegate.train(env, algo, steps=500, workers=1, out="first")
    alone = genegate.train(env, algo, steps=14_000, workers=1, out="alone", **settings)
    interrupted(5000, env, algo, steps=14_000, **settings)
    run = genegate.resume("run", None if isinstance(env, str) else env, workers=2)
    assert outcome("run") == outcome("alone")
    assert (run.steps, run.score) == (alone.steps, alone.score)
    assert not caplog.text


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_last_round_and_leaves_no_process(cli, how):
    process = started("train", "CartPole-v1", "--steps", "1e9", "--out", "run", "--workers", 2)
    wait_until(lambda: rows_in("run") > 2, process)
    status, _, err = cli("resume", "run")
    assert (status, err) == (2, "genegate: another process is writing to run\n")
    children = psutil.Process(process.pid).children()
    os.killpg(process.pid, how)
    _, err = process.communicate(timeout=60)
    assert process.returncode == 130
    assert err.endswith("genegate: interrupted; to continue: genegate resume run\n")
    assert "Traceback" not in err
    assert genegate.load("run").parameters.moments.samples == 2048 * rows_in("run")
    assert all_gone(children)


def test_total_steps_extends_a_finished_run_and_without_it_nothing_is_trained(cli):
    first = genegate.train("CartPole-v1", "ars", steps=5000, workers=1, out="run")
    before = outcome("run")
    assert json.loads(cli("resume", "run", "--json")[1])["score"] == first.score
    assert outcome("run") == before
    status, _, err = cli("resume", "run", "--total-steps", 1000)
    assert (status, "counts the whole run" in err) == (2, True)
    assert json.loads(cli("resume", "run", "--total-steps", "2e4", "--json")[1])["steps"] >= 20_000
    genegate.train("CartPole-v1", "ars", steps=20_000, workers=1, out="whole")
    assert outcome("run")[1] == outcome("whole")[1]


@pytest.mark.parametrize("damage", ["truncate", "flip", "delete"])
def test_a_damaged_checkpoint_leaves_the_one_before(damage):
    genegate.train("CartPole-v1", "ars", steps=14_000, workers=1, out="alone")
    interrupted(5000, "CartPole-v1", "ars", steps=14_000)
    newest = Path("run/checkpoint.safetensors")
    content = newest.read_bytes()
    newest.write_bytes(content[:-99] + (b"!" + content[-98:]) * (damage == "flip"))
    if damage == "delete":
        newest.unlink()
    genegate.resume("run", workers=1)
    assert outcome("run") == outcome("alone")


def test_what_cannot_be_resumed_is_named(cli, monkeypatch):
    def refusal(folder):
        status, _, err = cli("resume", folder)
        assert status == 2
        return err

    assert "no run folder" in refusal("nowhere")
    genegate.train(Aim, "ars", steps=1, workers=1, out="run")
    assert "environment has no name" in refusal("run")
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", 99)
        genegate.train("CartPole-v1", "ars", steps=1, workers=1, out="newer")
    assert "format 99, not 2; upgrade" in refusal("newer")
    for path in Path("newer").glob("checkpoint*"):
        path.write_text("")
    assert "no whole checkpoint; --init can start from its policy" in refusal("newer")


@pytest.mark.parametrize("writes_left", range(4, 11))
def test_a_full_disk_is_reported_and_loses_nothing_that_was_saved(cli, monkeypatch, writes_left):
    genegate.train("CartPole-v1", "ars", steps=6000, workers=1, out="alone")
    allowance, sync = iter(range(writes_left)), os.fsync

    def sync_until_full(descriptor):
        if next(allowance, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", sync_until_full)
        patch.setattr(execution, "_SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(execution, "_SHARE_SPENT_SAVING", 1e9)
        words = ["--algo", "ars", "--steps", 6000, "--workers", 1, "--out", "run"]
        status, _, err = cli("train", "CartPole-v1", *words)
    assert status == 1
    assert "cannot write to run: No space left on device" in err
    genegate.resume("run", workers=1)
    assert outcome("run") == outcome("alone")


class Unseeded(Counter):
    def observe(self):
        return np.random.default_rng().random(1, np.float32)


def test_an_environment_that_cannot_be_replayed_begins_afresh_and_says_so_once(caplog):
    interrupted(1, Unseeded, "a2c", steps=5000)
    assert genegate.resume("run", Unseeded, workers=2).steps >= 5000
    assert caplog.text.count("cannot be replayed") == 1


def test_an_atari_run_resumes(caplog):
    settings = {"actors": 2, "hidden": 16, "steps": 30, "eval_episodes": 1}
    limit = {"max_episode_steps": 50}
    first = genegate.train("ALE/Pong-v5", "g2ac", env_kwargs=limit, out="run", **settings)
    second = genegate.resume("run", total_steps=60)
    assert [row["steps"] for row in table("run/metrics.csv")] == ["30", "60"]
    before, after = (run.policy.parameters.weights for run in (first, second))
    assert 0 < abs(after - before).max() < 0.05
    assert "fresh episodes" in caplog.text


def test_a_runs_config_repeats_it_also_as_windows_saves_it(cli):
    words = ["--algo", "g2ac", "--steps", 3000, "--seed", 4, "--env-arg", "g=3", "--hidden", "8,9"]
    cli("train", "Pendulum-v1", *words, "--workers", 1, "--out", "first")
    text = Path("first/config.toml").read_text().replace("3000", "3e3")
    Path("windows.toml").write_text(text, "utf-8-sig", newline="\r\n")
    cli("train", "--config", "windows.toml", "--out", "second")
    assert outcome("second") == outcome("first")
    cli("train", "--config", "windows.toml", "--out", "third", "--algo", "ars", "--seed", 5)
    assert {'algo = "ars"', "seed = 5", "steps = 3000"} < {
        *Path("third/config.toml").read_text().splitlines()
    }


def test_a_moved_run_resumes():
    interrupted(1, "CartPole-v1", "ars", steps=6000)
    shutil.move("run", "elsewhere")
    assert genegate.resume("elsewhere").steps >= 6000


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"learning_rat = 1", "unknown setting 'learning_rat'; did you mean 'learning_rate'?"),
        (b"steps = 1,000", "is not valid TOML"),
        ("steps = 1".encode("utf-16"), "save it as UTF-8"),
        (b"actors = 1e9", "less than or equal to 4096"),
        (b"steps = true", "steps cannot be True"),
        (b"algo = 3", "algo must be a str"),
        (b"format = 2", "upgrade genegate"),
    ],
)
def test_a_bad_settings_file_is_refused(cli, content, message):
    Path("settings.toml").write_bytes(content)
    status, _, err = cli("train", "CartPole-v1", "--config", "settings.toml")
    assert status == 2
    assert message in err
