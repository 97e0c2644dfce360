"""Replay, and the targets of SAC and DQN, on examples worked by hand."""

import math
from pathlib import Path

import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces

from genegate.algorithms import dqn, sac
from genegate.algorithms.replay import Replay, Samples, steps_of
from genegate.collect.rollout import Rollout
from genegate.envs.vector import EpisodeEnd
from genegate.networks.actions import ILLEGAL, ActionCodec
from genegate.networks.exploration import EpsilonGreedy, SquashedGaussian
from genegate.networks.normaliser import Moments, TailAwareMoments
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import PolicySpec
from genegate.runs.rings import RingFiles
from genegate.state import Ring

SPEC = PolicySpec.bare(spaces.Box(-np.inf, np.inf, (1,), np.float64), spaces.Discrete(2))


def rollout_of(observations, rewards, ends=(), outputs=2):
    """Of one actor."""
    steps = len(rewards)
    return Rollout(
        np.reshape(observations, (steps + 1, 1, -1)),
        None,
        np.zeros((steps, 1, outputs), "f"),
        np.reshape(rewards, (steps, 1)).astype(float),
        np.zeros((steps, 1), bool),
        np.empty((1, 0)),
        list(ends),
    )


def drawn(replay, n_steps=3):
    """By observation: the return at a discount of a half, what follows, and its discount."""
    samples = replay.sample(
        np.random.default_rng(0), (1, 2000), n_steps, 0.5, 0, SPEC.normaliser(None)
    )
    columns = samples.inputs, samples.rewards, samples.next_inputs, samples.discounts
    return {seen: rest for seen, *rest in zip(*(c.ravel().tolist() for c in columns), strict=True)}


def test_a_return_stops_at_a_true_ending_and_bootstraps_at_a_time_limit():
    # Episodes 0 1 (ends), 10 11 (cut, on seeing 12), and 20 21 22 23, which goes on from 24.
    ends = [EpisodeEnd(1, 0, 0, 2, None), EpisodeEnd(3, 0, 0, 2, np.array([12.0]), np.zeros(2))]
    rollout = rollout_of([0.0, 1, 10, 11, 20, 21, 22, 23, 24], [1, 2, 4, 8, 8, 8, 8, 16], ends)
    replay = Replay(SPEC, 100)
    replay.add(steps_of(rollout, SPEC.actions.mask_columns))
    samples = drawn(replay)
    assert [(samples[seen][0], samples[seen][2]) for seen in (0, 1)] == [(1 + 2 / 2, 0), (2, 0)]
    assert {seen: rest for seen, rest in samples.items() if seen > 1} == {
        10: [4 + 8 / 2, 12, 1 / 4],
        11: [8, 12, 1 / 2],
        20: [8 + 8 / 2 + 8 / 4, 23, 1 / 8],
        21: [8 + 8 / 2 + 16 / 4, 24, 1 / 8],
        22: [8 + 16 / 2, 24, 1 / 4],
        23: [16, 24, 1 / 2],
    }


def test_the_mask_of_an_episodes_last_observation_is_kept():
    end = EpisodeEnd(0, 0, 0, 1, np.array([1.0]), np.array([ILLEGAL, 0]))
    replay = Replay(SPEC, 100)
    replay.add(steps_of(rollout_of([0.0, 5], [0], [end]), SPEC.actions.mask_columns))
    samples = replay.sample(np.random.default_rng(0), (1, 1), 1, 0.5, 0, SPEC.normaliser(None))
    assert samples.next_legal.ravel().tolist() == [False, True]


def test_a_full_replay_forgets_its_oldest_rows_and_joins_no_others():
    replay = Replay(SPEC, 10)
    for start in range(0, 50, 10):
        rollout = rollout_of(start + np.arange(4.0), [1, 1, 1])
        replay.add(steps_of(rollout, SPEC.actions.mask_columns))
    following = {seen: rest[1] for seen, rest in drawn(replay, n_steps=1).items()}
    assert following == {seen: seen + 1 for seen in (22, 30, 31, 32, 40, 41, 42)}


def test_a_timestamp_keeps_its_last_digits():
    times, replay = 1.7e9 + np.arange(5.0), Replay(SPEC, 100)
    replay.add(steps_of(rollout_of(times, np.zeros(4)), SPEC.actions.mask_columns))
    normalise = SPEC.normaliser(Moments(5.0, np.array([1.7e9]), np.ones(1)))
    samples = replay.sample(np.random.default_rng(0), (1, 500), 1, 0.5, 0, normalise)
    assert np.unique(samples.inputs).tolist() == [0, 1, 2, 3]


def test_frames_stay_bytes_and_the_replay_stays_under_its_limit():
    codec = ObservationCodec(spaces.Box(0, 255, (4, 84, 84), np.uint8), ["picture"])
    rows = Replay(PolicySpec.of(codec, spaces.Discrete(4), (8,), True), 10**6).state()["ring"].rows
    assert rows.shape[1] < 4 * 84 * 84 + 32
    assert 2**30 < rows.size <= 2**31


