"""From flags and a `--config` file to the arguments of the Python functions."""

import hashlib
from pathlib import Path
from typing import Any

from genegate.algorithms.registry import TRAIN
from genegate.cli.variables import parameters_of, with_variables
from genegate.envs.arguments import parse_env_args
from genegate.errors import InputError, unknown_name
from genegate.evolution.strategies import MINIMIZE
from genegate.runs.escaping import slug
from genegate.runs.files import (
    RECORD_KEYS,
    is_a_runs_config,
    is_from_first_release,
    read_versions,
    with_later_settings,
)
from genegate.settings.catalogue import Catalogue, Entry
from genegate.settings.config import read_toml
from genegate.settings.presets import PRESETS

Options = dict[str, Any]

_TRAIN_KEYS: dict[str, type] = {"env": str, "algo": str, "preset": str, "init": str, "out": str}
_TRAIN_TABLES: dict[str, type] = {"env_args": list, "env_kwargs": dict, "wrappers": list}
_TRAIN_TABLES |= {"validation_env_args": list, "validation_env_kwargs": dict}
_MINIMIZE_KEYS = {
    "algo": str,
    "out": str,
    "param": list,
    "x0": object,
    "sigma": object,
    "bounds": object,
    "start": object,
    "constraints": list,
}
_FREE_TO_CHANGE = ("algos", "seeds", "target", "workers", "ray", "metric", "lower_is_better")
_FREE_IN_TUNING = ("trials", "seeds", "side_by_side", "workers", "device", "ray")


def train_arguments(flags: Options) -> Options:
    options = _with_config(flags, TRAIN, _TRAIN_KEYS | _TRAIN_TABLES)
    if "env" not in options:
        raise InputError("name an environment before the flags, as in: genegate train CartPole-v1")
    return with_env_kwargs(options)


def with_env_kwargs(options: Options) -> Options:
    """With the arguments of the environment, and of the validation one, each as a dict."""
    options = dict(options)
    for env in ("env", "validation_env"):
        typed = [*map(str, options.pop(f"{env}_args", [])), *options.pop(f"{env}_arg", [])]
        if kwargs := options.get(f"{env}_kwargs", {}) | parse_env_args(typed):
            options[f"{env}_kwargs"] = kwargs
    return {"env_kwargs": {}} | options


def compare_arguments(flags: Options) -> Options:
    from genegate.jobs.contestants import sources_of  # late, as other commands need no JAX
    from genegate.jobs.reuse import folder_for

    options = with_env_kwargs(flags)
    options["env_kwargs"] |= _env_kwargs(options)
    if "out" not in options:
        # The same for the same question, so that asking again, or for more seeds, resumes.
        question = {name: value for name, value in options.items() if name not in _FREE_TO_CHANGE}
        mark = _mark(question)
        first = slug(options["envs"][0].rpartition(":")[2])
        options["envs"] = sources_of(
            options["envs"], options["env_kwargs"], options.get("validation_env_kwargs")
        )
        options["out"] = folder_for(Path("runs", f"compare-{first}-{mark}"), options["envs"])
    return options


def tune_arguments(flags: Options) -> Options:
    from genegate.envs.sources import env_source  # late, as it imports Gymnasium

    options = dict(flags)
    source = options["env"] = env_source(options["env"], _env_kwargs(options))
    if "param" in options:
        parameters = parameters_of(options.pop("param"))
        options["params"] = {name.replace("-", "_"): each for name, each in parameters.items()}
    if "out" not in options:
        # The same for the same question, so that asking again, or for more trials, resumes.
        question = {name: value for name, value in options.items() if name not in _FREE_IN_TUNING}
        mark = _mark(question | {"env": source.fingerprint})
        options["out"] = Path("runs", f"tune-{slug(source.label)}-{mark}")
    return options


def _mark(question: Options) -> str:
    return hashlib.sha256(repr(sorted(question.items())).encode()).hexdigest()[:6]


def _env_kwargs(flags: Options) -> Options:
    """Takes `--env-arg` and `--wrapper` out of `flags`."""
    from genegate.envs.sources import with_wrappers  # late, as it imports Gymnasium

    return with_wrappers(parse_env_args(flags.pop("env_arg", [])), flags.pop("wrappers", None))


def minimize_arguments(flags: Options) -> Options:
    return with_variables(_with_config(flags, MINIMIZE, _MINIMIZE_KEYS))


def _with_config(flags: Options, catalogue: Catalogue[Entry], keys: dict[str, type]) -> Options:
    flags = dict(flags)
    if "config" not in flags:
        return flags
    path = Path(flags.pop("config")).expanduser()
    config = {name.replace("-", "_"): value for name, value in read_toml(path).items()}
    settings = {name for entry in catalogue.algorithms.values() for name in entry.fields}
    is_record = is_a_runs_config(path)
    for name, value in config.items():
        if is_record and name in RECORD_KEYS:
            continue
        if name not in settings and name not in keys:
            raise InputError(f"{path}: {unknown_name('setting', name, [*settings, *keys])}")
        if not isinstance(value, keys.get(name, object)):
            raise InputError(f"{path}: {name} must be a {keys[name].__name__}, not {value!r}")
    if read_versions(path) and is_from_first_release(config):
        config = with_later_settings(config)
    if is_record:
        config = _as_settings(config, path.parent, flags)
    # A flag outranks all that the file says on its subject.
    outranked = set(PRESETS.get(flags.get("preset", ""), ()))
    if flags.get("algo", config.get("algo")) != config.get("algo"):
        outranked |= {"name"} | (settings - set(catalogue[flags["algo"]].fields))
    if "env" in config and flags.get("env", config["env"]) != config["env"]:
        outranked |= {"task", *_TRAIN_TABLES}
    return {name: value for name, value in config.items() if name not in outranked} | flags


def _as_settings(config: Options, folder: Path, flags: Options) -> Options:
    """A run's record as a settings file, in which the environment is one that the user means."""
    from genegate.runs.provenance import Recorded  # late, as it imports Gymnasium
    from genegate.runs.validation import validation_kwargs_in

    for name, value in config.pop("validation_env_kwargs", {}).items():  # added by hand
        config.setdefault("validation_env_args", []).append(f"{name}={value!r}")
    by_hand = config.pop("env_kwargs", {}) | _env_kwargs({"wrappers": config.pop("wrappers", None)})
    added = [f"{name}={value!r}" for name, value in by_hand.items()]
    if added:  # by hand, so they need the same check as the others
        config["env_args"] = [*added, *config.get("env_args", [])]
    recorded = Recorded.in_run(config, folder)
    settings = {name: value for name, value in config.items() if name not in RECORD_KEYS}
    settings["env_args"] = list(recorded.env_args)
    if "env" not in flags or recorded.is_same_as(flags["env"]):
        validation_kwargs_in(config, parse_env_args(flags.get("validation_env_arg", [])))
    if "env" not in flags:
        return settings | ({"env": recorded.env("genegate train ")} if recorded.origin else {})
    if not recorded.is_same_as(flags["env"]):
        return {
            name: value
            for name, value in settings.items()
            if name not in ("task", "env_args", "validation_env_args")
        }
    recorded.kwargs_for(flags["env"], _env_kwargs(dict(flags)))
    return settings | {"env": flags["env"]}
