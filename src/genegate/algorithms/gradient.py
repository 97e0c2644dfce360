"""What gradient learners share: weights in training, an optimiser, and a compiled update."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from genegate.algorithms.compilation import Compiled
from genegate.algorithms.compiled import (
    Arrays,
    CompiledLearner,
    CompiledSettings,
    checked_weights,
    initial_optimiser_state,
)
from genegate.algorithms.transitions import Minibatch, Transitions, transitions_of
from genegate.algorithms.whitening import whitened
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.lazy import jnp, optax
from genegate.networks.layers import Array
from genegate.networks.network import Network, NetworkKind
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Positive

_OUTPUT_GAIN = 0.01  # next to no preference, but something for a gradient to pass through


class GradientSettings(CompiledSettings):
    optimizer: Literal["adam", "rmsprop", "rmsprop-tf"] = Field(
        default="adam", description="rmsprop-tf starts its mean squares at 1, as TensorFlow's does"
    )
    max_grad_norm: Positive = Field(
        default=0.5, description="each network's gradient is clipped to this norm"
    )
    initial_log_std: float | None = Field(
        default=-0.7,
        ge=-20,
        le=20,
        description="first log standard deviation of Box actions; with init, that policy's own",
    )
    log_std_rate: float = Field(
        default=0.5, ge=0, description="multiplies the learning rate of the log standard deviations"
    )
    sampled: bool = Field(
        default=False,
        description="the policy samples; if false, only on Atari or where that does better",
    )
    input_gain: Positive = Field(
        default=0.2, description="scales the initial weights of each new network's first layer"
    )
    input_decay: float = Field(
        default=0.0,
        ge=0,
        le=100,
        description="decay of the weights that read Box observations; by default, from their size",
    )


class TrainState(NamedTuple):
    """A network in training. Its weights are one vector, which makes the optimiser one kernel."""

    weights: Array
    optimiser: Any


class Batch(NamedTuple):
    transitions: Transitions
    gate: Array | None  # [genes]: the elite's, whichever gate acted
    learning_rate: Array
    minibatches: Minibatch | None = None  # one for each gradient step


class GradientLearner(CompiledLearner):
    """A subclass adds to `arrays` what else it learns, and writes `learn`.

    The weights of `arrays["actor"]` are the policy network's, then its log standard deviations.
    """

    Settings = GradientSettings
    TAKES_PRESETS = True

    @classmethod
    def kind(cls, settings: Any) -> NetworkKind:
        """Of a new policy."""
        return "mlp"

    @classmethod
    def first_policy(cls, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]:
        spec = facts.policy_spec(settings, cls.kind(settings))
        # The likeliest action can leave a game waiting for ever, so the papers score by sampling.
        spec = replace(spec, sampled=settings.sampled or bool(facts.atari_repeat))
        gains, log_std = (_OUTPUT_GAIN, settings.input_gain), settings.initial_log_std or 0.0
        return spec, spec.initial(settings.seed, settings.normalize_observations, log_std, *gains)

    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None:
        super().__init__(spec, settings, start)
        self._compiled: Callable[..., Any] = Compiled(self.learn, self.device)
        self.arrays["actor"] = self.train_state(start.weights, start.log_std)

    @abstractmethod
    def learn(self, arrays: Arrays, batch: Batch) -> tuple[Arrays, dict[str, Array]]:
        """One whole update, as a pure function for JAX to compile: new arrays, and metrics."""

    def update(self, rollout: Rollout, gates: np.ndarray | None, progress: float) -> None:
        # Moments first, so that weights are fitted to the normaliser that they are kept with.
        seen = self._parameters.having_seen(rollout.observations[:-1])
        gate = None if gates is None else gates[0].astype(np.float32)
        rate = np.float32(self.settings.learning_rate * (1 - progress))
        batch = self.batch(rollout, seen, gate, rate)
        self.arrays, self._metrics = self._compiled(self.arrays, batch)
        weights, size = checked_weights(self.arrays["actor"].weights), len(seen.weights)
        log_std = weights[size : size + len(seen.log_std)]
        self._parameters = seen._replace(weights=weights[:size], log_std=log_std)

    def batch(self, rollout: Rollout, seen: Parameters, gate: Array | None, rate: Array) -> Batch:
        return Batch(transitions_of(rollout, self.spec.normaliser(seen.moments)), gate, rate)

    def outputs(self, weights: Array, inputs: Array, gate: Array | None) -> Array:
        network = self.spec.network
        return network.apply(jnp, network.unflatten(weights), inputs, gate=gate)[0]

    def log_prob_and_entropy(
        self, weights: Array, outputs: Array, logit_masks: Array | None, raw_actions: Array
    ) -> tuple[Array, Array]:
        """The actions' log probabilities [samples], and the policy's mean entropy."""
        actions, size = self.spec.actions, self.spec.network.size
        if logit_masks is not None:
            outputs += logit_masks
        log_std = weights[size : size + actions.log_std_size]
        log_probs = actions.log_prob(jnp, outputs, log_std, raw_actions)
        return log_probs, actions.entropy(jnp, outputs, log_std)

    def train_state(self, *parts: np.ndarray) -> TrainState:
        weights, first = np.concatenate(parts), self.settings.optimizer == "rmsprop-tf"
        return TrainState(weights, initial_optimiser_state(self._direction(), weights, first))

    def descend(
        self,
        state: TrainState,
        gradient: Array,
        rate: Array,
        network: Network | None = None,
        whitening: Array | None = None,
    ) -> TrainState:
        """One step of the optimiser, for the policy or for another `network`."""
        settings, network = self.settings, network or self.spec.network
        rates, decay = np.ones(len(gradient), np.float32), np.zeros(len(gradient), np.float32)
        rates[network.size : network.size + self.spec.actions.log_std_size] = settings.log_std_rate
        # One-hot inputs do not decay: a rare one would be forgotten between its visits.
        reading = network.weights_reading(self.spec.observations.continuous_columns)
        decay[: network.size] = settings.input_decay * reading
        adjust = optax.chain(
            optax.scale(rates if (rates != 1).any() else 1.0),
            optax.add_decayed_weights(decay if decay.any() else 0.0),
        )
        gradient = whitened(gradient, network, whitening)
        direction, optimiser = self._direction().update(gradient, state.optimiser)
        direction = whitened(direction, network, whitening)
        direction, _ = adjust.update(direction, adjust.init(direction), state.weights)
        return TrainState(state.weights - rate * direction, optimiser)

    def _direction(self) -> "optax.GradientTransformation":
        if self.settings.optimizer == "adam":
            scaled = optax.scale_by_adam(eps=1e-5)
        else:
            scaled = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=True)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_grad_norm), scaled)
