"""A policy: a fixed blueprint, and the parameters that training changes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from genegate.errors import InputError
from genegate.policy.actions import ActionCodec
from genegate.policy.network import Network
from genegate.policy.normaliser import Moments, Normaliser
from genegate.policy.observations import ObservationCodec
from genegate.policy.screens import Screens, is_screen

MAX_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class Blueprint:
    observations: ObservationCodec
    actions: ActionCodec
    scale_actions: bool
    network: Network
    atari_repeat: int | None = None  # for an Atari game: raw screens to each action
    sampled: bool = False  # whether scoring samples its actions, as on Atari
    masked: bool = False  # whether it was trained with action masks

    @classmethod
    def of(
        cls,
        observation_space: Space[Any],
        action_space: Space[Any],
        hidden: Sequence[int],
        scale_actions: bool,
        recurrent: bool = False,
    ) -> "Blueprint":
        observations = ObservationCodec(observation_space)
        actions = ActionCodec(action_space, scale_actions)
        network = Network.of(
            observations.size, hidden, actions.size, observations.images, recurrent
        )
        if network.size > MAX_WEIGHTS:
            raise InputError(
                f"the network would have {network.size:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}; lower hidden"
            )
        return cls(observations, actions, scale_actions, network)

    def check_fits(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        if not self.observations.reads(observation_space):
            raise InputError(
                f"the policy observes {_brief(self.observations.space)}, "
                f"but the environment gives {_brief(observation_space)}"
            )
        if action_space != self.actions.space:
            raise InputError(
                f"the policy acts in {_brief(self.actions.space)}, "
                f"but the environment takes {_brief(action_space)}"
            )


def _brief(space: Space[Any]) -> str:
    return " ".join(str(space).split())


class Parameters(NamedTuple):
    weights: np.ndarray  # [network.size], or [rows, network.size] for a network on each row
    log_std: np.ndarray  # [actions.spreads]
    gate: np.ndarray | None  # booleans [genes], or [rows, genes] for a gate on each row
    moments: Moments | None  # of the observations

    @classmethod
    def restored(cls, saved: Sequence[Any]) -> "Parameters":
        """From a checkpoint, which keeps tuples as lists."""
        weights, log_std, gate, moments = saved
        return cls(weights, log_std, gate, moments and Moments(*moments))


class Forward:
    """The NumPy forward pass, from observation vectors [rows, size] to outputs [rows, size].

    Each row is a matrix product of its own. Its result is then the same, bit for bit, whichever
    rows share the call, so the number of workers cannot change a run.
    """

    def __init__(self, blueprint: Blueprint, parameters: Parameters, rows: int) -> None:
        def for_each_row(vector: np.ndarray) -> np.ndarray:
            # On arrays this small, broadcasting at every step would cost more than the sums.
            full = np.empty((rows, 1, vector.shape[-1]), np.float32)
            full[...] = vector
            return full

        self._blueprint = blueprint
        self._network = network = blueprint.network
        self._parameters = parameters
        self._memory = network.no_memory()
        self._tensors = network.unflatten(parameters.weights)
        for tensors in filter(None, self._tensors):
            tensors["bias"] = for_each_row(tensors["bias"])
        self._normalise = Normaliser(parameters.moments, blueprint.observations.raw, rows)
        gate = parameters.gate
        self._gate = None if gate is None else for_each_row(gate[..., None, :])

    def __call__(self, observations: np.ndarray, penalties: np.ndarray | None = None) -> np.ndarray:
        x = self._normalise(observations)[:, None]
        outputs: np.ndarray = self._network.apply(np, self._tensors, x, self._gate, self._memory)
        return outputs[:, 0] if penalties is None else outputs[:, 0] + penalties

    def only(self, rows: list[int]) -> "Forward":
        """The same pass, with its memory, for some of the rows."""
        parameters = self._parameters
        if parameters.weights.ndim == 2:
            parameters = parameters._replace(weights=parameters.weights[rows])
        fewer = Forward(self._blueprint, parameters, len(rows))
        fewer._memory = [None if state is None else state[rows] for state in self._memory]
        return fewer

    def forget(self) -> None:
        self._memory = self._network.no_memory()


class Origin(NamedTuple):
    """The environment that a policy was trained on, as `ENV` and `--env-arg` would name it."""

    env: str
    env_args: tuple[str, ...] = ()


class Policy:
    """Maps an environment's raw observations to actions of its own action space."""

    def __init__(
        self, blueprint: Blueprint, parameters: Parameters, origin: Origin | None = None
    ) -> None:
        self.blueprint = blueprint
        self.parameters = parameters
        self.origin = origin
        self._forward = Forward(blueprint, parameters, rows=1)
        self._rng = np.random.default_rng()
        self._screens: Screens | None = None
        self._action: Any = None

    @property
    def observation_space(self) -> Space[Any]:
        return self.blueprint.observations.space

    @property
    def action_space(self) -> Space[Any]:
        return self.blueprint.actions.space

    def act(self, observation: Any, mask: Any = None, deterministic: bool = True) -> Any:
        """The likeliest action for one observation or, if not `deterministic`, a sampled one.

        `mask` marks the legal options of discrete actions with true. An Atari policy takes either
        preprocessed stacks or, one after another, the screens of its Gymnasium environment.
        """
        observations, actions = self.blueprint.observations, self.blueprint.actions
        if self.blueprint.atari_repeat and is_screen(observation):
            shape = observations.space.shape or ()
            self._screens = self._screens or Screens(shape, self.blueprint.atari_repeat)
            observation = self._screens.add(observation)
            if observation is None:
                return self._action
        row = np.empty((1, observations.size), observations.dtype)
        observations.write(observation, row[0])
        if not np.isfinite(row).all():
            raise InputError(str(observations.not_finite(row[0])))
        penalties = None
        if mask is not None:
            penalties = np.zeros(actions.size, np.float32)
            actions.write_mask(mask, penalties)
        elif self.blueprint.masked:
            warnings.warn("this policy learnt with action masks, and was given none", stacklevel=2)
        sample = self._forward(row, penalties)
        if not deterministic:
            sample += actions.noise(self._rng, 1, self.parameters.log_std)
        self._action = next(iter(actions.decode(sample)))
        return self._action

    def reset(self) -> None:
        """Clear recurrent state and stacked screens. Call it at the start of each episode."""
        self._screens = None
        self._forward.forget()

    def __repr__(self) -> str:
        widths = "-".join(str(layer.outputs) for layer in self.blueprint.network.layers)
        return f"<Policy {self.blueprint.observations.size}-{widths}, {_brief(self.action_space)}>"
