"""The losses of PPO and A2C. Arrays are [samples]."""

import jax
import jax.numpy as jnp

# An action that another gate took can be so unlikely that its ratio would overflow a float32.
_LARGEST_LOG_RATIO = 60


def clipped_surrogate_loss(
    log_probs: jax.Array, old_log_probs: jax.Array, advantages: jax.Array, clip: float
) -> jax.Array:
    """PPO's objective (Schulman and others, 2017, equation 7), negated."""
    ratios = jnp.exp(jnp.minimum(log_probs - old_log_probs, _LARGEST_LOG_RATIO))
    clipped = jnp.clip(ratios, 1 - clip, 1 + clip)
    return -jnp.minimum(ratios * advantages, clipped * advantages).mean()


def policy_gradient_loss(log_probs: jax.Array, advantages: jax.Array) -> jax.Array:
    """A2C's loss, whose gradient is the paper's equation 1, negated."""
    return -(log_probs * advantages).mean()


def value_loss(values: jax.Array, returns: jax.Array) -> jax.Array:
    return jnp.square(values - returns).mean()
