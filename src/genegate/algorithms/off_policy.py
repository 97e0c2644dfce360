"""What SAC and DQN share: a replay buffer, and updates that run while the actors play.

    for each rollout:
        add it to the replay, and draw the next update's minibatches
        wait for the update that ran while it was played, and give its weights to the actors
        start the next update, and return

The actors are thus always one update behind, whatever the clock does, so a seed repeats.
"""

from abc import abstractmethod
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple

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
from genegate.algorithms.hindsight import Hindsight
from genegate.algorithms.replay import TERMINAL, Replay, Samples, steps_of
from genegate.collect.collector import Collector
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.errors import InputError
from genegate.evolution.ranges import Log
from genegate.lazy import jax, optax
from genegate.learning.learner import ReplayLearner
from genegate.networks.images import dense_width
from genegate.networks.layers import Array
from genegate.networks.network import Network, Tensors
from genegate.networks.normaliser import TailAwareMoments
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Count, Fraction, Positive, Whole, ranges
from genegate.state import State, keys
from genegate.streams import Stream, stream

_DEFAULTS = {"hidden": (128, 128), "gamma": 0.99, "horizon": 32}
_RETURN_RANGE = 5.0  # rewards are scaled so that the discounted returns seen span this
_LAST_RATE = 0.1  # of the first
_AVERAGED_OVER = 1 / 60  # of the budget: the saved policy is a running mean of the actors'
_RECENCY = 1.5
_LOG_STD = -1.5  # of the saved policy, for `stochastic` and `init`
_MOST_VALUES_DRAWN = 2**28


class OffPolicySettings(CompiledSettings):
    SEARCH_SPACE = ranges(target_rate=Log(0.003, 0.2))
    updates_per_step: Positive = Field(
        default=0.25,
        le=64,
        description="more take longer, and learn more from each step; by default, from the budget",
    )
    minibatch: Count = Field(default=128, description="samples in one gradient step")
    n_steps: Count | None = Field(
        default=None,
        le=100,
        description="rewards summed before bootstrapping; by default 1 to 4, as the run goes",
    )
    target_rate: Fraction = Field(
        default=0.02, gt=0, description="the share of the way that the target network follows"
    )
    weight_decay: float = Field(default=0.01, ge=0, description="AdamW's decay of all weights")
    warmup_steps: Whole = Field(
        default=5120,
        ge=0,
        description="steps of random actions at the start; by default, from the budget",
    )
    replay_size: Count = Field(
        default=1_000_000, ge=100, description="rows in the replay buffer, which stays under 2 GiB"
    )

    @property
    def updates(self) -> int:
        """For each rollout."""
        return max(1, round(self.updates_per_step * self.batch_size))


class Explorers(NamedTuple):
    """What learners need of the priors. Arrays have a row for each gate."""

    weights: Array  # of the frozen network
    signs: Array
    heeded: Array  # 1 for a gate that learns from the rewards, and otherwise 0


class Call(NamedTuple):
    """What one compiled call is given."""

    samples: Samples
    gates: Array | None  # [individuals, genes], with the elite first
    explorers: Explorers | None
    learning_rate: Array
    returns: Array  # [2]: the lowest and the highest seen, scaled as the rewards are
    episodes_can_end: Array
    noise: Any


class Trained(NamedTuple):
    tensors: Any
    optimiser: Any


