"""How an update runs an actor and its critic."""

from typing import Any, NamedTuple

from genegate.algorithms.compiled import Arrays
from genegate.algorithms.transitions import Minibatch, Transitions, rows_at, transitions_of
from genegate.collect.rollout import Rollout
from genegate.lazy import jnp
from genegate.networks.layers import Array
from genegate.networks.network import Network
from genegate.networks.spec import Parameters, PolicySpec


class Review(NamedTuple):
    """What the networks make of a rollout, before any gradient step."""

    outputs: Array  # the actor's [samples, outputs]
    values: Array  # [steps, actors]
    next_values: Array
    inputs: Any  # for `Pair.apply`, of the whole batch
    memory: Arrays  # to keep for the next rollout


class Pair:
    """Two networks apart, which read each sample by itself.

    `weights` has a vector for each of `networks`, and each clips its own gradient.
    """

    def __init__(self, spec: PolicySpec, settings: Any) -> None:
        self._spec, observations = spec, spec.observations
        kind = spec.network.kind if spec.network.recurrent else "mlp"
        activation, convolutions = settings.critic_activation, spec.network.convolutions
        self.critic = Network.of(
            observations.size,
            settings.hidden,
            1,
            observations.images,
            kind,
            activation,
            convolutions,
        )
        self.networks = {"actor": spec.network, "critic": self.critic}

    def memory(self) -> Arrays:
        """What it keeps from one rollout to the next, as it is before the first."""
        return {}

    def transitions(self, rollout: Rollout, parameters: Parameters) -> Transitions:
        return transitions_of(rollout, self._spec.normaliser(parameters.moments))

    def review(
        self, weights: Arrays, arrays: Arrays, seen: Transitions, gate: Array | None
    ) -> Review:
        """`arrays` holds its `memory`."""
        values, next_values = (self.values(weights, x) for x in (seen.inputs, seen.next_inputs))
        inputs = seen.samples(seen.inputs)
        return Review(self._outputs(weights, inputs, gate), values, next_values, inputs, {})

    def observed(self, seen: Transitions) -> Array:
        """What the networks' first layers read [samples, size]."""
        return seen.samples(seen.inputs)

    def select(self, inputs: Any, minibatch: Minibatch) -> Any:
        return rows_at(inputs, minibatch.samples)

    def apply(self, weights: Arrays, inputs: Any, gate: Array | None) -> tuple[Array, Array]:
        """The actor's outputs [samples, outputs] and the values [samples], to differentiate."""
        return self._outputs(weights, inputs, gate), self.values(weights, inputs)

    def values(self, weights: Arrays, inputs: Array) -> Array:
        return self.critic.apply(jnp, self.critic.unflatten(weights["critic"]), inputs)[0][..., 0]

    def _outputs(self, weights: Arrays, inputs: Array, gate: Array | None) -> Array:
        actor = self._spec.network
        return actor.apply(jnp, actor.unflatten(weights["actor"]), inputs, gate=gate)[0]
