"""The learner, on tiny tasks whose answers are known."""

import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation
from tiny_envs import Aim, Counter, Echo, Treadmill

import genegate
from genegate.algorithms import actor_critic
from genegate.algorithms.a2c import A2C
from genegate.algorithms.ppo import PPO
from genegate.algorithms.registry import TRAIN
from genegate.algorithms.transitions import transitions_of
from genegate.collect.actors import Actors
from genegate.envs.gymnasium_envs import Instance
from genegate.envs.sources import env_source
from genegate.jobs.train import planned
from genegate.networks.exploration import Exploration
from genegate.networks.observations import ObservationCodec
from genegate.networks.spec import PolicySpec

GRADIENT_ALGORITHMS = ["ppo", "a2c", "g2ppo", "g2ac"]


class Bench:
    """A learner and its actors, to be driven by hand."""

    def __init__(self, build, algo, **given):
        settings = TRAIN.checked(algo, {"normalize_observations": False, **given})
        self.spec, self.start = TRAIN[algo].first_policy(env_source(build).probe(), settings)
        self.network, self.steps = self.spec.network, settings.horizon
        self.learner = (PPO if "ppo" in algo else A2C)(self.spec, settings, self.start)
        instances = [Instance(build(), self.spec, np.float32) for _ in range(settings.actors)]
        self.actors = Actors(instances, 0, range(settings.actors))

    def play(self, parameters):
        return self.actors.collect(parameters, self.steps, Exploration())

    def train(self, updates):
        for _ in range(updates):
            self.learner.update(self.play(self.learner.parameters), None, progress=0)
        return self.learner.parameters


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
    bench.train(400)
    weights = {"critic": bench.learner.arrays["critic"].weights}
    estimate = bench.learner.pair.values(weights, np.ones((1, 1), "f"))
    assert estimate[0] == pytest.approx(value, abs=0.1)


def test_a_time_limit_bootstraps_from_the_last_observation_and_not_the_next_episodes():
    bench = Bench(lambda: Counter(3, "truncated"), "a2c", actors=1, horizon=4)
    batch = transitions_of(bench.play(bench.start), bench.spec.normaliser(None))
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
def test_tiny_and_ragged_minibatches_learn(sizes):
    class Lever(Treadmill):
        def step(self, action):
            return self.observe(), float(action), True, False, {}

    bench = Bench(Lever, "ppo", hidden=(8,), learning_rate=0.01, **sizes)
    weights = bench.network.unflatten(bench.train(40).weights)
    unpaid, paid = bench.network.apply(np, weights, np.ones((1, 1), "f"))[0][0]
    assert paid - unpaid > 1  # from even odds


def test_the_atari_preset_starts_rmsprops_squares_at_one():
    def first_step(**settings):
        given = {"actors": 2, "hidden": 8, "steps": 10, "workers": 1, "eval_episodes": 1}
        moved, still = (
            genegate.train(Aim, "a2c", preset="g2n-atari", learning_rate=rate, **given, **settings)
            for rate in (1, 1e-30)
        )
        return np.linalg.norm(moved.policy.parameters.weights - still.policy.parameters.weights)

    # The gradient is clipped to a norm of 0.5, and then divided by the root of about 0.99.
    assert 0 < first_step() <= 0.5 / np.sqrt(0.99)
    assert first_step(optimizer="rmsprop") > 10


@pytest.mark.parametrize("algo", ["g2ppo", "g2ac"])
def test_a_closed_genes_unit_gets_no_gradient_whichever_gate_acted(algo):
    bench, elite = Bench(Aim, algo, hidden=(8, 6), horizon=16), np.array([1, 0, 1, 1, 0, 1], bool)
    rollout = bench.play(bench.start._replace(gate=np.ones((8, 6), bool)))
    bench.learner.update(rollout, np.array([elite, ~elite]), progress=0)
    after = bench.learner.parameters
    _, hidden, output = bench.network.unflatten(after.weights != bench.start.weights)
    np.testing.assert_array_equal(hidden["weight"].any(axis=0), elite)
    np.testing.assert_array_equal(hidden["bias"][0], elite)
    np.testing.assert_array_equal(output["weight"].any(axis=1), elite)


def test_only_the_weights_that_read_a_box_decay_and_the_spread_has_its_own_rate():
    space = spaces.Tuple([Aim().observation_space, spaces.Discrete(2)])

    def build():
        return TransformObservation(Aim(), lambda x: (x, 1), space)

    def change(**settings):
        bench = Bench(build, "a2c", hidden=(4,), learning_rate=0.1, **settings)
        return bench, bench.train(1)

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
        def build():
            return TransformObservation(Aim(), lambda _: space.sample(), space)

        return planned(build, "g2ppo", preset, None, None, {})[0].settings

    assert (settings(None).input_decay, settings(None).epochs) == (decay, epochs)
    assert settings("g2n-mujoco") == TRAIN.checked("g2ppo", {}, "g2n-mujoco")


def test_updating_the_networks_on_two_threads_gives_what_one_call_does(monkeypatch):
    results = []
    for threshold, threaded in ((1, True), (10**9, False)):
        monkeypatch.setattr(actor_critic, "_SAMPLES_WORTH_A_THREAD", threshold)
        bench = Bench(Aim, "ppo", horizon=16)
        results.append(bench.train(3).weights)
        assert isinstance(bench.learner._compiled, actor_critic._SideBySide) == threaded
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
    network = PolicySpec.of(ObservationCodec(box), box, (7, 6), True).network
    rng = np.random.default_rng(0)
    weights, x = rng.normal(size=network.size).astype("f"), rng.normal(size=(3, 5)).astype("f")
    gate = rng.random(6) < 0.5
    ours, theirs = (
        network.apply(xp, network.unflatten(xp.asarray(weights)), x, gate=gate)[0]
        for xp in (np, jax.numpy)
    )
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_the_value_loss_is_the_mean_squared_error_of_the_critic():
    bench = Bench(lambda: Treadmill(1), "a2c", horizon=2, normalize_rewards=False)
    weights = {"critic": bench.learner.arrays["critic"].weights}
    (estimate,) = bench.learner.pair.values(weights, np.ones((1, 1), "f"))
    bench.train(1)
    assert bench.learner.metrics()["value_loss"] == pytest.approx(
        float(1 - estimate) ** 2, rel=1e-4
    )
