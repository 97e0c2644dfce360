"""A trained policy, which acts on one observation at a time."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from genegate.errors import InputError
from genegate.networks.actions import MASK_KEY
from genegate.networks.spec import Forward, Parameters, PolicySpec, brief
from genegate.policy.screens import Screens, is_screen


class Origin(NamedTuple):
    """The environment that a policy was trained on, as `ENV` and `--env-arg` would name it."""

    env: str
    env_args: tuple[str, ...] = ()


class Policy:
    """Maps an environment's raw observations to actions of its own action space."""

    def __init__(
        self, spec: PolicySpec, parameters: Parameters, origin: Origin | None = None
    ) -> None:
        self.spec = spec
        self.parameters = parameters
        self.origin = origin
        self._forward = Forward(spec, parameters, rows=1)
        self._rng = np.random.default_rng()
        self._screens: Screens | None = None
        self._action: Any = None

    @property
    def observation_space(self) -> Space[Any]:
        return self.spec.observations.space

    @property
    def action_space(self) -> Space[Any]:
        return self.spec.actions.space

    def act(self, observation: Any, mask: Any = None, deterministic: bool | None = None) -> Any:
        """The likeliest action for one observation or, if not `deterministic`, a sampled one.

        By default it acts as it was scored, which on Atari is by sampling. `mask` marks the legal
        options of discrete actions with true. An Atari policy takes preprocessed stacks or, if
        its Gymnasium environment skips no frames, that one's screens one after another.
        """
        observations, actions = self.spec.observations, self.spec.actions
        if self.spec.atari_repeat and is_screen(observation):
            if self.spec.atari_repeat == 1:
                raise InputError(
                    "these screens skip frames that the policy saw in training; instead, use "
                    "FrameStackObservation(AtariPreprocessing(gymnasium.make(ID, frameskip=1)), 4)"
                )
            shape = observations.space.shape or ()
            self._screens = self._screens or Screens(shape, self.spec.atari_repeat)
            observation = self._screens.add(observation)
            if observation is None:
                return self._action
        row = np.empty(
            (1, observations.size), np.float64 if observations.continuous else observations.dtype
        )
        observations.write(observation, row[0])
        if not np.isfinite(row).all():
            raise InputError(str(observations.not_finite(row[0])))
        raw_action = self._forward(row)
        if mask is None and self.spec.observes_mask:
            mask = observation[MASK_KEY]
        if mask is not None:
            logit_mask = np.zeros(actions.size, np.float32)
            actions.write_mask(mask, logit_mask)
            raw_action += logit_mask
        elif self.spec.masked:
            warnings.warn("this policy learnt with action masks, and was given none", stacklevel=2)
        if self.spec.sampled if deterministic is None else not deterministic:
            raw_action += actions.noise(self._rng, 1, self.parameters.log_std)
        self._action = next(iter(actions.decode(raw_action)))
        return self._action

    def reset(self) -> None:
        """Clear recurrent state and stacked screens. Call it at the start of each episode."""
        self._screens = None
        self._forward.forget(0)

    def __repr__(self) -> str:
        widths = "-".join(str(layer.outputs) for layer in self.spec.network.layers)
        return f"<Policy {self.spec.observations.size}-{widths}, {brief(self.action_space)}>"
