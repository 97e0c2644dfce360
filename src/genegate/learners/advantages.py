"""From rewards to advantages. Arrays are [steps, actors] unless stated."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from genegate.networks.normaliser import CLIP, Moments


def generalised_advantages(
    rewards: jax.Array,
    values: jax.Array,
    next_values: jax.Array,
    terminated: jax.Array,
    ended: jax.Array,
    gamma: float,
    gae_lambda: float,
) -> jax.Array:
    """GAE (Schulman and others, 2016). With `gae_lambda` 1 it is the paper's equation 2.

    A true ending (`terminated`) has no future. Any ending (`ended`) stops the sum, but one that
    is only a time limit still bootstraps from the value of the episode's last observation.
    """
    errors = rewards + gamma * jnp.where(terminated, 0, next_values) - values

    def step_back(
        later: jax.Array, now: tuple[jax.Array, jax.Array]
    ) -> tuple[jax.Array, jax.Array]:
        error, last = now
        advantage = error + gamma * gae_lambda * jnp.where(last, 0, later)
        return advantage, advantage

    return jax.lax.scan(step_back, jnp.zeros_like(errors[0]), (errors, ended), reverse=True)[1]


def standardised(advantages: jax.Array) -> jax.Array:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8)


class RewardScale(NamedTuple):
    returns: jax.Array  # [actors]: each one's discounted return so far in its episode
    moments: Moments  # of every such return


def scaled_rewards(
    scale: RewardScale, rewards: jax.Array, ended: jax.Array, gamma: float
) -> tuple[RewardScale, jax.Array]:
    """Rewards divided by the standard deviation of the discounted returns, then clipped."""

    def step(before: jax.Array, now: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        reward, last = now
        total = gamma * before + reward
        return jnp.where(last, 0, total), total

    carried, returns = jax.lax.scan(step, scale.returns, (rewards, ended))
    moments = scale.moments.merge(Moments(returns.size, returns.mean(), returns.var()))
    spread = jnp.where(moments.variance > 0, jnp.sqrt(moments.variance), 1)
    return RewardScale(carried, moments), jnp.clip(rewards / spread, -CLIP, CLIP)
