"""Filming one episode, with or without a display."""

import importlib.util
import os
import sys
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np

from genegate.collect.collector import Collector
from genegate.collect.encoder import FORMATS, SIGNATURE, Encoder
from genegate.envs import atari
from genegate.envs.building import Env
from genegate.envs.sources import EnvLike, EnvSource, env_source
from genegate.envs.vector_envs import VectorEnv
from genegate.errors import InputError, missing_extra
from genegate.policy.policy import Policy
from genegate.targets import check_replaceable, staged
from genegate.workers.worker import ProcessWorker


def film(
    path: Path,
    policy: Policy,
    env: EnvLike,
    kwargs: Mapping[str, Any],
    seed: int,
    stochastic: bool | None,
) -> None:
    if path.suffix.lower() not in FORMATS:
        raise InputError(f"a video's name must end in {' or '.join(FORMATS)}, unlike {path}")
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent} for the video")
    check_replaceable(path, "a video", SIGNATURE)
    if importlib.util.find_spec("imageio_ffmpeg") is None:
        raise missing_extra("a video", "video")
    sources = [env_source(env, kwargs)]
    with suppress(InputError):  # an instance has the render mode that it was made with
        sources.insert(0, env_source(env, {**kwargs, "render_mode": "rgb_array"}))
    # MuJoCo picks its renderer once, on import, so filming needs a process of its own.
    build, label = partial(_Studio, sources, policy), sources[0].label
    with staged(path) as unfinished, closing(ProcessWorker(build, label, _headless())) as studio:
        studio.send("film", Encoder(unfinished.absolute(), path), seed, stochastic)
        studio.receive()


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

    def film(self, encoder: Encoder, seed: int, stochastic: bool | None) -> None:
        source, policy = self._source, self._policy
        build = partial(atari.FilmedGame, source.atari) if source.atari else source.build
        camera: Any = _VectorCamera if self._facts.num_envs else _Camera
        filmed = replace(source, build=lambda: camera(build(), encoder))
        facts = self._facts._replace(signature=None)  # so that it plays this episode and no check
        with Collector(filmed, policy.spec, facts, workers=1) as collector:
            collector.evaluate(policy.parameters, [seed], stochastic)
        encoder.finish()

    def close(self) -> None:
        pass


class _Camera(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, encoder: Encoder) -> None:
        super().__init__(env)
        self._encoder = encoder

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        frame = (
            self.env.render() if type(self.unwrapped).render is not gymnasium.Env.render else None
        )
        _record(self._encoder, frame, self.metadata)
        return result


class _VectorCamera(gymnasium.vector.VectorWrapper):
    """Films the first environment."""

    def __init__(self, env: VectorEnv, encoder: Encoder) -> None:
        super().__init__(env)
        self._encoder = encoder

    def step(self, actions: Any) -> Any:
        result = self.env.step(actions)
        frames = self.env.render() if self.render_mode else None
        _record(self._encoder, None if frames is None else frames[0], self.metadata)
        return result


def _record(encoder: Encoder, frame: Any, metadata: Mapping[str, Any]) -> None:
    if np.shape(frame)[2:] != (3,):
        raise InputError('a video needs render() to return RGB, with render_mode="rgb_array"')
    encoder.add(np.asarray(frame, np.uint8), metadata.get("render_fps") or 30)
