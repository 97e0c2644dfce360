"""A policy as an ONNX model."""

from typing import Any

import numpy as np

from genegate.errors import missing_extra
from genegate.exporters.graph import DETERMINISTIC, Port, graph_of
from genegate.policy.policy import Policy

# onnx's own defaults are newer than onnxruntime accepts.
_OPSET, _IR_VERSION = 17, 8


def onnx_bytes(policy: Policy) -> bytes:
    try:
        from onnx import helper, numpy_helper
    except ModuleNotFoundError:
        raise missing_extra("export to ONNX", "onnx") from None

    def attribute(value: Any) -> Any:
        return helper.np_dtype_to_tensor_dtype(value) if isinstance(value, np.dtype) else value

    def declared(port: Port) -> Any:
        shape: list[Any] = [1] if port.name == DETERMINISTIC else ["batch", *port.shape]
        return helper.make_tensor_value_info(port.name, attribute(port.dtype), shape)

    spec = policy.spec
    graph = graph_of(policy, spec.masked and not spec.observes_mask, spec.sampled, precise=False)
    if spec.sampled:  # an input that has a value of its own is optional
        graph.constants[DETERMINISTIC] = np.zeros(1, bool)
    nodes = [helper.make_node("Identity", [port.name], [port.value]) for port in graph.inputs]
    for operator, inputs, output, attributes in graph.nodes:
        converted = {name: attribute(value) for name, value in attributes.items()}
        nodes.append(helper.make_node(operator, inputs, [output], **converted))
    nodes += [helper.make_node("Identity", [port.value], [port.name]) for port in graph.outputs]
    model = helper.make_model(
        helper.make_graph(
            nodes,
            "policy",
            [declared(port) for port in graph.inputs],
            [declared(port) for port in graph.outputs],
            [numpy_helper.from_array(array, name) for name, array in graph.constants.items()],
        ),
        producer_name="genegate",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    content: bytes = model.SerializeToString()
    return content
