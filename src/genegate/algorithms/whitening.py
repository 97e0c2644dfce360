"""Gradient steps for a first layer as if its inputs were uncorrelated.

Standardised inputs still move together, and steps then go mostly along what they share. A small
cue among them, such as one cell of a grid, is found tens of times later than once they are
whitened. For a first layer W = P V, a step on V is that for the inputs x P; so the gradient is
multiplied by P before the optimiser, and its step after. The policy itself stays as it is.
"""

from importlib import import_module

import numpy as np

from genegate.lazy import jnp
from genegate.networks.layers import Array, Conv, Pixels
from genegate.networks.network import Network

# Added in every direction. Standardised inputs are then stretched at most about threefold.
_ADDED_VARIANCE = 0.1
# What moves in a picture is a few pixels among thousands, so it needs far more stretching.
_ADDED_TO_PATCHES = 3e-4
_FEWEST_FRAMES, _SHARE_OF_FRAMES = 8, 16


def load_lapack() -> None:
    """JAX's `eigh` is SciPy's. Loaded late, it escapes a run's thread limit, and spins a core."""
    import_module("scipy.linalg")


def whitening_matrix(network: Network, inputs: Array) -> Array:
    """P for the network's `inputs` [samples, size]. A convolution's inputs are its patches.

    It is the symmetric one (ZCA), which changes little from batch to batch, so that the
    optimiser's averages keep their meaning.
    """
    added = _ADDED_VARIANCE
    if network.convolutional:
        inputs, added = _patches(network, inputs), _ADDED_TO_PATCHES
    variances, axes = jnp.linalg.eigh(inputs.T @ inputs / len(inputs))
    return axes / jnp.sqrt(jnp.maximum(variances, 0) + added) @ axes.T


def _patches(network: Network, frames: Array) -> Array:
    """Those that tile some of `frames`. Each ends in a 1 for the bias, which takes their mean."""
    pixels, conv = network.layers[:2]
    assert isinstance(pixels, Pixels)
    assert isinstance(conv, Conv)
    count = max(_FEWEST_FRAMES, len(frames) // _SHARE_OF_FRAMES)
    chosen = frames[np.linspace(0, len(frames) - 1, count).astype(int)]
    side, rows, columns = conv.kernel, conv.height // conv.kernel, conv.width // conv.kernel
    images = pixels.apply(jnp, {}, chosen).reshape(count, conv.height, conv.width, -1)
    tiles = images[:, : rows * side, : columns * side].reshape(count, rows, side, columns, -1)
    patches = tiles.swapaxes(2, 3).reshape(count * rows * columns, -1)
    return jnp.pad(patches, [(0, 0), (0, 1)], constant_values=1)


def whitened(vector: Array, network: Network, matrix: Array | None) -> Array:
    """`vector` is laid out as the weights are, and so begins with those that read the inputs."""
    if matrix is None:
        return vector
    first = next(layer for layer in network.layers if layer.shapes)
    rows, columns = len(matrix), first.shapes["weight"][-1]
    reading, rest = jnp.split(vector, [rows * columns])
    return jnp.concatenate([(matrix @ reading.reshape(rows, columns)).ravel(), rest])
