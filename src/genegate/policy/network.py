"""A network is a list of layers and one flat vector of weights.

`Network.apply` runs it in NumPy or in JAX, whichever namespace `xp` it is given.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np

Array = Any  # of NumPy or of JAX
Tensors = list[dict[str, Array]]  # for each layer, its arrays by name


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # makes the draw uniform over orthogonal matrices
    return q if rows >= columns else q.T


@dataclass(frozen=True)
class Dense:
    kind: ClassVar[str] = "dense"

    inputs: int
    outputs: int
    activation: Literal["tanh"] | None = None

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.inputs, self.outputs), "bias": (1, self.outputs)}

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        weight = gain * orthogonal(rng, self.inputs, self.outputs)
        return {"weight": weight, "bias": np.zeros(self.shapes["bias"])}

    def apply(
        self, xp: ModuleType, tensors: dict[str, Array], x: Array, state: Array | None
    ) -> tuple[Array, None]:
        x = x @ tensors["weight"]
        x += tensors["bias"]
        return xp.tanh(x) if self.activation else x, None


@dataclass(frozen=True)
class LSTM:
    """Its columns are the input, forget and output gates, then the candidate."""

    kind: ClassVar[str] = "lstm"

    inputs: int
    outputs: int

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        columns = 4 * self.outputs
        return {"weight": (self.inputs + self.outputs, columns), "bias": (1, columns)}

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        units = self.outputs
        blocks = [[orthogonal(rng, rows, units) for _ in range(4)] for rows in (self.inputs, units)]
        bias = np.zeros(self.shapes["bias"])
        bias[:, units : 2 * units] = 2  # so that it starts by remembering
        return {"weight": np.block(blocks), "bias": bias}

    def apply(
        self, xp: ModuleType, tensors: dict[str, Array], x: Array, state: Array | None
    ) -> tuple[Array, Array]:
        """`state` [..., 2 * outputs] is the last output, then the cell; None stands for zeros."""
        units = self.outputs
        if state is None:
            state = xp.zeros((*x.shape[:-1], 2 * units), x.dtype)
        sums = xp.concatenate([x, state[..., :units]], axis=-1) @ tensors["weight"]
        sums += tensors["bias"]
        gates = 0.5 + 0.5 * xp.tanh(0.5 * sums[..., : 3 * units])  # a sigmoid that cannot overflow
        admit, keep, show = (gates[..., i * units : (i + 1) * units] for i in range(3))
        cell = keep * state[..., units:] + admit * xp.tanh(sums[..., 3 * units :])
        output = show * xp.tanh(cell)
        return output, xp.concatenate([output, cell], axis=-1)


Layer = Dense | LSTM
Memory = list[Array | None]  # for each layer, its state


@dataclass(frozen=True)
class Network:
    layers: tuple[Layer, ...]

    @classmethod
    def mlp(cls, inputs: int, hidden: Sequence[int], outputs: int) -> "Network":
        widths = [inputs, *hidden]
        body = (Dense(*pair, "tanh") for pair in pairwise(widths))
        return cls((*body, Dense(widths[-1], outputs)))

    @classmethod
    def lstm(cls, inputs: int, hidden: Sequence[int], outputs: int) -> "Network":
        """An MLP whose last hidden layer is recurrent."""
        *before, last, head = cls.mlp(inputs, hidden, outputs).layers
        return cls((*before, LSTM(last.inputs, last.outputs), head))

    @property
    def recurrent(self) -> bool:
        return any(isinstance(layer, LSTM) for layer in self.layers)

    def no_memory(self) -> Memory:
        return [None] * len(self.layers)

    @property
    def genes(self) -> int:
        """The length of a gate, which multiplies what the last layer receives."""
        return self.layers[-1].inputs

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for layer in self.layers for shape in layer.shapes.values())

    def initial(self, rng: np.random.Generator, output_gain: float) -> np.ndarray:
        gains = [math.sqrt(2)] * (len(self.layers) - 1) + [output_gain]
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

    def apply(
        self,
        xp: ModuleType,
        tensors: Tensors,
        x: Array,
        gate: Array | None = None,
        memory: Memory | None = None,
    ) -> Array:
        """Outputs [..., outputs] for `x` [..., inputs]. The entries of `memory` are replaced."""
        memory = memory or self.no_memory()
        last = len(self.layers) - 1
        for index, layer in enumerate(self.layers):
            if index == last and gate is not None:
                x = x * gate
            x, memory[index] = layer.apply(xp, tensors[index], x, memory[index])
        return x
