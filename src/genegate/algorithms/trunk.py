"""All but the last layer of a pixel network, in JAX, with forward and backward passes apart.

The gate comes after the trunk, so what the trunk computed while acting is what the elite would
have computed. `recalled` turns those activations into gradients with no second forward pass.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp

from genegate.networks.layers import Array, Conv, Dense, Layer, Pixels
from genegate.networks.network import Network, Tensors

# On a CPU, convolutions go through a few frames at a time, which then stay in its cache.
_VALUES_IN_A_CHUNK = 8 * 4 * 84 * 84


@jax.custom_jvp
def _known_relu(sums: Array, known: Array) -> Array:
    """`relu(sums)`, whose value is `known`. XLA then drops the work of computing `sums`."""
    return known


@_known_relu.defjvp
def _known_relu_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> Any:
    known = primals[1]
    return known, jnp.where(known > 0, tangents[0], 0)


@dataclass(frozen=True)
class Trunk:
    network: Network
    on_cpu: bool

    def activations(self, tensors: Tensors, frames: Array) -> list[Array]:
        """The output [rows, outputs] of each layer that has weights. The last is the features."""
        return self._run(tensors, frames, [None] * (len(self.network.layers) - 2))

    def recalled(self, tensors: Tensors, frames: Array, activations: list[Array]) -> Array:
        """The features, as a function of `tensors`, which must have given `activations`."""
        return self._run(tensors, frames, activations)[-1]

    def _run(self, tensors: Tensors, frames: Array, known: list[Array]) -> list[Array]:
        pixels, *layers = self.network.layers[:-1]
        assert isinstance(pixels, Pixels)
        steps = list(zip(layers, tensors[1:], strict=False))
        split = sum(isinstance(layer, Conv) for layer in layers)

        def convolutions(frames: Array, known: list[Array]) -> list[Array]:
            return self._through(steps[:split], pixels.apply(jnp, {}, frames), known)

        outputs = self._in_chunks(jax.checkpoint(convolutions), frames, known[:split])
        if known[0] is not None:
            outputs[-1] = _known(outputs[-1], known[split - 1])
        return outputs + self._through(steps[split:], outputs[-1], known[split:])

    def _through(self, steps: list[tuple[Layer, Any]], x: Array, known: list[Array]) -> list[Array]:
        outputs = []
        for (layer, arrays), value in zip(steps, known, strict=True):
            assert isinstance(layer, Conv | Dense)
            if isinstance(layer, Dense) and layer.activation != "relu":  # in SAC's or DQN's policy
                x = layer.apply(jnp, arrays, x)
            else:
                sums = self._sums(layer, arrays, x)
                x = jnp.maximum(sums, 0) if value is None else _known_relu(sums, value)
            outputs.append(x)
        return outputs

    def _sums(self, layer: Conv | Dense, arrays: dict[str, Array], x: Array) -> Array:
        if isinstance(layer, Dense):
            return replace(layer, activation=None).apply(jnp, arrays, x)
        return layer.sums(jnp, arrays, x) if self.on_cpu else _native(layer, arrays, x)

    def _in_chunks(self, function: Callable[..., list[Array]], *arguments: Any) -> list[Array]:
        rows, size = arguments[0].shape
        most = max(1, _VALUES_IN_A_CHUNK // size) if self.on_cpu else rows
        chunk = max(n for n in range(1, min(most, rows) + 1) if rows % n == 0)
        chunks = jax.tree.map(lambda x: x.reshape(-1, chunk, x.shape[-1]), arguments)
        outputs = jax.lax.map(lambda each: function(*each), chunks)
        return [output.reshape(rows, -1) for output in outputs]


@jax.custom_jvp
def _known(computed: Array, known: Array) -> Array:
    return known


_known.defjvp(lambda primals, tangents: (primals[1], tangents[0]))


def _native(conv: Conv, tensors: dict[str, Array], x: Array) -> Array:
    """`conv.sums` by XLA's own convolution, which is cuDNN's on a GPU, but slow on a CPU."""
    sums = jax.lax.conv_general_dilated(
        x.reshape(-1, conv.height, conv.width, conv.channels),
        tensors["weight"],
        (conv.stride, conv.stride),
        [(0, extra) for extra in conv.padding],
        dimension_numbers=("NHWC", "HWIO", "NHWC"),
    )
    return (sums + tensors["bias"]).reshape(len(x), -1)
