"""A training run's folder: its settings, its metrics, its checkpoints and its policy."""

from collections.abc import Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from genegate.errors import InputError
from genegate.policy.policy import Policy
from genegate.policy.storage import assemble, disassemble, policy_bytes, read_policy
from genegate.runs.checkpoints import (
    NEWEST,
    PREVIOUS,
    read_checkpoint,
    read_if_whole,
    write_checkpoint,
)
from genegate.runs.claims import check_absent, check_unused, claim
from genegate.runs.files import POLICY_FILE, RESULT_FILE, read_config, write_config
from genegate.runs.history import read_metrics
from genegate.runs.metrics import MetricsWriter, Record
from genegate.runs.migration import from_format_1
from genegate.runs.provenance import Recorded, checked, origin_in, sealed
from genegate.runs.rings import PATTERN, RingFiles
from genegate.state import State
from genegate.writing import once_released, write_atomically, writing_to


class Checkpoint(NamedTuple):
    policy: Policy  # the learner's latest
    held: Policy | None  # one that has done better, or that the run began from
    training: State | None  # None before the first step

    @classmethod
    def of(cls, state: State, seed: int) -> "Checkpoint":
        """From what a checkpoint's file holds, in any format."""
        keys = ("champion", "loop") if state["format"] == 1 else ("held", "training")
        held, training = (state[key] for key in keys)
        policy, held = assemble(*state["policy"]), held and assemble(*held)
        if state["format"] == 1 and training:
            return cls(*from_format_1(policy, held, training, seed))
        return cls(policy, held, training)

    @property
    def steps(self) -> int:
        return int(self.training["steps"]) if self.training else 0


class RunFolder:
    """Holds the folder's lock until it is closed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._stack = ExitStack()
        self._stack.enter_context(claim(path))
        self._rings = RingFiles(path)
        self._metrics: MetricsWriter | None = None

    @classmethod
    def new(cls, path: Path, config: Mapping[str, Any], start: Checkpoint) -> "RunFolder":
        with ExitStack() as on_failure:
            folder = on_failure.enter_context(closing(cls(path)))
            check_free(path)
            # The settings mark a folder as a run, so whenever they exist it can be resumed.
            folder._write_checkpoint(start)
            folder.write_config(config)
            on_failure.pop_all()
        return folder

    @classmethod
    def existing(cls, path: Path) -> "RunFolder":
        config = read_config(path)
        if config is None or "algo" not in config:
            raise InputError(f"there is no run folder at {path}")
        if "function" in config:
            raise InputError(f"{path} holds a search; to resume it, repeat its minimize command")
        read_metrics(path)  # to refuse unreadable ones before anything changes
        return cls(path)

    def config(self) -> dict[str, Any]:
        return read_config(self.path) or {}

    def write_config(self, config: Mapping[str, Any]) -> None:
        with writing_to(self.path):
            write_config(self.path, sealed(config, self.path))

    def checkpoint(self) -> Checkpoint:
        return Checkpoint.of(read_checkpoint(self.path, self._rings), self.config()["seed"])

    def keep_earlier(self, number: int) -> str | None:
        """Copy the policy and its score before edited code trains on. Return the copy's name."""
        copies = {n: f"earlier-{number}.{n}" for n in (POLICY_FILE, RESULT_FILE)}
        contents = {
            copies[n]: (self.path / n).read_bytes() for n in copies if (self.path / n).exists()
        }
        for name, content in contents.items():
            # An attempt that was killed before it recorded the change leaves the same bytes.
            if (self.path / name).exists() and (self.path / name).read_bytes() != content:
                check_absent(self.path, [name])
        with writing_to(self.path):
            for name, content in contents.items():
                write_atomically(self.path / name, content)
        return copies[POLICY_FILE] if copies[POLICY_FILE] in contents else None

    def open_metrics(self, steps: int) -> None:
        with writing_to(self.path):
            result = self.path / RESULT_FILE
            once_released(result, partial(result.unlink, missing_ok=True))
            self._metrics = self._stack.enter_context(closing(MetricsWriter(self.path, steps)))

    def log(self, record: Record) -> None:
        assert self._metrics is not None
        with writing_to(self.path):
            self._metrics.write(record)

    def save(self, checkpoint: Checkpoint) -> None:
        assert self._metrics is not None
        with writing_to(self.path):
            self._metrics.sync()  # first, so that no checkpoint is ahead of its rows
            self._write_checkpoint(checkpoint)
        self.save_policy(checkpoint.held or checkpoint.policy)

    def save_policy(self, policy: Policy) -> None:
        with writing_to(self.path):
            write_atomically(self.path / POLICY_FILE, policy_bytes(policy))

    def close(self) -> None:
        with writing_to(self.path):
            self._stack.close()

    def _write_checkpoint(self, checkpoint: Checkpoint) -> None:
        policy, held, training = checkpoint
        state = {"policy": disassemble(policy), "held": held and disassemble(held)}
        with writing_to(self.path):
            write_checkpoint(self.path, state | {"training": training}, self._rings)


def check_free(path: Path) -> None:
    """Refuse a folder in which a new run would replace anything."""
    check_unused(path)
    check_absent(path, [file.name for file in path.glob(PATTERN)])
    for name in (NEWEST, PREVIOUS):
        state = read_if_whole(path / name)
        # A run that was killed before it wrote its settings leaves a checkpoint of no steps.
        if state is None or state.get("training") or state.get("loop"):
            check_absent(path, [name])


def load_policy(path: Path) -> Policy:
    """The policy in a run folder or a policy file."""
    if not path.exists():
        raise InputError(f"there is no run folder or policy file at {path}")
    if path.is_dir() and not (path / POLICY_FILE).exists():
        raise InputError(f"{path} holds no {POLICY_FILE}")
    policy = read_policy(path / POLICY_FILE if path.is_dir() else path)
    folder = path if path.is_dir() else path.parent
    in_file = policy.origin and checked(policy.origin)
    policy.origin = origin_in(_config_for(path), folder) or in_file
    return policy


def recorded_env(policy: Policy, path: Path | None) -> Recorded:
    """What is known of the environment of a policy, which was loaded from `path` if any."""
    if policy.origin is None and path is not None:
        return Recorded.in_run(_config_for(path), path if path.is_dir() else path.parent)
    return Recorded.of(policy.origin)


def _config_for(path: Path) -> dict[str, Any]:
    """The settings of a run, given its folder or the policy file in it."""
    if path.is_dir():
        return read_config(path) or {}
    in_a_run = path.name == POLICY_FILE and (path.parent / NEWEST).exists()
    return (in_a_run and read_config(path.parent)) or {}
