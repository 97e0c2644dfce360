"""Learning from images: all actors act in one JAX pass, and actor and critic share a trunk."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from genegate.envs.steps import Ending, Stepper
from genegate.learners.compilation import compile_all
from genegate.learners.experience import Collected, Collector, Experience, ending_flags
from genegate.learners.trunk import Trunk
from genegate.learners.update import Batch, Metrics, State, Update
from genegate.networks.layers import Array
from genegate.networks.network import Tensors
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.gradient import GradientSettings, PPOSettings
from genegate.state import keys
from genegate.streams import Stream, stream


class Seen(NamedTuple):
    """Arrays are [steps, actors, size], and stay on the device."""

    frames: Array  # as the environment gave them
    activations: list[Array]  # of the whole trunk for one gradient step, else only the features


class PixelCollector(Collector):
    CHECKPOINT = keys(rng="_rng")

    def __init__(
        self, stepper: Stepper, spec: PolicySpec, trunk: Trunk, settings: GradientSettings
    ) -> None:
        self._stepper = stepper
        self._spec = spec
        self._trunk = trunk
        self._steps = settings.horizon
        self._rng = stream(settings.seed, Stream.BATCHED_ACTIONS)
        network, frames = spec.network, stepper.observations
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
        head = self._spec.network.layers[-1]
        outputs, _ = head.apply(jnp, tensors[-1], activations[-1] * gates, None)
        now = Seen(frames, activations[-len(seen.activations) :])
        return (
            jax.tree.map(lambda rows, row: rows.at[step].set(row), seen, now),
            outputs,
            activations[-1],
        )

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._stepper.restart(self._rng)

    def collect(self, parameters: Parameters, gates: np.ndarray | None) -> Collected:
        stepper, tensors = self._stepper, self._unflatten(parameters.weights)
        actors, genes = len(stepper.observations), self._spec.network.genes
        acting = np.ones((actors, genes), np.float32)
        if (gate := parameters.gate if gates is None else gates) is not None:
            acting[:] = gate
        noise = self._spec.actions.noise(self._rng, self._steps * actors, parameters.log_std)
        samples, steps, features, penalties = noise.reshape(self._steps, actors, -1), [], [], []
        for time, sample in enumerate(samples):
            frames = stepper.observations
            self._seen, outputs, now = self._act(self._seen, time, tensors, frames, acting)
            sample += np.asarray(outputs)
            if stepper.penalties is not None:
                sample += stepper.penalties
                penalties.append(stepper.penalties)
            features.append(now)
            steps.append(stepper.step(sample))
        endings = [end._replace(step=t) for t, step in enumerate(steps) for end in step.endings]
        rewards = np.array([step.rewards for step in steps])
        lost_lives = np.array([step.lost_lives for step in steps])
        experience = Experience(
            self._seen,
            self._next_features(tensors, features, endings),
            np.array(penalties) if penalties else None,
            samples,
            rewards.astype(np.float32),
            *(flag | lost_lives for flag in ending_flags(endings, rewards.shape)),
        )
        return Collected(experience, None, rewards, endings)

    def _next_features(
        self, tensors: Tensors, features: list[Array], endings: list[Ending]
    ) -> np.ndarray:
        latest = self._stepper.observations
        following = np.stack([*features[1:], self._features(tensors, latest)])
        cut = [ending for ending in endings if ending.final_observation is not None]
        for start in range(0, len(cut), len(latest)):  # in batches of the compiled size
            some, frames = cut[start : start + len(latest)], np.zeros_like(latest)
            frames[: len(some)] = [ending.final_observation for ending in some]
            for ending, last in zip(
                some, np.asarray(self._features(tensors, frames)), strict=False
            ):
                following[ending.step, ending.actor] = last
        return following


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
        seen, *acted = self._flat((seen, experience.penalties, experience.samples))
        old_log_probs, entropy = self._judge(weights, batch.gate, seen.activations[-1], *acted)

        def loss(weights: Array, seen: Seen, returns: Array, *rest: Array) -> Array:
            tensors, activations = self.spec.network.unflatten(weights), seen.activations
            if batch.minibatches is not None:  # the weights have moved since acting
                activations = self.trunk.activations(jax.lax.stop_gradient(tensors), seen.frames)
            features = self.trunk.recalled(tensors, seen.frames, activations)
            critic_loss = self._critic_loss(weights[-self.critic.size :], features, returns)
            return self._actor_loss(weights, batch.gate, features, *rest) + critic_loss

        fitted = self._fit(
            state.actor,
            loss,
            (seen, returns, *acted, old_log_probs, advantages),
            batch,
            self.spec.network,
        )
        return State(fitted, None, scale), {"entropy": entropy}, critic_metrics

    def _outputs(self, tensors: Tensors, gate: Array | None, inputs: Any) -> Array:
        gated = inputs if gate is None else inputs * gate
        return self.spec.network.layers[-1].apply(jnp, tensors[-1], gated, None)[0]