def test_the_squashed_log_probability():
    # u = 0.5 + 2 * 0.25 = 1, where the Gaussian's density is exp(-0.25^2 / 2) / (2 sqrt(2 pi)).
    density = math.exp(-(0.25**2) / 2) / (2 * math.sqrt(2 * math.pi)) / (1 - math.tanh(1) ** 2)
    given = jnp.full((1, 2), 0.5), jnp.full((1, 2), math.log(2)), jnp.full((1, 2), 0.25)
    actions, log_probs = sac.squashed_sample(*given)
    np.testing.assert_allclose(actions, [[math.tanh(1)] * 2], rtol=1e-6)
    assert log_probs[0] == pytest.approx(2 * math.log(density), rel=1e-5)
    assert jnp.isfinite(
        sac.squashed_sample(jnp.full((1, 1), 100.0), *(g[:, :1] for g in given[1:]))[1]
    )


def samples_with(rewards, discounts, next_legal=None):
    return Samples(None, None, jnp.array(rewards), jnp.array(discounts), None, next_legal)


def test_sacs_target_adds_the_entropy_of_the_next_action():
    samples = samples_with([1.0, 1], [0.5, 0])
    targets = sac.soft_targets(samples, jnp.array([4.0, 4]), jnp.array([-2.0, -2]), 0.1)
    np.testing.assert_allclose(targets, [1 + 0.5 * (4 + 0.2), 1])


def test_a_targets_histogram_has_its_mean_and_one_out_of_range_goes_to_the_end():
    bins = jnp.linspace(0, 10, 11)
    inside, outside = sac.histogram(jnp.array([4.3, 99]), bins)
    assert (inside.sum(), inside @ bins) == pytest.approx((1, 4.3), abs=1e-3)
    assert outside.argmax() == 10


def test_dqns_target_is_never_a_masked_actions_value():
    legal = jnp.array([[True, True, True], [True, False, True]])
    values = jnp.array([[1.0, 9, 2], [-3, 9, -2]])
    codec, samples = (
        ActionCodec(spaces.Discrete(3), True),
        samples_with([1.0, 1], [0.5, 0.5], legal),
    )
    np.testing.assert_allclose(dqn.targets(codec, samples, values), [1 + 9 / 2, 1 - 2 / 2])


def test_an_action_of_several_choices_is_worth_the_mean_of_the_best_legal_options():
    codec = ActionCodec(spaces.MultiDiscrete([2, 3]), True)
    samples = samples_with([0.0], [1.0], jnp.array([[True, True, True, False, True]]))
    assert dqn.targets(codec, samples, jnp.array([[1.0, 3, 5, 9, 4]]))[0] == (3 + 5) / 2


def test_epsilon_is_the_chance_of_a_random_action():
    noise = EpsilonGreedy(0.2).noise(SPEC, None, np.random.default_rng(0), 20_000)
    assert np.mean(SPEC.actions.decode(noise + np.array([1e4, 0]))) == pytest.approx(0.1, abs=0.01)


def test_noise_is_held_between_draws():
    noise = SquashedGaussian(0.3).noise(SPEC, None, np.random.default_rng(0), 20_000)
    assert np.diff(noise[:, 0]).astype(bool).mean() == pytest.approx(0.3, abs=0.01)
    assert noise.std() == pytest.approx(1, abs=0.03)


def test_only_a_seldom_active_features_scale_is_widened():
    rng = np.random.default_rng(0)
    rows = np.stack([rng.normal(size=20_000), rng.random(20_000) < 0.01], axis=1)
    rows[7, 0] = 65_535
    # Active with a chance of p, its fourth moment and variance are both near p: a third is left.
    variance = TailAwareMoments(Moments.empty(2)).add(rows).variance
    assert variance == pytest.approx([1, 1 / 3], rel=0.06)


@pytest.mark.parametrize("seed", range(10))
def test_a_ring_comes_back_from_either_of_the_last_two_saves_and_its_files_stay_bounded(seed):
    rng, folder = np.random.default_rng(seed), Path()
    capacity = int(rng.integers(5, 60))
    rows, added, files, saves = np.zeros((capacity, 3), np.uint8), 0, RingFiles(folder), []
    for _ in range(12):
        for _ in range(rng.integers(1, 2 * capacity)):
            rows[added % capacity], added = rng.integers(256, size=3), added + 1
        saves.append((files.append(Ring(rows, added)), rows.copy()))
        files.drop_unneeded()
        for entry, expected in saves[-2:]:
            np.testing.assert_array_equal(RingFiles(folder).read(entry).rows, expected)
        assert len([*folder.iterdir()]) <= 20
        if rng.random() < 0.3:  # resumed
            files = RingFiles(folder)
            files.read(saves[-1][0])
    entry = saves[-1][0]
    last = folder / f"replay-{entry['pieces'][-1][0]}.bin"
    last.write_bytes(bytes(255 - byte for byte in last.read_bytes()))
    assert RingFiles(folder).read(entry) is None
