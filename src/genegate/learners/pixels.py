"""Learning from images: all actors act in one JAX pass, and actor and critic share a trunk."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from genegate.learners.compilation import compile_all
from genegate.learners.experience import Collected, Experience, ending_flags
from genegate.learners.trunk import Trunk
from genegate.learners.update import Batch, Metrics, State, Update
from genegate.policy.layers import Array
from genegate.policy.network import Tensors
from genegate.policy.policy import Blueprint, Parameters
from genegate.rollout.steps import Stepper
from genegate.settings.gradient import GradientSettings, PPOSettings
from genegate.streams import Stream, stream


class Seen(NamedTuple):
    """Arrays are [steps, actors, size], and stay on the device."""

    frames: Array  # as the environment gave them
    activations: list[Array]  # of the whole trunk for one gradient step, else only the features


class PixelCollector:
    def __init__(
        self, stepper: Stepper, blueprint: Blueprint, trunk: Trunk, settings: GradientSettings
    ) -> None:
        self._stepper = stepper
        self._blueprint = blueprint
        self._trunk = trunk
        self._steps = settings.horizon
        self._rng = stream(settings.seed, Stream.BATCHED_ACTIONS)
        network, frames = blueprint.network, stepper.observations
        sizes = [layer.outputs for layer in network.layers[1:-1]]
        sizes = sizes[-1:] if isinstance(settings, PPOSettings) else sizes
        self._seen = jax.device_put(
            Seen(
                np.zeros((self._steps, *frames.shape), frames.dtype),
                [np.zeros((self._steps, len(frames), size), np.float32) for size in sizes],
            )
        )
        weights = jax.ShapeDtypeStruct((network.size,), np.float32)
        tensors = jax.eval_shape(network.unflatten, weights)
        gates = np.zeros((len(frames), network.genes), np.float32)
        (self._unflatten,) = compile_all([network.unflatten], weights)
        (self._features,) = compile_all([lambda *a: trunk.activations(*a)[-1]], tensors, frames)
        (self._act,) = compile_all(
            [self._acting_pass], self._seen, 0, tensors, frames, gates, donate=0
        )

    def _acting_pass(
        self, seen: Seen, step: Array, tensors: Tensors, frames: Array, gates: Array
    ) -> tuple[Seen, Array, Array]:
        """Equation 4: the population matrix gates the whole batch. `seen` is written in place."""
        activations = self._trunk.activations(tensors, frames)
        head = self._blueprint.network.layers[-1]
        outputs, _ = head.apply(jnp, tensors[-1], activations[-1] * gates, None)
        now = Seen(frames, activations[-len(seen.activations) :])
        return (
            jax.tree.map(lambda rows, row: rows.at[step].set(row), seen, now),
            outputs,
            activations[-1],
        )

    def collect(self, parameters: Parameters, gates: np.ndarray | None) -> Collected:
        stepper, tensors = self._stepper, self._unflatten(parameters.weights)
        actors, genes = len(stepper.observations), self._blueprint.network.genes
        acting = np.ones((actors, genes), np.float32)
        if (gate := parameters.gate if gates is None else gates) is not None:
            acting[:] = gate
        noise = self._blueprint.actions.noise(self._rng, self._steps * actors, parameters.log_std)
        samples, steps, features = noise.reshape(self._steps, actors, -1), [], []
        for time, sample in enumerate(samples):
            self._seen, outputs, now = self._act(
                self._seen, time, tensors, stepper.observations, acting
            )
            sample += np.asarray(outputs)
            features.append(now)
            steps.append(stepper.step(sample)._replace(observations=np.empty(0)))
        next_features = np.stack([*features[1:], self._features(tensors, stepper.observations)])
        endings = [
            end._replace(step=time) for time, step in enumerate(steps) for end in step.endings
        ]
        cut = [ending for ending in endings if ending.final_observation is not None]
        for start in range(0, len(cut), actors):
            some, frames = cut[start : start + actors], np.zeros_like(stepper.observations)
            frames[: len(some)] = [ending.final_observation for ending in some]
            for ending, last in zip(
                some, np.asarray(self._features(tensors, frames)), strict=False
            ):
                next_features[ending.step, ending.actor] = last
        rewards = np.array([step.rewards for step in steps])
        lost_lives = np.array([step.lost_lives for step in steps])
        flags = (flag | lost_lives for flag in ending_flags(endings, rewards.shape))
        experience = Experience(
            self._seen, next_features, samples, rewards.astype(np.float32), *flags
        )
        return Collected(experience, None, rewards, endings)


@dataclass(frozen=True)
class SharedUpdate(Update):
    """One vector holds the policy, its log standard deviations, and a critic of one layer."""

    trunk: Trunk

    def initial_state(self, actor_weights: np.ndarray, critic_weights: np.ndarray) -> State:
        return State(
            self._fitted(np.concatenate([actor_weights, critic_weights])), None, self._no_scale()
        )

    def __call__(self, state: State, batch: Batch) -> tuple[State, Metrics, Metrics]:
        weights, experience = state.actor.weights, batch.experience
        seen, critic = experience.inputs, weights[-self.critic.size :]
        scale, returns, advantages, critic_metrics = self._targets(
            state,
            experience,
            *(self._values(critic, x) for x in (seen.activations[-1], experience.next_inputs)),
        )
        seen, samples = self._flat((seen, experience.samples))
        old_log_probs, entropy = self._judge(weights, batch.gate, seen.activations[-1], samples)

        def loss(weights: Array, seen: Seen, returns: Array, *rest: Array) -> Array:
            tensors, activations = self.blueprint.network.unflatten(weights), seen.activations
            if batch.minibatches is not None:  # the weights have moved since acting
                activations = self.trunk.activations(jax.lax.stop_gradient(tensors), seen.frames)
            features = self.trunk.recalled(tensors, seen.frames, activations)
            critic_loss = self._critic_loss(weights[-self.critic.size :], features, returns)
            return self._actor_loss(weights, batch.gate, features, *rest) + critic_loss

        fitted = self._fit(
            state.actor, loss, (seen, returns, samples, old_log_probs, advantages), batch
        )
        return State(fitted, None, scale), {"entropy": entropy}, critic_metrics

    def _outputs(self, tensors: Tensors, gate: Array | None, inputs: Any) -> Array:
        gated = inputs if gate is None else inputs * gate
        return self.blueprint.network.layers[-1].apply(jnp, tensors[-1], gated, None)[0]
