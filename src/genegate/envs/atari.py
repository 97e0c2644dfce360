"""Atari games, on ale-py's native vector environment."""

import importlib.util
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from genegate.envs.vector import EpisodeEnd, TimeStep
from genegate.errors import InputError, missing_extra, unknown_name
from genegate.streams import Stream, episode_seeds, stream

FRAMES_IN_A_STEP = 4
_FRAME_LIMIT, _NO_LIMIT = "max_num_frames_per_episode", 2**31 - 1
_ARGUMENTS = (
    "repeat_action_probability",
    "full_action_space",
    _FRAME_LIMIT,
    "noop_max",
)


def register_games(wanted: str) -> None:
    """Put the games in Gymnasium's registry, for an id that is not there yet."""
    if importlib.util.find_spec("ale_py") is not None:
        importlib.import_module("ale_py")
    elif re.search(r"^ALE/|NoFrameskip-", wanted):
        raise missing_extra(wanted, "atari")


@dataclass(frozen=True)
class Protocol:
    """How a game is played. The id decides whether actions are sticky."""

    game: str
    arguments: Mapping[str, Any]
    screens_in_a_step: int  # how many the id's own Gymnasium environment shows for each step

    @classmethod
    def of(cls, spec: EnvSpec, kwargs: Mapping[str, Any]) -> "Protocol | None":
        """None for any other environment, and for a game that is asked for its RAM."""
        own = {**spec.kwargs, **kwargs}
        if spec.entry_point != "ale_py.env:AtariEnv" or own.get("obs_type") == "ram":
            return None
        if own["frameskip"] not in (1, FRAMES_IN_A_STEP):
            raise InputError(
                f"{spec.id} skips {own['frameskip']} frames; use {spec.name}NoFrameskip-v4 "
                f"or ALE/{spec.name}-v5"
            )
        valid = [*_ARGUMENTS, "max_episode_steps"]
        for name in own.keys() - {*valid, "game", "frameskip", "render_mode"}:
            raise unknown_name("Atari argument", name, valid)
        arguments = {name: own[name] for name in _ARGUMENTS if name in own}
        # For Gymnasium, -1 steps or 0 frames are no limit; the vector environment would stop.
        if (steps := own.get("max_episode_steps") or 0) > 0:
            arguments[_FRAME_LIMIT] = min(steps * FRAMES_IN_A_STEP, _NO_LIMIT)
        elif (arguments.get(_FRAME_LIMIT) or 0) <= 0:
            arguments[_FRAME_LIMIT] = _NO_LIMIT
        return cls(own["game"], arguments, FRAMES_IN_A_STEP // own["frameskip"])

    @property
    def episode_limit(self) -> int | None:
        frames: int = self.arguments[_FRAME_LIMIT]
        return None if frames == _NO_LIMIT else frames // FRAMES_IN_A_STEP

    def open(self, games: int, threads: int, autoreset: str, **picture: Any) -> Any:
        import ale_py

        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        return ale_py.AtariVectorEnv(
            self.game,
            games,
            num_threads=threads,
            autoreset_mode=autoreset,
            frameskip=FRAMES_IN_A_STEP,
            reward_clipping=False,  # it would lose the raw score; the learner clips
            episodic_life=False,  # it would restart the whole game at the first lost life
            **self.arguments,
            **picture,
        )


class Game(gymnasium.Env[np.ndarray, int]):
    """One game with the preprocessing of training, for playing whole episodes."""

    def __init__(self, protocol: Protocol) -> None:
        self._games = protocol.open(1, threads=1, autoreset="NextStep")
        self.observation_space = self._games.single_observation_space
        self.action_space = self._games.single_action_space

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        return self._games.reset(seed=seed)[0][0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        frames, reward, terminated, truncated, _ = self._games.step(np.array([action], np.int32))
        return frames[0], float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}


class FilmedGame(Game):
    """The vector environment cannot render, so a twin in colour plays the same moves."""

    def __init__(self, protocol: Protocol) -> None:
        super().__init__(protocol)
        self.metadata = {"render_fps": 60 // FRAMES_IN_A_STEP}
        picture = {"img_height": 210, "img_width": 160, "grayscale": False, "stack_num": 1}
        self._twin = protocol.open(1, threads=1, autoreset="NextStep", **picture)

    def reset(
        self, *, seed: int | None = None, options: Any = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        self._screens = self._twin.reset(seed=seed)[0]
        return super().reset(seed=seed)

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._screens = self._twin.step(np.array([action], np.int32))[0]
        return super().step(action)

    def render(self) -> Any:
        return self._screens[0, 0]


class Games:
    """A `VecEnv` with a game for each actor, stepped together by the emulator's own threads."""

    logit_masks: np.ndarray | None = None
    finished = False

    def __init__(self, protocol: Protocol, count: int, seed: int, threads: int) -> None:
        self._games = protocol.open(count, threads, autoreset="SameStep")
        # One number would seed the games s, s + 1, ..., which the next run's seed would share.
        self._begin([episode_seeds(stream(seed, Stream.ACTOR, i), 1)[0] for i in range(count)])

    def resume(self, rng: np.random.Generator) -> None:
        self._begin(episode_seeds(rng, len(self.observations)))  # not the run's first games again

    def _begin(self, seeds: list[int]) -> None:
        frames, info = self._games.reset(seed=np.array(seeds))
        self.observations: np.ndarray = frames.reshape(len(seeds), -1)
        self._lives = info["lives"]
        self._scores, self._lengths = np.zeros(len(seeds)), np.zeros(len(seeds), int)

    def step(self, raw_actions: np.ndarray) -> TimeStep:
        frames, rewards, terminated, truncated, info = self._games.step(raw_actions.argmax(axis=-1))
        self.observations = frames.reshape(len(frames), -1)
        self._scores += rewards
        self._lengths += 1
        over = terminated | truncated
        ends = [
            EpisodeEnd(
                0,
                actor,
                float(self._scores[actor]),
                int(self._lengths[actor]),
                None if terminated[actor] else info["final_obs"][actor].ravel(),
            )
            for actor in np.flatnonzero(over).tolist()
        ]
        self._scores[over], self._lengths[over] = 0, 0
        # After a game's end, the lives are the next game's.
        lost_lives, self._lives = (info["lives"] < self._lives) & ~over, info["lives"]
        return TimeStep(rewards, ends, lost_lives)
