"""Writing a policy in a form that runs without genegate."""

import re
from os import PathLike
from pathlib import Path

from genegate.errors import InputError
from genegate.exporters.to_numpy import numpy_source
from genegate.exporters.to_onnx import onnx_bytes
from genegate.jobs.evaluate import PolicyLike, as_policy
from genegate.targets import check_replaceable, write_all

# A module's first line, or a model's first two fields: the IR version and the producer.
_SIGNATURE = re.compile(rb'\A("""A policy that genegate exported|\x08.\x12\x08genegate)', re.DOTALL)


def export(
    policy: PolicyLike,
    *,
    onnx: str | PathLike[str] | None = None,
    numpy: str | PathLike[str] | None = None,
) -> None:
    """Write an ONNX model, a Python module that needs only NumPy, or both.

    Each holds the normaliser, the gate and the mapping to the environment's own actions.
    An earlier export is replaced, and no other file is.
    """
    if onnx is None and numpy is None:
        raise InputError("say what to write: --onnx FILE, --numpy FILE.py or both")
    policy = as_policy(policy)
    contents: dict[Path, bytes] = {}
    for name, content_of in ((onnx, onnx_bytes), (numpy, lambda p: numpy_source(p).encode())):
        if name is None:
            continue
        path = Path(name).expanduser()
        if path.suffix == ".safetensors":
            raise InputError(f"{path} is a name for a policy file, not for its export")
        if any(path.resolve() == other.resolve() for other in contents):
            raise InputError(f"the two exports cannot both be {path}")
        check_replaceable(path, "an export", _SIGNATURE)
        contents[path] = content_of(policy)
    write_all(contents)
