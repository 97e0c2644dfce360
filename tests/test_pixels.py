"""Convolutional policies: their shapes, their gradients and their learning."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnasium import spaces
from tiny_envs import Spot

import genegate
from genegate.collect.arena import Arena
from genegate.envs.sources import env_source
from genegate.learners.pixels import PixelCollector
from genegate.learners.setup import fresh_policy
from genegate.learners.trunk import Trunk
from genegate.networks.images import pixels_of
from genegate.networks.layers import Conv
from genegate.networks.network import Network
from genegate.networks.spec import Forward
from genegate.settings.algorithms import train_settings


def image_network(shape, hidden=(16,)):
    pixels = pixels_of(spaces.Box(0, 255, shape, np.uint8))
    return Network.of(pixels.inputs, hidden, 3, [(0, pixels)])


@pytest.mark.parametrize(
    ("shape", "grid"),
    [
        ((4, 84, 84), (84, 84, 4)),
        ((210, 160, 3), (210, 160, 3)),
        ((400, 600, 3), (400, 600, 3)),
        ((30, 41), (30, 41, 1)),
        ((1, 5, 200), (5, 200, 1)),
        ((7, 7, 3), (7, 7, 3)),
        ((4, 32, 48, 3), (32, 48, 12)),
    ],
)
def test_any_image_gets_a_network_of_bounded_size(shape, grid):
    network = image_network(shape, (512,))
    assert network.layers[0].grid == grid
    assert network.size < 5_000_000


def test_atari_frames_get_the_nature_network():
    network = image_network((4, 84, 84), (512,))
    assert [layer.grid for layer in network.layers[1:4]] == [(20, 20, 32), (9, 9, 64), (7, 7, 64)]
    assert network.size == 8224 + 32_832 + 36_928 + 1_606_144 + 513 * 3


@pytest.mark.parametrize(
    "space",
    [spaces.Box(0, 255, (128,), np.uint8), spaces.Box(-5, 5, (4, 17)), spaces.Box(0, 1, (2, 3, 2))],
)
def test_vectors_and_tables_are_no_images(space):
    assert pixels_of(space) is None


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 2), (8, 4)])
def test_a_convolution_equals_its_definition_and_sees_the_last_pixel(kernel, stride):
    conv, rng = Conv(11, 14, 2, 3, kernel, stride), np.random.default_rng(0)
    tensors = {name: rng.normal(size=shape) for name, shape in conv.shapes.items()}
    image = rng.normal(size=(11, 14, 2))
    padded = np.pad(image, [(0, kernel), (0, kernel), (0, 0)])
    expected = np.empty(conv.grid)
    for i, j in np.ndindex(conv.grid[:2]):
        patch = padded[i * stride :, j * stride :][:kernel, :kernel]
        expected[i, j] = np.tensordot(patch, tensors["weight"], 3) + tensors["bias"][0]
    np.testing.assert_allclose(conv.sums(np, tensors, image.reshape(1, -1))[0], expected.ravel())
    assert all(
        (cells - 1) * stride + kernel >= side
        for cells, side in zip(conv.grid, (11, 14), strict=False)
    )


@pytest.mark.parametrize("on_cpu", [True, False])
def test_recalled_activations_give_the_gradient_of_a_fresh_pass(on_cpu):
    network, rng = image_network((3, 62, 70)), np.random.default_rng(0)
    weights, trunk = network.initial(rng, 1.0), Trunk(network, on_cpu)
    frames = rng.integers(256, size=(34, 3 * 62 * 70), dtype=np.uint8)  # two chunks
    activations = jax.jit(trunk.activations)(network.unflatten(weights), frames)

    def recalled(weights):
        tensors = network.unflatten(weights)
        features = trunk.recalled(tensors, frames, activations)
        return jnp.square(network.layers[-1].apply(jnp, tensors[-1], features, None)[0]).mean()

    def fresh(weights):
        return jnp.square(network.apply(jnp, network.unflatten(weights), frames)).mean()

    ours, expected = (jax.jit(jax.grad(loss))(weights) for loss in (recalled, fresh))
    assert all(np.any(tensors["weight"]) for tensors in network.unflatten(expected)[1:])
    # Not entry by entry: rounding can put a unit on either side of its kink.
    assert np.linalg.norm(ours - expected) < 2e-3 * np.linalg.norm(expected)


def test_each_actor_acts_under_its_own_gate_and_time_limits_bootstrap_from_the_last_frame():
    source, settings = env_source(Spot), train_settings("g2ac", None, {"actors": 6, "horizon": 7})
    policy = fresh_policy(source.probe(), settings)
    network, parameters = policy.spec.network, policy.parameters
    trunk, gates = Trunk(network, True), np.random.default_rng(0).random((6, 64)) < 0.5
    parameters = parameters._replace(weights=parameters.weights * 5)
    policy.spec.actions.noise = lambda rng, rows, log_std: np.zeros((rows, 2), "f")
    with Arena(source, policy.spec, source.probe(), 1) as arena:
        collector = PixelCollector(arena.stepper(6, 0), policy.spec, trunk, settings)
        experience, _, _, endings = collector.collect(parameters, gates)
    frames = np.asarray(experience.inputs.frames)
    assert frames.dtype == np.uint8
    expected = Forward(policy.spec, parameters._replace(gate=gates), 6)(frames[2])
    np.testing.assert_allclose(experience.samples[2], expected, atol=1e-3)
    last_frames = np.array([ending.final_observation for ending in endings])
    assert (last_frames != frames[5]).any()
    features = trunk.activations(network.unflatten(parameters.weights), last_frames)[-1]
    np.testing.assert_allclose(experience.next_inputs[4], features, rtol=1e-4, atol=1e-3)
    np.testing.assert_array_equal(experience.next_inputs[3], experience.inputs.activations[-1][4])
    assert experience.ended[4].all()
    assert not experience.terminated.any()


@pytest.mark.parametrize(
    ("algo", "image", "workers"),
    [
        ("g2ac", {}, 2),
        ("a2c", {"shape": (21, 20), "dtype": np.float32, "high": 1}, 1),
        ("g2ppo", {"shape": (2, 9, 6), "across": 2}, 1),
        ("ppo", {}, 1),
        ("ars", {}, 1),
    ],
)
def test_a_tiny_image_task_is_learnt(algo, image, workers):
    run = genegate.train(Spot, algo, env_kwargs=image, steps=8000, workers=workers, out="run")
    assert run.policy.spec.network.convolutional
    assert run.score == genegate.evaluate("run", Spot, env_kwargs=image).mean == 5
