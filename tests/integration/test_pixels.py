"""Convolutional policies: their shapes, their gradients and their learning."""

from pathlib import Path

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import TimeAwareObservation
from tiny_envs import Spot

import genegate
from genegate.algorithms.pairs import Pair
from genegate.algorithms.pixels import SharedTrunk
from genegate.algorithms.registry import TRAIN
from genegate.algorithms.sac import critic_network
from genegate.algorithms.trunk import Trunk
from genegate.algorithms.whitening import whitening_matrix
from genegate.collect.collector import Collector
from genegate.envs.sources import env_source
from genegate.jobs.train import planned
from genegate.networks.exploration import Exploration
from genegate.networks.images import pixels_of
from genegate.networks.network import Network
from genegate.networks.spec import Forward

LARGE = {"shape": (60, 66, 1)}


def image_network(shape, hidden=(16,), convolutions="nature"):
    pixels = pixels_of(spaces.Box(0, 255, shape, np.uint8), "picture")
    return Network.of(pixels.inputs, hidden, 3, [(0, pixels)], convolutions=convolutions)


@pytest.mark.parametrize(("on_cpu", "from_a_replay"), [(True, False), (False, False), (True, True)])
def test_recalled_activations_give_the_gradient_of_a_fresh_pass(on_cpu, from_a_replay):
    network, rng = image_network((3, 62, 70)), np.random.default_rng(0)
    network = network.with_rms_norm() if from_a_replay else network
    weights, trunk = network.initial(rng, 1.0), Trunk(network, on_cpu)
    frames = rng.integers(256, size=(34, 3 * 62 * 70), dtype=np.uint8)  # two chunks
    activations = jax.jit(trunk.activations)(network.unflatten(weights), frames)

    def recalled(weights):
        tensors = network.unflatten(weights)
        features = trunk.recalled(tensors, frames, activations)
        return jnp.square(network.layers[-1].apply(jnp, tensors[-1], features)).mean()

    def fresh(weights):
        return jnp.square(network.apply(jnp, network.unflatten(weights), frames)[0]).mean()

    ours, expected = (jax.jit(jax.grad(loss))(weights) for loss in (recalled, fresh))
    assert all(np.any(tensors["weight"]) for tensors in network.unflatten(expected)[1:])
    # Not entry by entry: rounding can put a unit on either side of its kink.
    assert np.linalg.norm(ours - expected) < 2e-3 * np.linalg.norm(expected)


def test_each_actor_acts_under_its_own_gate_and_time_limits_bootstrap_from_the_last_frame():
    source, settings = env_source(Spot), TRAIN.checked("g2ac", {"actors": 6, "horizon": 7})
    spec, parameters = TRAIN["g2ac"].first_policy(facts := source.probe(), settings)
    gates = np.random.default_rng(0).random((6, 64)) < 0.5
    parameters = parameters._replace(weights=parameters.weights * 5, gate=gates)
    spec.actions.noise = lambda rng, rows, log_std: np.zeros((rows, 2), "f")
    shared = SharedTrunk(spec, settings, jax.devices("cpu")[0], several_steps=False)
    with Collector(source, spec, facts, 1) as collector:
        collector.start_actors(6, 0, shared.forward_pass)
        rollout = collector.collect(parameters, 7, Exploration())
    seen, next_features = shared.transitions(rollout, parameters)[:2]
    frames = np.asarray(seen.frames)
    assert frames.dtype == np.uint8
    expected = Forward(spec, parameters, 6)(frames[2])
    np.testing.assert_allclose(rollout.raw_actions[2], expected, rtol=1e-4, atol=1e-5)
    last_frames = np.array([end.final_observation for end in rollout.ends])
    assert (last_frames != frames[5]).any()
    tensors = spec.network.unflatten(parameters.weights)
    features = Trunk(spec.network, True).activations(tensors, last_frames)[-1]
    np.testing.assert_allclose(next_features[4], features, rtol=1e-4, atol=1e-3)
    np.testing.assert_array_equal(next_features[3], seen.activations[-1][4])
    terminated, ended = rollout.flags()
    assert ended[4].all()
    assert not terminated.any()


def test_input_gain_scales_the_first_convolution():
    def first_kernel(gain):
        settings = {"steps": 1, "learning_rate": 1e-30, "workers": 1, "eval_episodes": 1}
        policy = genegate.train(Spot, "a2c", input_gain=gain, **settings).policy
        return policy.spec.network.unflatten(policy.parameters.weights)[1]["weight"]

    np.testing.assert_allclose(first_kernel(0.25), 0.25 * first_kernel(1), rtol=1e-5)


