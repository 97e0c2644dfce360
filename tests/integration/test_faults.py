"""Environments that are wrong or go wrong: the message, the exit status and what is left."""

import json
from pathlib import Path

import faulty_envs
import pytest
from helpers import live_workers

import genegate

ENVS = faulty_envs.__file__


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("GraphSeen", "observation['net'] is a Graph space, which has no fixed size: pad it"),
        ("SequenceSeen", "observation is a Sequence space, which has no fixed size: pad it"),
        ("TextActed", "action is a Text space, which has no fixed size: encode it"),
        ("OldGym", "old Gym API: subclass gymnasium.Env"),
        ("OldReset", "old Gym API: subclass gymnasium.Env"),
        ("OldStep", "old Gym API: subclass gymnasium.Env"),
        ("NoSpaces", "needs a space from gymnasium.spaces as its observation_space"),
        ("WrongShape", "observation has shape (2,), but its space has (1,)"),
        ("WrongMask", "the action mask has 3 entries, but the discrete actions have 2 options"),
    ],
)
def test_what_cannot_be_trained_is_refused_at_the_start(cli, name, advice):
    status, _, err = cli("train", f"{ENVS}:{name}")
    assert status == 2
    assert advice in err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("fault", "algo", "workers", "message"),
    [
        ("raise", "a2c", 1, 'raise KeyError("the valve is stuck")'),
        ("raise", "ars", 2, 'raise KeyError("the valve is stuck")'),
        ("die", "a2c", 2, "a worker process died (exit status 3)"),
        ("reward", "ars", 1, "the reward is inf, at step 40 of the episode with seed "),
        ("nan", "a2c", 2, "observation['arm'][1] is nan, at step 40 of the episode with seed "),
        ("nan", "ars", 1, "observation['arm'][1] is nan, at step 40 of the episode with seed "),
        ("outside", "a2c", 1, "observation['mode'] is 2, which is outside its space"),
        ("mask", "a2c", 1, "leaves a choice with no legal option, at step 40"),
    ],
)
def test_a_fault_stops_the_run_and_leaves_it_ready_to_resume(cli, fault, algo, workers, message):
    Path("fault.txt").write_text(fault)
    words = ["--algo", algo, "--steps", 1000, "--workers", workers, "--out", "run"]
    status, _, err = cli("train", f"{ENVS}:Faulty", *words)
    assert status == 1
    assert message in err
    assert "rollout" not in err  # the traceback is the user's own
    assert not live_workers()
    Path("fault.txt").write_text("mended")
    assert json.loads(cli("resume", "run", "--workers", 1, "--json")[1])["score"] == 50


def test_the_named_seed_reproduces_the_fault():
    Path("fault.txt").write_text("some seeds")
    with pytest.raises(genegate.RunError, match="the reward is nan") as caught:
        genegate.train(faulty_envs.Faulty, "a2c", workers=1)
    assert int(str(caught.value).split()[-1]) % 7 == 3


def test_what_an_environment_prints_stays_out_of_the_json(cli):
    Path("fault.txt").write_text("print")
    _, out, err = cli("train", f"{ENVS}:Faulty", "--steps", 100, "--workers", 2, "--json")
    assert json.loads(out)["score"] == 50
    assert "chatter from C" in err
