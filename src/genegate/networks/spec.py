"""What defines a policy: a fixed spec, the parameters that training changes, and their use."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space

from genegate.errors import InputError
from genegate.networks.actions import ActionCodec
from genegate.networks.images import Convolutions
from genegate.networks.network import Network, NetworkKind
from genegate.networks.normaliser import Moments, Normaliser
from genegate.networks.observations import ObservationCodec
from genegate.streams import Stream, stream

MAX_WEIGHTS = 100_000_000


@dataclass(frozen=True)
class PolicySpec:
    observations: ObservationCodec
    actions: ActionCodec
    scale_actions: bool
    network: Network
    atari_repeat: int | None = None  # for an Atari game: raw screens to each action
    sampled: bool = False  # whether scoring samples its actions, as on Atari
    masked: bool = False  # whether it was trained with action masks
    observes_mask: bool = False  # whether the mask is a part of its Dict observations

    @classmethod
    def of(
        cls,
        observations: ObservationCodec,
        action_space: Space[Any],
        hidden: Sequence[int],
        scale_actions: bool,
        kind: NetworkKind = "mlp",
        convolutions: Convolutions | None = None,
    ) -> "PolicySpec":
        actions = ActionCodec(action_space, scale_actions)
        sizes = observations.size, hidden, actions.size
        network = Network.of(*sizes, observations.images, kind, convolutions=convolutions)
        if network.size > MAX_WEIGHTS:
            raise InputError(
                f"the network would have {network.size:,} weights, and the limit is "
                f"{MAX_WEIGHTS:,}; lower hidden"
            )
        return cls(observations, actions, scale_actions, network)

    @classmethod
    def bare(cls, observation_space: Space[Any], action_space: Space[Any]) -> "PolicySpec":
        """The codecs alone, with no network."""
        codecs = ObservationCodec(observation_space), ActionCodec(action_space, scaled=True)
        return cls(*codecs, True, Network(()))

    def initial(
        self, seed: int, normalised: bool, log_std: float, output_gain: float, input_gain: float = 1
    ) -> "Parameters":
        weights = self.network.initial(stream(seed, Stream.ACTOR_WEIGHTS), output_gain, input_gain)
        normalised = normalised and self.observations.continuous
        moments = Moments.empty(self.observations.size) if normalised else None
        log_stds = np.full(self.actions.log_std_size, log_std, np.float32)
        return Parameters(weights, log_stds, None, moments)

    def normaliser(self, moments: Moments | None, rows: int | None = None) -> Normaliser:
        return Normaliser(moments, self.observations.raw, rows)

    def check_fits(self, observation_space: Space[Any], action_space: Space[Any]) -> None:
        if not self.observations.reads(observation_space):
            raise InputError(
                f"the policy observes {brief(self.observations.space)}, "
                f"but the environment gives {brief(observation_space)}"
            )
        if action_space != self.actions.space:
            raise InputError(
                f"the policy acts in {brief(self.actions.space)}, "
                f"but the environment takes {brief(action_space)}"
            )


def brief(space: Space[Any]) -> str:
    return " ".join(str(space).split())


class Parameters(NamedTuple):
    weights: np.ndarray  # [network.size], or [rows, network.size] for a network on each row
    log_std: np.ndarray  # [actions.log_std_size]
    gate: np.ndarray | None  # booleans [genes], or [rows, genes] for a gate on each row
    moments: Moments | None  # of the observations

    def having_seen(self, observations: np.ndarray) -> "Parameters":
        """With `observations` [..., size] added to its moments."""
        if self.moments is None:
            return self
        rows = observations.reshape(-1, observations.shape[-1])
        return self._replace(moments=self.moments.merge(Moments.of(rows, self.moments)))


class Forward:
    """The NumPy forward pass, from observation vectors [rows, size] to outputs [rows, size].

    Each row is a matrix product of its own. Its result is then the same, bit for bit, whichever
    rows share the call, so the number of workers cannot change a run.
    """

    def __init__(
        self, spec: PolicySpec, parameters: Parameters, rows: int, carry: np.ndarray | None = None
    ) -> None:
        def for_each_row(vector: np.ndarray) -> np.ndarray:
            # On arrays this small, broadcasting at every step would cost more than the sums.
            full = np.empty((rows, 1, vector.shape[-1]), np.float32)
            full[...] = vector
            return full

        self._spec = spec
        self._network = network = spec.network
        self._parameters = parameters
        self._carry = (network.initial_carry(rows) if carry is None else carry)[:, None]
        self._recurrent = self._carry.size > 0
        self._tensors = network.unflatten(parameters.weights)
        for tensors in filter(None, self._tensors):
            tensors["bias"] = for_each_row(tensors["bias"])
        self._normalise = spec.normaliser(parameters.moments, rows)
        gate = parameters.gate
        self._gate = None if gate is None else for_each_row(gate[..., None, :])

    @property
    def carry(self) -> np.ndarray:
        return self._carry[:, 0]

    def __call__(self, observations: np.ndarray) -> np.ndarray:
        x = self._normalise(observations)[:, None]
        x, self._carry = self._network.apply(np, self._tensors, x, self._carry, self._gate)
        outputs: np.ndarray = x[:, 0]
        return outputs

    def act(self, observations: np.ndarray, noise: np.ndarray) -> None:
        noise += self(observations)

    def forget(self, actor: int) -> None:
        if self._recurrent:
            self._carry[actor] = 0

    def change_gate(self, row: int, gate: np.ndarray) -> None:
        assert self._gate is not None
        self._gate[row] = gate

    def only(self, rows: list[int]) -> "Forward":
        """The same pass, with its memory, for some of the rows."""
        parameters = self._parameters
        if parameters.weights.ndim == 2:
            parameters = parameters._replace(weights=parameters.weights[rows])
        return Forward(self._spec, parameters, len(rows), self.carry[rows])
