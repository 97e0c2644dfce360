"""The learner, on tiny tasks whose answers are known."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from tiny_envs import Aim, Counter, Echo, Treadmill

import genegate
from genegate.collect.horizons import Actors
from genegate.envs.lanes import Lane
from genegate.envs.sources import env_source
from genegate.jobs.train import planned
from genegate.learners import actor_critic
from genegate.learners.actor_critic import ActorCritic
from genegate.learners.experience import collected_from
from genegate.learners.setup import fresh_policy
from genegate.learners.update import Update
from genegate.networks.network import Network
from genegate.networks.spec import PolicySpec
from genegate.settings.algorithms import train_settings

GRADIENT_ALGORITHMS = ["ppo", "a2c", "g2ppo", "g2ac"]


class Bench:
    """A learner and its actors, to be driven by hand."""

    def __init__(self, build, algo, **given):
        settings, facts = train_settings(algo, None, given), env_source(build).probe()
        policy, self.steps = fresh_policy(facts, settings), settings.horizon
        self.network, self.start = policy.spec.network, policy.parameters
        critic = Network.of(policy.spec.observations.size, settings.hidden, 1)
        self.learner = ActorCritic(Update(policy.spec, critic, settings), self.start)
        self.actors = Actors(
            lambda: Lane(build(), policy.spec, None), False, 0, range(settings.actors)
        )

    def play(self, parameters):
        return collected_from(self.actors.play(parameters, self.steps), None, None).experience

    def train(self, updates, learning_rate):
        parameters = self.start
        for _ in range(updates):
            parameters = self.learner.learn(parameters, self.play(parameters), learning_rate)
        return parameters


@pytest.mark.parametrize("algo", GRADIENT_ALGORITHMS)
def test_a_discrete_task_is_learnt(algo):
    assert genegate.train(Echo, algo, steps=30_000, workers=1).score == 10


@pytest.mark.parametrize("algo", GRADIENT_ALGORITHMS)
def test_a_continuous_task_is_learnt(algo):
    # Always aiming at the middle scores -1.
    assert genegate.train(Aim, algo, steps=40_000, initial_log_std=-1.2, workers=1).score > -0.3


@pytest.mark.parametrize("sizes", [{"scale": 1e-6, "pay": 1e-6}, {"offset": 1e9, "pay": 1e9}])
def test_tiny_and_huge_values_are_learnt_too(sizes):
    run = genegate.train(Aim, steps=40_000, workers=1, env_kwargs=sizes)
    assert run.score / sizes["pay"] > -0.3


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("both", 1), ("truncated", 2)])
def test_the_critic_bootstraps_at_a_time_limit_and_not_at_a_true_ending(ending, value):
    # One step pays 1. If the world would go on, that is worth 1 / (1 - gamma).
    bench = Bench(
        lambda: Treadmill(1, ending), "a2c", gamma=0.5, horizon=2, normalize_rewards=False
    )
    bench.train(400, 1e-3)
    learner = bench.learner
    estimate = learner._update._values(learner._state.critic.weights, np.ones((1, 1), "f"))
    assert estimate[0] == pytest.approx(value, abs=0.1)


def test_a_time_limit_bootstraps_from_the_last_observation_and_not_the_next_episodes():
    bench = Bench(lambda: Counter(3, "truncated"), "a2c", actors=1, horizon=4)
    batch = bench.play(bench.start)
    assert batch.inputs.ravel().tolist() == [0, 1, 2, 0]
    assert batch.next_inputs.ravel().tolist() == [1, 2, 3, 1]
    assert batch.ended.ravel().tolist() == [False, False, True, False]
    assert not batch.terminated.any()


@pytest.mark.parametrize(
    "sizes",
    [
        {"actors": 2, "horizon": 8, "minibatch": 1},
        {"actors": 1, "horizon": 1, "minibatch": 1},
        {"actors": 1, "horizon": 9, "minibatch": 8},
        {"actors": 1, "horizon": 4, "minibatch": 64},
    ],
)
def test_a_minibatch_of_one_stays_finite_and_learns(sizes):
    bench = Bench(Aim, "ppo", **sizes)
    start, parameters = bench.start, bench.train(5, 1e-3)
    assert np.isfinite(parameters.weights).all()
    assert (parameters.weights != start.weights).any()


@pytest.mark.parametrize("algo", ["g2ppo", "g2ac"])
def test_a_closed_genes_unit_gets_no_gradient_whichever_gate_acted(algo):
    bench, elite = Bench(Aim, algo, hidden=(8, 6), horizon=16), np.array([1, 0, 1, 1, 0, 1], bool)
    experience = bench.play(bench.start._replace(gate=np.ones((8, 6), bool)))
    after = bench.learner.learn(bench.start._replace(gate=elite), experience, 1e-2)
    _, hidden, output = bench.network.unflatten(after.weights != bench.start.weights)
    np.testing.assert_array_equal(hidden["weight"].any(axis=0), elite)
    np.testing.assert_array_equal(hidden["bias"][0], elite)
    np.testing.assert_array_equal(output["weight"].any(axis=1), elite)


def test_only_the_weights_that_read_a_box_decay_and_the_spread_has_its_own_rate():
    space = spaces.Tuple([Aim().observation_space, spaces.Discrete(2)])

    def build():
        return TransformObservation(Aim(), lambda x: (x, 1), space)

    def change(**settings):
        bench = Bench(build, "a2c", hidden=(4,), **settings)
        return bench, bench.train(1, learning_rate=0.1)

    (bench, plain), (_, other) = change(), change(input_decay=2, log_std_rate=0.25)
    expected = np.zeros_like(plain.weights)
    expected[:4] = -0.1 * 2 * bench.start.weights[:4]  # the first input's row
    np.testing.assert_allclose(other.weights - plain.weights, expected, atol=1e-6)
    moved, less = (each.log_std - bench.start.log_std for each in (plain, other))
    assert less == pytest.approx(0.25 * moved, rel=1e-3)


@pytest.mark.parametrize(
    ("space", "decay", "epochs"),
    [
        (spaces.Box(0, 1, (20,)), 0.2, 10),
        (spaces.Box(0, 1, (300,)), 1, 5),
        (spaces.Discrete(300), 0, 10),
    ],
)
def test_defaults_follow_the_size_of_box_observations_and_presets_do_not(space, decay, epochs):
    def settings(preset):
        env = TransformObservation(Aim(), lambda _: space.sample(), space)
        return planned(lambda: env, "g2ppo", preset, None, None, {})[0].settings

    assert (settings(None).input_decay, settings(None).epochs) == (decay, epochs)
    assert settings("g2n-mujoco") == train_settings("g2ppo", "g2n-mujoco", {})


def test_updating_the_networks_on_two_threads_gives_what_one_call_does(monkeypatch):
    results = []
    for threshold, calls in ((1, 2), (10**9, 1)):
        monkeypatch.setattr(actor_critic, "_SAMPLES_WORTH_A_THREAD", threshold)
        bench = Bench(Aim, "ppo", horizon=16)
        results.append(bench.train(3, 1e-3).weights)
        assert len(bench.learner._compiled) == calls
    np.testing.assert_allclose(*results, atol=1e-5)


def test_the_host_programs_jax_is_left_as_it_was():
    before = dict(jax.config.values)
    genegate.train(Echo, steps=100, workers=1)
    assert jax.config.values == before


def test_a_host_that_enabled_64_bits_can_train():
    with jax.enable_x64():
        assert genegate.train(Echo, "ppo", steps=20_000, workers=1).score == 10


def test_divergence_is_reported():
    with pytest.raises(genegate.RunError, match="diverged"):
        genegate.train(Aim, "ppo", steps=50_000, learning_rate=1e30, workers=1)


def test_numpy_and_jax_run_the_same_network():
    box = spaces.Box(-1, 1, (5,))
    network, rng = PolicySpec.of(box, box, (7, 6), True).network, np.random.default_rng(0)
    weights, x = rng.normal(size=network.size).astype("f"), rng.normal(size=(3, 5)).astype("f")
    gate = rng.random(6) < 0.5
    ours, theirs = (
        network.apply(xp, network.unflatten(xp.asarray(weights)), x, gate) for xp in (np, jax.numpy)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