class OffPolicyLearner(CompiledLearner, ReplayLearner):
    """`arrays["actor"].tensors` are the weights of `actor`, the network that plays."""

    DEFAULTS = _DEFAULTS
    UPDATES_WANTED: ClassVar[int]  # in a run, if that is between a quarter and one for each step
    CHECKPOINT = keys(
        rng="rng",
        moments="_moments",
        replay="_replay",
        hindsight="_hindsight",
        steps="steps",
        episodes_can_end="_episodes_can_end",
        acting_weights="_acting_weights",
        running_returns="_running_returns",
        return_range="_return_range",
    )

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        """A small budget gets more updates for each step, and fresher weights to act with."""
        defaults: dict[str, Any] = {
            "updates_per_step": round(min(max(cls.UPDATES_WANTED / steps, 0.25), 1), 2),
            "horizon": min(max(steps // 2000, 4), 32),
            "warmup_steps": min(steps // 10, 5120),
        }
        if images := facts.observations.images:
            width = dense_width(images, "nature")
            defaults |= {"hidden": (width,), "minibatch": 32, "learning_rate": 3e-4}
            defaults |= {"updates_per_step": defaults["updates_per_step"] / 4}
        return defaults | {"clip_rewards": bool(facts.atari_repeat)}

    @classmethod
    def first_policy(cls, facts: EnvFacts, settings: Any) -> tuple[PolicySpec, Parameters]:
        spec = facts.policy_spec(settings)
        spec = replace(spec, network=cls.policy_network(spec.network.with_rms_norm()))
        first = spec.initial(settings.seed, settings.normalize_observations, _LOG_STD, 0.0)
        rng = stream(settings.seed, Stream.ACTOR_WEIGHTS)
        return spec, first._replace(
            weights=spec.network.flatten(initial_tensors(spec.network, rng))
        )

    @classmethod
    def adopted(cls, spec: PolicySpec) -> PolicySpec:
        """What it learns is no distribution to sample from: DQN's outputs are values."""
        return replace(spec, sampled=False)

    @classmethod
    def check(cls, spec: PolicySpec, settings: Any) -> None:
        if (
            values := settings.updates * settings.minibatch * spec.observations.size
        ) > _MOST_VALUES_DRAWN:
            raise InputError(
                f"an update would draw {values:,} values, and the limit is {_MOST_VALUES_DRAWN:,}; "
                "lower horizon, minibatch or updates_per_step"
            )

    @staticmethod
    def policy_network(network: Network) -> Network:
        return network

    def __init__(
        self, spec: PolicySpec, settings: Any, start: Parameters, actor: Network, tensors: Tensors
    ) -> None:
        super().__init__(spec, settings, start)
        self.actor, self.rng = actor, stream(settings.seed, Stream.MINIBATCHES)
        self.optimiser = optax.chain(
            optax.scale_by_adam(), optax.add_decayed_weights(settings.weight_decay)
        )
        self.arrays["actor"] = self.trained(tensors)
        self.steps = 0  # that it has been given
        self._episodes_can_end = False  # whether one has, other than by a time limit
        self._acting_weights = actor.flatten(tensors)
        self._moments = start.moments and TailAwareMoments(start.moments)
        self._replay = Replay(spec, settings.replay_size)
        self._hindsight = Hindsight(spec, settings.actors, self.rng)
        self._running_returns, self._return_range = np.zeros(settings.actors), np.zeros(2)
        self._compiled = Compiled(self.learn, self.device)
        self._thread = ThreadPoolExecutor(1)
        self._running: Future[tuple[Arrays, dict[str, Array]]] | None = None
        self._next_metrics: dict[str, float] = {}

    @abstractmethod
    def learn(self, arrays: Arrays, call: Call) -> tuple[Arrays, dict[str, Array]]:
        """An update for each minibatch, as a pure function for JAX to compile."""

    def noise(self) -> Any:
        """What `learn` needs of randomness, drawn here as NumPy is quicker at it."""

    def policy_weights(self, acting_weights: np.ndarray) -> np.ndarray:
        return acting_weights

    @property
    def acting(self) -> Parameters:
        return self._parameters._replace(weights=self._acting_weights)

    @property
    def warming_up(self) -> bool:
        return bool(self.steps < self.settings.warmup_steps)

    @property
    def dithering_steps(self) -> float:
        return float(self.settings.warmup_steps)

    @property
    def usual_n_steps(self) -> int:
        return 3 if self._episodes_can_end else 1

    @property
    def prior_network(self) -> Network:
        *hidden, _ = self.spec.network.layers
        return Network((*hidden, replace(self.spec.network.output_layer, activation=None)))

    def random_network(self, rng: np.random.Generator) -> tuple[Network, np.ndarray]:
        network = self.prior_network
        return network, network.flatten(initial_tensors(network, rng, output_gain=1.0))

    def attach(self, collector: Collector) -> None:
        self._hindsight.attach(collector)
        collector.at_exit(self._close)

    def update(self, rollout: Rollout, gates: np.ndarray | None, progress: float) -> None:
        settings = self.settings
        if settings.clip_rewards:
            rollout = rollout._replace(rewards=np.sign(rollout.rewards))
        self._remember(rollout)
        if self._moments is not None:
            rows = rollout.observations[:-1].reshape(-1, self.spec.observations.size)
            self._parameters = self._parameters._replace(moments=self._moments.add(rows))
        if 2 * self.steps < settings.warmup_steps:
            return
        call = self._call(gates, progress)
        self._wait()
        self._publish()
        self._running = self._thread.submit(self._run, self.arrays, call)

    def trained(self, tensors: Any) -> Trained:
        return Trained(tensors, initial_optimiser_state(self.optimiser, tensors))

    def descend(self, trained: Trained, gradient: Any, rate: Array) -> Trained:
        direction, optimiser = self.optimiser.update(gradient, trained.optimiser, trained.tensors)
        tensors = jax.tree.map(lambda old, step: old - rate * step, trained.tensors, direction)
        return Trained(tensors, optimiser)

    def state(self) -> State:
        self._wait()
        return super().state() | {"next_metrics": self._next_metrics}

    def restore(self, state: State) -> None:
        super().restore(state)
        self._next_metrics = state["next_metrics"]

    def _close(self) -> None:
        """The compiled update refers back to the learner, which so outlives its run."""
        del self._replay
        self._thread.shutdown()

    def _run(self, arrays: Arrays, call: Call) -> Any:
        return jax.block_until_ready(self._compiled(arrays, call))

    def _wait(self) -> None:
        """Take the running update's results, which stay unseen until `_publish`."""
        if self._running is not None:
            self.arrays, metrics = self._running.result()
            self._next_metrics = {name: float(value) for name, value in metrics.items()}
            self._running = None

    def _publish(self) -> None:
        tensors = jax.device_get(self.arrays["actor"].tensors)
        self._acting_weights = checked_weights(self.actor.flatten(tensors))
        self._metrics = self._next_metrics
        share = min(1, self.settings.batch_size / (_AVERAGED_OVER * self.settings.steps))
        mean = self._parameters.weights
        mean = mean + np.float32(share) * (self.policy_weights(self._acting_weights) - mean)
        self._parameters = self._parameters._replace(weights=mean)

    def _remember(self, rollout: Rollout) -> None:
        self.steps += rollout.steps
        steps = steps_of(rollout, self.spec.actions.mask_columns)
        self._replay.add(steps)
        self._episodes_can_end |= bool((steps.kinds == TERMINAL).any())
        for rewards, ended in zip(rollout.rewards, rollout.flags()[1], strict=True):
            self._running_returns = self.settings.gamma * self._running_returns + rewards
            self._widen_return_range(self._running_returns)
            self._running_returns[ended] = 0
        for relabelled in self._hindsight.relabelled(rollout, steps):
            self._replay.add(relabelled)
            discounts = self.settings.gamma ** np.arange(len(relabelled.rewards))
            self._widen_return_range(np.cumsum(discounts * relabelled.rewards[::-1]))

    def _widen_return_range(self, returns: np.ndarray) -> None:
        low, high = self._return_range
        self._return_range = np.array([min(low, returns.min()), max(high, returns.max())])

    def _call(self, gates: np.ndarray | None, progress: float) -> Call:
        settings, normalise = self.settings, self.spec.normaliser(self._parameters.moments)
        shape = settings.updates, settings.minibatch
        # Where episodes can end, old steps are mostly of failures that the policy has outgrown.
        # Elsewhere, favouring new ones only fixes the first gait that it finds.
        recency = _RECENCY if self._episodes_can_end else 0
        explorers = None
        if gates is not None and (priors := self.priors) and self.EVERY_GATE_LEARNS:
            heeded = np.array([1] + [not priors.blind] * (len(gates) - 1), np.float32)
            explorers = Explorers(priors.weights, priors.signs(gates), heeded)
        # Among explorers, the later steps of a longer return would be another gate's.
        n_steps = 1 if explorers else settings.n_steps or self.usual_n_steps
        samples = self._replay.sample(self.rng, shape, n_steps, settings.gamma, recency, normalise)
        scale = _RETURN_RANGE / (np.ptp(self._return_range) or _RETURN_RANGE)
        samples = samples._replace(rewards=(samples.rewards * scale).astype(np.float32))
        rate = np.float32(settings.learning_rate * (1 - (1 - _LAST_RATE) * progress))
        returns = (self._return_range * scale).astype(np.float32)
        if gates is not None:
            gates = gates[: None if explorers else 1].astype(np.float32)
        can_end = np.bool_(self._episodes_can_end)
        return Call(samples, gates, explorers, rate, returns, can_end, self.noise())


def initial_tensors(
    network: Network, rng: np.random.Generator, output_gain: float = 0.01
) -> Tensors:
    """The first dense layer has random biases, or its RMS norm would erase its inputs' length."""
    tensors = network.unflatten(network.initial(rng, output_gain, hidden_gain=1.0))
    first = next(arrays for arrays in tensors if arrays and arrays["weight"].ndim == 2)
    if first is not tensors[-1]:
        first["weight"] *= max(1, (first["weight"].shape[1] / first["weight"].shape[0]) ** 0.5)
        first["bias"] += rng.normal(0, 0.3, first["bias"].shape).astype(np.float32)
    return tensors
