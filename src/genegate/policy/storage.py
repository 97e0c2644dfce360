"""The policy file: safetensors arrays, and one JSON header that says how to use them."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, get_args

import numpy as np
import safetensors
import safetensors.numpy

from genegate.errors import InputError
from genegate.networks import spaces
from genegate.networks.actions import ActionCodec
from genegate.networks.layers import Layer, Part, Pixels
from genegate.networks.network import Network
from genegate.networks.normaliser import Moments
from genegate.networks.observations import ObservationCodec
from genegate.networks.spaces import Arrays
from genegate.networks.spec import Parameters, PolicySpec
from genegate.policy.policy import Origin, Policy

FORMAT = 2
_HEADER = "genegate"
_LAYERS: dict[str, type[Layer]] = {layer.kind: layer for layer in get_args(Layer)}


def policy_bytes(policy: Policy) -> bytes:
    header, arrays = disassemble(policy)
    return safetensors.numpy.save(arrays, metadata={_HEADER: json.dumps(header)})


def disassemble(policy: Policy) -> tuple[dict[str, Any], Arrays]:
    spec, parameters = policy.spec, policy.parameters
    arrays: Arrays = {"log_std": parameters.log_std}
    for index, tensors in enumerate(spec.network.unflatten(parameters.weights)):
        arrays |= {f"layers.{index}.{name}": array for name, array in tensors.items()}
    if parameters.gate is not None:
        arrays["gate"] = parameters.gate
    if parameters.moments is not None:
        for name, value in parameters.moments._asdict().items():
            arrays[f"normaliser.{name}"] = np.asarray(value, np.float64)
    # Naming a user's own code would let a file decide what runs, and would give paths away.
    origin = policy.origin if policy.origin and not policy.origin.names_code else None
    header = {
        "format": FORMAT,
        "observation_space": spaces.describe(policy.observation_space, "observation", arrays),
        "action_space": spaces.describe(policy.action_space, "action", arrays),
        "scale_actions": spec.scale_actions,
        "atari_repeat": spec.atari_repeat,
        "sampled": spec.sampled,
        "masked": spec.masked,
        "observes_mask": spec.observes_mask,
        "observation_kinds": [field.kind for field in spec.observations.fields],
        "frame_stack": spec.observations.frames,
        "layers": [_describe_layer(layer) for layer in spec.network.layers],
        "origin": origin._asdict() if origin else None,
    }
    return header, {name: np.asarray(array, order="C") for name, array in arrays.items()}


def read_policy(path: Path) -> Policy:
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if _HEADER not in metadata:
                raise InputError(f"{path} is a safetensors file, but not a genegate policy")
            header = json.loads(metadata[_HEADER])
            if header["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {header['format']}, and this genegate reads up to "
                    f"{FORMAT}; upgrade genegate"
                )
            return assemble(header, {name: file.get_tensor(name) for name in file.keys()})  # noqa: SIM118
    except InputError:
        raise
    except (
        OSError,
        safetensors.SafetensorError,
        LookupError,
        TypeError,
        ValueError,
        AssertionError,
    ) as cause:
        raise InputError(f"{path} is not a whole genegate policy file ({cause})") from cause


def _describe_layer(layer: Layer) -> dict[str, Any]:
    inner = {"layer": _describe_layer(layer.layer)} if isinstance(layer, Part) else {}
    return {"kind": layer.kind, **asdict(layer), **inner}


def _build_layer(kind: str, **fields: Any) -> Layer:
    values: dict[str, Any] = {n: tuple(v) if isinstance(v, list) else v for n, v in fields.items()}
    if kind == Part.kind:
        values["layer"] = _build_layer(**values["layer"])
    return _LAYERS[kind](**values)


def _from_format_1(
    header: dict[str, Any], codec: ObservationCodec, network: Network
) -> dict[str, Any]:
    """There, whatever a `Pixels` layer reads is a picture, and no observation holds a mask."""
    parts = [
        each if isinstance(each, Part) else Part(each, 0, 0)
        for each in network.layers
        if isinstance(each, Part | Pixels)
    ]
    starts = {part.before for part in parts if isinstance(part.layer, Pixels)}
    kinds = ["picture" if field.columns.start in starts else "values" for field in codec.fields]
    return header | {"observation_kinds": kinds, "observes_mask": False}


def assemble(header: dict[str, Any], arrays: Arrays) -> Policy:
    def array(name: str, *shape: int) -> np.ndarray:
        if arrays[name].shape != shape or not np.isfinite(arrays[name]).all():
            raise ValueError(f"{name} is not a finite array of shape {shape}")
        return arrays[name]

    network = Network(tuple(_build_layer(**layer) for layer in header["layers"]))
    observation_space = spaces.build(header["observation_space"], "observation", arrays)
    if header["format"] == 1:
        header = _from_format_1(header, ObservationCodec(observation_space), network)
    frames = header.get("frame_stack", 1)
    observations = ObservationCodec(observation_space, header["observation_kinds"], frames)
    action_space = spaces.build(header["action_space"], "action", arrays)
    actions = ActionCodec(action_space, header["scale_actions"])
    given = [observations.size, *(layer.outputs for layer in network.layers)]
    if given != [*(layer.inputs for layer in network.layers), actions.size]:
        raise ValueError("its layers do not fit its spaces")
    tensors = [
        {name: array(f"layers.{index}.{name}", *shape) for name, shape in layer.shapes.items()}
        for index, layer in enumerate(network.layers)
    ]
    moments = None
    if "normaliser.mean" in arrays:
        moments = Moments(
            float(array("normaliser.samples")),
            array("normaliser.mean", observations.size),
            array("normaliser.variance", observations.size),
        )
    parameters = Parameters(
        network.flatten(tensors),
        array("log_std", actions.log_std_size),
        array("gate", network.genes) if "gate" in arrays else None,
        moments,
    )
    named = header["origin"]
    origin = named and Origin(named["env"], tuple(named["env_args"]))
    return Policy(
        PolicySpec(
            observations,
            actions,
            header["scale_actions"],
            network,
            header["atari_repeat"],
            header["sampled"],
            header["masked"],
            header["observes_mask"],
        ),
        parameters,
        origin if origin and not origin.names_code else None,
    )
