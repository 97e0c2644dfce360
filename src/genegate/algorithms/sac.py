"""Soft actor-critic (Haarnoja and others, 2018), with critics that classify their returns."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from genegate.algorithms.compiled import Arrays, initial_optimiser_state
from genegate.algorithms.off_policy import (
    Call,
    OffPolicyLearner,
    OffPolicySettings,
    Trained,
    initial_tensors,
)
from genegate.algorithms.replay import Samples
from genegate.collect.rollout import Rollout
from genegate.errors import InputError
from genegate.evolution.ranges import Log
from genegate.lazy import jax, jnp, optax
from genegate.networks.distributions import Gaussian
from genegate.networks.exploration import (
    Exploration,
    SquashedGaussian,
    mean_and_log_std,
    with_log_std_outputs,
)
from genegate.networks.layers import Array, Dense, Part
from genegate.networks.network import Network
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Count, Fraction, Positive, ranges
from genegate.streams import Stream, stream

# Explorers that do not learn cost nothing. Large priors hold an action at its bound.
_DEFAULTS = {**OffPolicyLearner.DEFAULTS, "gates": 256, "prior_scale": 3.0}
_FIRST_TEMPERATURE, _TEMPERATURE_RATE = 0.01, 1e-3
_LOG_TEMPERATURE_LIMITS = -8, 4  # about the first
_HELD_NOISE_REDRAW = 0.3
_YOUNG_UPDATES, _N_STEPS_WHILE_YOUNG = 8000, 4
_BINS = 51
_PICTURE_FEATURES = 50
_SMOOTHING = 0.75  # the standard deviation of a target's histogram, in bins
_MARGINS = np.array([-0.5, 1], np.float32)  # of the bins, beyond the scaled returns seen
_MOSTLY_BEYOND = 2 / 3  # of a value: the share that lies past a short episode's time limit


class SACSettings(OffPolicySettings):
    SEARCH_SPACE = ranges(target_std=Log(0.05, 0.5))
    critics: Count = Field(default=2, le=10, description="networks that estimate an action's value")
    target_std: Positive = Field(
        default=0.15, description="the temperature aims at the entropy of this much action noise"
    )
    redraw: Fraction | None = Field(
        default=None,
        description="the chance of new noise at each step; by default 1, or 0.3 after an ending",
    )

    @property
    def updates(self) -> int:
        """They come in pairs, of which only the second moves the actor."""
        return 2 * max(1, round(super().updates / 2))


def squashed_sample(mean: Array, log_std: Array, noise: Array) -> tuple[Array, Array]:
    """Actions [samples, size] in (-1, 1), and their log probabilities (the paper's equation 21)."""
    unsquashed = mean + jnp.exp(log_std) * noise
    gaussian = -0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)
    # log(1 - tanh(u)^2), in a form that stays finite.
    log_slope = 2 * (math.log(2) - unsquashed - jax.nn.softplus(-2 * unsquashed))
    return jnp.tanh(unsquashed), (gaussian - log_slope).sum(axis=-1)


def soft_targets(samples: Samples, values: Array, log_probs: Array, temperature: Array) -> Array:
    """From the next actions' `values` and `log_probs` (the paper's equations 3 and 8)."""
    return samples.rewards + samples.discounts * (values - temperature * log_probs)


def histogram(targets: Array, bins: Array) -> Array:
    """[samples, bins]: each target as a narrow Gaussian (Farebrother and others, 2024)."""
    distances = (bins - jnp.clip(targets, bins[0], bins[-1])[:, None]) / (bins[1] - bins[0])
    heights = jnp.exp(-0.5 * jnp.minimum((distances / _SMOOTHING) ** 2, 60))  # no slow denormals
    return heights / heights.sum(axis=-1, keepdims=True)


def expected(logits: Array, bins: Array) -> Array:
    weights = jnp.exp(logits - jax.lax.stop_gradient(logits.max(axis=-1, keepdims=True)))
    return (weights * bins).sum(axis=-1) / weights.sum(axis=-1)


