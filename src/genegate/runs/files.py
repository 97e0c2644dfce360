"""The files of a run folder: their names, and its `config.toml` and `result.json`."""

import json
import platform
import tomllib
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from genegate.settings.config import CONFIG_FORMAT, read_toml
from genegate.writing import write_atomically, writing_to

CONFIG_FILE = "config.toml"
POLICY_FILE = "policy.safetensors"
METRICS_FILE = "metrics.csv"
EVALUATIONS_FILE = "evaluations.csv"
GENERATIONS_FILE = "generations.csv"
METRICS_RECORD = ".metrics.jsonl"
EVALUATIONS_RECORD = ".evaluations.jsonl"
GENERATIONS_RECORD = ".generations.jsonl"
RESULT_FILE = "result.json"
RESULT_FORMAT = 1
CHECKPOINT_FILE = "checkpoint.safetensors"
# The keys of `config.toml` that record what made a run, beside `env` and `env_args`.
RECORD_KEYS = (
    *("env_name", "env_from_run", "wrappers_from_run", "env_args_not_stored", "seal"),
    *("fingerprint", "method_fingerprint", "earlier", "begun_by"),
)
_LIBRARIES = (
    "genegate",
    "numpy",
    "jax",
    "jaxlib",
    "optax",
    "cma",
    "gymnasium",
    "mujoco",
    "box2d",
    "ale-py",
)


def write_config(folder: Path, config: Mapping[str, Any]) -> None:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):  # an extra that is not installed
            versions[library] = metadata.version(library)
    stated = {name: value for name, value in config.items() if value is not None}
    text = tomli_w.dumps({"format": CONFIG_FORMAT, **stated, "versions": versions})
    write_atomically(folder / CONFIG_FILE, text.encode())


def read_config(folder: Path) -> dict[str, Any] | None:
    if not (folder / CONFIG_FILE).exists():
        return None
    return with_later_settings(read_toml(folder / CONFIG_FILE))


def is_from_first_release(config: Mapping[str, Any]) -> bool:
    """Whether version 0.1.0 wrote this run's record. It made no fingerprints."""
    return "fingerprint" not in config


def with_later_settings(config: dict[str, Any]) -> dict[str, Any]:
    """A run's record, with the settings that its release lacked at the values that it ran with."""
    if "horizon" in config:
        config = {"output_search": False, "pool_rare_losses": "preset" not in config} | config
    if "gae_lambda" in config:
        config = {"policy": "mlp", "whiten_inputs": False, "sampled": False} | config
    if "clip" in config:
        config = {"sequence_length": 16} | config
    return {"frame_stack": 1, "convolutions": "nature"} | config if "hidden" in config else config


def read_versions(config: Path) -> dict[str, Any]:
    """Those of Python and of the libraries, when the run last started."""
    with suppress(OSError, KeyError, TypeError, ValueError):
        return dict(tomllib.loads(config.read_text("utf-8-sig"))["versions"])
    return {}


def is_a_runs_config(path: Path) -> bool:
    """Whether this valid TOML file was written by a run, and not by the user."""
    in_a_run = path.name == CONFIG_FILE and any(
        (path.parent / name).exists() for name in (POLICY_FILE, METRICS_FILE, CHECKPOINT_FILE)
    )
    keys = tomllib.loads(path.read_text("utf-8-sig")).keys()
    return in_a_run or bool(keys & {"versions", "fingerprint", "seal"})


def write_result(folder: Path, result: Mapping[str, Any]) -> None:
    """How a run ended. A folder without one is still going, or was stopped."""
    with writing_to(folder):
        text = json.dumps({"format": RESULT_FORMAT, **result})
        write_atomically(folder / RESULT_FILE, f"{text}\n".encode())
