"""One whole update of PPO or A2C, as a pure function for JAX to compile."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from genegate.learners import losses
from genegate.learners.advantages import (
    RewardScale,
    generalised_advantages,
    scaled_rewards,
    standardised,
)
from genegate.learners.experience import Experience
from genegate.networks.layers import Array, Dense
from genegate.networks.network import Network, Tensors
from genegate.networks.normaliser import Moments
from genegate.networks.spec import PolicySpec
from genegate.settings.gradient import GradientSettings, PPOSettings


class Batch(NamedTuple):
    experience: Experience
    gate: Array | None  # [genes]: the elite's, whichever gate acted
    minibatches: Array | None  # [gradient steps, samples] indices; None for one step on all
    learning_rate: Array


class Fitted(NamedTuple):
    """A network in training. Its weights are one vector, which makes the optimiser one kernel."""

    weights: Array
    optimiser: Any


class State(NamedTuple):
    actor: Fitted  # the network's weights, then the log standard deviations
    critic: Fitted | None  # None where it is part of `actor`
    reward_scale: RewardScale


Metrics = dict[str, Array]


@dataclass(frozen=True)
class Update:
    """Actor and critic are networks apart, and each clips its own gradient."""

    spec: PolicySpec
    critic: Network
    settings: GradientSettings

    def initial_state(self, actor_weights: np.ndarray, critic_weights: np.ndarray) -> State:
        return State(self._fitted(actor_weights), self._fitted(critic_weights), self._no_scale())

    def __call__(self, state: State, batch: Batch) -> tuple[State, Metrics, Metrics]:
        """The next state, the actor's metrics and the critic's."""
        assert state.critic is not None
        experience, weights = batch.experience, state.critic.weights
        values = (self._values(weights, x) for x in (experience.inputs, experience.next_inputs))
        scale, returns, advantages, critic_metrics = self._targets(state, experience, *values)
        inputs, *acted = self._flat((experience.inputs, experience.penalties, experience.samples))
        old_log_probs, entropy = self._judge(state.actor.weights, batch.gate, inputs, *acted)

        def actor_loss(weights: Array, *minibatch: Array) -> Array:
            return self._actor_loss(weights, batch.gate, *minibatch)

        actor_data = (inputs, *acted, old_log_probs, advantages)
        actor = self._fit(state.actor, actor_loss, actor_data, batch, self.spec.network)
        critic = self._fit(state.critic, self._critic_loss, (inputs, returns), batch, self.critic)
        return State(actor, critic, scale), {"entropy": entropy}, critic_metrics

    def _fitted(self, weights: np.ndarray) -> Fitted:
        # Both optimisers start from zeros; making them in NumPy saves compiling for it.
        shapes = jax.eval_shape(self._optimiser.init, weights)
        return Fitted(weights, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes))

    def _no_scale(self) -> RewardScale:
        returns: Array = np.zeros(self.settings.actors, np.float32)
        return RewardScale(returns, Moments(*np.array([0, 0, 1], np.float32)))

    def _flat(self, arrays: Any) -> Any:
        """From [steps, actors, ...] to [samples, ...]."""
        return jax.tree.map(lambda x: x.reshape(self.settings.batch_size, *x.shape[2:]), arrays)

    def _targets(
        self, state: State, experience: Experience, values: Array, next_values: Array
    ) -> tuple[RewardScale, Array, Array, Metrics]:
        """The next reward scale, each sample's return and advantage, and the critic's metrics."""
        settings, scale, rewards = self.settings, state.reward_scale, experience.rewards
        if settings.clip_rewards:
            rewards = jnp.sign(rewards)
        if settings.normalize_rewards:
            scale, rewards = scaled_rewards(scale, rewards, experience.ended, settings.gamma)
        advantages = generalised_advantages(
            rewards,
            values,
            next_values,
            experience.terminated,
            experience.ended,
            settings.gamma,
            settings.gae_lambda,
        )
        returns = values + advantages
        if isinstance(settings, PPOSettings) and settings.batch_size > 1:
            advantages = standardised(advantages)
        metrics = {"value_loss": losses.value_loss(values, returns)}
        return scale, returns.ravel(), advantages.ravel(), metrics

    def _actor_loss(
        self,
        weights: Array,
        gate: Array | None,
        inputs: Array,
        penalties: Array | None,
        samples: Array,
        old_log_probs: Array,
        advantages: Array,
    ) -> Array:
        settings = self.settings
        log_probs, entropy = self._judge(weights, gate, inputs, penalties, samples)
        if isinstance(settings, PPOSettings):
            loss = losses.clipped_surrogate_loss(
                log_probs, old_log_probs, advantages, settings.clip
            )
        else:
            loss = losses.policy_gradient_loss(log_probs, advantages)
        return loss - settings.entropy_weight * entropy if settings.entropy_weight else loss

    def _critic_loss(self, weights: Array, inputs: Array, returns: Array) -> Array:
        loss = losses.value_loss(self._values(weights, inputs), returns)
        return self.settings.value_weight * loss

    def _judge(
        self,
        weights: Array,
        gate: Array | None,
        inputs: Array,
        penalties: Array | None,
        samples: Array,
    ) -> tuple[Array, Array]:
        """The samples' log probabilities, and the policy's mean entropy."""
        network, actions = self.spec.network, self.spec.actions
        outputs = self._outputs(network.unflatten(weights), gate, inputs)
        if penalties is not None:
            outputs += penalties
        log_std = weights[network.size : network.size + actions.log_std_size]
        log_probs = actions.log_prob(jnp, outputs, log_std, samples)
        return log_probs, actions.entropy(jnp, outputs, log_std)

    def _outputs(self, tensors: Tensors, gate: Array | None, inputs: Array) -> Array:
        return self.spec.network.apply(jnp, tensors, inputs, gate)

    def _values(self, weights: Array, inputs: Array) -> Array:
        return self.critic.apply(jnp, self.critic.unflatten(weights), inputs)[..., 0]

    def _fit(
        self,
        start: Fitted,
        loss: Callable[..., Array],
        data: tuple[Array, ...],
        batch: Batch,
        network: Network,
    ) -> Fitted:
        adjust = self._adjustment(network, len(start.weights))

        def descend(fitted: Fitted, minibatch: tuple[Array, ...]) -> Fitted:
            gradient = jax.grad(loss)(fitted.weights, *minibatch)
            direction, optimiser = self._optimiser.update(gradient, fitted.optimiser)
            change = batch.learning_rate * adjust(direction, fitted.weights)
            return Fitted(fitted.weights - change, optimiser)

        def step(fitted: Fitted, indices: Array) -> tuple[Fitted, None]:
            rows = jax.tree.map(lambda x: x.at[indices].get(mode="promise_in_bounds"), data)
            return descend(fitted, rows), None

        if batch.minibatches is None:
            return descend(start, data)
        return jax.lax.scan(step, start, batch.minibatches)[0]

    def _adjustment(self, network: Network, size: int) -> Callable[[Array, Array], Array]:
        """Adds `input_decay` to the optimiser's direction, and applies `log_std_rate`.

        One-hot inputs do not decay: a rare one would be forgotten between its visits.
        """
        settings, first = self.settings, network.layers[0]
        rate, decay = np.ones(size, np.float32), np.zeros(size, np.float32)
        rate[network.size : network.size + self.spec.actions.log_std_size] = settings.log_std_rate
        if isinstance(first, Dense) and first.activation:
            rows = network.unflatten(decay)[0]["weight"]
            rows[self.spec.observations.measured] = settings.input_decay
        if not decay.any() and (rate == 1).all():
            return lambda direction, weights: direction
        return lambda direction, weights: rate * direction + decay * weights

    @cached_property
    def _optimiser(self) -> optax.GradientTransformation:
        if self.settings.optimizer == "adam":
            direction = optax.scale_by_adam(eps=1e-5)
        else:
            direction = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=True)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_grad_norm), direction)
