"""What gradient learners share: weights in training, an optimiser, and a compiled update."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from genegate.algorithms.compilation import Compiled, gpu_for
from genegate.algorithms.transitions import Transitions, transitions_of
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError, RunError
from genegate.lazy import jax, jnp, optax
from genegate.learning.learner import Learner, Metrics, RolloutSettings
from genegate.networks.layers import Array
from genegate.networks.network import Network
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Fraction, Positive
from genegate.state import State

_OUTPUT_GAIN = 0.01  # next to no preference, but something for a gradient to pass through


class GradientSettings(RolloutSettings):
    optimizer: Literal["adam", "rmsprop", "rmsprop-tf"] = Field(
        default="adam", description="rmsprop-tf starts its mean squares at 1, as TensorFlow's does"
    )
    learning_rate: Positive = Field(
        default=1e-3, description="the first learning rate, which falls linearly to zero"
    )
    gamma: Fraction = Field(default=0.995, description="the discount")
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
    input_gain: Positive = Field(
        default=0.2, description="scales the initial weights of each new network's first layer"
    )
    input_decay: float = Field(
        default=0.0,
        ge=0,
        le=100,
        description="decay of the weights that read Box observations; by default, from their size",
    )
    device: Literal["auto", "cpu", "gpu"] = Field(
        default="auto", description="where updates run; auto takes a GPU only for large networks"
    )


class TrainState(NamedTuple):
    """A network in training. Its weights are one vector, which makes the optimiser one kernel."""

    weights: Array
    optimiser: Any


class Batch(NamedTuple):
    transitions: Transitions
    gate: Array | None  # [genes]: the elite's, whichever gate acted
    learning_rate: Array
    minibatches: Array | None = None  # [gradient steps, samples] indices


Arrays = dict[str, Any]  # trees of arrays, by their keys in a checkpoint


class GradientLearner(Learner):
    """A subclass adds to `arrays` what else it learns, and writes `learn`.

    The weights of `arrays["actor"]` are the policy network's, then its log standard deviations.
    """

    Settings = GradientSettings

    @classmethod
    def first_policy(cls, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]:
        spec = facts.policy_spec(settings.hidden, settings.scale_actions)
        # The likeliest action can leave a game waiting for ever, so the papers score by sampling.
        spec = replace(spec, sampled=bool(facts.atari_repeat))
        gains, log_std = (_OUTPUT_GAIN, settings.input_gain), settings.initial_log_std or 0.0
        return spec, spec.initial(settings.seed, settings.normalize_observations, log_std, *gains)

    @classmethod
    def uses_gpu(cls, spec: PolicySpec, settings: Any) -> bool:
        return gpu_for(settings.device, spec.network) is not None

    def __init__(self, spec: PolicySpec, settings: Any, start: Parameters) -> None:
        self.spec, self.settings = spec, settings
        self.device = gpu_for(settings.device, spec.network) or jax.devices("cpu")[0]
        self._parameters = start
        self._metrics: dict[str, Array] = {}
        self._compiled: Callable[..., Any] = Compiled(self.learn, self.device)
        self.arrays: Arrays = {"actor": self.train_state(start.weights, start.log_std)}

    @abstractmethod
    def learn(self, arrays: Arrays, batch: Batch) -> tuple[Arrays, dict[str, Array]]:
        """One whole update, as a pure function for JAX to compile: new arrays, and metrics."""

    @property
    def parameters(self) -> Parameters:
        return self._parameters

    def metrics(self) -> Metrics:
        return {name: float(value) for name, value in self._metrics.items()}

    def update(self, rollout: Rollout, gates: np.ndarray | None, progress: float) -> None:
        # Moments first, so that weights are fitted to the normaliser that they are kept with.
        seen = self._parameters.having_seen(rollout.observations[:-1])
        gate = None if gates is None else gates[0].astype(np.float32)
        rate = np.float32(self.settings.learning_rate * (1 - progress))
        batch = self.batch(rollout, seen, gate, rate)
        self.arrays, self._metrics = self._compiled(self.arrays, batch)
        weights, size = np.asarray(self.arrays["actor"].weights), len(seen.weights)
        if not np.isfinite(weights).all():
            raise RunError("learning diverged: the weights are not finite; lower learning_rate")
        log_std = weights[size : size + len(seen.log_std)]
        self._parameters = seen._replace(weights=weights[:size], log_std=log_std)

    def batch(self, rollout: Rollout, seen: Parameters, gate: Array | None, rate: Array) -> Batch:
        return Batch(transitions_of(rollout, self.spec.normaliser(seen.moments)), gate, rate)

    def state(self) -> State:
        leaves = {key: jax.device_get(jax.tree.leaves(tree)) for key, tree in self.arrays.items()}
        return super().state() | {"arrays": leaves, "metrics": self.metrics()}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._metrics = state["metrics"]
        for key, tree in self.arrays.items():
            (fresh, structure), saved = jax.tree.flatten(tree), state["arrays"].get(key, ())
            if [*map(np.shape, fresh)] != [*map(np.shape, saved)]:
                raise InputError(
                    "the checkpoint does not fit the run's settings; were they edited?"
                )
            leaves = [np.asarray(old, new.dtype) for old, new in zip(saved, fresh, strict=True)]
            self.arrays[key] = jax.tree.unflatten(structure, leaves)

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
        # Made in NumPy, which saves compiling the optimiser's `init`.
        weights, first = np.concatenate(parts), self.settings.optimizer == "rmsprop-tf"
        shapes = jax.eval_shape(self._direction().init, weights)
        return TrainState(weights, jax.tree.map(lambda s: np.full(s.shape, first, s.dtype), shapes))

    def descend(
        self, state: TrainState, gradient: Array, rate: Array, network: Network | None = None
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
        direction, optimiser = self._direction().update(gradient, state.optimiser)
        direction, _ = adjust.update(direction, adjust.init(direction), state.weights)
        return TrainState(state.weights - rate * direction, optimiser)

    def _direction(self) -> "optax.GradientTransformation":
        if self.settings.optimizer == "adam":
            scaled = optax.scale_by_adam(eps=1e-5)
        else:
            scaled = optax.scale_by_rms(decay=0.99, eps=1e-5, eps_in_sqrt=True)
        return optax.chain(optax.clip_by_global_norm(self.settings.max_grad_norm), scaled)
