"""Which observations are images, and the convolutions that read them."""

import numpy as np
import pytest
from gymnasium import spaces

from genegate.networks.images import kind_of, pixels_of
from genegate.networks.layers import Conv
from genegate.networks.network import Network


def image_network(shape, hidden=(16,), convolutions="nature"):
    pixels = pixels_of(spaces.Box(0, 255, shape, np.uint8), "picture")
    return Network.of(pixels.inputs, hidden, 3, [(0, pixels)], convolutions=convolutions)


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
@pytest.mark.parametrize("convolutions", ["nature", "light"])
def test_any_image_gets_a_network_of_bounded_size(shape, grid, convolutions):
    network = image_network(shape, (512,), convolutions)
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
    assert kind_of(space, np.array([space.low, space.high])) == "values"


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 2), (8, 4), (6, 6)])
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
