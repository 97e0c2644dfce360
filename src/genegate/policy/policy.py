"""A trained policy, which acts on one observation or on a batch."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from genegate.errors import InputError
from genegate.networks.actions import MASK_KEY
from genegate.networks.spaces import row_of
from genegate.networks.spec import Forward, Parameters, PolicySpec, brief
from genegate.policy.screens import Screens, is_screen

# Wrappers travel among an environment's arguments, under a name that no real one can have.
WRAPPERS = "genegate.wrappers"


class Origin(NamedTuple):
    """The environment that a policy was trained on, as `ENV` and `--env-arg` would name it."""

    env: str
    env_args: tuple[str, ...] = ()

    @property
    def names_code(self) -> bool:
        return ":" in self.env or any(WRAPPERS in argument for argument in self.env_args)


class Policy:
    """Maps an environment's raw observations to actions of its own action space."""

    def __init__(
        self, spec: PolicySpec, parameters: Parameters, origin: Origin | None = None
    ) -> None:
        self.spec = spec
        self.parameters = parameters
        self.origin = origin
        self._forward = Forward(spec, parameters, rows=1)
        self._rows: np.ndarray | None = None  # what it has just seen [environments, size]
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
        observations = self.spec.observations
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
        rows, first = self._memory(1)
        observations.write(observation, rows[0])
        if mask is None and self.spec.observes_mask:
            mask = observation[MASK_KEY]
        raw_action = self._raw_actions(rows, first, None if mask is None else [mask], deterministic)
        self._action = next(iter(self.spec.actions.decode(raw_action)))
        return self._action

    def act_batch(
        self,
        observations: Any,
        masks: Any = None,
        deterministic: bool | None = None,
        first: Any = None,
    ) -> Any:
        """`act` for many environments, with all arrays batched as a vector environment's are.

        Each row has its own memory. `first` is true for the rows that begin an episode.
        """
        codec = self.spec.observations
        count = len(codec.fields[0].batch_in(observations))
        if first is not None and np.shape(first) != (count,):
            raise InputError(f"first needs a flag for each of the {count} observations")
        rows, fresh = self._memory(count)
        rows = codec.following(rows, observations)
        if masks is None and self.spec.observes_mask:
            masks = observations[MASK_KEY]
        each = None if masks is None else [row_of(masks, row) for row in range(count)]
        beginning = fresh or ([] if first is None else np.flatnonzero(first).tolist())
        return self.spec.actions.batch(self._raw_actions(rows, beginning, each, deterministic))

    def reset(self) -> None:
        """Clear recurrent state and stacked frames. Call it at the start of each episode."""
        self._screens = self._rows = None

    def _memory(self, count: int) -> tuple[np.ndarray, list[int]]:
        """A copy of the last rows, and which of them are new."""
        if self._rows is not None and len(self._rows) == count:
            return self._rows.copy(), []
        if len(self._forward.carry) != count:
            self._forward, self._rows = Forward(self.spec, self.parameters, count), None
        codec = self.spec.observations
        dtype = np.float64 if codec.continuous else codec.dtype
        return np.zeros((count, codec.size), dtype), [*range(count)]

    def _raw_actions(
        self, rows: np.ndarray, first: list[int], masks: Any, deterministic: bool | None
    ) -> np.ndarray:
        observations, actions = self.spec.observations, self.spec.actions
        if np.count_nonzero(np.isfinite(rows)) < rows.size:  # several times quicker than `all`
            raise InputError(next(filter(None, map(observations.not_finite, rows))))
        for row in first:
            observations.begin(rows, row)
            self._forward.forget(row)
        self._rows, raw_actions = rows, self._forward(rows)
        if masks is not None:
            logit_masks = np.zeros_like(raw_actions)
            for mask, logit_mask in zip(masks, logit_masks, strict=True):
                actions.write_mask(mask, logit_mask)
            raw_actions += logit_masks
        elif self.spec.masked:
            warnings.warn("this policy learnt with action masks, and was given none", stacklevel=3)
        if self.spec.sampled if deterministic is None else not deterministic:
            raw_actions += actions.noise(self._rng, len(rows), self.parameters.log_std)
        return raw_actions

    def __repr__(self) -> str:
        widths = "-".join(str(layer.outputs) for layer in self.spec.network.layers)
        return f"<Policy {self.spec.observations.size}-{widths}, {brief(self.action_space)}>"
