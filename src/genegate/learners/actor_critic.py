"""The gradient learner: a horizon of experience in, better parameters out."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from genegate.errors import RunError
from genegate.learners.compilation import compile_all, on_cpu
from genegate.learners.update import Batch, Metrics, State, Update
from genegate.policy.network import Network
from genegate.policy.normaliser import Moments, Normaliser
from genegate.policy.policy import Blueprint, Parameters
from genegate.rollout.horizons import Horizon
from genegate.settings.gradient import GradientSettings, PPOSettings
from genegate.streams import Stream, stream

# Below this many samples an update, handing the critic to a thread costs more than it saves.
_SAMPLES_WORTH_A_THREAD = 4096


class ActorCritic:
    """PPO if the settings are PPO's, and A2C otherwise."""

    def __init__(self, blueprint: Blueprint, start: Parameters, settings: GradientSettings) -> None:
        self._settings = settings
        self._actor_size = blueprint.network.size
        self._shuffler = stream(settings.seed, Stream.MINIBATCHES)
        critic = Network.mlp(blueprint.observations.size, settings.hidden, 1)
        self._update = Update(blueprint, critic, settings)
        self._state = self._update.initial_state(
            np.concatenate([start.weights, start.log_std]),
            critic.initial(stream(settings.seed, Stream.CRITIC_WEIGHTS), output_gain=1.0),
        )
        self._compiled: list[Any] = []
        self._critic_thread = ThreadPoolExecutor(1)
        self.metrics: Metrics = {}

    def learn(self, parameters: Parameters, horizon: Horizon, learning_rate: float) -> Parameters:
        """Update under `parameters.gate`, treating every sample as that gate's own."""
        moments = parameters.moments
        if moments is not None:
            # First, so that the weights are fitted to the normaliser that they are kept with.
            moments = moments.merge(
                Moments.of(horizon.observations[:-1].reshape(-1, len(moments.mean)))
            )
        self._step(self._batch(horizon, Normaliser(moments), parameters.gate, learning_rate))
        weights = np.asarray(self._state.actor.weights)
        if not np.isfinite(weights).all():
            raise RunError("learning diverged: the weights are not finite; lower learning_rate")
        size = self._actor_size
        return Parameters(weights[:size], weights[size:], parameters.gate, moments)

    def _batch(
        self, horizon: Horizon, normalise: Normaliser, gate: np.ndarray | None, learning_rate: float
    ) -> Batch:
        inputs = normalise(horizon.observations)
        next_inputs = inputs[1:].copy()
        terminated, ended = np.zeros((2, *horizon.rewards.shape), bool)
        for ending in horizon.endings:
            where = ending.step, ending.actor
            ended[where] = True
            if ending.final_observation is None:
                terminated[where] = True
            else:
                next_inputs[where] = normalise(ending.final_observation)
        return Batch(
            inputs[:-1],
            next_inputs,
            horizon.samples,
            horizon.rewards.astype(np.float32),
            terminated,
            ended,
            None if gate is None else gate.astype(np.float32),
            self._minibatches(),
            np.float32(learning_rate),
        )

    def _minibatches(self) -> np.ndarray | None:
        settings = self._settings
        if not isinstance(settings, PPOSettings):
            return None
        samples = settings.batch_size
        size = min(settings.minibatch, samples)
        used = samples - samples % size  # shapes are fixed; each epoch leaves out other samples
        epochs = [self._shuffler.permutation(samples)[:used] for _ in range(settings.epochs)]
        return np.array(epochs, np.uint32).reshape(-1, size)

    def _step(self, batch: Batch) -> None:
        state = self._state
        if not self._compiled:
            self._compiled = self._compile(batch)
        if len(self._compiled) == 1:
            self._state, actor_metrics, critic_metrics = self._compiled[0](state, batch)
        else:
            fit_actor, fit_critic = self._compiled
            pending = self._critic_thread.submit(
                lambda: jax.block_until_ready(fit_critic(state, batch))
            )
            actor, actor_metrics = jax.block_until_ready(fit_actor(state, batch))
            critic, reward_scale, critic_metrics = pending.result()
            self._state = State(actor, critic, reward_scale)
        self.metrics = actor_metrics | critic_metrics

    def _compile(self, batch: Batch) -> list[Any]:
        """The update as one call or, to keep two cores busy, as one call for each network.

        XLA drops whatever a call does not return, so both halves come from the one function.
        """
        samples = 0 if batch.minibatches is None else batch.minibatches.size
        if samples < _SAMPLES_WORTH_A_THREAD or not on_cpu():
            return compile_all([self._update.__call__], self._state, batch)
        update = jax.jit(self._update.__call__)  # traced once for both halves

        def actor_half(state: State, batch: Batch) -> tuple[Any, ...]:
            after, metrics, _ = update(state, batch)
            return after.actor, metrics

        def critic_half(state: State, batch: Batch) -> tuple[Any, ...]:
            after, _, metrics = update(state, batch)
            return after.critic, after.reward_scale, metrics

        return compile_all([actor_half, critic_half], self._state, batch)
