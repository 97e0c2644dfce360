"""Atari: scores, lives and frames against the emulator and Gymnasium's own wrappers."""

import json
import runpy
import subprocess

import ale_py
import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from helpers import GENEGATE

import genegate
from genegate.algorithms.actor_critic import ActorCritic
from genegate.envs.atari import Game, Games
from genegate.envs.sources import env_source
from genegate.policy.screens import Screens

gymnasium.register_envs(ale_py)
FIRE = 1


def protocol(env_id, **kwargs):
    return env_source(env_id, {"noop_max": 0, **kwargs}).atari


def started(env):
    """Reset, and press FIRE for one frame, as the vector environment does."""
    env.reset(seed=0)
    env.unwrapped.ale.act(env.unwrapped._action_set[FIRE])
    return env


def play_a_game(games, actions):
    steps = []
    for action in actions:
        steps.append(games.step(np.eye(6)[[action]]))
        if steps[-1].ends:
            return steps
    raise AssertionError("the game did not end")


def test_a_games_raw_score_is_the_emulators_and_a_lost_life_does_not_end_it():
    env_id, actions = "SpaceInvadersNoFrameskip-v4", np.random.default_rng(0).integers(6, size=3000)
    steps = play_a_game(Games(protocol(env_id), 1, seed=0, threads=1), actions)
    env, score, lives = started(gymnasium.make(env_id)), 0, []
    for action in actions[: len(steps)]:
        for _ in range(4):
            _, reward, over, _, info = env.step(action)
            score += reward
        lives.append(info["lives"])
    (ending,) = steps[-1].ends
    assert over
    assert (ending.score, ending.length) == (score, len(steps))
    assert max(step.rewards[0] for step in steps) > 1
    lost = [time for time, step in enumerate(steps) if step.lost_lives[0]]
    assert lost == (1 + np.flatnonzero(np.diff(lives) < 0)).tolist()[:2]
    assert len(lost) == 2


def test_the_learner_sees_signs_and_lost_lives_while_records_stay_raw(monkeypatch):
    seen, records, batch = [], [], ActorCritic.batch

    def spy(self, *arguments):
        made = batch(self, *arguments)
        seen.append((made.transitions.terminated.sum(), self.settings.clip_rewards))
        return made

    monkeypatch.setattr(ActorCritic, "batch", spy)
    settings = {"actors": 2, "horizon": 20, "hidden": 16, "steps": 2000, "eval_episodes": 1}
    genegate.train("SpaceInvadersNoFrameskip-v4", "a2c", progress=records.append, **settings)
    returns_ended, clipped = zip(*seen, strict=True)
    assert all(clipped)
    assert sum(returns_ended) >= 3 * records[-1]["episodes"] > 0
    assert records[-1]["score"] > 30


@pytest.fixture(scope="module")
def pong():
    settings = {"actors": 2, "hidden": 16, "steps": 1, "eval_episodes": 1, "workers": 1}
    return genegate.train("ALE/Pong-v5", "a2c", env_kwargs={"max_episode_steps": 5}, **settings)


@pytest.mark.parametrize("limit", [{"max_episode_steps": -1}, {"max_num_frames_per_episode": 0}])
def test_gymnasiums_ways_of_saying_no_limit_give_whole_games(limit):
    game = env_source("ALE/Pong-v5", limit).build()
    game.reset(seed=0)
    while not any(ending := game.step(0)[2:4]):
        pass
    assert ending == (True, False)


def test_the_limit_of_an_instance_is_obeyed(pong):
    env = gymnasium.make("ALE/Pong-v5", max_episode_steps=30)
    (length,) = genegate.evaluate(pong.policy, env, episodes=1, workers=1).lengths
    assert 20 < length <= 30  # the emulator counts the idle frames at a game's start


def test_screens_that_skip_frames_are_refused(pong):
    screen, _ = gymnasium.make("ALE/Pong-v5").reset(seed=0)
    with pytest.raises(genegate.InputError, match="AtariPreprocessing"):
        pong.policy.act(screen)


def test_a_policy_and_its_exports_sample_as_it_was_scored(pong):
    genegate.export(pong.policy, numpy="exported.py", onnx="exported.onnx")
    stack = np.zeros((4, 84, 84), np.uint8)
    for act in (pong.policy.act, runpy.run_path("exported.py")["act"]):
        assert len({act(stack) for _ in range(20)}) > 1
        assert len({act(stack, deterministic=True) for _ in range(5)}) == 1
    session = onnxruntime.InferenceSession("exported.onnx")
    inputs = {session.get_inputs()[0].name: stack[None]}
    assert len({session.run(None, inputs)[0].item() for _ in range(20)}) > 1


def test_frames_match_gymnasiums_preprocessing_and_the_policys_own():
    env_id = "PongNoFrameskip-v4"
    game, raw = Game(protocol(env_id)), started(gymnasium.make(env_id))
    wrapped = started(FrameStackObservation(AtariPreprocessing(gymnasium.make(env_id), 0), 4))
    game.reset(seed=0)
    screens = Screens((4, 84, 84), repeat=4)
    screens.add(raw.unwrapped.ale.getScreenRGB())
    for time, action in enumerate(np.random.default_rng(0).integers(6, size=60)):
        native = game.step(action)[0].astype(int)
        stacks = [wrapped.step(action)[0], [screens.add(raw.step(action)[0]) for _ in range(4)][-1]]
        if time >= 4:
            assert np.abs(stacks - native).max() <= 1


def test_each_id_has_its_own_protocol():
    sticky = [
        protocol(i).arguments["repeat_action_probability"]
        for i in ("PongNoFrameskip-v4", "ALE/Pong-v5")
    ]
    assert sticky == [0, 0.25]
    assert env_source("ALE/Pong-v5", {"obs_type": "ram"}).atari is None
    with pytest.raises(genegate.InputError, match="use PongNoFrameskip-v4 or ALE/Pong-v5"):
        genegate.train("Pong-v4")
    with pytest.raises(genegate.InputError, match="did you mean 'BreakoutNoFrameskip-v4'"):
        genegate.train("BreakoutNoframeskip-v4")


def test_a_saved_policy_needs_no_wrappers_and_a_frame_limit_ends_its_games(cli):
    words = ["--algo", "g2ac", "--preset", "g2n-atari", "--actors", 2, "--steps", 50, "--json"]
    limit = ["--env-arg", "max_num_frames_per_episode=600", "--eval-episodes", 2, "--hidden", 16]
    trained = json.loads(cli("train", "BreakoutNoFrameskip-v4", *words, *limit, "--out", "run")[1])
    policy = genegate.load("run/policy.safetensors")
    result = genegate.evaluate(policy, episodes=2)
    assert result.mean == trained["score"]
    assert result == genegate.evaluate(policy, episodes=2, stochastic=True)
    assert max(result.lengths) <= 150
    env = gymnasium.make("BreakoutNoFrameskip-v4", max_num_frames_per_episode=600)
    assert genegate.evaluate(policy, env, episodes=2) == result
    screen, _ = env.reset(seed=0)
    actions = np.reshape([policy.act(screen) for _ in range(80)], (20, 4))
    assert (actions == actions[:, :1]).all()
    assert len(set(actions[:, 0])) > 1


def test_workers_that_played_a_game_exit_in_silence():
    words = ["train", "PongNoFrameskip-v4", "--algo", "ars", "--steps", "1", "--population", "2"]
    words += ["--workers", "2", "--eval-episodes", "2", "--env-arg", "max_episode_steps=60"]
    done = subprocess.run([*GENEGATE, *words], capture_output=True, text=True, check=True)
    assert "leaked" not in done.stderr
