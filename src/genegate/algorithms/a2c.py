"""The advantage actor-critic (Mnih and others, 2016): one gradient step on each rollout."""

from typing import Any

from genegate.algorithms.actor_critic import ActorCritic, ActorCriticSettings
from genegate.envs.probing import EnvFacts
from genegate.networks.layers import Array
from genegate.settings.presets import PLAIN_LEARNER

_DEFAULTS = {"horizon": 32, "optimizer": "rmsprop", "initial_log_std": -0.5, **PLAIN_LEARNER}
_ON_IMAGES = {
    "actors": 16,
    "horizon": 5,
    "gae_lambda": 1.0,
    "optimizer": "adam",
    "learning_rate": 5e-4,
}


def policy_gradient_loss(log_probs: Array, advantages: Array) -> Array:
    """Its gradient is equation 1 of the gated networks' paper, negated. Arrays are [samples]."""
    return -(log_probs * advantages).mean()


class A2C(ActorCritic):
    Settings = ActorCriticSettings
    DEFAULTS = _DEFAULTS

    @classmethod
    def defaults_for(cls, facts: EnvFacts, steps: int) -> dict[str, Any]:
        return super().defaults_for(facts, steps) | _ON_IMAGES if facts.observations.images else {}

    def policy_loss(self, log_probs: Array, old_log_probs: Array, advantages: Array) -> Array:
        return policy_gradient_loss(log_probs, advantages)
