"""Learning from images: all actors act in one JAX pass, and actor and critic share a trunk."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from genegate.algorithms.compilation import Compiled
from genegate.algorithms.compiled import Arrays
from genegate.algorithms.pairs import Pair, Review
from genegate.algorithms.transitions import Transitions
from genegate.algorithms.trunk import Trunk
from genegate.collect.rollout import Rollout
from genegate.learning.learner import RolloutSettings
from genegate.networks.layers import Array
from genegate.networks.network import Network, Tensors
from genegate.networks.spec import Parameters, PolicySpec


class Seen(NamedTuple):
    """What acting computed, for the update. Arrays are [steps, actors, size], on the device."""

    frames: Array
    activations: list[Array]  # of the whole trunk, or only its features


class SharedTrunk(Pair):
    """Acts for one rollout at a time, and keeps what the update can use again.

    The critic is one layer, whose weights are at the end of the actor's vector.
    If an update takes `several_steps`, the weights move, and only the features are worth keeping.
    """

    def __init__(
        self, spec: PolicySpec, settings: RolloutSettings, device: Any, several_steps: bool
    ) -> None:
        self._spec, self._several_steps, self._device = spec, several_steps, device
        self.critic, self.networks = Network.of(spec.network.genes, (), 1), {"actor": spec.network}
        self._shape = settings.horizon, settings.actors
        self._trunk = Trunk(spec.network, device.platform == "cpu")
        self._unflatten = Compiled(spec.network.unflatten, device)
        self._features = Compiled(lambda *given: self._trunk.activations(*given)[-1], device)
        self._act = Compiled(self._acting_pass, device, donate=0)
        self._seen: Seen | None = None
        self.carry = spec.network.initial_carry(settings.actors)

    def forward_pass(self, parameters: Parameters) -> "SharedTrunk":
        self._tensors = self._unflatten(parameters.weights)
        self._gates = np.ones((self._shape[1], self._spec.network.genes), np.float32)
        if parameters.gate is not None:
            self._gates[:] = parameters.gate
        self._moments = parameters.moments
        self._acted_features: list[Array] = []
        return self

    def act(self, observations: np.ndarray, noise: np.ndarray) -> None:
        frames, step = self._frames(observations), len(self._acted_features)
        seen = self._seen or self._nothing_seen(frames)
        self._seen, outputs, features = self._act(seen, step, self._tensors, frames, self._gates)
        self._acted_features.append(features)
        noise += np.asarray(outputs)

    def forget(self, actor: int) -> None:
        pass

    def transitions(self, rollout: Rollout, parameters: Parameters) -> Transitions:
        """Of the rollout that it has just played: what was seen, and each next step's features."""
        latest = self._frames(rollout.observations[-1])
        following = np.stack([*self._acted_features[1:], self._features(self._tensors, latest)])
        cut = [end for end in rollout.ends if end.final_observation is not None]
        for start in range(0, len(cut), len(latest)):  # in batches of the compiled size
            some, frames = cut[start : start + len(latest)], np.zeros_like(latest)
            frames[: len(some)] = self._frames(np.array([end.final_observation for end in some]))
            features = np.asarray(self._features(self._tensors, frames))
            for end, last in zip(some, features, strict=False):
                following[end.step, end.actor] = last
        return Transitions.of(rollout, self._seen, following)

    def review(
        self, weights: Arrays, arrays: Arrays, seen: Transitions, gate: Array | None
    ) -> Review:
        features = seen.inputs.activations[-1]
        values, next_values = self.values(weights, features), self.values(weights, seen.next_inputs)
        outputs = self._outputs(weights, seen.samples(features), gate)
        return Review(outputs, values, next_values, seen.samples(seen.inputs), {})

    def observed(self, seen: Transitions) -> Array:
        return seen.samples(seen.inputs.frames)

    def apply(self, weights: Arrays, inputs: Seen, gate: Array | None) -> tuple[Array, Array]:
        tensors, activations = self._spec.network.unflatten(weights["actor"]), inputs.activations
        if self._several_steps:
            activations = self._trunk.activations(jax.lax.stop_gradient(tensors), inputs.frames)
        features = self._trunk.recalled(tensors, inputs.frames, activations)
        return self._outputs(weights, features, gate), self.values(weights, features)

    def values(self, weights: Arrays, inputs: Array) -> Array:
        """Its critic's inputs are the trunk's features."""
        return super().values({"critic": weights["actor"][-self.critic.size :]}, inputs)

    def _outputs(self, weights: Arrays, inputs: Array, gate: Array | None) -> Array:
        return self._head(self._spec.network.unflatten(weights["actor"]), inputs, gate)

    def _head(self, tensors: Tensors, features: Array, gate: Array | None) -> Array:
        gated = features if gate is None else features * gate
        return self._spec.network.output_layer.apply(jnp, tensors[-1], gated)

    def _frames(self, observations: np.ndarray) -> np.ndarray:
        """Bytes stay bytes until they are on the device."""
        if observations.dtype == np.uint8 and self._moments is None:
            return observations
        return self._spec.normaliser(self._moments)(observations)

    def _nothing_seen(self, frames: np.ndarray) -> Seen:
        sizes = [layer.outputs for layer in self._spec.network.layers[1:-1]]
        kept = sizes[-1:] if self._several_steps else sizes
        activations = [np.zeros((*self._shape, size), np.float32) for size in kept]
        empty = Seen(np.zeros((self._shape[0], *frames.shape), frames.dtype), activations)
        seen: Seen = jax.device_put(empty, self._device)
        return seen

    def _acting_pass(
        self, seen: Seen, step: Array, tensors: Tensors, frames: Array, gates: Array
    ) -> tuple[Seen, Array, Array]:
        """Equation 4: the population matrix gates the whole batch. `seen` is written in place."""
        activations = self._trunk.activations(tensors, frames)
        now = Seen(frames, activations[-len(seen.activations) :])
        seen = jax.tree.map(lambda rows, row: rows.at[step].set(row), seen, now)
        return seen, self._head(tensors, activations[-1], gates), activations[-1]
