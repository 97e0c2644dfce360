"""The layers of a network, each written once for NumPy and JAX, whichever `xp` is.

A layer maps flat rows [..., rows, inputs] to [..., rows, outputs]. Its tensors may have the
same leading axes, which gives each group of rows its own weights.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import product
from types import ModuleType
from typing import Any, ClassVar, Literal

import numpy as np

Array = Any  # of NumPy or of JAX
RMS_EPSILON = 1e-6


def orthogonal(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    q, r = np.linalg.qr(rng.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # makes the draw uniform over orthogonal matrices
    return q if rows >= columns else q.T


@dataclass(frozen=True)
class Dense:
    kind: ClassVar[str] = "dense"

    inputs: int
    outputs: int
    activation: Literal["tanh", "relu", "rms_relu"] | None = (
        None  # the last is an RMS norm, then a ReLU
    )

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {"weight": (self.inputs, self.outputs), "bias": (1, self.outputs)}

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        weight = gain * orthogonal(rng, self.inputs, self.outputs)
        return {"weight": weight, "bias": np.zeros(self.shapes["bias"])}

    def apply(self, xp: ModuleType, tensors: dict[str, Array], x: Array) -> Array:
        x = x @ tensors["weight"]
        x += tensors["bias"]
        if self.activation == "relu":
            return xp.maximum(x, 0)
        if self.activation == "rms_relu":
            return xp.maximum(x, 0) / xp.sqrt((x * x).mean(axis=-1, keepdims=True) + RMS_EPSILON)
        return xp.tanh(x) if self.activation else x


def _sigmoid(xp: ModuleType, x: Array) -> Array:
    return 0.5 + 0.5 * xp.tanh(0.5 * x)  # this form cannot overflow


@dataclass(frozen=True)
class Recurrent(ABC):
    """A layer with a memory. Its weight has a row for each input, then for each last output.

    The memory is `vectors` arrays [..., outputs], of which the first is the layer's output. A
    *carry* is those side by side.
    """

    kind: ClassVar[str]
    blocks: ClassVar[int]  # of `outputs` columns each, in its weight
    vectors: ClassVar[int]

    inputs: int
    outputs: int

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        columns = self.blocks * self.outputs
        return {"weight": (self.inputs + self.outputs, columns), "bias": (1, columns)}

    @property
    def carry_size(self) -> int:
        return self.vectors * self.outputs

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        blocks = [
            [scale * orthogonal(rng, rows, self.outputs) for _ in range(self.blocks)]
            for rows, scale in ((self.inputs, gain), (self.outputs, 1))
        ]
        return {"weight": np.block(blocks), "bias": np.zeros(self.shapes["bias"])}

    def keeping_bias(self, tensors: dict[str, Array]) -> Array:
        """A view of the bias of its second block: the gate that keeps the memory."""
        return self.split(tensors["bias"])[1]

    def split(self, x: Array) -> list[Array]:
        """A carry's vectors, or the blocks of some sums."""
        return [x[..., i : i + self.outputs] for i in range(0, x.shape[-1], self.outputs)]

    def input_sums(self, tensors: dict[str, Array], x: Array) -> Array:
        """The part of a step that needs no memory, so that an update does it for all at once."""
        sums = x @ tensors["weight"][..., : self.inputs, :]
        sums += tensors["bias"]
        return sums

    def memory_weight(self, tensors: dict[str, Array]) -> Array:
        return tensors["weight"][..., self.inputs :, :]

    @abstractmethod
    def advance(
        self, xp: ModuleType, seen: list[Array], recalled: list[Array], memory: list[Array]
    ) -> list[Array]:
        """The next memory, from the blocks of `input_sums` and of `memory[0] @ memory_weight`."""

    @abstractmethod
    def step(
        self, xp: ModuleType, tensors: dict[str, Array], x: Array, carry: Array
    ) -> tuple[Array, Array]:
        """The output, and the next carry."""


