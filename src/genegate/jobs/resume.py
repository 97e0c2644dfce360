"""Continuing a run from its newest whole checkpoint."""

import logging
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Any

from genegate.algorithms.registry import TRAIN
from genegate.envs.sources import (
    EnvLike,
    EnvSource,
    Wrappers,
    env_source,
    with_validation,
    with_wrappers,
)
from genegate.errors import InputError, unknown_name
from genegate.jobs.execution import Plan, Progress, Run, execute
from genegate.jobs.interrupts import watched
from genegate.jobs.train import code_in
from genegate.runs.files import RECORD_KEYS, is_from_first_release
from genegate.runs.folder import RunFolder
from genegate.runs.provenance import VALIDATION_ARGS, Recorded, described, has_changed, vouch_for
from genegate.runs.validation import described_validation, validation_kwargs_in
from genegate.settings.base import A_FUNCTION
from genegate.state import with_rings_outdated
from genegate.training.callbacks import Callback, checked_callbacks
from genegate.workers.backends import backend_at

_NOT_SETTINGS = ("env", "env_args", "algo", "preset", "init", VALIDATION_ARGS, *RECORD_KEYS)
_ENVIRONMENT = ("env", "env_name", "env_args", "env_args_not_stored", "fingerprint")
_MAY_CHANGE = (
    "workers",
    "target",
    "time_limit",
    "device",
    "schedule",
    "strategy_class",
    "patience",
)


@watched
def resume(
    run: str | PathLike[str],
    env: EnvLike | None = None,
    total_steps: float | None = None,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    validation_env_kwargs: Mapping[str, Any] | None = None,
    wrappers: Wrappers | None = None,
    ray: str | None = None,
    progress: Progress = False,
    callbacks: Iterable[Callback] = (),
    **settings: Any,
) -> Run:
    """Continue a run exactly as it would have gone on.

    Args:
        run: The run folder.
        env: The environment, if the run was given an object, its file cannot be found, or the
            run is someone else's. If it has changed, the policy so far is kept as a copy.
        total_steps: A new budget for the whole run, which extends a finished one.
        env_kwargs: Keyword arguments for the environment, laid over those that it had.
        validation_env_kwargs: The same for its validation environment.
        wrappers: In place of those that it had.
        ray: As for `train`.
        progress: As for `train`.
        callbacks: As for `train`. A run does not record its callbacks.
        **settings: `workers`, `device`, `target`, `patience` or `time_limit`, to change them;
            `schedule` or `strategy_class`, if the run was given a function or your own `Strategy`.
    """
    started = time.perf_counter()
    callbacks = checked_callbacks(callbacks)
    for name in settings.keys() - _MAY_CHANGE:
        raise unknown_name("setting of resume", name, [*_MAY_CHANGE, "total_steps"])
    if total_steps is not None:
        settings["steps"] = total_steps
    with closing(RunFolder.existing(Path(run).expanduser())) as folder:
        config = folder.config()
        stored = {name: value for name, value in config.items() if name not in _NOT_SETTINGS}
        for name in (name for name, value in (stored | settings).items() if value == A_FUNCTION):
            raise InputError(f"this run's {name} is Python code: pass it to genegate.resume")
        checked = TRAIN.checked(config["algo"], stored | settings)
        if stored.get("schedule") != checked.stored().get("schedule") and "schedule" in settings:
            raise InputError(
                f"this run's schedule is {stored.get('schedule')}, and cannot change; "
                "init can go on from its policy with another"
            )
        recorded = Recorded.in_run(config, folder.path)
        if env is None and recorded.origin is None:
            raise InputError(
                "this run's environment has no name: give one (--env), "
                "or pass it to genegate.resume"
            )
        chosen = recorded.env() if env is None else env
        source = env_source(
            chosen, recorded.kwargs_for(chosen, with_wrappers(env_kwargs, wrappers))
        )
        if source.validation is None:
            held_out = validation_kwargs_in(config, validation_env_kwargs or {})
            source = with_validation(source, chosen, held_out)
        start, validation = folder.checkpoint(), described_validation(source)
        if start.training and (has_changed(config, source) or config | validation != config):
            # The held policy must earn its scores again.
            start.training["best"] |= {"seeds": [], "validation_returns": []}
        if has_changed(config, source):
            start = start._replace(training=with_rings_outdated(start.training))
        if total_steps is not None and checked.steps < min(start.steps, stored["steps"]):
            raise InputError(
                f"total_steps counts the whole run, which is at {start.steps:,} already"
            )
        plan = Plan(config["algo"], TRAIN[config["algo"]], checked, source, source.probe(), start)
        plan.check(ray)
        if isinstance(env, str) and not recorded.trusted:
            vouch_for(source.origin)
        with backend_at(ray) as backend, source.code.active():
            config = _with_environment(config, source, folder, start.steps)
            config = _with_method(config, code_in(checked))
            # Workers and a time limit are about this sitting, not about the run.
            lasting = {name: getattr(checked, name) for name in ("steps", "target", "patience")}
            folder.write_config(config | validation | lasting)
            return execute(plan, backend, folder, progress, started, callbacks)


def _with_method(config: dict[str, Any], code: list[str]) -> dict[str, Any]:
    """A method's fingerprint begins with that of its code now, and goes on with its past."""
    then = config.get("method_fingerprint")
    if then is None or then.startswith(now := "-".join(code)):
        return config
    logging.getLogger("genegate").warning(
        "the code of this run's schedule or strategy has changed; the run goes on with it"
    )
    return config | {"method_fingerprint": f"{now}-{then}"}


def _with_environment(
    config: dict[str, Any], source: EnvSource, folder: RunFolder, steps: int
) -> dict[str, Any]:
    """Record the environment that the run goes on with, and keep what another one made."""
    updated = {name: value for name, value in config.items() if name not in _ENVIRONMENT}
    updated = described(source) | updated
    if is_from_first_release(config):
        updated["begun_by"] = "0.1.0"
    if source.origin is None:
        updated.setdefault("task", source.label)
    if not has_changed(config, source):
        if is_from_first_release(config) and ":" in config.get("env", ":"):
            folder.keep_earlier(0)  # a run from before fingerprints cannot show an edit
        return updated
    earlier = config.get("earlier", [])
    kept = folder.keep_earlier(len(earlier) + 1)
    logging.getLogger("genegate").warning(
        "the code or arguments of %s have changed; the run goes on with them from step %s%s",
        source.label,
        f"{steps:,}",
        f", and its policy so far is kept as {folder.path / kept}" if kept else "",
    )
    then = {name: value for name, value in config.items() if name in _ENVIRONMENT}
    then |= {"steps": steps, "policy": kept} if kept else {"steps": steps}
    return updated | {"earlier": [*earlier, then]}
