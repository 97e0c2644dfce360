"""From what a user asks `compare` for to the checked runs that answer it."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from genegate.algorithms.registry import TRAIN
from genegate.envs.sources import EnvLike, EnvSource, env_source, label_of, with_validation
from genegate.errors import InputError, RunError, unknown_name
from genegate.evolution.strategies import by_name
from genegate.evolution.strategy import Strategy
from genegate.jobs.train import planned
from genegate.runs.escaping import slug
from genegate.runs.files import is_from_first_release, read_config
from genegate.runs.provenance import described
from genegate.runs.validation import described_validation
from genegate.settings.presets import PLAIN_GATES

Envs = EnvLike | Iterable[EnvLike] | Mapping[str, EnvLike]
EntryLike = str | type[Strategy] | Mapping[str, Any]
Entries = str | Iterable[EntryLike] | Mapping[str, EntryLike]

_THE_SAME_FOR_ALL = ("steps", "seed", "eval_episodes", "target", "time_limit", "workers", "task")
_NOT_SHARED = ("seed", "time_limit", "name", "task")
_RELEASED_LEARNERS = ("ppo", "g2ppo", "a2c", "g2ac")
_LARGE_BUDGET = 1_000_000


@dataclass(frozen=True)
class Job:
    """One run."""

    folder: Path
    source: EnvSource  # pinned once, so that every seed plays the same code
    settings: dict[str, Any]  # with `algo` and `preset`, as `train` takes them
    config: dict[str, Any]  # what its `config.toml` will hold
    probed: bool  # if not, `config` lacks what depends on the environment
    most_at_once: int | None

    @property
    def title(self) -> str:
        return "{name} on {task}, seed {seed}".format_map(self.settings)


def jobs_of(
    out: Path,
    envs: Envs,
    algos: Entries,
    seeds: int,
    env_kwargs: Mapping[str, Any] | None,
    shared: dict[str, Any],
    validation_env_kwargs: Mapping[str, Any] | None = None,
) -> list[Job]:
    """Seed by seed, so that a comparison that is stopped early is still a fair one."""
    entries = _with_shared(_entries(algos), shared)
    released = _holds_released_runs(out)
    firsts = [
        _first_job(
            out / folder_name(task) / folder_name(name),
            source,
            own | {"task": task, "name": name},
            released,
        )
        for task, source in sources_of(envs, env_kwargs, validation_env_kwargs).items()
        for name, own in entries.items()
    ]
    return [
        replace(
            job,
            folder=job.folder / f"seed-{seed}",
            settings=job.settings | {"seed": seed},
            config=job.config | {"seed": seed},
        )
        for seed in range(seeds)
        for job in firsts
    ]


def _holds_released_runs(out: Path) -> bool:
    """Whether version 0.1.0 began this comparison, which then keeps to that one's defaults."""
    configs = (read_config(folder) or {} for folder in out.glob("*/*/seed-*"))
    return any(
        config.get("algo") in _RELEASED_LEARNERS
        and (is_from_first_release(config) or "begun_by" in config)
        for config in configs
    )


def _on_released_images(algo: str) -> dict[str, Any]:
    then = {"convolutions": "nature", **PLAIN_GATES}
    return {name: value for name, value in then.items() if name in TRAIN[algo].fields}


def _first_job(folder: Path, source: EnvSource, settings: dict[str, Any], released: bool) -> Job:
    given, probed, most_at_once = dict(settings), True, None
    algo, preset, init = (given.pop(name, None) for name in ("algo", "preset", "init"))
    try:
        plan, config = planned(source, algo, preset, None, init, given)
        if released and algo in _RELEASED_LEARNERS:
            then = _on_released_images(algo) if plan.facts.observations.images else {}
            then |= given | {"steps": _LARGE_BUDGET}  # no default followed the budget
            _, usual = planned(source, algo, preset, None, init, then)
            kept = {n: v for n, v in usual.items() if n != "steps" and v != config[n]}
            plan, config = planned(source, algo, preset, None, init, given | kept)
            settings = settings | kept
        plan.check()
        most_at_once = plan.most_at_once
    except RunError:  # an environment that raises fails its own runs, and stops no others
        config, probed = {"algo": algo, **TRAIN.checked(algo, given, preset).stored()}, False
        config |= described(source) | described_validation(source)
    stored = {n: list(v) if isinstance(v, tuple) else v for n, v in config.items() if v is not None}
    return Job(folder, source, settings, stored, probed, most_at_once)


