"""Writing a policy in a form that runs without genegate."""

from os import PathLike
from pathlib import Path

from genegate.errors import InputError
from genegate.exporters.to_numpy import numpy_source
from genegate.exporters.to_onnx import onnx_bytes
from genegate.jobs.evaluate import PolicyLike, as_policy
from genegate.runs.files import write_atomically


def export(
    policy: PolicyLike,
    *,
    onnx: str | PathLike[str] | None = None,
    numpy: str | PathLike[str] | None = None,
) -> None:
    """Write an ONNX model, a Python module that needs only NumPy, or both.

    Each holds the normaliser, the gate and the mapping to the environment's own actions.
    """
    if onnx is None and numpy is None:
        raise InputError("say what to write: --onnx FILE, --numpy FILE.py or both")
    policy = as_policy(policy)
    if onnx is not None:
        _write(Path(onnx).expanduser(), onnx_bytes(policy))
    if numpy is not None:
        _write(Path(numpy).expanduser(), numpy_source(policy).encode())


def _write(path: Path, content: bytes) -> None:
    if path.suffix == ".safetensors":
        raise InputError(f"{path} is a name for a policy file, not for its export")
    try:
        write_atomically(path, content)
    except OSError as cause:
        raise InputError(f"cannot write {path}: {cause.strerror}") from cause
