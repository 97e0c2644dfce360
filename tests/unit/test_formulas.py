"""Advantages, losses and distributions on examples worked by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from genegate.algorithms.a2c import policy_gradient_loss
from genegate.algorithms.advantages import RewardScale, generalised_advantages, scaled_rewards
from genegate.algorithms.ppo import clipped_surrogate_loss
from genegate.networks.actions import ActionCodec
from genegate.networks.normaliser import Moments, Normaliser


def column(*values):
    return jnp.array(values)[:, None]


def advantages(terminated, ended, gae_lambda=0.5):
    rewards, values, next_values = column(1.0, 2, 3), column(4.0, 2, 6), column(2.0, 6, 8)
    flags = column(*terminated).astype(bool), column(*ended).astype(bool)
    return generalised_advantages(rewards, values, next_values, *flags, 0.5, gae_lambda)[:, 0]


def test_advantages_within_an_episode():
    # Errors r + v'/2 - v are -2, 3, 1. Backwards, at a quarter each: 1, 3 + 1/4, -2 + 3.25/4.
    np.testing.assert_allclose(advantages([0, 0, 0], [0, 0, 0]), [-1.1875, 3.25, 1])


def test_lambda_one_gives_the_papers_k_step_advantage():
    first = 1 + 2 / 2 + 3 / 4 + 8 / 8 - 4
    assert advantages([0, 0, 0], [0, 0, 0], gae_lambda=1)[0] == pytest.approx(first)


def test_a_true_ending_has_no_future():
    # The middle error is 2 + 0 - 2, and takes nothing from the step after it.
    np.testing.assert_allclose(advantages([0, 1, 0], [0, 1, 0]), [-2, 0, 1])


def test_a_time_limit_bootstraps_but_takes_nothing_from_the_next_episode():
    np.testing.assert_allclose(advantages([0, 0, 0], [0, 1, 0]), [-2 + 3 / 4, 3, 1])


def test_the_surrogate_clips_only_what_would_gain_from_moving_further():
    log_ratios, gains = jnp.log(jnp.array([1.5, 1.5, 0.5, 0.5])), jnp.array([2.0, -2, 2, -2])
    loss, gradient = jax.value_and_grad(clipped_surrogate_loss)(
        log_ratios, jnp.zeros(4), gains, 0.2
    )
    assert loss == pytest.approx(-(1.2 * 2 - 1.5 * 2 + 0.5 * 2 - 0.8 * 2) / 4)
    np.testing.assert_allclose(gradient, [0, 1.5 * 2 / 4, -0.5 * 2 / 4, 0], atol=1e-6)


def test_a_ratio_that_would_overflow_adds_nothing_to_the_gradient():
    log_ratios, gains = jnp.array([200.0, 200, 0]), jnp.array([1.0, -1, 3])
    gradient = jax.grad(clipped_surrogate_loss)(log_ratios, jnp.zeros(3), gains, 0.2)
    np.testing.assert_allclose(gradient, [0, 0, -1])


def test_the_policy_gradient_loss():
    log_probs, gains = jnp.array([-1.0, -2]), jnp.array([3.0, -1])
    assert policy_gradient_loss(log_probs, gains) == pytest.approx((3 - 2) / 2)


def test_rewards_are_scaled_by_the_spread_of_discounted_returns():
    # With 2 carried in, and an ending after the second step, the returns are 3, 5.5 and 6.
    start = RewardScale(jnp.array([2.0]), Moments(0.0, 0.0, 1.0))
    ended = column(False, True, False)
    after, rewards = scaled_rewards(start, column(2.0, 4, 6), ended, gamma=0.5)
    np.testing.assert_allclose(rewards[:, 0], np.array([2, 4, 6]) / np.std([3, 5.5, 6]), rtol=1e-5)
    assert after.returns == 6


@pytest.mark.parametrize("xp", [np, jnp])
def test_gaussian_density_and_entropy(xp):
    codec = ActionCodec(spaces.Box(-1, 1, (2,)), scaled=True)
    mean, log_std = xp.array([[0.0, 1]]), xp.log(xp.array([1.0, 2]))
    density = math.exp(-1 / 2) / math.sqrt(2 * math.pi) * math.exp(-2) / math.sqrt(8 * math.pi)
    log_prob = codec.log_prob(xp, mean, log_std, xp.array([[1.0, 5]]))
    assert log_prob[0] == pytest.approx(math.log(density))
    assert codec.entropy(xp, mean, log_std) == pytest.approx(math.log(2 * math.pi * math.e * 2))


def test_categorical_samples_follow_the_stated_probabilities():
    codec, chances = ActionCodec(spaces.Discrete(3), scaled=True), np.array([0.5, 0.25, 0.25])
    logits = np.log(chances)[None] + 7
    samples = logits + codec.noise(np.random.default_rng(0), 20_000, np.empty(0))
    actions = codec.decode(samples)
    np.testing.assert_allclose(np.bincount(actions) / 20_000, chances, atol=0.01)
    np.testing.assert_allclose(
        np.exp(codec.log_prob(np, logits.repeat(20_000, 0), np.empty(0), samples)), chances[actions]
    )
    assert codec.entropy(np, logits, np.empty(0)) == pytest.approx(1.5 * math.log(2))


@pytest.mark.parametrize("seed", range(5))
def test_merged_moments_equal_those_of_all_the_rows(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(1e6, 3, (100, 4))
    moments = Moments.empty(4)
    for part in np.split(rows, np.sort(rng.choice(np.arange(1, 100), 5, replace=False))):
        moments = moments.merge(Moments.of(part))
    np.testing.assert_allclose(moments.mean, rows.mean(axis=0))
    np.testing.assert_allclose(moments.variance, rows.var(axis=0))


def test_normalising_ignores_scale_clips_outliers_and_silences_constants():
    normalise = Normaliser(Moments.of(np.array([[1e-9, 1e9, 0.1], [3e-9, 3e9, 0.1]] * 3)), None)
    np.testing.assert_allclose(normalise(np.array([[4e-9, -1e12, 0.2]])), [[2, -10, 0]])
