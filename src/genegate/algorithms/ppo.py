"""Proximal policy optimisation (Schulman and others, 2017)."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from genegate.algorithms.actor_critic import ActorCritic, ActorCriticSettings
from genegate.algorithms.gradient import Batch
from genegate.algorithms.sequences import minibatches_of, sequences_in
from genegate.algorithms.transitions import Minibatch
from genegate.collect.rollout import Rollout
from genegate.envs.probing import EnvFacts
from genegate.evolution.ranges import Log
from genegate.lazy import jnp
from genegate.networks.layers import Array
from genegate.networks.spec import Parameters, PolicySpec
from genegate.settings.base import Count, Positive, ranges
from genegate.state import keys
from genegate.streams import Stream, stream

_SMALL_BUDGET, _FULL_BUDGET = 50_000, 300_000
_WIDE = 64  # values in Box observations
# An action that another gate took can be so unlikely that its ratio would overflow a float32.
_LARGEST_LOG_RATIO = 60
_ON_IMAGES = {"horizon": 128, "epochs": 4, "minibatch": 256, "learning_rate": 3e-4}
_ON_LARGE_IMAGES = {
    "actors": 16,
    "horizon": 64,
    "epochs": 3,
    "learning_rate": 1e-3,
    "gae_lambda": 0.9,
}
_WITH_MEMORY = {"epochs": 4, "gae_lambda": 0.85, "input_gain": 1.0, "input_decay": 0.0}
_MEMORY_ON_A_SMALL_BUDGET = {"horizon": 128, "minibatch": 256, "learning_rate": 3e-3, "gamma": 0.98}
_MEMORY_ON_A_FULL_BUDGET = {"horizon": 256, "minibatch": 512, "learning_rate": 2e-3, "gamma": 0.99}


class PPOSettings(ActorCriticSettings):
    SEARCH_SPACE = ranges(horizon=Log(32, 512), epochs=(3, 20))
    epochs: Count = Field(default=10, le=1000, description="passes over each batch")
    minibatch: Count = Field(default=256, description="samples in one gradient step")
    clip: Positive = Field(default=0.2, description="how far the probability ratio may leave 1")
    sequence_length: Count = Field(
        default=16, ge=2, description="with a memory, the most steps that a gradient reaches back"
    )


def clipped_surrogate_loss(
    log_probs: Array, old_log_probs: Array, advantages: Array, clip: float
) -> Array:
    """The paper's equation 7, negated. Arrays are [samples]."""
    ratios = jnp.exp(jnp.minimum(log_probs - old_log_probs, _LARGEST_LOG_RATIO))
    clipped = jnp.clip(ratios, 1 - clip, 1 + clip)
    return -jnp.minimum(ratios * advantages, clipped * advantages).mean()


def _for_budget(steps: int, others: dict[str, Any]) -> dict[str, Any]:
    """A small budget takes more and bolder steps, on a shorter view that is quicker to learn."""
    if steps >= _FULL_BUDGET:
        return {}
    smallness = min(1, math.log(_FULL_BUDGET / steps, _FULL_BUDGET / _SMALL_BUDGET))
    return {
        "horizon": 128,
        "minibatch": 128,
        "learning_rate": round(1e-3 * 3**smallness, 4),
        "gamma": min(others.get("gamma", 1), round(1 - 0.005 * 5**smallness, 3)),
        "gae_lambda": min(others.get("gae_lambda", 1), round(0.95 - 0.05 * smallness, 2)),
    }


class PPO(ActorCritic):
    Settings = PPOSettings
    CHECKPOINT = keys(shuffler="_shuffler")

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        """The more values it observes, the more noise PPO's many passes can fit.

        So the weights that read them decay, and past a point it makes fewer passes, on advantages
        of lower variance.
        """
        if facts.observations.images:
            return super().defaults_for(facts, steps) | _ON_IMAGES
        values = int(facts.observations.continuous_columns.sum())
        wide = {"epochs": 5, "gamma": 0.99, "gae_lambda": 0.85} if values > _WIDE else {}
        return {"input_decay": min(1.0, values / 100), **wide, **_for_budget(steps, wide)}

    @classmethod
    def defaults_on_large_images(cls, facts: EnvFacts) -> dict[str, Any]:
        return super().defaults_on_large_images(facts) | _ON_LARGE_IMAGES

    @classmethod
    def defaults_with_memory(
        cls, facts: EnvFacts, steps: int, without: Mapping[str, Any]
    ) -> dict[str, Any]:
        """A pass costs several times as much, so it makes fewer, with longer steps.

        What is worth remembering pays only once it is used, so it also explores for longer.
        """
        shared = super().defaults_with_memory(facts, steps, without)
        if facts.observations.images:
            return shared
        continuous = facts.bare_spec().actions.log_std_size > 0
        exploring = {"initial_log_std": 0.0} if continuous else {"entropy_weight": 0.05}
        sizes = _MEMORY_ON_A_SMALL_BUDGET if steps <= _FULL_BUDGET else _MEMORY_ON_A_FULL_BUDGET
        return shared | _WITH_MEMORY | exploring | sizes

    def __init__(self, spec: PolicySpec, settings: PPOSettings, start: Parameters) -> None:
        # Without a memory, each sample is a sequence of its own.
        longest = settings.sequence_length if spec.network.recurrent else 1
        self._sequences = sequences_in(settings.horizon, settings.actors, longest)
        count, length = self._sequences.shape
        self._in_a_minibatch = min(max(settings.minibatch // length, 1), count)
        self.minibatch_size = self._in_a_minibatch * length
        self.gradient_steps = settings.epochs * (count // self._in_a_minibatch)
        self._shuffler = stream(settings.seed, Stream.MINIBATCHES)
        super().__init__(spec, settings, start)

    def batch(self, rollout: Rollout, seen: Parameters, gate: Array | None, rate: Array) -> Batch:
        count, size = len(self._sequences), self._in_a_minibatch
        used = count - count % size  # shapes are fixed; each epoch leaves out other sequences
        epochs = [self._shuffler.permutation(count)[:used] for _ in range(self.settings.epochs)]
        chosen = self._sequences[np.reshape(epochs, (-1, size))]
        if self.spec.network.recurrent:
            minibatches = minibatches_of(chosen, rollout.idle)
        else:
            minibatches = Minibatch(chosen[..., 0])
        return super().batch(rollout, seen, gate, rate)._replace(minibatches=minibatches)

    def scaled_advantages(self, advantages: Array) -> Array:
        if advantages.size == 1:
            return advantages
        return (advantages - advantages.mean()) / (advantages.std() + 1e-8)

    def policy_loss(self, log_probs: Array, old_log_probs: Array, advantages: Array) -> Array:
        return clipped_surrogate_loss(log_probs, old_log_probs, advantages, self.settings.clip)
