"""Filming an episode, with no display."""

import json
import os
import sys
from ctypes.util import find_library
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from tiny_envs import Aim

import genegate


@pytest.fixture(autouse=True)
def no_display(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.filterwarnings("ignore:os.fork")  # reading the film back, beside JAX
@pytest.mark.parametrize(
    ("env", "name"),
    [("CartPole-v1", "a b.gif"), ("InvertedPendulum-v5", "-a.mp4"), ("ALE/Pong-v5", "a.MP4")],
)
def test_the_film_shows_each_step_of_the_first_episode(cli, env, name):
    has_egl = any(find_library(f"EGL_{maker}") for maker in ("mesa", "nvidia"))
    if "Pendulum" in env and sys.platform == "linux" and not (has_egl or "CI" in os.environ):
        pytest.skip("MuJoCo needs an EGL driver to draw with no display")
    settings = {"steps": 1, "population": 2, "eval_episodes": 1, "workers": 1}
    genegate.train(env, "ars", env_kwargs={"max_episode_steps": 30}, out="run", **settings)
    status, out, err = cli("evaluate", "run", "--episodes", 1, f"--video={name}", "--json")
    assert status == 0, err
    _, *frames = imageio_ffmpeg.read_frames(
        Path(name).absolute(), output_params=["-fps_mode", "passthrough"]
    )
    assert [len(frames)] == json.loads(out)["lengths"]
    assert frames[0] != frames[-1]
    assert np.frombuffer(frames[-1], np.uint8).std() > 5
    assert sorted(path.name for path in Path().iterdir()) == sorted([name, "run"])


def test_what_cannot_be_filmed_is_refused():
    policy = genegate.train(Aim, "ars", steps=1, workers=1).policy
    for name, message in [("a.avi", "must end in"), ("b/a.gif", "no folder"), ("a.gif", "render")]:
        with pytest.raises(genegate.InputError, match=message):
            genegate.evaluate(policy, Aim, video=name)
    assert not list(Path().iterdir())
