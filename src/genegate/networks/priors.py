"""Randomised priors (Osband, Aslanides and Cassirer, 2018), one for each gate.

A frozen random network is added to the outputs of each gate but the elite's. A gate's genes give
the signs of that network's last features, so one pass through it serves all gates, each with an
output layer of its own.
"""

from dataclasses import dataclass, replace
from types import ModuleType

import numpy as np

from genegate.networks.exploration import Exploration
from genegate.networks.layers import Array
from genegate.networks.network import Network, Tensors
from genegate.networks.spec import Forward, Parameters, PolicySpec


def under_each(
    xp: ModuleType, network: Network, tensors: Tensors, inputs: Array, gates: Array
) -> Array:
    """[rows * gates, outputs]: each row's outputs under every gate, from one pass."""
    *hidden, last = tensors
    weight = (gates.T[:, :, None] * last["weight"][:, None]).reshape(network.genes, -1)
    side_by_side = {"weight": weight, "bias": xp.tile(last["bias"], len(gates))}
    outputs = network.apply(xp, [*hidden, side_by_side], inputs)[0]
    return outputs.reshape(-1, network.output_layer.outputs)


@dataclass(frozen=True)
class Priors:
    network: Network
    weights: np.ndarray
    elite: np.ndarray  # [genes]: the gate that has no prior
    scale: float
    blind: bool  # whether explorers take no notice of rewards, as none has been worth it yet

    def explores(self, gates: np.ndarray) -> np.ndarray:
        """[..., 1]: whether each of `gates` [..., genes] is another than the elite."""
        others: np.ndarray = (gates != self.elite).any(axis=-1, keepdims=True)
        return others

    def signs(self, gates: np.ndarray) -> np.ndarray:
        """What gates the frozen network, for each of `gates`."""
        signs: np.ndarray = self.scale * self.explores(gates) * (2.0 * gates - 1)
        return signs.astype(np.float32)


@dataclass(frozen=True)
class WithPriors(Exploration):
    """The gates are [actors, turns, genes]: an actor takes its next one when an episode ends."""

    inner: Exploration
    priors: Priors
    gain: float  # of an explorer's open genes, to make up for the closed ones if it has not learnt

    def noise(
        self, spec: PolicySpec, parameters: Parameters, rng: np.random.Generator, steps: int
    ) -> np.ndarray:
        return self.inner.noise(spec, parameters, rng, steps)

    def forward(self, spec: PolicySpec, parameters: Parameters, carry: np.ndarray) -> Forward:
        return _AddingForward(self, spec, parameters, carry)


class _AddingForward(Forward):
    """The frozen network's pass, whose outputs it adds to the policy's raw actions."""

    def __init__(
        self, how: WithPriors, spec: PolicySpec, parameters: Parameters, carry: np.ndarray
    ) -> None:
        priors, gates = how.priors, parameters.gate
        assert gates is not None
        self._signs = priors.signs(gates)
        self._gates = gates * np.where(priors.explores(gates), how.gain, 1)
        self._turns = [0] * len(gates)
        self._bounded = spec.actions.log_std_size > 0  # SAC's raw actions lie from -1 to 1
        self._policy = how.inner.forward(spec, parameters._replace(gate=self._gates[:, 0]), carry)
        frozen = parameters._replace(weights=priors.weights, gate=self._signs[:, 0])
        super().__init__(replace(spec, network=priors.network), frozen, len(gates))

    def act(self, observations: np.ndarray, noise: np.ndarray) -> None:
        self._policy.act(observations, noise)
        noise += self(observations)
        if self._bounded:
            np.clip(noise, -1, 1, out=noise)

    def forget(self, actor: int) -> None:
        turn = self._turns[actor] = (self._turns[actor] + 1) % self._gates.shape[1]
        self._policy.change_gate(actor, self._gates[actor, turn])
        self.change_gate(actor, self._signs[actor, turn])