def critic_network(spec: PolicySpec, hidden: tuple[int, ...]) -> Network:
    """It reads an observation and an action, and gives the logits of the bins.

    Pictures are first cut down to a few features, or the action would drown among them
    (Yarats and others, 2022).
    """
    actions, images = spec.actions.size, spec.observations.images
    if not images or not hidden:
        return Network.of(spec.observations.size + actions, hidden, _BINS, images).with_rms_norm()
    inputs = spec.observations.size + actions
    wide = Network.of(inputs, hidden[:1], _BINS, images, convolutions=spec.network.convolutions)
    *convolutions, dense, _ = wide.layers
    narrow = Part(Dense(dense.inputs - actions, _PICTURE_FEATURES, "tanh"), 0, actions)
    head = Network.of(narrow.outputs, (hidden[0], *hidden), _BINS).with_rms_norm()
    return Network((*convolutions, narrow, *head.layers))


class SAC(OffPolicyLearner):
    Settings = SACSettings
    DEFAULTS = _DEFAULTS
    UPDATES_WANTED = 120_000

    @staticmethod
    def policy_network(network: Network) -> Network:
        return Network((*network.layers[:-1], replace(network.output_layer, activation="tanh")))

    @classmethod
    def check(cls, spec: PolicySpec, settings: Any) -> None:
        super().check(spec, settings)
        for head in spec.actions.heads:
            if not isinstance(head.distribution, Gaussian):
                other = "g2ppo" if spec.actions.log_std_size else "g2dqn or g2ppo"
                raise InputError(f"SAC takes only Box actions; {other} can take these")
            if not head.distribution.spans_its_bounds:
                raise InputError(
                    f"SAC needs bounds on {head.leaf.name}, and scale_actions; g2ppo needs neither"
                )

    def __init__(self, spec: PolicySpec, settings: SACSettings, start: Parameters) -> None:
        *trunk, last = spec.network.unflatten(start.weights)
        last = {name: np.hstack([array, np.zeros_like(array)]) for name, array in last.items()}
        super().__init__(spec, settings, start, with_log_std_outputs(spec.network), [*trunk, last])
        self._critic = critic_network(spec, settings.hidden)
        rng = stream(settings.seed, Stream.CRITIC_WEIGHTS)
        critics = [initial_tensors(self._critic, rng) for _ in range(settings.critics)]
        self._temperature_optimiser = optax.adam(_TEMPERATURE_RATE)
        zero = np.zeros((), np.float32)
        temperature = Trained(zero, initial_optimiser_state(self._temperature_optimiser, zero))
        self.arrays |= {"critics": self.trained(critics), "targets": critics}
        self.arrays["log_temperature"] = temperature

    @property
    def exploration(self) -> Exploration:
        if self.warming_up:  # squashed, this is near uniform
            return SquashedGaussian(redraw=1.0, fixed_std=1.0)
        return self._noisy(_HELD_NOISE_REDRAW if self._episodes_can_end else 1.0)

    @property
    def slight_exploration(self) -> Exploration:
        return self._noisy(_HELD_NOISE_REDRAW)

    @property
    def usual_n_steps(self) -> int:
        """Young values see only a few steps ahead, so a fall looks like speed to them.

        Where no ending punishes it, the body then learns to move as it lies. Longer returns show
        the loss sooner, but their bias would later slow learning.
        """
        settings = self.settings
        is_young = self.steps < min(_YOUNG_UPDATES / settings.updates_per_step, settings.steps / 5)
        if is_young and not self._episodes_can_end:
            return _N_STEPS_WHILE_YOUNG
        return super().usual_n_steps

    def policy_weights(self, acting_weights: np.ndarray) -> np.ndarray:
        *trunk, last = self.actor.unflatten(acting_weights)
        means = {name: array[:, : self.spec.actions.size] for name, array in last.items()}
        return self.spec.network.flatten([*trunk, means])

    def noise(self) -> np.ndarray:
        """For each pair of updates: two next actions, and the actor's own."""
        shape = self.settings.updates // 2, 3, self.settings.minibatch, self.spec.actions.size
        return self.rng.standard_normal(shape, np.float32)

    def learn(self, arrays: Arrays, call: Call) -> tuple[Arrays, dict[str, Array]]:
        settings, rate = self.settings, call.learning_rate
        low, high = call.returns + _MARGINS
        bins = jnp.linspace(low, high, _BINS)
        entropy_of_one = math.log(settings.target_std * math.sqrt(2 * math.pi * math.e))

        def act(actor: Any, inputs: Array, noise: Array) -> tuple[Array, Array]:
            outputs = self.actor.apply(jnp, actor, inputs, gate=call.gates)[0]
            return squashed_sample(*mean_and_log_std(jnp, outputs, self.spec.network), noise)

        def value(critics: Any, inputs: Array, actions: Array) -> Array:
            """Where an episode can end, the critics' lowest. Elsewhere that would only be timid."""
            values = expected(self._logits(critics, inputs, actions), bins)
            return jnp.where(call.episodes_can_end, values.min(axis=0), values.mean(axis=0))

        def critic_step(arrays: Arrays, samples: Samples, noise: Array) -> tuple[Trained, Array]:
            actions, log_probs = act(arrays["actor"].tensors, samples.next_inputs, noise)
            values = value(arrays["targets"], samples.next_inputs, actions)
            wanted = soft_targets(samples, values, log_probs, _temperature(arrays))
            logits, pull_back = jax.vjp(
                lambda critics: self._logits(critics, samples.inputs, samples.raw_actions),
                arrays["critics"].tensors,
            )
            chances = jax.nn.softmax(logits)
            (gradient,) = pull_back((chances - histogram(wanted, bins)) / len(wanted))  # of CE
            error = jnp.square((chances * bins).sum(axis=-1) - wanted).mean()
            return self.descend(arrays["critics"], gradient, rate), error

        def actor_step(arrays: Arrays, inputs: Array, noise: Array) -> tuple[Arrays, Array]:
            def loss(actor: Any) -> tuple[Array, Array]:
                actions, log_probs = act(actor, inputs, noise)
                values = value(arrays["critics"].tensors, inputs, actions)
                return (_temperature(arrays) * log_probs - values).mean(), -log_probs.mean()

            gradient, entropy = jax.grad(loss, has_aux=True)(arrays["actor"].tensors)
            log_temperature, optimiser = arrays["log_temperature"]
            excess = entropy - self.spec.actions.size * entropy_of_one
            change, optimiser = self._temperature_optimiser.update(excess, optimiser)
            log_temperature = jnp.clip(log_temperature + change, *_LOG_TEMPERATURE_LIMITS)
            actor = self.descend(arrays["actor"], gradient, rate)
            return {"actor": actor, "log_temperature": Trained(log_temperature, optimiser)}, entropy

        def pair_of_steps(arrays: Arrays, given: tuple[Samples, Array]) -> tuple[Arrays, Any]:
            pair, noise = given
            for index in range(2):
                samples = Samples(*(array[index] for array in pair))
                critics, error = critic_step(arrays, samples, noise[index])
                arrays = arrays | {"critics": critics}
            followed = 1 - (1 - settings.target_rate) ** 2
            targets = optax.incremental_update(critics.tensors, arrays["targets"], followed)
            moved, entropy = actor_step(arrays, samples.inputs, noise[2])
            return arrays | moved | {"targets": targets}, (entropy, error)

        pairs = Samples(*(x.reshape(len(x) // 2, 2, *x.shape[1:]) for x in call.samples))
        arrays, (entropy, error) = jax.lax.scan(pair_of_steps, arrays, (pairs, call.noise))
        metrics = {"entropy": entropy.mean(), "value_loss": error.mean()}
        return arrays, metrics | {"temperature": _temperature(arrays)}

    def _noisy(self, usual_redraw: float) -> Exploration:
        redraw = self.settings.redraw
        return SquashedGaussian(usual_redraw if redraw is None else redraw)

    def _remember(self, rollout: Rollout) -> None:
        """Values bootstrap at a time limit, so the bins must reach past short episodes' returns."""
        super()._remember(rollout)
        gamma = self.settings.gamma
        cut = (end for end in rollout.ends if end.final_observation is not None)
        if any(_MOSTLY_BEYOND < gamma**end.length < 1 for end in cut):
            self._widen_return_range(rollout.rewards.sum() / rollout.steps / (1 - gamma))

    def _logits(self, critics: Any, inputs: Array, actions: Array) -> Array:
        """[critics, samples, bins]. On a CPU, a loop is quicker than `vmap`."""
        both = jnp.concatenate([inputs, actions], axis=-1)
        return jnp.stack([self._critic.apply(jnp, tensors, both)[0] for tensors in critics])


def _temperature(arrays: Arrays) -> Array:
    return _FIRST_TEMPERATURE * jnp.exp(arrays["log_temperature"].tensors)