def folder_name(name: str) -> str:
    """A folder's name, which no other name shares."""
    if name == slug(name):
        return name
    return f"{slug(name)}-{hashlib.sha256(name.encode()).hexdigest()[:6]}".lstrip("-")


def _named(pairs: Iterable[tuple[str, Any]], kind: str) -> dict[str, Any]:
    named: dict[str, Any] = {}
    for name, thing in pairs:
        if name.lower() in map(str.lower, named):  # some disks ignore case
            raise InputError(f"{name} is in {kind} twice; in Python, a dict can name each")
        named[name] = thing
    if not named:
        raise InputError(f"{kind} is empty")
    return named


def sources_of(
    envs: Envs,
    env_kwargs: Mapping[str, Any] | None,
    validation_env_kwargs: Mapping[str, Any] | None = None,
) -> dict[str, EnvSource]:
    """By the names of their tasks."""
    if isinstance(envs, Mapping):
        named = _named(((str(name), env) for name, env in envs.items()), "envs")
    else:
        listed = envs if isinstance(envs, Iterable) and not isinstance(envs, str) else [envs]
        named = _named(((label_of(env), env) for env in listed), "envs")
    return {
        name: with_validation(env_source(env, env_kwargs), env, validation_env_kwargs)
        for name, env in named.items()
    }


def _entries(algos: Entries) -> dict[str, dict[str, Any]]:
    if isinstance(algos, Mapping):
        return _named(((str(name), _entry(each)[1]) for name, each in algos.items()), "algos")
    listed = algos.replace(",", " ").split() if isinstance(algos, str) else algos
    return _named(map(_entry, listed), "algos")


def _entry(entry: EntryLike) -> tuple[str, dict[str, Any]]:
    """`ppo`, `ppo:gamma=0.9:hidden=32x32`, or the same as a dict with `algo`."""
    if isinstance(entry, str):
        algo, *changes = entry.split(":")
        if not all("=" in change for change in changes):
            raise InputError(f"an entry is ALGO or ALGO:SETTING=VALUE, not {entry!r}")
        pairs = (change.split("=", 1) for change in changes)
        entry = {"algo": algo} | {name.replace("-", "_"): value for name, value in pairs}
    if isinstance(entry, type):
        entry = {"algo": entry}
    if not isinstance(entry, Mapping) or "algo" not in entry:
        raise InputError(f"an entry is an algorithm's name or a dict with algo, not {entry!r}")
    own = dict(entry)
    for name in own.keys() & _THE_SAME_FOR_ALL:
        raise InputError(f"an entry cannot have its own {name}")
    changes = [f"{n}={getattr(v, '__name__', v)}" for n, v in own.items() if n != "algo"]
    name = own.pop("name", ":".join([str(getattr(own["algo"], "__name__", own["algo"])), *changes]))
    algo, own = by_name(own["algo"], own)
    return str(name), own | {"algo": algo}


def _with_shared(
    entries: dict[str, dict[str, Any]], shared: dict[str, Any]
) -> dict[str, dict[str, Any]]:
    """Each entry takes those of the shared settings that its algorithm has."""
    takes = {}
    for name, own in entries.items():
        algorithm = TRAIN[own["algo"]]
        takes[name] = {*algorithm.fields, *["preset"] * algorithm.takes_presets} - {*_NOT_SHARED}
    valid = {setting for settings in takes.values() for setting in settings}
    for setting in shared.keys() - valid:
        raise unknown_name("setting of these algorithms", setting, valid | {"seeds"})
    return {
        name: {setting: value for setting, value in shared.items() if setting in takes[name]} | own
        for name, own in entries.items()
    }
