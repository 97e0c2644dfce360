"""Gradient steps for a first layer as if its inputs were uncorrelated.

Standardised inputs still move together, and steps then go mostly along what they share. A small
cue among them, such as one cell of a grid, is found tens of times later than once they are
whitened. For a first layer W = P V, a step on V is that for the inputs x P; so the gradient is
multiplied by P before the optimiser, and its step after. The policy itself stays as it is.
"""

from genegate.lazy import jnp
from genegate.networks.layers import Array
from genegate.networks.network import Network

_ADDED_VARIANCE = 0.1  # in every direction, so that none is stretched more than about threefold


def whitening_matrix(inputs: Array) -> Array:
    """P [size, size] for `inputs` [samples, size].

    It is the symmetric one (ZCA), which changes little from batch to batch, so that the
    optimiser's averages keep their meaning.
    """
    variances, axes = jnp.linalg.eigh(inputs.T @ inputs / len(inputs))
    return axes / jnp.sqrt(jnp.maximum(variances, 0) + _ADDED_VARIANCE) @ axes.T


def whitened(vector: Array, network: Network, matrix: Array | None) -> Array:
    """`vector` is laid out as the weights are, and so begins with those that read the inputs."""
    if matrix is None:
        return vector
    rows, columns = len(matrix), network.layers[0].shapes["weight"][1]
    first, rest = jnp.split(vector, [rows * columns])
    return jnp.concatenate([(matrix @ first.reshape(rows, columns)).ravel(), rest])
