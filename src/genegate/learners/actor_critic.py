"""The gradient learner: a horizon of experience in, better parameters out."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np

from genegate.errors import InputError, RunError
from genegate.learners.compilation import compile_all, on_cpu
from genegate.learners.experience import Experience
from genegate.learners.update import Batch, Metrics, State, Update
from genegate.networks.spec import Parameters
from genegate.settings.gradient import PPOSettings
from genegate.state import Stateful, keys
from genegate.streams import Stream, stream

# Below this many samples an update, handing the critic to a thread costs more than it saves.
_SAMPLES_WORTH_A_THREAD = 4096


class ActorCritic(Stateful):
    """PPO if the settings are PPO's, and A2C otherwise."""

    CHECKPOINT = keys(shuffler="_shuffler", metrics="metrics")

    def __init__(self, update: Update, start: Parameters) -> None:
        self._update = update
        self._settings = update.settings
        seed = update.settings.seed
        self._shuffler = stream(seed, Stream.MINIBATCHES)
        self._state = update.initial_state(
            np.concatenate([start.weights, start.log_std]),
            update.critic.initial(
                stream(seed, Stream.CRITIC_WEIGHTS), 1.0, update.settings.input_gain
            ),
        )
        self._compiled: list[Any] = []
        self._critic_thread = ThreadPoolExecutor(1)
        self.metrics: Metrics = {}

    def state(self) -> dict[str, Any]:
        return super().state() | {"arrays": jax.device_get(jax.tree.leaves(self._state))}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        fresh, structure = jax.tree.flatten(self._state)
        if [np.shape(array) for array in fresh] != [np.shape(array) for array in state["arrays"]]:
            raise InputError("the checkpoint does not fit the run's settings; were they edited?")
        pairs = zip(state["arrays"], fresh, strict=True)
        self._state = jax.tree.unflatten(structure, [np.asarray(a, new.dtype) for a, new in pairs])

    def learn(
        self, parameters: Parameters, experience: Experience, learning_rate: float
    ) -> Parameters:
        """Update under `parameters.gate`, treating every sample as that gate's own."""
        gate = None if parameters.gate is None else parameters.gate.astype(np.float32)
        self._step(Batch(experience, gate, self._minibatches(), np.float32(learning_rate)))
        weights = np.asarray(self._state.actor.weights)
        if not np.isfinite(weights).all():
            raise RunError("learning diverged: the weights are not finite; lower learning_rate")
        size, spreads = len(parameters.weights), len(parameters.log_std)
        return parameters._replace(weights=weights[:size], log_std=weights[size : size + spreads])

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
        if samples < _SAMPLES_WORTH_A_THREAD or self._state.critic is None or not on_cpu():
            return compile_all([self._update.__call__], self._state, batch)
        update = jax.jit(self._update.__call__)  # traced once for both halves

        def actor_half(state: State, batch: Batch) -> tuple[Any, ...]:
            after, metrics, _ = update(state, batch)
            return after.actor, metrics

        def critic_half(state: State, batch: Batch) -> tuple[Any, ...]:
            after, _, metrics = update(state, batch)
            return after.critic, after.reward_scale, metrics

        return compile_all([actor_half, critic_half], self._state, batch)
