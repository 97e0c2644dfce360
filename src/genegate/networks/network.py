"""A network is a list of layers and one flat vector of weights.

`Network.apply` runs it in NumPy or in JAX, whichever namespace `xp` it is given.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Literal, cast

import numpy as np

from genegate.networks.images import Convolutions, choice_that_begins_with, image_layers
from genegate.networks.layers import RECURRENT, Array, Conv, Dense, Layer, Part, Pixels, Recurrent

Tensors = list[dict[str, Array]]  # for each layer, its arrays by name
NetworkKind = Literal["linear", "mlp", "gru", "lstm"]
POLICY_HELP = "the network; in a gru or an lstm, one hidden layer has a memory"


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]

    @classmethod
    def of(
        cls,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        images: Sequence[tuple[int, Pixels]] = (),
        kind: NetworkKind = "mlp",
        activation: Literal["relu", "tanh"] = "tanh",
        convolutions: Convolutions | None = None,
    ) -> "Network":
        """`images`, each with its first column, go through convolutions if anything is `hidden`.

        In a gru or an lstm, one hidden layer is recurrent. It is the first, which leaves the others
        to work on what it recalls; but where they have wide inputs to narrow, it is the last.
        """
        hidden = () if kind == "linear" else hidden
        layers: list[Layer] = []
        for before, pixels in reversed(images):  # so that the earlier ones stay where they are
            after = inputs - before - pixels.inputs
            own = image_layers(pixels, convolutions or "nature") if hidden else [pixels]
            layers += [Part(layer, before, after) if before or after else layer for layer in own]
            inputs = layers[-1].outputs
        widths = [inputs, *hidden]
        activation = "relu" if layers else activation
        layers += [Dense(*pair, activation) for pair in pairwise(widths)]
        if kind in RECURRENT:
            at = -len(hidden) if not images and inputs <= hidden[0] else -1
            layers[at] = RECURRENT[kind](layers[at].inputs, layers[at].outputs)
        return cls((*layers, Dense(widths[-1], outputs)))

    def with_rms_norm(self) -> "Network":
        *hidden, last = self.layers
        normed = (replace(x, activation="rms_relu") if isinstance(x, Dense) else x for x in hidden)
        return Network((*normed, last))

    @property
    def hidden(self) -> tuple[int, ...]:
        return tuple(x.outputs for x in self.layers[:-1] if isinstance(x, Dense | Recurrent))

    @property
    def kind(self) -> NetworkKind:
        if self.recurrent:
            return next(cast(NetworkKind, x.kind) for x in self.layers if isinstance(x, Recurrent))
        return "mlp" if self.hidden else "linear"

    @property
    def convolutional(self) -> bool:
        """Whether its whole input is one image, which goes through convolutions."""
        return any(isinstance(layer, Conv) for layer in self.layers)

    @property
    def convolutions(self) -> Convolutions | None:
        """Those that it reads a large image with, if it has one."""
        layers = (layer.layer if isinstance(layer, Part) else layer for layer in self.layers)
        choices = (choice_that_begins_with(layer) for layer in layers if isinstance(layer, Conv))
        return next(filter(None, choices), None)

    @property
    def recurrent(self) -> bool:
        return any(isinstance(layer, Recurrent) for layer in self.layers)

    def initial_carry(self, rows: int) -> np.ndarray:
        """Its memory at an episode's start [rows, size]. Only a recurrent network's has a size."""
        size = sum(layer.carry_size for layer in self.layers if isinstance(layer, Recurrent))
        return np.zeros((rows, size), np.float32)

    @property
    def output_layer(self) -> Dense:
        return cast(Dense, self.layers[-1])

    @property
    def genes(self) -> int:
        """The length of a gate, which multiplies what the last layer receives."""
        return self.layers[-1].inputs

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for layer in self.layers for shape in layer.shapes.values())

    def initial(
        self,
        rng: np.random.Generator,
        output_gain: float,
        input_gain: float = 1.0,
        hidden_gain: float = math.sqrt(2),
    ) -> np.ndarray:
        gains = [1.0 if isinstance(layer, Recurrent) else hidden_gain for layer in self.layers]
        gains[-1] = output_gain
        gains[next(i for i, layer in enumerate(self.layers) if layer.shapes)] *= input_gain
        return self.flatten(
            [layer.initial(rng, gain) for layer, gain in zip(self.layers, gains, strict=True)]
        )

    def flatten(self, tensors: Tensors) -> np.ndarray:
        pairs = zip(self.layers, tensors, strict=True)
        parts = [arrays[name].ravel() for layer, arrays in pairs for name in layer.shapes]
        return np.concatenate(parts, dtype=np.float32)

    def unflatten(self, weights: Array) -> Tensors:
        """Views of `weights` [..., size], which keep its leading axes."""
        tensors: Tensors = []
        end = 0
        for layer in self.layers:
            tensors.append({})
            for name, shape in layer.shapes.items():
                start, end = end, end + math.prod(shape)
                tensors[-1][name] = weights[..., start:end].reshape(*weights.shape[:-1], *shape)
        return tensors

    def weights_reading(self, columns: np.ndarray) -> np.ndarray:
        """1 for each weight through which a hidden layer reads the input's `columns`."""
        marks = np.zeros(self.size, np.float32)
        for layer, tensors in zip(self.layers[:-1], self.unflatten(marks), strict=False):
            if isinstance(layer, Dense | Recurrent):
                tensors["weight"][: layer.inputs][columns] = 1
            if not isinstance(layer, Part):
                break
            before, after = columns[: layer.before], columns[len(columns) - layer.after :]
            columns = np.concatenate([before, np.zeros(layer.layer.outputs, bool), after])
        return marks

    def apply(
        self,
        xp: ModuleType,
        tensors: Tensors,
        x: Array,
        carry: Array | None = None,
        gate: Array | None = None,
    ) -> tuple[Array, Array]:
        """Outputs [..., outputs] for `x` [..., inputs], and the next carry."""
        last = self.layers[-1]
        for layer, arrays in zip(self.layers, tensors, strict=True):
            if layer is last and gate is not None:
                x = x * gate
            if isinstance(layer, Recurrent):
                x, carry = layer.step(xp, arrays, x, carry)
            else:
                x = layer.apply(xp, arrays, x)
        return x, carry
