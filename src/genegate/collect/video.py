"""Filming one episode, with or without a display."""

import importlib.util
import os
import sys
from collections.abc import Generator, Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from genegate.collect.collector import Collector
from genegate.envs import atari
from genegate.envs.building import Env
from genegate.envs.sources import EnvLike, EnvSource, env_source
from genegate.errors import InputError, missing_extra
from genegate.policy.policy import Policy
from genegate.workers.worker import ProcessWorker

_ENCODINGS: dict[str, dict[str, Any]] = {
    ".mp4": {"macro_block_size": 2},
    # A palette for each frame, so that the film is never held in memory.
    ".gif": {
        "codec": "gif",
        "pix_fmt_out": "pal8",
        "macro_block_size": 1,
        "quality": None,
        "output_params": [
            "-vf",
            "split[a][b];[a]palettegen=stats_mode=single[p];[b][p]paletteuse=new=1",
        ],
    },
}


def film(
    path: Path,
    policy: Policy,
    env: EnvLike,
    kwargs: Mapping[str, Any],
    seed: int,
    stochastic: bool | None,
) -> None:
    if path.suffix.lower() not in _ENCODINGS:
        raise InputError(f"a video's name must end in {' or '.join(_ENCODINGS)}, unlike {path}")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for the video")
    if importlib.util.find_spec("imageio_ffmpeg") is None:
        raise missing_extra("a video", "video")
    sources = [env_source(env, kwargs)]
    with suppress(InputError):  # an instance has the render mode that it was made with
        sources.insert(0, env_source(env, {**kwargs, "render_mode": "rgb_array"}))
    unfinished = path.with_name(f".partial-{path.name}").absolute()
    # MuJoCo picks its renderer once, on import, so filming needs a process of its own.
    try:
        with closing(
            ProcessWorker(partial(_Studio, sources, policy), sources[0].label, _headless())
        ) as studio:
            studio.send("film", unfinished, seed, stochastic)
            studio.receive()
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def _headless() -> dict[str, str]:
    """The variables that let MuJoCo and pygame draw with no display, unless the user set them."""
    wanted = {"SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        wanted["MUJOCO_GL"] = "egl"
    return {name: os.environ.get(name, value) for name, value in wanted.items()}


class _Studio:
    def __init__(self, sources: list[EnvSource], policy: Policy) -> None:
        self._policy = policy
        self._source = sources[0]
        try:
            self._facts = self._source.probe()
        except InputError as error:
            if "argument 'render_mode'" not in str(error):
                raise
            self._source = sources[-1]  # a factory may have chosen the render mode itself
            self._facts = self._source.probe()
        policy.spec.check_fits(self._facts.observation_space, self._facts.action_space)

    def film(self, path: Path, seed: int, stochastic: bool | None) -> None:
        source, policy = self._source, self._policy
        build = partial(atari.FilmedGame, source.atari) if source.atari else source.build
        filmed = replace(source, build=lambda: _Camera(build(), path))
        with Collector(filmed, policy.spec, self._facts, workers=1) as collector:
            collector.evaluate(policy.parameters, [seed], stochastic)

    def close(self) -> None:
        pass


class _Camera(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, path: Path) -> None:
        super().__init__(env)
        self._path = path
        self._encoder: Generator[None, Any, None] | None = None

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        frame = (
            self.env.render() if type(self.unwrapped).render is not gymnasium.Env.render else None
        )
        if np.shape(frame)[2:] != (3,):  # type: ignore[arg-type]
            raise InputError('a video needs render() to return RGB, with render_mode="rgb_array"')
        frame = np.ascontiguousarray(frame, np.uint8)
        if self._encoder is None:
            import imageio_ffmpeg

            self._encoder = imageio_ffmpeg.write_frames(
                str(self._path),
                frame.shape[1::-1],
                fps=self.metadata.get("render_fps") or 30,
                ffmpeg_log_level="error",
                **_ENCODINGS[self._path.suffix.lower()],
            )
            next(self._encoder)
        self._encoder.send(frame)
        return result

    def close(self) -> None:
        if self._encoder is not None:
            self._encoder.close()
        self.env.close()
