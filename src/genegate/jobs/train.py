"""Starting a run: everything is checked before any work starts, or any file is written."""

import time
from collections.abc import Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.envs.sources import EnvLike, env_source
from genegate.errors import InputError
from genegate.jobs.evaluate import PolicyLike, as_policy
from genegate.jobs.execution import Plan, Progress, Run, execute
from genegate.jobs.interrupts import watched
from genegate.learners import setup
from genegate.policy.policy import Policy
from genegate.runs.files import check_unused
from genegate.runs.folder import Checkpoint, RunFolder
from genegate.settings.algorithms import DEFAULT_ALGORITHM, TRAIN, train_settings
from genegate.settings.jobs import TrainSettings
from genegate.workers.backends import backend_at


@watched
def train(
    env: EnvLike,
    algo: str = DEFAULT_ALGORITHM,
    *,
    out: str | PathLike[str] | None = None,
    preset: str | None = None,
    env_kwargs: Mapping[str, Any] | None = None,
    init: PolicyLike | None = None,
    ray: str | None = None,
    progress: Progress = False,
    **settings: Any,
) -> Run:
    """Train a policy, and score it on fresh episodes.

    Args:
        env: A Gymnasium id, `file.py:Name`, `package.module:Name`, a class, a factory or an
            instance.
        algo: The algorithm's name.
        out: The run folder to create. Without it, no files are written.
        preset: A paper's settings, by name.
        env_kwargs: Keyword arguments for the environment.
        init: A policy, run folder or policy file to start from. If training does not clearly
            beat it on fresh episodes, it is the result.
        ray: For an evolution strategy, a Ray cluster to play on: `HOST:PORT`, `auto` or `local`.
        progress: True shows progress on standard error. A function is given each row of the
            metrics instead.
        **settings: `steps`, `seed`, `workers`, `target`, `time_limit` and the algorithm's own,
            as `genegate train --help` lists them.
    """
    started = time.perf_counter()
    path = None if out is None else Path(out).expanduser()
    if path is not None:
        check_unused(path)
    plan, config = planned(env, algo, preset, env_kwargs, init, settings)
    plan.check(ray)
    with ExitStack() as stack:
        backend = stack.enter_context(backend_at(ray))
        folder = (
            stack.enter_context(closing(RunFolder.new(path, config, plan.start))) if path else None
        )
        return execute(plan, backend, folder, progress, started)


def planned(
    env: EnvLike,
    algo: str,
    preset: str | None,
    env_kwargs: Mapping[str, Any] | None,
    init: PolicyLike | None,
    settings: dict[str, Any],
) -> tuple[Plan, dict[str, Any]]:
    """The run that `train` would make of these arguments, and its `config.toml`."""
    saved = None if init is None else as_policy(init)
    _settings(algo, preset, settings, saved, {})  # before an environment is built
    source = env_source(env, env_kwargs)
    facts = source.probe()
    checked = _settings(algo, preset, settings, saved, setup.defaults_for(facts, algo))
    if saved is None:
        start = Checkpoint(setup.fresh_policy(facts, checked), None, None)
    else:
        saved = Policy(replace(saved.spec, masked=bool(facts.masks)), saved.parameters)
        start = Checkpoint(saved, saved, None)
    config = {**(source.origin._asdict() if source.origin else {}), "algo": algo, "preset": preset}
    if isinstance(init, str | PathLike):
        config["init"] = str(Path(init).expanduser().resolve())
    config |= checked.stored()
    if source.origin is None:
        config["task"] = checked.task or source.label
    return Plan(algo, checked, source, facts, start), config


def _settings(
    algo: str,
    preset: str | None,
    given: dict[str, Any],
    saved: Policy | None,
    defaults: dict[str, Any],
) -> TrainSettings:
    if saved is None:
        return train_settings(algo, preset, given, defaults)
    inherited = {
        name: value
        for name, value in setup.inherited_settings(saved).items()
        if name in TRAIN[algo].fields
    }
    checked = train_settings(algo, preset, inherited | given, defaults)
    for name, value in inherited.items():
        if getattr(checked, name) != value:
            raise InputError(f"{name} cannot be {given[name]!r}: the policy in init has {value!r}")
    return checked