@pytest.mark.parametrize(
    ("algo", "image", "workers"),
    [
        ("g2ac", {}, 2),
        ("a2c", {"shape": (21, 20), "dtype": np.float32, "high": 1}, 1),
        ("g2ppo", {"shape": (2, 9, 6), "across": 2}, 1),
        ("ppo", LARGE, 1),
        ("ars", {}, 1),
    ],
)
def test_a_tiny_image_task_is_learnt(algo, image, workers):
    run = genegate.train(Spot, algo, env_kwargs=image, steps=8000, workers=workers, out="run")
    assert run.policy.spec.network.convolutional
    assert run.score == genegate.evaluate("run", Spot, env_kwargs=image).mean == 5


def first_network(algo, env=Spot, preset=None, init=None, **settings):
    plan, config = planned(env, algo, preset, LARGE, init, settings)
    return plan.start.policy.spec.network, config


@pytest.mark.parametrize("algo", ["g2ppo", "g2ac"])
def test_a_large_picture_gets_the_light_network_unless_the_nature_network_is_asked_for(algo):
    light, config = first_network(algo)
    assert (light.convolutions, light.hidden, config["whiten_inputs"]) == ("light", (256,), True)
    for asking in ({"convolutions": "nature"}, {"preset": "g2n-atari"}):
        network, config = first_network(algo, **asking)
        assert [layer.filters for layer in network.layers[1:4]] == [32, 64, 64]
        assert (network.hidden, config["whiten_inputs"]) == ((512,), False)


def test_dqn_has_the_nature_network_unless_the_light_one_is_asked_for():
    assert first_network("dqn")[1]["hidden"] == (512,)
    assert first_network("dqn", convolutions="light")[1]["hidden"] == (256,)


def test_a_stored_policy_keeps_its_convolutions_and_the_settings_that_suit_them():
    plan, _ = planned(Spot, "ars", None, LARGE, None, {})
    network, config = first_network("ppo", init=plan.start.policy)
    assert network == plan.start.policy.spec.network
    assert (config["convolutions"], config["learning_rate"]) == ("nature", 3e-4)
    with pytest.raises(genegate.InputError, match="convolutions cannot be 'light'"):
        first_network("ppo", init=plan.start.policy, convolutions="light")


def test_the_first_releases_settings_still_ask_for_the_nature_network(cli):
    stored = Path(__file__).parents[1] / "format1/runs/g2ac-image/config.toml"
    words = ["--env-arg", "shape=(60,66,1)", "--steps", "1", "--out", "run"]
    assert cli("train", "tiny_envs:Spot", "--config", str(stored), *words)[0] == 0
    assert genegate.load("run").spec.network.convolutions == "nature"
    assert "whiten_inputs = false" in Path("run/config.toml").read_text()


def timed_spot(**image):
    spot = gymnasium.wrappers.TimeLimit(Spot(**image), 5)
    return TimeAwareObservation(spot, flatten=False)


@pytest.mark.parametrize("choice", ["light", "nature"])
def test_critics_read_an_image_as_their_policy_does(choice):
    plan, _ = planned(timed_spot, "ppo", None, LARGE, None, {"convolutions": choice})
    spec = plan.start.policy.spec
    critics = Pair(spec, plan.settings).critic, critic_network(spec, (8,))
    assert {network.convolutions for network in (spec.network, *critics)} == {choice}


def test_an_image_among_other_inputs_cannot_be_whitened():
    with pytest.raises(genegate.InputError, match="an image is among other inputs"):
        genegate.train(timed_spot, "ppo", whiten_inputs=True)


def test_whitening_makes_the_first_convolutions_sums_uncorrelated():
    network, rng = image_network((2, 60, 66), convolutions="light"), np.random.default_rng(0)
    still = rng.integers(128, size=(8, 1, 60, 1)) + rng.integers(64, size=(8, 1, 1, 66))
    frames = (still + rng.integers(64, size=(8, 2, 60, 66))).astype(np.uint8).reshape(8, -1)
    pixels, conv = network.layers[:2]
    *weight, bias = np.asarray(whitening_matrix(network, frames))[:, -conv.filters :]
    tensors = {"weight": np.reshape(weight, conv.shapes["weight"]), "bias": bias[None]}
    sums = conv.sums(np, tensors, pixels.apply(np, {}, frames)).reshape(-1, conv.filters)
    np.testing.assert_allclose(sums.T @ sums / len(sums), np.eye(conv.filters), atol=0.1)


def test_a_setting_taken_out_of_todays_record_gets_its_default(cli):
    words = ["--algo", "a2c", "--env-arg", "shape=(60,66,1)", "--steps", "1", "--out", "run"]
    assert cli("train", "tiny_envs:Spot", *words)[0] == 0
    record = Path("run/config.toml")
    record.write_text(record.read_text().replace('convolutions = "light"', ""))
    assert cli("train", "tiny_envs:Spot", "--config", str(record), "--out", "again")[0] == 0
    assert genegate.load("again").spec.network.convolutions == "light"


def test_a_linear_policy_on_a_large_picture_is_refused_for_that_reason():
    with pytest.raises(genegate.InputError, match="only the evolution strategies"):
        genegate.train(Spot, "ppo", env_kwargs=LARGE, policy="linear")
