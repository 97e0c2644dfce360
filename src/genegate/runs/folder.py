"""A training run's folder: its settings, its metrics and its policy."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from genegate.errors import InputError
from genegate.policy.policy import Origin, Policy
from genegate.policy.storage import policy_bytes, read_policy
from genegate.runs.files import (
    POLICY_FILE,
    check_unused,
    claim,
    read_config,
    write_atomically,
    write_config,
    writing_to,
)
from genegate.runs.metrics import MetricsWriter, Record


class RunFolder:
    """Claims a folder that holds no run, and writes one into it."""

    def __init__(self, path: Path, config: Mapping[str, Any]) -> None:
        self.path = path
        with ExitStack() as stack, writing_to(path):
            stack.enter_context(claim(path))
            check_unused(path)
            write_config(path, config)
            self._metrics = stack.enter_context(closing(MetricsWriter(path)))
            self._stack = stack.pop_all()

    def log(self, record: Record) -> None:
        with writing_to(self.path):
            self._metrics.write(record)

    def save(self, policy: Policy) -> None:
        with writing_to(self.path):
            write_atomically(self.path / POLICY_FILE, policy_bytes(policy))
            self._metrics.flush()

    def close(self) -> None:
        with writing_to(self.path):
            self._stack.close()


def load_policy(path: Path) -> Policy:
    """The policy in a run folder or a policy file."""
    if not path.exists():
        raise InputError(f"there is no run folder or policy file at {path}")
    if not path.is_dir():
        return read_policy(path)
    if not (path / POLICY_FILE).exists():
        raise InputError(f"{path} holds no {POLICY_FILE}")
    policy = read_policy(path / POLICY_FILE)
    if policy.origin is None and "env" in (config := read_config(path) or {}):
        policy.origin = Origin(str(config["env"]), tuple(map(str, config.get("env_args", ()))))
    return policy
