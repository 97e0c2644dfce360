"""The run folder: its settings, its metrics and its policy."""

import platform
import re
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w

from genegate.errors import InputError
from genegate.policy.policy import Origin, Policy
from genegate.policy.storage import policy_bytes, read_policy
from genegate.runs.files import write_atomically, writing_to
from genegate.runs.metrics import METRICS_FILE, MetricsWriter, Record

FORMAT = 1
CONFIG_FILE, POLICY_FILE = "config.toml", "policy.safetensors"
_LIBRARIES = ("genegate", "numpy", "jax", "jaxlib", "optax", "gymnasium", "mujoco", "box2d")


def unused_folder(env: str, algo: str) -> Path:
    """`runs/ENV-ALGO-N`, with the lowest N that is free."""
    stem = re.sub(r"[^\w.-]+", "-", f"{env.rpartition(':')[2]}-{algo}")
    return next(path for n in count(1) if not (path := Path("runs", f"{stem}-{n}")).exists())


def check_unused(path: Path) -> None:
    for name in (CONFIG_FILE, METRICS_FILE, POLICY_FILE):
        if (path / name).exists():
            raise InputError(f"{path} already holds a run ({name}); choose another out")


class RunFolder:
    """Claims a folder that holds no run, and writes one into it."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path = path
        check_unused(path)
        stated = {name: value for name, value in config.items() if value is not None}
        text = tomli_w.dumps({"format": FORMAT, **stated, "versions": _versions()})
        try:
            path.mkdir(parents=True, exist_ok=True)
            # Exclusive creation settles a race between two runs.
            with (path / CONFIG_FILE).open("x", encoding="utf-8") as file:
                file.write(text)
            self._metrics = MetricsWriter(path)
        except OSError as cause:
            raise InputError(f"cannot start a run in {path}: {cause.strerror}") from cause

    def log(self, record: Record) -> None:
        with writing_to(self.path):
            self._metrics.write(record)

    def save(self, policy: Policy) -> None:
        with writing_to(self.path):
            write_atomically(self.path / POLICY_FILE, policy_bytes(policy))
            self._metrics.flush()

    def close(self) -> None:
        with writing_to(self.path):
            self._metrics.close()


def load_policy(path: Path) -> Policy:
    """The policy in a run folder or a policy file."""
    if not path.exists():
        raise InputError(f"there is no run folder or policy file at {path}")
    if not path.is_dir():
        return read_policy(path)
    if not (path / POLICY_FILE).exists():
        raise InputError(f"{path} holds no {POLICY_FILE}")
    policy = read_policy(path / POLICY_FILE)
    if policy.origin is None and (path / CONFIG_FILE).exists():
        policy.origin = _read_origin(path / CONFIG_FILE)
    return policy


def _read_origin(path: Path) -> Origin | None:
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as cause:
        raise InputError(f"cannot read {path}: {cause}") from cause
    if "env" not in config:
        return None
    return Origin(str(config["env"]), tuple(map(str, config.get("env_args", ()))))


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # an extra that is not installed
            versions[library] = metadata.version(library)
    return versions
