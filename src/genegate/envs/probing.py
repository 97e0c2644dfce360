"""Trying an environment once, so that what is wrong with it is named before any work starts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from genegate.envs.gymnasium_envs import Env
from genegate.errors import Error, InputError, RunError
from genegate.networks.actions import ActionCodec
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import PolicySpec

NEW_API = (
    "subclass gymnasium.Env, with reset(*, seed=None, options=None) returning (observation, info) "
    "and step returning (observation, reward, terminated, truncated, info); "
    "the shimmy package wraps old Gym environments"
)


class EnvFacts(NamedTuple):
    observations: ObservationCodec
    action_space: gymnasium.Space[Any]
    episode_limit: int | None
    masked: bool
    atari_repeat: int | None = None  # for an Atari game: raw screens to each action

    @property
    def observation_space(self) -> gymnasium.Space[Any]:
        return self.observations.space

    def policy_spec(
        self, hidden: Sequence[int], scale_actions: bool, recurrent: bool = False
    ) -> PolicySpec:
        spec = PolicySpec.of(self.observations, self.action_space, hidden, scale_actions, recurrent)
        return replace(spec, masked=self.masked, atari_repeat=self.atari_repeat)


def examine(env: Env, label: str) -> EnvFacts:
    for space in ("observation_space", "action_space"):
        if not isinstance(getattr(env, space, None), gymnasium.Space):
            raise InputError(f"{label} needs a space from gymnasium.spaces as its {space}")
    observations = ObservationCodec(env.observation_space)
    actions = ActionCodec(env.action_space, scaled=True)
    try:
        masks = _try_one_step(env, label, observations, actions)
    except Error:
        raise
    except Exception as cause:
        raise RunError.caused_by(cause, label) from None
    masks = masks and len(actions.mask_columns) > 0
    return EnvFacts(observations, env.action_space, _episode_limit(env), masks)


def _try_one_step(
    env: Env, label: str, observations: ObservationCodec, actions: ActionCodec
) -> bool:
    old_api = InputError(f"{label} follows the old Gym API: {NEW_API}")
    try:
        first = env.reset(seed=0)
    except TypeError as cause:
        if any(f"keyword argument '{name}'" in str(cause) for name in ("seed", "options")):
            raise old_api from None
        raise
    if not (isinstance(first, tuple) and len(first) == 2 and isinstance(first[1], dict)):
        raise old_api
    for field in observations.fields:
        field.check(first[0])
    by_method = env.has_wrapper_attr("action_masks")
    outputs = np.zeros((1, actions.size), np.float32)
    if len(actions.mask_columns):
        actions.write_mask(
            env.get_wrapper_attr("action_masks")() if by_method else first[1].get("action_mask"),
            outputs[0],
        )
    try:
        *_, info = result = env.step(next(iter(actions.decode(outputs))))
    except ValueError as cause:  # a wrapper unpacks the result first
        if "expected 5, got 4" in str(cause):
            raise old_api from None
        raise
    if len(result) != 5:
        raise old_api
    return by_method or "action_mask" in first[1] or "action_mask" in (info or ())


def _episode_limit(env: Env) -> int | None:
    while isinstance(env, gymnasium.Wrapper):
        if isinstance(env, gymnasium.wrappers.TimeLimit):
            return int(env._max_episode_steps)  # `spec` has it only for registered ids
        env = env.env
    return None