@dataclass(frozen=True)
class GRU(Recurrent):
    """Its columns are the reset and update gates, then the candidate (Cho and others, 2014).

    As in cuDNN, the reset gate applies after the product with the memory, so one product serves.
    """

    kind: ClassVar[str] = "gru"
    blocks: ClassVar[int] = 3
    vectors: ClassVar[int] = 1

    def advance(
        self, xp: ModuleType, seen: list[Array], recalled: list[Array], memory: list[Array]
    ) -> list[Array]:
        reset_gate, update_gate = (_sigmoid(xp, seen[i] + recalled[i]) for i in range(2))
        candidate = xp.tanh(seen[2] + reset_gate * recalled[2])
        return [candidate + update_gate * (memory[0] - candidate)]

    def step(
        self, xp: ModuleType, tensors: dict[str, Array], x: Array, carry: Array
    ) -> tuple[Array, Array]:
        seen, recalled = self.input_sums(tensors, x), carry @ self.memory_weight(tensors)
        (output,) = self.advance(xp, self.split(seen), self.split(recalled), [carry])
        return output, output


@dataclass(frozen=True)
class LSTM(Recurrent):
    """Its columns are the input, forget and output gates, then the candidate.

    Its memory is its output, then its cell.
    """

    kind: ClassVar[str] = "lstm"
    blocks: ClassVar[int] = 4
    vectors: ClassVar[int] = 2

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        tensors = super().initial(rng, gain)
        self.keeping_bias(tensors)[:] = 1  # or a cue would fade before it could be learnt from
        return tensors

    def advance(
        self, xp: ModuleType, seen: list[Array], recalled: list[Array], memory: list[Array]
    ) -> list[Array]:
        *gates, candidate = (one + other for one, other in zip(seen, recalled, strict=True))
        return self._gated(xp, [_sigmoid(xp, gate) for gate in gates], candidate, memory[1])

    def step(
        self, xp: ModuleType, tensors: dict[str, Array], x: Array, carry: Array
    ) -> tuple[Array, Array]:
        last_output, cell = self.split(carry)
        sums = xp.concatenate([x, last_output], axis=-1) @ tensors["weight"]
        sums += tensors["bias"]
        gates = self.split(_sigmoid(xp, sums[..., : -self.outputs]))
        memory = self._gated(xp, gates, sums[..., -self.outputs :], cell)
        return memory[0], xp.concatenate(memory, axis=-1)

    def _gated(
        self, xp: ModuleType, gates: list[Array], candidate: Array, cell: Array
    ) -> list[Array]:
        input_gate, forget_gate, output_gate = gates
        cell = forget_gate * cell + input_gate * xp.tanh(candidate)
        return [output_gate * xp.tanh(cell), cell]


@dataclass(frozen=True)
class Pixels:
    """Puts an image of `shape` in the order height, width, channels, with values from 0 to 1."""

    kind: ClassVar[str] = "pixels"
    shapes: ClassVar[dict[str, tuple[int, ...]]] = {}

    shape: tuple[int, ...]
    axes: tuple[int, ...]  # those of the height, the width, and then the channels
    low: float
    high: float

    @property
    def inputs(self) -> int:
        return math.prod(self.shape)

    @property
    def outputs(self) -> int:
        return self.inputs

    @property
    def grid(self) -> tuple[int, int, int]:
        height, width, *channels = (self.shape[axis] for axis in self.axes)
        return height, width, math.prod(channels)

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        return {}

    def apply(self, xp: ModuleType, tensors: dict[str, Array], x: Array) -> Array:
        images = x.reshape(-1, *self.shape).transpose(0, *(axis + 1 for axis in self.axes))
        values = images.reshape(x.shape).astype(xp.float32)
        return (values - self.low) * (1 / (self.high - self.low))


