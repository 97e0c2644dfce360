"""Deep Q-learning (Mnih and others, 2015), on returns of several steps."""

from typing import Any

from pydantic import Field

from genegate.algorithms.compiled import Arrays
from genegate.algorithms.off_policy import Call, OffPolicyLearner, OffPolicySettings
from genegate.algorithms.replay import Samples
from genegate.errors import InputError
from genegate.evolution.ranges import Log
from genegate.lazy import jax, jnp, optax
from genegate.networks.actions import ActionCodec
from genegate.networks.exploration import EpsilonGreedy, Exploration
from genegate.networks.layers import Array
from genegate.networks.priors import under_each
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Fraction, ranges

_EXPLORING = 0.2  # of the budget, over which epsilon falls from 1
# A place that an explorer has seen must soon lose its lure, or it goes round in circles there.
_EXPLORERS_GAMMA, _EXPLORING_TARGET_RATE = 0.95, 0.2


class DQNSettings(OffPolicySettings):
    SEARCH_SPACE = ranges(epsilon=Log(0.005, 0.2))
    epsilon: Fraction = Field(
        default=0.03, description="the chance of a random action, after a fifth of the budget"
    )


def targets(actions: ActionCodec, samples: Samples, next_values: Array) -> Array:
    """The rewards, and then the best legal action's value. `next_values` is [samples, options]."""
    preferences = jnp.where(samples.next_legal, next_values, -jnp.inf)
    return samples.rewards + samples.discounts * actions.mean_chosen(jnp, next_values, preferences)


def for_each_gate(samples: Samples, heeded: Array, gamma: float) -> Samples:
    """All but the inputs repeated for each gate, with its weight on rewards and its discount."""
    repeated = Samples(*(jnp.repeat(array, len(heeded), axis=0) for array in samples))
    rewards = jnp.outer(samples.rewards, heeded).ravel()
    shorter = jnp.full(len(heeded), _EXPLORERS_GAMMA / max(gamma, _EXPLORERS_GAMMA)).at[0].set(1)
    discounts = jnp.outer(samples.discounts, shorter).ravel()
    return repeated._replace(
        inputs=samples.inputs, next_inputs=samples.next_inputs, rewards=rewards, discounts=discounts
    )


class DQN(OffPolicyLearner):
    """An action of several choices is worth the mean of its options' values."""

    Settings = DQNSettings
    UPDATES_WANTED = 20_000
    EVERY_GATE_LEARNS = True

    @classmethod
    def check(cls, spec: PolicySpec, settings: Any) -> None:
        super().check(spec, settings)
        if spec.actions.log_std_size:
            other = "g2ppo" if len(spec.actions.mask_columns) else "g2sac or g2ppo"
            raise InputError(f"DQN takes only discrete actions; {other} can take these")

    def __init__(self, spec: PolicySpec, settings: DQNSettings, start: Parameters) -> None:
        tensors = spec.network.unflatten(start.weights)
        super().__init__(spec, settings, start, spec.network, tensors)
        self.arrays["target"] = tensors

    @property
    def exploration(self) -> Exploration:
        falling = 1 - self.steps / (_EXPLORING * self.settings.steps)
        return EpsilonGreedy(1.0 if self.warming_up else max(self.settings.epsilon, falling))

    @property
    def dithering_steps(self) -> float:
        return max(super().dithering_steps, _EXPLORING * float(self.settings.steps))

    @property
    def slight_exploration(self) -> Exploration:
        return EpsilonGreedy(self.settings.epsilon)

    def learn(self, arrays: Arrays, call: Call) -> tuple[Arrays, dict[str, Array]]:
        actions, gates, explorers = self.spec.actions, call.gates, call.explorers

        def values(tensors: Any, inputs: Array) -> Array:
            """[samples * gates, options]. Every sample trains each gate, on a target of its own."""
            if gates is None:
                return self.actor.apply(jnp, tensors, inputs)[0]
            learnt = under_each(jnp, self.actor, tensors, inputs, gates)
            if explorers is None:
                return learnt
            frozen = self.prior_network.unflatten(explorers.weights)
            return learnt + under_each(jnp, self.prior_network, frozen, inputs, explorers.signs)

        def step(arrays: Arrays, samples: Samples) -> tuple[Arrays, Array]:
            if explorers is not None:
                samples = for_each_gate(samples, explorers.heeded, self.settings.gamma)
            wanted = targets(actions, samples, values(arrays["target"], samples.next_inputs))

            def loss(tensors: Any) -> Array:
                taken = actions.mean_chosen(
                    jnp, values(tensors, samples.inputs), samples.raw_actions
                )
                return 0.5 * jnp.square(taken - wanted).mean()

            error, gradient = jax.value_and_grad(loss)(arrays["actor"].tensors)
            actor = self.descend(arrays["actor"], gradient, call.learning_rate)
            rate = max(self.settings.target_rate, _EXPLORING_TARGET_RATE if explorers else 0)
            target = optax.incremental_update(actor.tensors, arrays["target"], rate)
            return {"actor": actor, "target": target}, error

        arrays, errors = jax.lax.scan(step, arrays, call.samples)
        return arrays, {"value_loss": errors.mean()}
