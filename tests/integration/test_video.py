"""Filming an episode, with no display."""

import json
import os
import resource
import sys
from ctypes.util import find_library
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image, ImageSequence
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


class Flicker(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, render_mode=None, most_bytes=None):
        self.metadata = {"render_fps": 125}
        self.most_bytes = most_bytes

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return 0, {}

    def step(self, action):
        self.time += 1
        return 0, 0.0, self.time == 50, False, {}

    def render(self):
        if self.most_bytes:  # as a full disk would, for the filming process and ffmpeg
            resource.setrlimit(resource.RLIMIT_FSIZE, (self.most_bytes, self.most_bytes))
        return self.np_random.integers(256, size=(15, 17, 3), dtype=np.uint8)


@pytest.fixture
def flickering():
    return genegate.train(Flicker, "ars", steps=1, population=2, eval_episodes=1, workers=1).policy


def test_a_fast_gif_keeps_its_length_at_a_rate_that_browsers_obey(flickering):
    genegate.evaluate(flickering, Flicker, 1, video="a.gif")
    with Image.open("a.gif") as gif:
        delays = [frame.info["duration"] for frame in ImageSequence.Iterator(gif)]
    assert delays == [20] * 20


@pytest.mark.parametrize("name", ["a.gif", "a.mp4"])
def test_only_a_whole_film_replaces_a_film_and_nothing_else(flickering, name):
    genegate.evaluate(flickering, Flicker, 1, video=name)
    first = Path(name).read_bytes()
    with pytest.raises(genegate.RunError, match=f"cannot write {name}: File too large"):
        genegate.evaluate(flickering, Flicker, 1, video=name, env_kwargs={"most_bytes": 1000})
    assert [path.read_bytes() for path in Path().iterdir()] == [first]
    Path(name).write_text("a holiday")
    with pytest.raises(genegate.InputError, match="exists"):
        genegate.evaluate(flickering, Flicker, 1, video=name)