@dataclass(frozen=True)
class Conv:
    """A convolution and a ReLU. `stride` divides `kernel`."""

    kind: ClassVar[str] = "conv"

    height: int
    width: int
    channels: int
    filters: int
    kernel: int
    stride: int

    @property
    def grid(self) -> tuple[int, int, int]:
        """The height, width and channels of the output."""
        height, width = (
            math.ceil(max(0, side - self.kernel) / self.stride) + 1
            for side in (self.height, self.width)
        )
        return height, width, self.filters

    @property
    def padding(self) -> tuple[int, ...]:
        """Zeros below and to the right, so that the last rows and columns are seen too."""
        sides = zip(self.grid, (self.height, self.width), strict=False)
        return tuple((cells - 1) * self.stride + self.kernel - side for cells, side in sides)

    @property
    def inputs(self) -> int:
        return self.height * self.width * self.channels

    @property
    def outputs(self) -> int:
        return math.prod(self.grid)

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        weight = (self.kernel, self.kernel, self.channels, self.filters)
        return {"weight": weight, "bias": (1, self.filters)}

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        return Dense(self.kernel**2 * self.channels, self.filters).initial(rng, gain)

    def apply(self, xp: ModuleType, tensors: dict[str, Array], x: Array) -> Array:
        return xp.maximum(self.sums(xp, tensors, x), 0)

    def sums(self, xp: ModuleType, tensors: dict[str, Array], x: Array) -> Array:
        """The convolution as one matrix product, which is a CPU's fastest form of it."""
        (height, width, filters), stride, lead = self.grid, self.stride, x.shape[:-2]
        reach, depth = self.kernel // stride, stride**2 * self.channels
        images = x.reshape(-1, self.height, self.width, self.channels)
        if any(self.padding):
            images = xp.pad(images, [(0, 0), *((0, extra) for extra in self.padding), (0, 0)])
        # Each square of stride x stride pixels becomes one deep cell, which leaves a stride of 1.
        rows, columns = height + reach - 1, width + reach - 1
        cells = images.reshape(-1, rows, stride, columns, stride * self.channels).swapaxes(2, 3)
        weight_lead = tensors["weight"].shape[:-4]
        weight = tensors["weight"].reshape(
            -1, reach, stride, reach, stride * self.channels, filters
        )
        taps = [np.s_[:, i : i + height, j : j + width] for i, j in product(range(reach), repeat=2)]
        if reach <= 2:  # multiply every cell by every tap, then add up the shifted results
            weight = weight.transpose(0, 2, 4, 1, 3, 5).reshape(*weight_lead, depth, -1)
            each = (cells.reshape(*lead, -1, depth) @ weight).reshape(
                -1, rows, columns, reach**2 * filters
            )
            first, *rest = (
                each[tap][..., k * filters : (k + 1) * filters] for k, tap in enumerate(taps)
            )
            sums = sum(rest, first).reshape(*lead, -1, filters)
        else:  # the border would waste too much of that: gather each patch, then multiply
            cells = cells.reshape(-1, rows, columns, depth)
            patches = xp.concatenate([cells[tap] for tap in taps], axis=-1)
            weight = weight.swapaxes(2, 3).reshape(*weight_lead, -1, filters)
            sums = patches.reshape(*lead, -1, reach**2 * depth) @ weight
        return (sums + tensors["bias"]).reshape(*x.shape[:-1], -1)


@dataclass(frozen=True)
class Part:
    """Applies a layer to some columns, and passes on those `before` and `after` them."""

    kind: ClassVar[str] = "part"

    layer: Pixels | Conv | Dense
    before: int
    after: int

    @property
    def inputs(self) -> int:
        return self.before + self.layer.inputs + self.after

    @property
    def outputs(self) -> int:
        return self.before + self.layer.outputs + self.after

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        return self.layer.shapes

    def initial(self, rng: np.random.Generator, gain: float) -> dict[str, np.ndarray]:
        return self.layer.initial(rng, gain)

    def apply(self, xp: ModuleType, tensors: dict[str, Array], x: Array) -> Array:
        end = self.before + self.layer.inputs
        middle = self.layer.apply(xp, tensors, x[..., self.before : end])
        return xp.concatenate([x[..., : self.before], middle, x[..., end:]], axis=-1)


Layer = Dense | GRU | LSTM | Pixels | Conv | Part
RECURRENT: dict[str, type[GRU | LSTM]] = {layer.kind: layer for layer in (GRU, LSTM)}
