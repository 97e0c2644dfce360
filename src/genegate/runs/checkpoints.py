"""Checkpoints: any tree of plain data and arrays, in safetensors files with a checksum."""

import hashlib
import json
import logging
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from genegate.errors import InputError
from genegate.runs.files import CHECKPOINT_FILE
from genegate.runs.rings import RingFiles
from genegate.state import Ring, State
from genegate.writing import write_atomically

FORMAT = 2
NEWEST, PREVIOUS = CHECKPOINT_FILE, "checkpoint.previous.safetensors"
_TREE = "tree"  # JSON, as an array of bytes, because safetensors limits its own header


def write_checkpoint(folder: Path, state: State, rings: RingFiles) -> None:
    arrays: dict[str, np.ndarray] = {}

    def stow(value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if isinstance(value, Ring):
            return {"$ring": rings.append(value)}
        arrays[name := str(len(arrays))] = np.asarray(value, order="C")
        return {"$array": name}

    tree = json.dumps(state, default=stow)
    arrays[_TREE] = np.frombuffer(tree.encode(), np.uint8)
    content = safetensors.numpy.save(arrays, {"format": str(FORMAT), "sha256": _checksum(arrays)})
    write_atomically(folder / NEWEST, content, keep_as=folder / PREVIOUS)
    rings.drop_unneeded()


def read_checkpoint(folder: Path, rings: RingFiles) -> State:
    """The newest that is whole. It moves a damaged one, so the caller must hold the lock."""
    for path in (folder / NEWEST, folder / PREVIOUS):
        if (state := read_if_whole(path, rings)) is not None:
            if path.name == PREVIOUS and (folder / NEWEST).exists():
                logging.getLogger("genegate").warning("%s is damaged; using the one before", NEWEST)
                # Out of the way, or the next save would keep it in place of the good one.
                (folder / NEWEST).replace(folder / "checkpoint.damaged")
            return state
    cause = f", as {rings.damaged.name} is missing or damaged" if rings.damaged else ""
    raise InputError(f"{folder} holds no whole checkpoint{cause}; --init can start from its policy")


def read_if_whole(path: Path, rings: RingFiles | None = None) -> State | None:
    """Without `rings`, a replay buffer is left on the disk."""
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError, TypeError):
        return None
    if (version := metadata.get("format", "")).isdigit() and int(version) > FORMAT:
        raise InputError(f"{path} has format {version}, not {FORMAT}; upgrade genegate")
    if not version.isdigit() or metadata.get("sha256") != _checksum(arrays):
        return None
    damaged = []

    def unstow(node: dict[str, Any]) -> Any:
        if "$ring" in node and rings is not None:
            damaged.append((ring := rings.read(node["$ring"])) is None)
            return ring
        return arrays[node["$array"]] if "$array" in node else node

    state: State = json.loads(arrays[_TREE].tobytes(), object_hook=unstow)
    return None if any(damaged) else state | {"format": int(version)}


def _checksum(arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode())
        digest.update(array.ravel().view(np.uint8).data)
    return digest.hexdigest()
