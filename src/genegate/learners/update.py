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
from genegate.policy.network import Array, Network
from genegate.policy.normaliser import Moments
from genegate.policy.policy import Blueprint
from genegate.settings.gradient import GradientSettings, PPOSettings


class Batch(NamedTuple):
    inputs: Array  # [steps, actors, size]: normalised observations
    next_inputs: Array  # the same after the step; at a time limit, the episode's last
    samples: Array  # [steps, actors, outputs]
    rewards: Array  # [steps, actors]
    terminated: Array  # [steps, actors]: a true ending
    ended: Array  # [steps, actors]: a true ending or a time limit
    gate: Array | None  # [genes]: the elite's, whichever gate acted
    minibatches: Array | None  # [gradient steps, samples] indices; None for one step on all
    learning_rate: Array


class Fitted(NamedTuple):
    """A network in training. Its weights are one vector, which makes the optimiser one kernel."""

    weights: Array
    optimiser: Any


class State(NamedTuple):
    actor: Fitted  # the network's weights, then the log standard deviations
    critic: Fitted
    reward_scale: RewardScale


Metrics = dict[str, Array]


@dataclass(frozen=True)
class Update:
    blueprint: Blueprint
    critic: Network
    settings: GradientSettings

    def initial_state(self, actor_weights: np.ndarray, critic_weights: np.ndarray) -> State:
        def fitted(weights: np.ndarray) -> Fitted:
            # Both optimisers start from zeros; making them in NumPy saves compiling for it.
            shapes = jax.eval_shape(self._optimiser.init, weights)
            return Fitted(weights, jax.tree.map(lambda s: np.zeros(s.shape, s.dtype), shapes))

        returns: Array = np.zeros(self.settings.actors, np.float32)
        scale = RewardScale(returns, Moments(*np.array([0, 0, 1], np.float32)))
        return State(fitted(actor_weights), fitted(critic_weights), scale)

    def __call__(self, state: State, batch: Batch) -> tuple[State, Metrics, Metrics]:
        """The next state, the actor's metrics and the critic's."""
        settings = self.settings
        scale, rewards = state.reward_scale, batch.rewards
        if settings.normalize_rewards:
            scale, rewards = scaled_rewards(scale, rewards, batch.ended, settings.gamma)
        values = self._values(state.critic.weights, batch.inputs)
        advantages = generalised_advantages(
            rewards,
            values,
            self._values(state.critic.weights, batch.next_inputs),
            batch.terminated,
            batch.ended,
            settings.gamma,
            settings.gae_lambda,
        )
        inputs, samples, returns, advantages = (
            array.reshape(settings.batch_size, *array.shape[2:])
            for array in (batch.inputs, batch.samples, values + advantages, advantages)
        )
        old_log_probs, entropy = self._judge(state.actor.weights, batch.gate, inputs, samples)
        if isinstance(settings, PPOSettings) and settings.batch_size > 1:
            advantages = standardised(advantages)

        def actor_loss(weights: Array, *minibatch: Array) -> Array:
            return self.actor_loss(weights, batch.gate, *minibatch)

        actor_data = (inputs, samples, old_log_probs, advantages)
        actor = self._fit(state.actor, actor_loss, actor_data, batch)
        critic = self._fit(state.critic, self._critic_loss, (inputs, returns), batch)
        critic_metrics = {"value_loss": losses.value_loss(values.ravel(), returns)}
        return State(actor, critic, scale), {"entropy": entropy}, critic_metrics

    def actor_loss(
        self,
        weights: Array,
        gate: Array | None,
        inputs: Array,
        samples: Array,
        old_log_probs: Array,
        advantages: Array,
    ) -> Array:
        settings = self.settings
        log_probs, entropy = self._judge(weights, gate, inputs, samples)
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
        self, weights: Array, gate: Array | None, inputs: Array, samples: Array
    ) -> tuple[Array, Array]:
        """The samples' log probabilities, and the policy's mean entropy."""
        network, actions = self.blueprint.network, self.blueprint.actions
        outputs = network.apply(jnp, network.unflatten(weights), inputs, gate)
        log_std = weights[network.size :]
        log_probs = actions.log_prob(jnp, outputs, log_std, samples)
        return log_probs, actions.entropy(jnp, outputs, log_std)

    def _values(self, weights: Array, inputs: Array) -> Array:
        return self.critic.apply(jnp, self.critic.unflatten(weights), inputs)[..., 0]

    def _fit(
        self, start: Fitted, loss: Callable[..., Array], data: tuple[Array, ...], batch: Batch
    ) -> Fitted:
        def descend(fitted: Fitted, minibatch: tuple[Array, ...]) -> Fitted:
            gradient = jax.grad(loss)(fitted.weights, *minibatch)
            direction, optimiser = self._optimiser.update(gradient, fitted.optimiser)
            return Fitted(fitted.weights - batch.learning_rate * direction, optimiser)

        def step(fitted: Fitted, indices: Array) -> tuple[Fitted, None]:
            rows = (array.at[indices].get(mode="promise_in_bounds") for array in data)
            return descend(fitted, tuple(rows)), None

        if batch.minibatches is None:
            return descend(start, data)
        return jax.lax.scan(step, start, batch.minibatches)[0]

    @cached_property
    def _optimiser(self) -> optax.GradientTransformation:
        if self.settings.optimizer == "adam":
            direction = optax.scale_by_adam(eps=1e-5)
        else:
            direction = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=True)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_grad_norm), direction)
