"""A policy as a straight line of ONNX operations, from raw observations to legal actions.

Both exporters only translate this graph. Every value has a leading batch axis.
"""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from genegate.networks.actions import ILLEGAL, MASK_KEY, Head
from genegate.networks.distributions import Gaussian
from genegate.networks.layers import GRU, LSTM, RMS_EPSILON, Conv, Dense, Layer, Part, Pixels
from genegate.networks.normaliser import Moments
from genegate.networks.observations import Field, ObservationCodec
from genegate.networks.spaces import Path, choices
from genegate.policy.policy import Policy

MASK, DETERMINISTIC = "mask", "deterministic"
STATE, FRAMES = MEMORIES = "state", "frames"  # zeros at first; then the output `next_NAME`
_NOTICEABLE_ROUNDING = 1e-3  # of a standard deviation


class Port(NamedTuple):
    """An input or an output."""

    name: str
    path: Path  # within an observation or an action
    value: str  # its variable in the graph
    dtype: np.dtype[Any]
    shape: tuple[int, ...]  # without the batch axis


class Node(NamedTuple):
    operator: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]


@dataclass
class Graph:
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)
    nodes: list[Node] = field(default_factory=list)
    constants: dict[str, np.ndarray] = field(default_factory=dict)

    def input(self, name: str, path: Path, dtype: Any, shape: tuple[int, ...]) -> str:
        self.inputs.append(Port(name, path, f"in{len(self.inputs)}", np.dtype(dtype), shape))
        return self.inputs[-1].value

    def remember(self, value: str) -> None:
        """Give out `value`, as the last input of the next call."""
        port = self.inputs[-1]
        self.outputs.append(port._replace(name=f"next_{port.name}", value=value))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> str:
        """Add an operation, whose operands are variables or arrays. Returns its variable."""
        names = []
        for operand in operands:
            if not isinstance(operand, str):
                self.constants[name := f"c{len(self.constants)}"] = np.asarray(operand)
            names.append(operand if isinstance(operand, str) else name)
        self.nodes.append(Node(operator, names, f"v{len(self.nodes)}", attributes))
        return self.nodes[-1].output

    def cast(self, x: str, dtype: Any) -> str:
        return self("Cast", x, to=np.dtype(dtype))

    def shaped(self, x: str, *shape: int) -> str:
        return self("Reshape", x, np.array([-1, *shape], np.int64))

    def columns(self, x: str, start: int, stop: int) -> str:
        return self("Slice", x, *(np.array([n], np.int64) for n in (start, stop, 1)))

    def blocks(self, x: str, count: int, width: int) -> list[str]:
        return [self.columns(x, i * width, (i + 1) * width) for i in range(count)]

    def joined(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self("Concat", *parts, axis=1)

    def clipped(self, x: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", x, np.float64(low)), np.float64(high))


def graph_of(policy: Policy, masked: bool, sampling: bool, precise: bool) -> Graph:
    """If `masked`, it takes a flag for each option of the discrete actions.

    If `sampling`, it takes a switch that turns sampling off. If `precise`, it reads every Box but
    a picture in double precision; otherwise only those that their own dtype would blur.
    """
    g, spec, parameters = Graph(), policy.spec, policy.parameters
    observations, actions, network = spec.observations, spec.actions, spec.network
    parts = [
        _read(g, each, each.continuous and (precise or _blurred(each, parameters.moments)))
        for each in observations.fields
    ]
    x = g.joined(parts)
    if observations.frames > 1:
        x = _stacked(g, observations, x)
    normaliser = spec.normaliser(parameters.moments)
    if normaliser.mean is not None:
        x = g("Mul", g("Sub", x, normaliser.mean), normaliser.scale)
        x = g.clipped(x, -normaliser.highest, normaliser.highest)
    x = g.cast(x, np.float32)
    tensors = network.unflatten(parameters.weights)
    for index, layer in enumerate(network.layers):
        if index == len(tensors) - 1 and parameters.gate is not None:
            x = g("Mul", x, parameters.gate.astype(np.float32))
        x = _layer(g, layer, tensors[index], x)
    mask = g.input(MASK, (), bool, actions.mask_columns.shape) if masked else None
    if spec.observes_mask:
        observed = g.cast(parts[observations.paths.index((MASK_KEY,))], bool)
        mask = g("And", mask, observed) if mask else observed
    deterministic = g.input(DETERMINISTIC, (), bool, ()) if sampling else None
    state, g.outputs = g.outputs, []  # actions come first
    for head in actions.heads:
        outputs = g.columns(x, head.columns.start, head.columns.stop)
        if deterministic:
            sampled = g("Add", outputs, _noise(g, head, outputs, parameters.log_std))
            outputs = g("Where", g.shaped(deterministic, 1), outputs, sampled)
        if mask and not head.distribution.log_std_size:
            first = int(actions.mask_columns.searchsorted(head.columns.start))
            legal = g.columns(mask, first, first + head.distribution.size)
            outputs = g("Where", legal, outputs, np.float32(ILLEGAL))
        _, path, space = head.leaf
        action = g.shaped(g.cast(_decide(g, head, outputs), space.dtype), *space.shape)
        g.outputs.append(Port(_name("action", path), path, action, space.dtype, space.shape))
    g.outputs += state
    return g


def _name(root: str, path: Path) -> str:
    return ".".join([root, *(str(key).replace(".", "..") for key in path)])


def _blurred(source: Field, moments: Moments | None) -> bool:
    """Whether it varies too little beside its size for its space's dtype, as a timestamp does."""
    if moments is None or source.space.dtype.kind != "f":
        return False
    rounding = np.abs(moments.mean[source.columns]) * np.finfo(source.space.dtype).eps
    return bool((rounding * moments.scale()[source.columns] > _NOTICEABLE_ROUNDING).any())


def _noise(g: Graph, head: Head, outputs: str, log_std: np.ndarray) -> str:
    if isinstance(head.distribution, Gaussian):
        return g("Mul", g("RandomNormalLike", outputs), np.exp(log_std[head.log_stds]))
    uniform = g("RandomUniformLike", outputs, low=1e-20, high=1 - 1e-7)
    return g("Neg", g("Log", g("Neg", g("Log", uniform))))  # Gumbel's


def _read(g: Graph, source: Field, precise: bool) -> str:
    space, name = source.space, _name("observation", source.path)
    x = g.input(name, source.path, np.float64 if precise else space.dtype, space.shape)
    if not source.one_hot:
        return g.cast(g.shaped(x, source.frame_size), np.float64)
    counts, firsts = choices(space)
    entries = g.cast(g.shaped(x, len(counts)), np.int64)
    repeated = g("Gather", entries, np.arange(len(counts)).repeat(counts), axis=1)
    options = np.concatenate(
        [first + np.arange(n) for n, first in zip(counts, firsts, strict=True)]
    )
    return g.cast(g("Equal", repeated, options), np.float64)


def _stacked(g: Graph, codec: ObservationCodec, frame: str) -> str:
    """Its memory is the stack, and then a 1 once an episode has begun."""
    memory = g.input(FRAMES, (), np.float64, (codec.size + 1,))
    earlier, begun = g.columns(memory, 0, codec.size), g.columns(memory, codec.size, codec.size + 1)
    x = g("Gather", g.joined([earlier, frame]), codec.shifted, axis=1)
    x = g("Where", g.cast(begun, bool), x, g("Gather", x, codec.newest, axis=1))
    g.remember(g.joined([x, g("Max", begun, np.float64(1))]))
    return x


def _layer(g: Graph, layer: Layer, tensors: dict[str, np.ndarray], x: str) -> str:
    match layer:
        case Dense():
            x = g("Add", g("MatMul", x, tensors["weight"]), tensors["bias"])
            if layer.activation == "rms_relu":
                square = g("ReduceMean", g("Mul", x, x), axes=[1], keepdims=1)
                return g("Div", g("Relu", x), g("Sqrt", g("Add", square, np.float32(RMS_EPSILON))))
            return g(layer.activation.title(), x) if layer.activation else x
        case GRU(outputs=units):
            state = g.input(STATE, (), np.float32, (units,))
            input_sums = g("Add", g("MatMul", x, tensors["weight"][:-units]), tensors["bias"])
            memory_sums = g("MatMul", state, layer.memory_weight(tensors))
            seen, recalled = (g.blocks(sums, 3, units) for sums in (input_sums, memory_sums))
            reset_gate, update_gate = (g("Sigmoid", g("Add", seen[i], recalled[i])) for i in (0, 1))
            new = g("Tanh", g("Add", seen[2], g("Mul", reset_gate, recalled[2])))
            x = g("Add", new, g("Mul", update_gate, g("Sub", state, new)))
            g.remember(x)
            return x
        case LSTM(outputs=units):
            state = g.input(STATE, (), np.float32, (2 * units,))
            both = g.joined([x, g.columns(state, 0, units)])
            sums = g("Add", g("MatMul", both, tensors["weight"]), tensors["bias"])
            *gates, new = g.blocks(sums, 4, units)
            input_gate, forget_gate, output_gate = (g("Sigmoid", gate) for gate in gates)
            kept = g("Mul", forget_gate, g.columns(state, units, 2 * units))
            cell = g("Add", kept, g("Mul", input_gate, g("Tanh", new)))
            x = g("Mul", output_gate, g("Tanh", cell))
            g.remember(g.joined([x, cell]))
            return x
        case Pixels():
            order = [0, *(axis + 1 for axis in layer.axes)]
            x = g.shaped(g("Transpose", g.shaped(x, *layer.shape), perm=order), layer.outputs)
            return g(
                "Mul", g("Sub", x, np.float32(layer.low)), np.float32(1 / (layer.high - layer.low))
            )
        case Conv():
            x = g.shaped(x, layer.height, layer.width, layer.channels)
            x = g(
                "Conv",
                g("Transpose", x, perm=[0, 3, 1, 2]),
                tensors["weight"].transpose(3, 2, 0, 1),
                tensors["bias"][0],
                strides=[layer.stride] * 2,
                pads=[0, 0, *layer.padding],
            )
            return g.shaped(g("Transpose", g("Relu", x), perm=[0, 2, 3, 1]), layer.outputs)
        case Part(before=before):
            end = before + layer.layer.inputs
            middle = _layer(g, layer.layer, tensors, g.columns(x, before, end))
            first = [g.columns(x, 0, before)] if before else []
            last = [g.columns(x, end, layer.inputs)] if layer.after else []
            return g.joined([*first, middle, *last])


def _decide(g: Graph, head: Head, outputs: str) -> str:
    each = head.distribution
    if isinstance(each, Gaussian):
        x = g("Add", g("Mul", g.cast(outputs, np.float64), each.radius), each.centre)
        return g.clipped(g("Round", x) if each.whole else x, each.low, each.high)
    by_choice = g("Add", g("Gather", outputs, each.columns, axis=1), each.padding)
    return g("Add", g("ArgMax", by_choice, axis=2, keepdims=0), each.firsts)
