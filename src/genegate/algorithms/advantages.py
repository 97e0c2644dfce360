"""From rewards to advantages. Arrays are [steps, actors] unless stated."""

from typing import NamedTuple

import numpy as np

from genegate.lazy import jax, jnp
from genegate.networks.layers import Array
from genegate.networks.normaliser import Moments


def generalised_advantages(
    rewards: Array,
    values: Array,
    next_values: Array,
    terminated: Array,
    ended: Array,
    gamma: float,
    gae_lambda: float,
) -> Array:
    """GAE (Schulman and others, 2016). With `gae_lambda` 1 it is the paper's equation 2.

    A true ending (`terminated`) has no future. Any ending (`ended`) stops the sum, but one that
    is only a time limit still bootstraps from the value of the episode's last observation.
    """
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values

    def step_back(later: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        error, last = now
        advantage = error + gamma * gae_lambda * jnp.where(last, 0, later)
        return advantage, advantage

    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]


class RewardScale(NamedTuple):
    returns: Array  # [actors]: each one's discounted return so far in its episode
    moments: Moments  # of every such return

    @classmethod
    def empty(cls, actors: int) -> "RewardScale":
        return cls(np.zeros(actors, np.float32), Moments(*np.array([0, 0, 1], np.float32)))


def scaled_rewards(
    scale: RewardScale, rewards: Array, ended: Array, gamma: float
) -> tuple[RewardScale, Array]:
    """Rewards divided by the standard deviation of the discounted returns."""

    def step(before: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
        reward, last = now
        total = gamma * before + reward
        return jnp.where(last, 0, total), total

    carried, returns = jax.lax.scan(step, scale.returns, (rewards, ended))
    moments = scale.moments.merge(Moments(returns.size, returns.mean(), returns.var()))
    spread = jnp.where(moments.variance > 0, jnp.sqrt(moments.variance), 1)
    return RewardScale(carried, moments), rewards / spread
