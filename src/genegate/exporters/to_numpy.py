"""A policy as one Python module that needs only NumPy."""

import base64
import io
from importlib import resources
from string import Template

import numpy as np
from gymnasium import spaces

from genegate.exporters.graph import DETERMINISTIC, MASK, MEMORIES, Graph, graph_of
from genegate.networks.spaces import nested
from genegate.policy.policy import Policy

_EXPRESSIONS = {
    "Add": "{0} + {1}",
    "And": "{0} & {1}",
    "ArgMax": "{0}.argmax(axis={axis})",
    "Cast": "{0}.astype('{to}')",
    "Concat": "np.concatenate([{all}], axis={axis})",
    "Conv": "_conv({all}, {strides}, {pads})",
    "Div": "{0} / {1}",
    "Equal": "{0} == {1}",
    "Gather": "{0}.take({1}, axis={axis})",
    "Log": "np.log({0})",
    "MatMul": "{0} @ {1}",
    "Max": "np.maximum({all})",
    "Min": "np.minimum({all})",
    "Mul": "{0} * {1}",
    "Neg": "-{0}",
    "RandomNormalLike": "self.rng.standard_normal({0}.shape, np.float32)",
    "RandomUniformLike": "self.rng.uniform({low}, {high}, {0}.shape).astype(np.float32)",
    "ReduceMean": "{0}.mean(axis={axes[0]}, keepdims=True)",
    "Relu": "np.maximum({0}, 0)",
    "Reshape": "{0}.reshape({1})",
    "Round": "np.rint({0})",
    "Sigmoid": "0.5 + 0.5 * np.tanh(0.5 * {0})",
    "Slice": "{0}[:, {1}[0] : {2}[0]]",
    "Sqrt": "np.sqrt({0})",
    "Sub": "{0} - {1}",
    "Tanh": "np.tanh({0})",
    "Transpose": "{0}.transpose({perm})",
    "Where": "np.where({all})",
}


class _Code(str):
    """Stays as it is inside the repr of a dict or a tuple, whose keys are quoted as text."""

    def __repr__(self) -> str:
        return str(self)


def numpy_source(policy: Policy) -> str:
    actions = policy.spec.actions
    graph = graph_of(policy, masked=len(actions.mask_columns) > 0, sampling=True, precise=True)
    lines = []
    for port in graph.inputs:
        if port.name == MASK:
            options = [
                (h.leaf.path, h.distribution.size)
                for h in actions.heads
                if not h.distribution.log_std_size
            ]
            value = f"_flat_mask(mask, {options!r})"
        elif port.name == DETERMINISTIC:
            value = DETERMINISTIC
        elif port.name in MEMORIES:
            value = f"self._memory.get('next_{port.name}', np.zeros({port.shape}))"
        else:
            value = "observation" + "".join(f"[{key!r}]" for key in port.path)
        lines.append(
            f"{port.value} = np.asarray({value}, '{port.dtype}').reshape({(1, *port.shape)})"
        )
    for operator, inputs, output, attributes in graph.nodes:
        names = [f"_C['{name}']" if name in graph.constants else name for name in inputs]
        expression = _EXPRESSIONS[operator].format(*names, all=", ".join(names), **attributes)
        lines.append(f"{output} = {expression}")
    memories = graph.outputs[len(actions.heads) :]
    lines += [f"self._memory[{port.name!r}] = {port.value}" for port in memories]
    values = (
        _Code(
            f"{port.value}.item()"
            if isinstance(head.leaf.space, spaces.Discrete)
            else f"{port.value}[0, ...]"
        )
        for head, port in zip(actions.heads, graph.outputs, strict=False)
    )
    lines.append(f"return {nested(actions.space, values)!r}")
    template = Template(resources.files(__package__).joinpath("module.py.txt").read_text("utf-8"))
    return template.substitute(
        body="\n".join(f"        {line}" for line in lines),
        constants=_packed(graph),
        deterministic=not policy.spec.sampled,
    )


def _packed(graph: Graph) -> str:
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **graph.constants)
    return base64.encodebytes(archive.getvalue()).decode()
